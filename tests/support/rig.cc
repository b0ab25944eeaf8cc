#include "support/rig.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <thread>

namespace headrace::test {
namespace {

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

}  // namespace

Chunk Numbers(uint64_t first, uint64_t count) {
  auto values = std::make_shared<Rows>(count);
  std::iota(values->begin(), values->end(), first);
  return {
      .rows = count, .ranges = {{reinterpret_cast<const char*>(values->data()), count * 8}}, .owner = values};
}

Rows Iota(uint64_t count) {
  Rows rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

Rows RowsOf(const Batch& batch) {
  Rows rows;
  for (const Chunk& chunk : batch.chunks) {
    EXPECT_EQ(chunk.ranges.size(), 1);
    EXPECT_EQ(chunk.size(), chunk.rows * 8);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(chunk.ranges[0].data()) % 16, 0);
    const auto* values = reinterpret_cast<const uint64_t*>(chunk.ranges[0].data());
    rows.insert(rows.end(), values, values + chunk.size() / 8);
  }
  return rows;
}

void Counter::Add(uint64_t amount) {
  const std::lock_guard lock(mutex_);
  count_ += amount;
  raised_.notify_all();
}

void Counter::WaitFor(uint64_t count) {
  std::unique_lock lock(mutex_);
  EXPECT_TRUE(raised_.wait_for(lock, std::chrono::minutes(1), [&] { return count_ >= count; }))
      << "the count is " << count_ << ", not " << count;
}

uint64_t Counter::value() {
  const std::lock_guard lock(mutex_);
  return count_;
}

class RecordingSink::RecordingInsert : public Insert {
 public:
  RecordingInsert(RecordingSink& sink, InsertContext context) : sink_(sink), context_(std::move(context)) {}
  ~RecordingInsert() override {
    EXPECT_NE(committed_, aborted_) << "exactly one of Commit and Abort must succeed";
  }

  absl::Status Hook(Call call, const Waker& waker = {}) {
    return sink_.hook ? sink_.hook(call, context_, waker) : absl::OkStatus();
  }

  Concurrency concurrency() const override { return sink_.concurrency; }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    HEADRACE_RETURN_IF_ERROR(Hook(Call::kNewWriter));
    EXPECT_LT(writers_made_++, sink_.concurrency == Concurrency::kSerial ? 1 : context_.max_writers);
    return std::make_unique<RecordingWriter>(*this);
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
    EXPECT_EQ(live_writers_, 0);
    EXPECT_EQ(writers_closed_, writers_made_);
    HEADRACE_RETURN_IF_ERROR(Hook(Call::kCommit, waker));
    Rows all;
    std::vector<Batch> batches;
    for (auto& [ordinal, written] : written_) {
      EXPECT_EQ(ordinal, batches.size());
      EXPECT_EQ(written.first.first_row, all.size());
      all.insert(all.end(), written.second.begin(), written.second.end());
      batches.push_back(written.first);
    }
    EXPECT_TRUE(loads.size() == 1 || sink_.declared.merged_commits);
    EXPECT_EQ(loads.back().first_row + loads.back().receipt.rows, all.size());
    {
      const std::lock_guard lock(sink_.mutex_);
      for (PendingLoad& load : loads) Store(load, all);
      sink_.last_batches_ = batches;
    }
    HEADRACE_RETURN_IF_ERROR(Hook(Call::kAfterCommit));
    committed_ = true;
    return absl::OkStatus();
  }

  void Abort(const absl::Status& cause) override {
    EXPECT_FALSE(cause.ok());
    EXPECT_EQ(live_writers_, 0);
    aborted_ = true;
    sink_.aborts.Add();
  }

 private:
  void Store(PendingLoad& load, const Rows& all) {
    Receipt& receipt = load.receipt;
    const auto [stored, fresh] = sink_.labels_.try_emplace({context_.spec.table, receipt.label});
    if (!fresh && sink_.declared.merged_commits && sink_.declared.labels) {
      receipt = stored->second.receipt;
      receipt.duplicate = true;
      return;
    }
    const auto rows = std::span(all).subspan(load.first_row, receipt.rows);
    Rows& table = sink_.tables_[context_.spec.table];
    table.insert(table.end(), rows.begin(), rows.end());
    receipt.metadata = context_.spec.metadata;
    receipt.snapshot = sink_.labels_.size();
    stored->second = {LoadState::Phase::kVisible, receipt, load.fingerprint};
  }

  class RecordingWriter : public Writer {
   public:
    explicit RecordingWriter(RecordingInsert& insert) : insert_(insert) { ++insert_.live_writers_; }
    ~RecordingWriter() override { --insert_.live_writers_; }

