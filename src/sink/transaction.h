// One transaction in a sink, from Begin to its outcome. Streams and merged small loads both go through it.
//
// It holds the sink to its contract: it catches exceptions, rejects answers that the interface forbids, and
// makes sure that only an error from the commit itself can leave the outcome unknown.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/outcome.h"
#include "base/watchdog.h"
#include "headrace/sink.h"
#include "sink/table_batches.h"

namespace headrace::sink {

// How a load ends.
struct Ending {
  absl::StatusOr<Receipt> result;
  bool prepared = false;  // The receipt is that of a prepared load.
};

// Asks the spec's tables for the attempt's label, and gives its answer to ResolveOutcome. Returns nothing if
// the label is not stored, or if the sink stores none. An error means that the sink could not tell. May
// block.
absl::StatusOr<std::optional<Ending>> LookUpOutcome(Sink& sink, const Capabilities& capabilities,
                                                    const LoadSpec& spec, const Attempt& attempt,
                                                    const absl::Status& error = absl::OkStatus());

// The calls come in the order below. They may block, so the caller holds no lock. One that takes a waker may
// return Blocked(), and is then repeated. Only Write and Close may run at once, each for a different writer.
class Transaction {
 public:
  Transaction(Sink& sink, const Capabilities& capabilities, InsertContext context);

  const LoadSpec& spec() const { return context_.spec; }

  absl::Status Begin(const Waker& waker);
  Concurrency concurrency() const { return concurrency_; }

  // `writer` is below InsertContext::max_writers. Each is made when it gets its first batch.
  absl::Status Write(size_t writer, Batch& batch, const Waker& waker);
  bool HasWriter(size_t writer) const { return writers_[writer] != nullptr; }
  absl::Status Close(size_t writer);

  // Commits, or with `prepare_until` prepares the one load. Fails if the process has been frozen since the
  // oldest of the loads was `received`.
  absl::Status Commit(std::span<PendingLoad> loads, std::optional<absl::Time> prepare_until,
                      const Watchdog::Moment& received, const Waker& waker);
  bool was_asked_to_commit() const { return was_asked_to_commit_; }

  // Destroys the insert, and first aborts it with `cause` unless it has committed. Call it once, after any
  // step. An error says that the sink threw.
  absl::Status End(const absl::Status& cause);

  // How one of the loads ends, given that the transaction ended with `status`. It takes the receipt of
  // `load`. After a failure it asks the sink, since the label may have committed all the same.
  Ending EndingOf(const Attempt& attempt, const absl::Status& status, PendingLoad& load) const;

 private:
  absl::Status WriteToTables(Writer& writer, Batch& batch, const Waker& waker);

  Sink& sink_;
  const Capabilities capabilities_;
  const InsertContext context_;
  std::unique_ptr<Insert> insert_;
  Concurrency concurrency_ = Concurrency::kSerial;
  Mutex new_writer_mutex_;  // An Insert is never called by two threads at once.
  std::vector<std::unique_ptr<Writer>> writers_;
  std::optional<TableBatches> tables_;  // Set if the load has several.
  bool was_asked_to_commit_ = false;
  bool has_committed_ = false;
};

}  // namespace headrace::sink
