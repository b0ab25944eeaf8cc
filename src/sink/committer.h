// Takes the loads of one commit group through a sink.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "headrace/sink.h"
#include "sink/small_load.h"
#include "sink/transaction.h"

namespace headrace::sink {

// Whether loads such as this may share a transaction of such a sink.
bool CanMerge(const Capabilities& capabilities, const LoadSpec& spec);

// Tries all the loads as one transaction. If the sink refuses that for its data, tries each half in turn, and
// so on, until a bad load fails alone. Its calls block on the sink, and come from one thread at a time.
class Committer {
 public:
  struct Progress {
    bool blocked = false;
    bool committed = false;
    bool split = false;
    std::span<SmallLoad> finished;  // These now have their results.
  };

  // Of `context`, it uses the budget and the stop token. After a stop, it fails what is left.
  Committer(Sink& sink, const Capabilities& capabilities, InsertContext context, std::span<SmallLoad> loads);

  bool done() const { return todo_.empty(); }

  // Goes on with the next transaction until it has ended, or the sink is blocked. Its batch carries
  // `reservation`.
  Progress Step(const Reservation& reservation, const Waker& waker);

 private:
  enum class Stage { kBegin, kWrite, kCommit };

  // For a sink that commits one label at a time, and does not itself look for earlier uses. Returns whether
  // it has given the load its result.
  bool AnswerIfStored(SmallLoad& load);
  void SetUpTransaction(std::span<const SmallLoad> loads);
  absl::Status Run(std::span<const SmallLoad> loads, const Reservation& reservation, const Waker& waker);
  bool ShouldSplit(std::span<const SmallLoad> loads, const absl::Status& status) const;
  void GiveResults(std::span<SmallLoad> loads, const absl::Status& status);

  Sink& sink_;
  const Capabilities capabilities_;
  const InsertContext context_;
  std::vector<std::span<SmallLoad>> todo_;  // The last is next.

  std::optional<Transaction> transaction_;
  Stage stage_ = Stage::kBegin;
  Batch batch_;
  std::vector<PendingLoad> pending_;
};

}  // namespace headrace::sink
