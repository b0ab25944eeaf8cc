// Takes the requests of one pipe through a sink.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "headrace/sink.h"
#include "merge/request.h"

namespace headrace::merge {

// Whether requests such as this may share a transaction of such a sink.
bool CanMerge(const Capabilities& capabilities, const LoadSpec& spec);

// Tries all the requests as one transaction. If the sink refuses that for its data, tries each half in turn,
// and so on, until a bad request fails alone. Its calls block on the sink, and come from one thread at a
// time.
class Committer {
 public:
  struct Progress {
    bool blocked = false;
    bool committed = false;
    bool split = false;
    std::span<Request> settled;  // These now have their results.
  };

  // Of `context`, it uses the budget and the stop token. After a stop, it fails what is left.
  Committer(Sink& sink, const Capabilities& capabilities, InsertContext context, std::span<Request> requests);

  bool done() const { return todo_.empty(); }

  // Goes on with the next transaction until it has ended, or the sink is blocked. Its batch carries
  // `reservation`.
  Progress Step(const Reservation& reservation, const Waker& waker);

 private:
  enum class Stage { kBegin, kWrite, kCommit };

  absl::Status Run(std::span<Request> requests, const Reservation& reservation, const Waker& waker);
  absl::Status Begin(std::span<Request> requests, const Waker& waker);
  absl::Status Write(const Reservation& reservation, const Waker& waker);
  absl::Status Commit(const Waker& waker);
  void End(const absl::Status& outcome);
  void GiveReceipts(std::span<Request> requests);
  absl::StatusOr<Receipt> AfterFailure(const Request& request, const absl::Status& cause);

  Sink& sink_;
  const Capabilities capabilities_;
  InsertContext context_;
  std::vector<std::span<Request>> todo_;  // The last is next.

  // Of the present transaction.
  Stage stage_ = Stage::kBegin;
  bool commit_asked_ = false;
  std::unique_ptr<Insert> insert_;
  std::unique_ptr<Writer> writer_;
  Batch batch_;
  std::vector<PendingLoad> loads_;
};

}  // namespace headrace::merge
