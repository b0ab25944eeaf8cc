// The interface that a database implements to receive loads.
//
// For each load the server calls Sink::Begin, gives ready batches to the Insert's Writers, closes them, and
// then calls Commit, Prepare or Abort. Only Begin, NewWriter, Write and Commit must be written; everything
// else has a default. Calls come from the server's scan threads and may block, or may return Blocked() to
// give the thread back; the server then repeats the call after the waker fires. A call that waits for another
// load, as for a table lock, must do that rather than block, or it could take the thread that the other load
// needs. An error or an exception fails that one load, and its message goes to the client.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/chunk.h"
#include "headrace/load.h"

namespace headrace {

// Bytes counted against a budget until the last copy of this handle is dropped.
using Reservation = std::shared_ptr<const void>;

// A limit on bytes that several users share. Thread-safe. Reservations may outlive it.
class Budget {
 public:
  explicit Budget(size_t capacity);

  // Returns Blocked() while the bytes are not free, and ResourceExhausted if they exceed the capacity.
  // `waker` may be empty. It runs on a thread that drops a reservation.
  absl::StatusOr<Reservation> TryReserve(size_t bytes, const Waker& waker);

  size_t capacity() const;
  size_t used() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// A run of consecutive rows of a load, ready to be written.
//
// Holding a Batch holds its share of the server's memory, and the load stops when that runs out. So never
// keep a batch while waiting for a later one: copy what must stay, or Detach it. A batch that is popped from
// an Incoming has looser rules; see headrace/pull.h.
struct Batch {
  uint64_t ordinal = 0;    // 0, 1, 2... in source order, with no gaps.
  uint64_t first_row = 0;  // The number of rows in all batches with lower ordinals.
  uint64_t rows = 0;
  uint64_t bytes = 0;
  // The source batches that it covers, both included. A large source batch spans several ready batches.
  // Zero in an unordered load.
  uint64_t first_index = 0;
  uint64_t last_index = 0;
  std::vector<Chunk> chunks = {};  // Whole, as the producers appended them. Never empty.
  Reservation reservation = {};

  // In a transaction, the table of all these chunks, as in Chunk::table. Each table then has ordinals and
  // first rows of its own.
  uint32_t table = 0;

  // Stops counting the chunks against the server's memory. They stay valid, and are now the host's to count;
  // so is any chunk that is kept after its Batch is gone.
  void Detach() { reservation.reset(); }
};

// Writes batches for one scan task. Never called by two threads at once, but not always by the same thread.
class Writer {
 public:
  virtual ~Writer() = default;

  // May move from `batch`, unless it returns Blocked(). One writer sees rising ordinals.
  virtual absl::Status Write(Batch& batch, const Waker& waker) = 0;

  // Called once every Write of every writer of the insert has returned. Writers close in parallel. Not called
  // if the load has failed.
  virtual absl::Status Close() { return absl::OkStatus(); }
};

// A load's part in a commit.
struct PendingLoad {
  // The server has set label, rows, bytes and attempt. A sink with `labels` should store all four, and give
  // them back in Lookup: the attempt id is how a load recognizes its own commit. The sink may add snapshot
  // and metadata, or clear `visible` and answer Sink::WhenVisible. If the label turns out to have committed
  // before, the sink stores none of its rows and puts the first receipt here, as a duplicate.
  Receipt receipt = {};
  uint64_t first_row = 0;        // Where its rows start among those of the insert.
  std::string fingerprint = {};  // Store this one. A stream's may have come only after InsertContext::spec.
  std::optional<PositionMove> position = {};
  bool keep_label = false;  // See LoadSpec.
  // Set by a sink that commits the insert without this load. One that cannot leave a load's rows out returns
  // RefusedError from Commit instead, and is then given the loads in smaller groups.
  absl::Status status = {};
  Requester requester = {};
  std::string source = {};  // See LoadSpec.
};

enum class Concurrency {
  kSerial,           // One writer, which gets every batch in order.
  kParallelOrdered,  // Many writers. The sink places each batch by its ordinal or first row.
  kUnordered,        // Many writers, and order means nothing: batches are handed over as they arrive.
};

// One open transaction. Apart from its writers, never called by two threads at once. The server destroys the
// writers before it calls Commit, Prepare or Abort. The destructor must not commit.
class Insert {
 public:
  virtual ~Insert() = default;

  virtual Concurrency concurrency() const { return Concurrency::kSerial; }

  // Called for each scan task as it gets its first batch, perhaps while other writers are writing. A load
  // without rows has no writers.
  virtual absl::StatusOr<std::unique_ptr<Writer>> NewWriter() = 0;

  // Makes the rows durable and visible, together with the label and position of each load. There is one load
  // unless the sink declares `merged_commits`. An error promises that nothing was committed: RefusedError if
  // the data is to blame. A sink that cannot tell returns UnknownOutcomeError.
  virtual absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) = 0;

