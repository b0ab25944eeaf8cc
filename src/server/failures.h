// Why the most recent failed loads failed, for whoever asks by label.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <absl/status/status.h>

namespace headrace::server {

class Failures {
 public:
  static constexpr size_t kCapacity = 10'000;

  // A load has ended. If it succeeded, its label's earlier failure is forgotten.
  void Note(const std::string& table, const std::string& label, const absl::Status& outcome);
  // OK if none is remembered.
  absl::Status Find(const std::string& table, const std::string& label) const;

 private:
  using Key = std::pair<std::string, std::string>;
  using ByLabel = std::map<Key, std::pair<uint64_t, absl::Status>>;

  ByLabel by_label_;
  std::map<uint64_t, ByLabel::iterator> by_age_;
  uint64_t next_age_ = 0;
};

}  // namespace headrace::server