    absl::Status Write(Batch& batch, const Waker& waker) override {
      HEADRACE_RETURN_IF_ERROR(insert_.Hook(Call::kWrite, waker));
      EXPECT_GE(batch.ordinal, next_ordinal_);
      next_ordinal_ = batch.ordinal + 1;
      Rows rows = RowsOf(batch);
      EXPECT_EQ(rows.size(), batch.rows);
      if (const auto bad = std::ranges::find(rows, kBadRow); bad != rows.end()) {
        return RefusedError("row " + std::to_string(batch.first_row + (bad - rows.begin()) + 1) + " is bad");
      }
      Batch header = batch;
      header.chunks.clear();
      header.Detach();
      {
        const std::lock_guard lock(insert_.mutex_);
        EXPECT_TRUE(insert_.written_.try_emplace(batch.ordinal, header, std::move(rows)).second);
      }
      insert_.sink_.rows_written.Add(batch.rows);
      return absl::OkStatus();
    }

    absl::Status Close() override {
      ++insert_.writers_closed_;
      return insert_.Hook(Call::kClose);
    }

   private:
    RecordingInsert& insert_;
    uint64_t next_ordinal_ = 0;
  };

  RecordingSink& sink_;
  const InsertContext context_;
  std::atomic<int> live_writers_ = 0;
  std::atomic<int> writers_closed_ = 0;
  int writers_made_ = 0;
  bool committed_ = false;
  bool aborted_ = false;
  std::mutex mutex_;
  std::map<uint64_t, std::pair<Batch, Rows>> written_;
};

absl::StatusOr<std::unique_ptr<Insert>> RecordingSink::Begin(const InsertContext& context,
                                                             const Waker& waker) {
  if (hook) HEADRACE_RETURN_IF_ERROR(hook(Call::kBegin, context, waker));
  return std::make_unique<RecordingInsert>(*this, context);
}

absl::StatusOr<LoadState> RecordingSink::Lookup(const std::string& table, const std::string& label) {
  const std::lock_guard lock(mutex_);
  const auto state = labels_.find({table, label});
  return state == labels_.end() ? LoadState{} : state->second;
}

void RecordingSink::StoreLabel(const std::string& table, const LoadState& state) {
  const std::lock_guard lock(mutex_);
  labels_[{table, state.receipt.label}] = state;
}

Rows RecordingSink::RowsIn(const std::string& table) {
  const std::lock_guard lock(mutex_);
  return tables_[table];
}

std::vector<Batch> RecordingSink::last_batches() {
  const std::lock_guard lock(mutex_);
  return last_batches_;
}

void Rig::StartServer() { server = ValueOrThrow(Server::Start(sink, server_options)); }

std::unique_ptr<Client> Rig::NewClient() {
  if (server == nullptr) StartServer();
  ClientOptions options = client_options;
  if (options.address.empty()) options.address = server->address();
  return ValueOrThrow(Client::Connect(options));
}

std::unique_ptr<Stream> Rig::Open(LoadSpec spec) {
  if (client == nullptr) client = NewClient();
  return ValueOrThrow(client->OpenStream(std::move(spec)));
}

absl::Status Rig::SendInParallel(Stream& stream, int threads, uint64_t batches, uint64_t rows,
                                 uint64_t chunk_rows) {
  std::atomic<uint64_t> next = 0;
  const auto produce = [&]() -> absl::Status {
    const auto producer = stream.NewProducer();
    for (uint64_t index = next++; index < batches; index = next++) {
      HEADRACE_RETURN_IF_ERROR(producer->BeginBatch(index));
      for (uint64_t row = 0; row < rows; row += chunk_rows) {
        HEADRACE_RETURN_IF_ERROR(
            producer->Append(Numbers(index * rows + row, std::min(chunk_rows, rows - row))));
      }
    }
    return producer->EndBatch();
  };
  std::vector<absl::Status> results(threads);
  std::vector<std::jthread> producers;
  producers.reserve(threads);
  for (absl::Status& result : results) producers.emplace_back([&] { result = produce(); });
  producers.clear();
  for (const absl::Status& result : results) HEADRACE_RETURN_IF_ERROR(result);
  return absl::OkStatus();
}

void Rig::ExpectServerWorks() {
  const auto other = NewClient();
  ASSERT_OK_AND_ASSIGN(const auto stream, other->OpenStream({.table = "healthy"}));
  const size_t before = sink->RowsIn("healthy").size();
  ASSERT_OK(stream->NewProducer()->Append(Numbers(before, 10)));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("healthy"), Iota(before + 10));
}

}  // namespace headrace::test
