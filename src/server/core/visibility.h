// Holds back the answers to loads that have committed, until the sink has made them visible.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/core/context.h"

namespace headrace::server {

// Callers hold the server's lock. A wait ends when the sink reports the load visible, at its timeout, or at
// Halt. It takes no thread, no insert and no place in a commit group. One timer serves all the waits, and one
// job calls Sink::WhenVisible for all that have begun since the last job.
class Visibility {
 public:
  // Gets the receipt, which is now visible unless the wait was cut short. Runs once, later, without the lock.
  using Then = std::function<void(Receipt)>;

  explicit Visibility(Context& context) : context_(context) {}

  void Await(const std::string& table, Receipt receipt, absl::Duration timeout, Then then);
  // Adds an entry for each table that has waits.
  void Describe(std::vector<LoadActivity>& loads) const;
  // Ends every wait, and each later one at once.
  void Halt();

 private:
  using Key = std::pair<absl::Time, uint64_t>;  // The deadline, and a serial number.

  struct Wait {
    std::string table;
    absl::Time since;
    Receipt receipt;
    Then then;
  };
  struct Question {
    Key key;
    std::string table;
    std::string label;
  };

  void AskSink(const Question& question);
  void ArmTimer();
  // `visible` is the sink's receipt, if it has given one.
  void End(const Key& key, const std::optional<Receipt>& visible);

  Context& context_;
  std::map<Key, Wait> waits_;
  std::vector<Question> unasked_;
  uint64_t next_serial_ = 0;
  absl::Time alarm_ = absl::InfiniteFuture();  // When the earliest timer that is set will fire.
  bool halted_ = false;
};

}  // namespace headrace::server
