// How loads are sent: open a stream, append chunks from any number of threads, commit once.
//
// An Ingest is whatever takes loads. A Client sends them over a network, and a Server takes them from its own
// process, with no socket in between.
//
// Calls that block give up after the `timeout` of their Client or Server without progress, and return early
// when another thread calls Stream::Abort. Each has a form that does not block: a Try call that takes a
// Waker, or an overload that takes a callback. Callbacks run once, on a thread of the library or on the
// calling one, and must not block, throw or destroy the Ingest.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "headrace/chunk.h"
#include "headrace/load.h"

namespace headrace {
namespace ingest {
struct Answer;
struct Question;
}  // namespace ingest

// Appends rows to a stream. Use each from one thread at a time. It may outlive its Stream and Ingest; its
// calls then fail.
//
// Any error but Blocked() fails the whole stream, so a load can never commit with a chunk missing.
class Producer {
 public:
  // Dropping a producer whose open batch has rows fails the stream: that batch may be incomplete.
  virtual ~Producer() = default;
  Producer(const Producer&) = delete;
  Producer& operator=(const Producer&) = delete;

  // Order::kParallel only. Starts the batch `index`, ending this producer's previous one. Indexes may be
  // sparse; the largest uint64_t is reserved. It is an error to begin an index that is below the watermark or
  // already has rows. Several producers may begin the same index as long as at most one appends to it.
  //
  // `watermark` is the lowest index that any producer may still begin; the highest ever given counts. The
  // server cannot pass a gap in the indexes until the watermark has, so a host whose indexes are not 0,
  // 1, 2... should keep it current. One that does not is still correct, but its rows wait in memory and then
  // on the server's disk.
  virtual absl::Status BeginBatch(uint64_t index, uint64_t watermark = 0) = 0;
  virtual absl::Status EndBatch(uint64_t watermark = 0) = 0;

  // Queues the chunk, and holds its `owner` until the server has it. Waits only while memory is full.
  // A chunk without rows is ignored; one larger than max_chunk_bytes() is refused.
  virtual absl::Status Append(Chunk chunk) = 0;
  // Takes all of the chunk, or none of it and returns Blocked(). Commit does not wait for a second try.
  virtual absl::Status TryAppend(const Chunk& chunk, const Waker& waker) = 0;

  // Sends what this producer has gathered without lingering, and waits until the server holds all that it has
  // appended. Held is not durable: only Commit and Prepare make rows durable. Never needed for correctness.
  absl::Status Flush();
  virtual absl::Status TryFlush(const Waker& waker) = 0;

  // Fails the stream with `cause`, as Stream::Abort does: for a thread that cannot read its part of the
  // source.
  virtual void Abort(absl::Status cause) = 0;

  // Follows from the memory of the server, and of the client if there is one.
  virtual size_t max_chunk_bytes() const = 0;

 protected:
  Producer() = default;
};

// One load. Thread-safe. It may outlive its Ingest; its calls then fail.
class Stream {
 public:
  // Aborts, unless the load has ended. Never commits, and does not wait.
  virtual ~Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  virtual const std::string& label() const = 0;

  // Set if the label had already been committed or prepared. Appends are then dropped, so the source need not
  // be read. Still call Commit or Prepare: they return this receipt, but Commit refuses a prepared label.
  virtual std::optional<Receipt> duplicate() const = 0;

  virtual std::unique_ptr<Producer> NewProducer() = 0;

  // Raises the watermark; see Producer::BeginBatch.
  virtual absl::Status AdvanceWatermark(uint64_t watermark) = 0;

  // Replaces LoadSpec::fingerprint, for a digest that is known only once the source has been read. Call it
  // before Commit or Prepare. For a duplicate it does nothing: compare the digest with what Ingest::Lookup
  // gives. With a server of release 0.1.0 it returns Unimplemented, and the stream can still commit.
  virtual absl::Status SetFingerprint(std::string fingerprint) = 0;

  // Call after the last append, with every batch that has rows ended. Returns once the rows are durable, and
  // visible or past LoadSpec::visible_timeout. OutcomeOf tells a failure from an unknown outcome. Calling it
  // again returns the same result.
  absl::StatusOr<Receipt> Commit();
  absl::StatusOr<Receipt> TryCommit(const Waker& waker);

