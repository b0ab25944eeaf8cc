// A small database engine that drains loads from its own scheduler into a SQLite transaction. No thread of
// the server ever touches the database, and the engine's thread never blocks on the server.
//
// A client in the same program sends it numbers from four threads; the engine then checks their order.
#include <sqlite3.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <iostream>
#include <mutex>
#include <thread>
#include <utility>

#include "headrace/client.h"
#include "headrace/pull.h"
#include "headrace/server.h"

namespace {

// The engine's own scheduler: a queue of tasks for one thread.
class Scheduler {
 public:
  void Schedule(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    scheduled_.notify_one();
  }

  // Runs tasks until it meets an empty one.
  void Run() {
    while (const auto task = Next()) task();
  }

 private:
  std::function<void()> Next() {
    std::unique_lock lock(mutex_);
    scheduled_.wait(lock, [&] { return !tasks_.empty(); });
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  std::mutex mutex_;
  std::condition_variable scheduled_;
  std::deque<std::function<void()>> tasks_;
};

class Database {
 public:
  Database() {
    sqlite3_open("", &db_);  // A temporary file. A failure shows in the first statement.
    Execute("CREATE TABLE numbers (n INTEGER NOT NULL)").IgnoreError();
    sqlite3_prepare_v2(db_, "INSERT INTO numbers VALUES (?)", -1, &insert_, nullptr);
  }
  ~Database() {
    sqlite3_finalize(insert_);
    sqlite3_close(db_);
  }

  // Keeps the first value of the result, if there is one.
  absl::Status Execute(const char* sql, std::string* value = nullptr) {
    const auto keep = [](void* out, int, char** values, char**) {
      if (out != nullptr) *static_cast<std::string*>(out) = values[0];
      return 0;
    };
    return sqlite3_exec(db_, sql, keep, value, nullptr) == SQLITE_OK ? absl::OkStatus() : Error();
  }

  // This engine's chunks are arrays of 64-bit integers. The core does not look inside, so the engine must
  // check.
  absl::Status Insert(const headrace::Batch& batch) {
    for (const headrace::Chunk& chunk : batch.chunks) {
      if (chunk.size() != chunk.rows * sizeof(int64_t))
        return headrace::RefusedError("a row must have 8 bytes");
      for (uint64_t row = 0; row < chunk.rows; ++row) {
        int64_t number = 0;
        std::memcpy(&number, &chunk.ranges[0][row * sizeof number], sizeof number);
        sqlite3_reset(insert_);
        sqlite3_bind_int64(insert_, 1, number);
        if (sqlite3_step(insert_) != SQLITE_DONE) return Error();
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Error() { return absl::InternalError(sqlite3_errmsg(db_)); }

  sqlite3* db_ = nullptr;
  sqlite3_stmt* insert_ = nullptr;
};

// Takes one load at a time, a batch per task.
class Engine {
 public:
  void Step() {
    const headrace::Waker again = [this] { scheduler.Schedule([this] { Step(); }); };
    const absl::Status status = load_ == nullptr ? Accept(again) : Drain(again);
    if (headrace::IsBlocked(status)) return;
    if (!status.ok() && load_ == nullptr) return;  // The server has stopped.
    if (!status.ok()) {
      database.Execute("ROLLBACK").IgnoreError();
      std::exchange(load_, nullptr)->Finish(status);
    }
    again();
  }

  Scheduler scheduler;
  Database database;
  std::shared_ptr<headrace::PullSink> loads = std::make_shared<headrace::PullSink>();

 private:
  absl::Status Accept(const headrace::Waker& again) {
    auto accepted = loads->TryAccept(again);
    if (!accepted.ok()) return accepted.status();
    load_ = *std::move(accepted);
    return database.Execute("BEGIN");
  }

  absl::Status Drain(const headrace::Waker& again) {
    const auto batch = load_->TryPopBatch(again);
    if (!batch.ok()) return batch.status();
    if (batch->has_value()) return database.Insert(**batch);
    absl::Status committed = database.Execute("COMMIT");
    if (committed.ok()) std::exchange(load_, nullptr)->Finish(committed);
    return committed;
  }

  std::shared_ptr<headrace::Incoming> load_;
};

absl::StatusOr<headrace::Receipt> SendNumbers(const std::string& address) {
  constexpr int64_t kBatches = 200;
  constexpr int64_t kRows = 1000;
  const auto client = headrace::Client::Connect({.address = address});
  if (!client.ok()) return client.status();
  const auto stream = (*client)->OpenStream({.table = "numbers", .order = headrace::Order::kParallel});
  if (!stream.ok()) return stream.status();

  std::atomic<int64_t> next = 0;
  const auto produce = [&] {
    const auto producer = (*stream)->NewProducer();
    for (int64_t index = next++; index < kBatches && producer->BeginBatch(index).ok(); index = next++) {
      std::string bytes;
      for (int64_t n = index * kRows + 1; n <= (index + 1) * kRows; ++n) {
        bytes.append(reinterpret_cast<const char*>(&n), sizeof n);
      }
      if (!producer->Append(headrace::Chunk::FromString(kRows, std::move(bytes))).ok()) return;
    }
    producer->EndBatch().IgnoreError();
  };
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) thread = std::jthread(produce);
  threads.clear();
  return (*stream)->Commit();
}

absl::Status Run() {
  Engine engine;
  const auto server = headrace::Server::Start(engine.loads, {.listen = "127.0.0.1:0"});
  if (!server.ok()) return server.status();

  absl::StatusOr<headrace::Receipt> receipt;
  const std::jthread sender([&] {
    receipt = SendNumbers((*server)->address());
    engine.scheduler.Schedule(nullptr);
  });
  engine.Step();
  engine.scheduler.Run();
  if (!receipt.ok()) return receipt.status();

  // SQLite numbers rows as they are inserted.
  std::string in_place;
  absl::Status status = engine.database.Execute("SELECT count(*) FROM numbers WHERE n = rowid", &in_place);
  if (!status.ok()) return status;
  std::cout << "4 threads sent " << receipt->rows << " rows to " << (*server)->address() << "; SQLite has "
            << in_place << " of them in source order\n";
  return in_place == std::to_string(receipt->rows) ? status
                                                   : absl::DataLossError("rows are missing or misplaced");
}

}  // namespace

int main() {
  const absl::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
