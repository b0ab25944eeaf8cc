// A real server and client on loopback, with a sink that records what it is given.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "headrace/client.h"
#include "headrace/server.h"
#include "support/expect.h"

namespace headrace::test {

using Rows = std::vector<uint64_t>;

// Rows first, first + 1... as 8 bytes each.
Chunk Numbers(uint64_t first, uint64_t count);
Rows Iota(uint64_t count);
Rows RowsOf(const Batch& batch);

// A count that threads raise and wait for. A wait that takes a minute fails the test rather than hang it.
class Counter {
 public:
  void Add(uint64_t amount = 1);
  void WaitFor(uint64_t count);
  uint64_t value();

 private:
  std::mutex mutex_;
  std::condition_variable raised_;
  uint64_t count_ = 0;
};

// Checks the contract of the sink interface, and keeps the rows of each committed load by table.
class RecordingSink : public Sink {
 public:
  enum class Call { kBegin, kNewWriter, kWrite, kClose, kCommit, kAfterCommit };

  static constexpr uint64_t kBadRow = UINT64_MAX;  // Write refuses it.

  // Set these before the server starts. The hook runs first in each call, and its error is the call's.
  Capabilities declared{.labels = true};
  Concurrency concurrency = Concurrency::kParallelOrdered;
  std::function<absl::Status(Call, const InsertContext&, const Waker&)> hook;

  Counter rows_written;
  Counter aborts;

  Rows RowsIn(const std::string& table);
  // As if another server had stored it.
  void StoreLabel(const std::string& table, const LoadState& state);
  // Of the last commit, by ordinal, without their chunks.
  std::vector<Batch> last_batches();

  Capabilities capabilities() const override { return declared; }
  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker& waker) override;
  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override;

 private:
  class RecordingInsert;

  std::mutex mutex_;
  std::map<std::string, Rows> tables_;
  std::map<std::pair<std::string, std::string>, LoadState> labels_;
  std::vector<Batch> last_batches_;
};

class Rig : public testing::Test {
 protected:
  // Each fails the test by an exception, so that it can return a value.
  void StartServer();
  std::unique_ptr<Client> NewClient();
  // Starts the server and the client if they are not running.
  std::unique_ptr<Stream> Open(LoadSpec spec);
  std::unique_ptr<Stream> Open(Order order) { return Open({.table = "t", .order = order}); }

  // Sends rows 0 to `batches * rows - 1` as that many batches, from `threads` producers, in chunks of
  // `chunk_rows`.
  static absl::Status SendInParallel(Stream& stream, int threads, uint64_t batches, uint64_t rows,
                                     uint64_t chunk_rows);
  // Loads a few rows, to show that the server still works.
  void ExpectServerWorks();

  std::shared_ptr<RecordingSink> sink = std::make_shared<RecordingSink>();
  ServerOptions server_options{.listen = "127.0.0.1:0", .io_threads = 2, .tasks_per_load = 3};
  ClientOptions client_options{.address = "", .connections = 3, .timeout = absl::Seconds(60)};
  std::unique_ptr<Server> server;
  std::unique_ptr<Client> client;
};

}  // namespace headrace::test
