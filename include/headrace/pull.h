// For an engine that runs everything on its own scheduler: a Sink that is drained rather than called.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "headrace/sink.h"

namespace headrace {

// One load, waiting to be drained. Thread-safe: any number of the engine's tasks may pop.
//
// A scheduler may park tasks in any order, each with its batch, while another task waits for the next. So the
// batches that the engine holds do not count against the server's memory, and cannot keep that next one out.
// This covers 256 of them at a time, or ServerOptions::tasks_per_load if that is more. Further ones do count,
// which slows the client of an engine that pops faster than it writes.
class Incoming {
 public:
  // Dropping the last reference without Finish fails the load. After the end of the batches, the engine may
  // have committed, so the outcome is then unknown.
  virtual ~Incoming() = default;

  virtual const InsertContext& context() const = 0;

  // Returns the next batch by ordinal; or Blocked(); or the error that ended the load, after which the engine
  // rolls back. Returns no batch once all have been popped and they agree with the client's totals: the
  // engine then commits its transaction, and calls Finish.
  //
  // Each batch wakes every waiting caller, oldest first. So a task may go away without trying again, as long
  // as its waker stays safe to call.
  virtual absl::StatusOr<std::optional<Batch>> TryPopBatch(const Waker& waker) = 0;
  // The same, but it waits. Returns Cancelled if `stop` is requested meanwhile, which does not fail the load.
  absl::StatusOr<std::optional<Batch>> PopBatch(const std::stop_token& stop = {});

  // Whether TryPopBatch has given the end of the batches, so that the engine may have committed.
  virtual bool drained() const = 0;

  // The fingerprint to store with the label. Read it once the load is drained: that of files or Arrow data is
  // a digest, which comes after the rows.
  virtual std::string fingerprint() const = 0;

  // Tells the client how the engine's transaction ended; errors mean what they do for Insert::Commit. An
  // error may come at any time. So may a duplicate, but any other success before the end of the batches
  // fails the load. Of `receipt`, the client gets snapshot, visible and metadata, or all of it if it is a
  // duplicate. Only the first call counts.
  virtual void Finish(absl::Status outcome, Receipt receipt = {}) = 0;
};

// Give it to Server::Start, and accept loads from it. Thread-safe. To answer Describe or Lookup, or to
// declare capabilities, derive from it; `prepare`, `merged_commits` and `transactions` are not available in
// this form.
class PullSink : public Sink {
 public:
  PullSink();
  ~PullSink() override;

  // Returns a load; or Blocked(); or Cancelled once the server has stopped, and until another starts. A load
  // wakes every waiting caller, and so does the stop. A client's OpenStream waits until the engine has asked
  // for a load in this way.
  absl::StatusOr<std::shared_ptr<Incoming>> TryAccept(const Waker& waker);
  // The same, but it waits. Also returns Cancelled if `stop` is requested meanwhile.
  absl::StatusOr<std::shared_ptr<Incoming>> Accept(const std::stop_token& stop = {});

  // A class that overrides one of these must call it.
  void OnServerStart() override;
  void OnServerStop() override;
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;

 private:
  struct Backlog;
  std::unique_ptr<Backlog> backlog_;
};

}  // namespace headrace
