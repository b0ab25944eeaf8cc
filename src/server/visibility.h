// Holds back the answers to loads that have committed, until the sink has made them visible.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "headrace.pb.h"
#include "headrace/load.h"

namespace headrace::server {

class Engine;

// Called with the engine's lock held. A wait takes no thread, no insert and no place in a merge pipe.
class Visibility {
 public:
  // Gets the receipt of the visible load, or nothing if the wait has ended without it. Runs once, later, on a
  // socket thread and without the lock.
  using Then = std::function<void(const std::optional<Receipt>&)>;

  explicit Visibility(Engine& engine) : engine_(engine) {}

  void Await(const std::string& table, const std::string& label, absl::Duration timeout, Then then);
  // Ends every wait, and each later one at once.
  void Halt();
  bool idle() const { return unanswered_ == 0; }

 private:
  using Key = std::pair<absl::Time, uint64_t>;  // The deadline, and a serial number.

  struct Question {
    Key key;
    std::string table;
    std::string label;
  };

  void AskSink();
  void Arm();
  void End(const Key& key, std::optional<Receipt> visible);

  Engine& engine_;
  std::map<Key, Then> waits_;
  std::vector<Question> unasked_;
  uint64_t next_serial_ = 0;
  size_t unanswered_ = 0;
  absl::Time alarm_ = absl::InfiniteFuture();  // Of the earliest timer that is set.
  bool halted_ = false;
};

inline bool AwaitsVisibility(const pb::Ended& ended) {
  return ended.receipt().not_visible() && !ended.prepared();
}

// Adds to a receipt what the wait has found.
void MarkVisible(Receipt& receipt, const std::optional<Receipt>& visible);
void MarkVisible(pb::Receipt& receipt, const std::optional<Receipt>& visible);

}  // namespace headrace::server