  // In place of Commit: makes the rows durable but leaves them invisible, until CommitPrepared, AbortPrepared
  // or `expires`.
  virtual absl::Status Prepare(PendingLoad& load, absl::Time expires, const Waker& waker);

  // Rolls back. Called once unless Commit or Prepare succeeded, so also after either has failed.
  virtual void Abort(const absl::Status& /*cause*/) {}
};

// What the server gives a sink to begin a load with. Copy what must outlive the call.
struct InsertContext {
  // For small loads that can merge, even one, what they have in common: their user, but no label,
  // fingerprint, position, source or address.
  LoadSpec spec = {};
  // The sink's part of the server's memory, shared by all its inserts. See Capabilities::memory_share.
  std::shared_ptr<Budget> budget = {};
  // The most writers that will run at once.
  int max_writers = 1;
  // Requested as soon as the load has failed or the server is stopping: a long call should return early.
  std::stop_token stop = {};
};

// What a sink can do. The server refuses, by name, a request that needs something else.
struct Capabilities {
  // Stores labels with the rows, and answers Lookup. Without this, a load whose label the caller chose is
  // refused. With it, small loads are merged only if `merged_commits` is set too.
  bool labels = false;
  bool replace = false;
  bool add_columns = false;     // OnNewColumn::kAdd
  bool positions = false;       // PendingLoad::position and ReadPosition
  bool prepare = false;         // Prepare, CommitPrepared, AbortPrepared and ListPrepared. Needs `labels`.
  bool merged_commits = false;  // Commit takes several loads.
  // Takes a chunk in any number of ranges, at any alignment, as ChunkDecoder does. A chunk from the server's
  // own process then reaches the sink without a copy.
  bool scattered_chunks = false;

  // Further loads wait for their Begin while this many are open. Zero: no limit.
  int max_open_loads = 0;
  // The part of the server's memory, from 0 to 0.75, that is set aside as InsertContext::budget. It is kept
  // apart so that received batches can never crowd out the memory that is needed to drain them.
  double memory_share = 0;

  // The fields of LoadSpec with these names. `parts` also needs LookupParts.
  bool replace_where = false;
  bool shape = false;
  bool parts = false;
  bool upsert = false;

  // LoadSpec::more_tables. Such an insert has one writer, whatever its concurrency. The receipts of its loads
  // count the rows of all the tables, so a commit that must leave a merged load out returns RefusedError.
  // CommitPrepared and AbortPrepared, for any table of a prepared transaction, act on all of them.
  bool transactions = false;

  bool recreate = false;  // LoadSpec::recreate
  // TableLoad::position, which the sink finds in InsertContext::spec.
  bool table_positions = false;
};

// A destination for loads. Must be thread-safe. The optional calls return Unimplemented by default.
class Sink {
 public:
  virtual ~Sink() = default;

  // Read once, when the server starts.
  virtual Capabilities capabilities() const { return {}; }

  // Each server that has started on this sink calls the first once, and the second once it will begin no more
  // loads. Neither may call the server.
  virtual void OnServerStart() {}
  virtual void OnServerStop() {}

  // Opens a transaction. The server owns the result, and destroys it before the sink.
  virtual absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) = 0;

  // NotFound if there is no such table.
  virtual absl::StatusOr<TableSchema> Describe(const std::string& table);

  // kAbsent if there is no such label or no such table.
  virtual absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label);

  // The state of each of these SourceParts: kAbsent, or that of the load which stored it, with the part's own
  // fingerprint. Of the receipt, only the snapshot is set.
  virtual absl::StatusOr<std::vector<LoadState>> LookupParts(const std::string& table,
                                                             const std::vector<std::string>& names);

  // For a sink that publishes in the background, and so gives receipts that are not yet `visible`. Calls
  // `done` at most once, on any thread, with the load's receipt when readers see it. It must not wait for
  // that. An error only ends the wait: the load has committed.
  virtual void WhenVisible(const std::string& table, const std::string& label,
                           std::function<void(absl::StatusOr<Receipt>)> done);

  // Unset if the position was never stored.
  virtual absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                                  const std::string& name);

  // Makes the prepared loads visible atomically, in this order, and returns a receipt for each. Repeating a
  // call that succeeded returns the same receipts as duplicates. Errors mean what they do for Commit.
  virtual absl::StatusOr<std::vector<Receipt>> CommitPrepared(const std::string& table,
                                                              const std::vector<std::string>& labels);

  // Succeeds if the label is absent. Fails if it has committed.
  virtual absl::Status AbortPrepared(const std::string& table, const std::string& label);

  virtual absl::StatusOr<std::vector<LoadState>> ListPrepared(const std::string& table);
};

// The smallest sink: calls `write` with each batch of each load in order. Several loads may call it at once.
// It has no transaction, so `write` also sees the first batches of a load that later fails.
std::shared_ptr<Sink> MakeSink(std::function<absl::Status(const LoadSpec&, Batch&)> write);

}  // namespace headrace