  // Like Commit, but the rows stay invisible until Ingest::CommitPrepared, and are dropped after `keep_for`.
  absl::StatusOr<Receipt> Prepare(absl::Duration keep_for = absl::Hours(24));
  absl::StatusOr<Receipt> TryPrepare(absl::Duration keep_for, const Waker& waker);

  // What a blocked call is waiting for, in words. Empty if none is. A wait of ten seconds is logged too.
  virtual std::string waiting_for() const = 0;

  // Gives the load up, and wakes its blocked calls with `cause`. If the server was already asked to commit,
  // the outcome is unknown.
  virtual void Abort(absl::Status cause = absl::CancelledError("the load was aborted")) = 0;

 protected:
  Stream() = default;

 private:
  // Commits, or prepares if `keep_for` is set.
  virtual absl::StatusOr<Receipt> TryFinish(std::optional<absl::Duration> keep_for, const Waker& waker) = 0;
};

// Keeps the place of Ingest::TryOpenStream from one try to the next. Dropping it gives up: a stream that
// opens after that is aborted.
class OpeningStream {
 public:
  OpeningStream();
  OpeningStream(const OpeningStream&) = delete;
  OpeningStream& operator=(const OpeningStream&) = delete;

 private:
  friend class Ingest;
  struct State;
  const std::shared_ptr<State> state_;
};

// Thread-safe.
class Ingest {
 public:
  template <typename T>
  using Callback = std::function<void(T)>;

  virtual ~Ingest() = default;
  Ingest(const Ingest&) = delete;
  Ingest& operator=(const Ingest&) = delete;

  // Waits until the sink has begun the load.
  absl::StatusOr<std::unique_ptr<Stream>> OpenStream(LoadSpec spec);
  virtual void OpenStream(LoadSpec spec, Callback<absl::StatusOr<std::unique_ptr<Stream>>> done) = 0;
  // The first try reads `spec` and starts the load. Repeat it with the same `opening`, from any thread, until
  // it is not blocked. Only that one try gets the stream.
  absl::StatusOr<std::unique_ptr<Stream>> TryOpenStream(const LoadSpec& spec, OpeningStream& opening,
                                                        const Waker& waker);

  // A small load: one chunk of at most 1 MiB, merged with others into one transaction. `spec.order` is
  // ignored.
  virtual absl::StatusOr<Receipt> Load(LoadSpec spec, Chunk chunk, MergeOptions merge = {});
  virtual void Load(LoadSpec spec, Chunk chunk, MergeOptions merge,
                    Callback<absl::StatusOr<Receipt>> done) = 0;

  // These ask the sink; see the calls of the same name in headrace/sink.h.
  absl::StatusOr<TableSchema> Describe(const std::string& table);
  void Describe(const std::string& table, Callback<absl::StatusOr<TableSchema>> done);

  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label);
  void Lookup(const std::string& table, const std::string& label, Callback<absl::StatusOr<LoadState>> done);

  // Takes at most 10,000 names.
  absl::StatusOr<std::vector<LoadState>> LookupParts(const std::string& table,
                                                     const std::vector<std::string>& names);
  void LookupParts(const std::string& table, const std::vector<std::string>& names,
                   Callback<absl::StatusOr<std::vector<LoadState>>> done);
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table, const std::string& name);
  void ReadPosition(const std::string& table, const std::string& name,
                    Callback<absl::StatusOr<std::optional<std::string>>> done);

  absl::StatusOr<std::vector<Receipt>> CommitPrepared(const std::string& table,
                                                      const std::vector<std::string>& labels);
  void CommitPrepared(const std::string& table, const std::vector<std::string>& labels,
                      Callback<absl::StatusOr<std::vector<Receipt>>> done);

  absl::Status AbortPrepared(const std::string& table, const std::string& label);
  void AbortPrepared(const std::string& table, const std::string& label, Callback<absl::Status> done);

  absl::StatusOr<std::vector<LoadState>> ListPrepared(const std::string& table);
  void ListPrepared(const std::string& table, Callback<absl::StatusOr<std::vector<LoadState>>> done);

  // The loads that are running on the server, and then its last hundred failures. A client sees another
  // user's load only if its own user may do every operation on that table.
  absl::StatusOr<std::vector<LoadActivity>> ListLoads();
  void ListLoads(Callback<absl::StatusOr<std::vector<LoadActivity>>> done);

 protected:
  Ingest() = default;

 private:
  virtual void Ask(ingest::Question question, Callback<absl::StatusOr<ingest::Answer>> done) = 0;
};

}  // namespace headrace
