// Loads that are larger than the budgets, or many at once.
#include <filesystem>
#include <fstream>
#include <thread>

#include "support/rig.h"

namespace headrace::test {
namespace {

using Call = RecordingSink::Call;

constexpr size_t kBudget = 256 << 10;
constexpr uint64_t kBudgetRows = kBudget / 8;

// Measures what the server really holds, whatever its own books say.
class CountingAllocator : public std::pmr::memory_resource {
 public:
  size_t peak() {
    const std::lock_guard lock(mutex_);
    return peak_;
  }

 private:
  void* do_allocate(size_t bytes, size_t alignment) override {
    const std::lock_guard lock(mutex_);
    peak_ = std::max(peak_, used_ += bytes);
    return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  }
  void do_deallocate(void* data, size_t bytes, size_t alignment) override {
    const std::lock_guard lock(mutex_);
    used_ -= bytes;
    std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::mutex mutex_;
  size_t used_ = 0;
  size_t peak_ = 0;
};

class SmallBudgets : public Rig {
 protected:
  SmallBudgets() {
    server_options.memory_bytes = client_options.memory_bytes = kBudget;
    server_options.allocator = &allocator;
    client_options.stall_delay = absl::Milliseconds(10);
  }

  void TearDown() override {
    EXPECT_GT(allocator.peak(), 0);
    EXPECT_LE(allocator.peak(), kBudget);
    EXPECT_LE(client->stats().memory_peak, kBudget);
    client.reset();
    EXPECT_OK(server->Stop());
    EXPECT_LE(server->stats().memory_peak, kBudget);
    EXPECT_EQ(server->stats().memory_used, 0);
    EXPECT_EQ(server->stats().spill_used, 0);
    server.reset();
  }

  static absl::Status SendBatch(Producer& producer, uint64_t index, uint64_t rows) {
    HEADRACE_RETURN_IF_ERROR(producer.BeginBatch(index));
    for (uint64_t row = 0; row < rows; row += 512) {
      HEADRACE_RETURN_IF_ERROR(producer.Append(Numbers(index * rows + row, 512)));
    }
    return producer.EndBatch();
  }

  CountingAllocator allocator;
};

TEST_F(SmallBudgets, BatchesOfTenTimesTheBudgetLoad) {
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 3, 3, 10 * kBudgetRows, 512));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(30 * kBudgetRows));
}

TEST_F(SmallBudgets, CompressedChunksCountAtTheirFullSize) {
  client_options.compression = Compression::kZstd;
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 3, 30, kBudgetRows / 2, 1000));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(15 * kBudgetRows));
}

TEST_F(SmallBudgets, AChunkOverTheLimitIsRefusedAndTheLimitNamed) {
  const auto stream = Open(Order::kSerial);
  const auto producer = stream->NewProducer();
  const size_t limit = producer->max_chunk_bytes();
  ASSERT_OK(producer->Append(Numbers(0, limit / 8)));
  sink->rows_written.WaitFor(limit / 8);
  EXPECT_ERROR(producer->Append(Numbers(0, limit / 8 + 1)),
               "over the limit of " + std::to_string(limit) + " bytes");
  EXPECT_ERROR(stream->Commit(), "max_chunk_bytes");
}

TEST_F(SmallBudgets, LaterBatchesSpillWhileTheHeadSleeps) {
  const auto stream = Open(Order::kParallel);
  const auto sleeper = stream->NewProducer();
  ASSERT_OK(sleeper->BeginBatch(0));
  std::vector<std::jthread> threads;
  for (uint64_t index = 1; index < 8; ++index) {
    threads.emplace_back(
        [&, index] { EXPECT_OK(SendBatch(*stream->NewProducer(), index, 2 * kBudgetRows)); });
  }
  threads.clear();
  EXPECT_GT(server->stats().spill_used, 10 * kBudget);
  ASSERT_OK(SendBatch(*sleeper, 0, 2 * kBudgetRows));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(16 * kBudgetRows));
}

TEST_F(SmallBudgets, AFullSpillQuotaFailsTheLoadAndNamesTheMissingBatch) {
  server_options.spill_quota_bytes = kBudget;
  const auto stream = Open(Order::kParallel);
  const auto producer = stream->NewProducer();
  ASSERT_OK(SendBatch(*producer, 0, 512));
  EXPECT_ERROR(SendBatch(*producer, 2, 10 * kBudgetRows), "batch 1 is missing");
}

