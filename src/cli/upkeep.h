// The lake's upkeep, as `headrace serve` runs it.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "cli/command.h"
#include "headrace/lake.h"

namespace headrace::cli {

struct UpkeepArguments {
  void Declare(std::vector<Option>& options);
  // The part of Declare's options that concerns expiry.
  std::vector<Option> ExpiryOptions();
  absl::StatusOr<UpkeepOptions> Read() const;

  std::optional<std::string> retain;
  std::optional<std::string> keep_files;
  std::string flush_after = "1m";
};

// Runs Lake::RunUpkeep on a thread of its own. The destructor stops and joins that thread.
class Upkeep {
 public:
  Upkeep(std::shared_ptr<Lake> lake, UpkeepOptions options);
  ~Upkeep();
  Upkeep(const Upkeep&) = delete;
  Upkeep& operator=(const Upkeep&) = delete;

 private:
  std::stop_source stop_;
  std::thread thread_;
};

}  // namespace headrace::cli