TEST_F(SmallBudgets, ASpillFolderThatIsMissingIsNamed) {
  server_options.spill_folder = testing::TempDir() + "no-such-folder";
  const auto stream = Open(Order::kParallel);
  EXPECT_ERROR(SendBatch(*stream->NewProducer(), 1, 10 * kBudgetRows), "no-such-folder");
}

TEST_F(SmallBudgets, AStalledLoadSaysWhatItWaitedFor) {
  server_options.spill_quota_bytes = 0;
  client_options.timeout = absl::Seconds(2);
  const auto stream = Open(Order::kParallel);
  const auto sleeper = stream->NewProducer();
  EXPECT_ERROR(SendBatch(*stream->NewProducer(), 1, 10 * kBudgetRows), "of waiting for batch 0");
}

TEST_F(SmallBudgets, AHundredStreamsWhoseHeadsComeLastAllFinish) {
  std::vector<std::unique_ptr<Stream>> streams;
  streams.reserve(100);
  for (int i = 0; i < 100; ++i)
    streams.push_back(Open({.table = std::to_string(i), .order = Order::kParallel}));
  std::vector<std::jthread> threads;
  threads.reserve(streams.size());
  for (const auto& stream : streams) {
    threads.emplace_back([&] {
      const auto producer = stream->NewProducer();
      for (uint64_t index : {3, 2, 1, 0}) EXPECT_OK(SendBatch(*producer, index, 1024));
      EXPECT_OK(stream->Commit());
    });
  }
  threads.clear();
  for (int i = 0; i < 100; ++i) EXPECT_EQ(sink->RowsIn(std::to_string(i)), Iota(4096));
}

int ServerThreads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    count += name.starts_with("hr-scan") || name.starts_with("hr-receive") ? 1 : 0;
  }
  return count;
}

using ManyLoaders = Rig;

TEST_F(ManyLoaders, ASlowLoaderAndASlowWriteHoldUpNobodyAndThreadsDoNotGrow) {
  Counter slow_writes;
  Counter others_done;
  sink->hook = [&](Call call, const InsertContext& context, const Waker&) {
    if (call == Call::kWrite && context.spec.table == "slow write") {
      slow_writes.Add();
      others_done.WaitFor(1);
    }
    return absl::OkStatus();
  };
  server_options.memory_bytes = 8 << 20;
  server_options.batch_bytes = 4096;
  client_options.connections = 1;
  const auto slow_write = Open({.table = "slow write", .order = Order::kParallel});
  ASSERT_OK(SendInParallel(*slow_write, 1, 1000, 1000, 1000));
  slow_writes.WaitFor(server_options.tasks_per_load);
  const auto slow_loader = Open({.table = "slow loader"});
  const auto slow_producer = slow_loader->NewProducer();
  ASSERT_OK(slow_producer->Append(Numbers(0, 1)));

  Counter opened;
  Counter counted;
  std::vector<std::jthread> loaders;
  loaders.reserve(198);
  for (int i = 0; i < 198; ++i) {
    loaders.emplace_back([&, i] {
      const auto own = NewClient();
      ASSERT_OK_AND_ASSIGN(const auto stream, own->OpenStream({.table = std::to_string(i)}));
      opened.Add();
      counted.WaitFor(1);
      for (uint64_t part = 0; part < 4; ++part)
        EXPECT_OK(stream->NewProducer()->Append(Numbers(part * 2000, 2000)));
      EXPECT_OK(stream->Commit());
    });
  }
  opened.WaitFor(198);
  EXPECT_EQ(ServerThreads(), server_options.io_threads + server_options.tasks_per_load + 2);
  counted.Add();
  loaders.clear();
  for (int i = 0; i < 198; ++i) EXPECT_EQ(sink->RowsIn(std::to_string(i)), Iota(8000));

  others_done.Add();
  ASSERT_OK(slow_producer->Append(Numbers(1, 1)));
  EXPECT_OK(slow_loader->Commit());
  EXPECT_OK(slow_write->Commit());
  EXPECT_EQ(sink->RowsIn("slow write"), Iota(1'000'000));
  EXPECT_EQ(sink->RowsIn("slow loader"), Iota(2));
}

}  // namespace
}  // namespace headrace::test
