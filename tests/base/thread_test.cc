#include "base/thread.h"

#include <atomic>
#include <future>
#include <stdexcept>
#include <vector>

#include "base/executor.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

TEST(ParallelFor, CallsEachIndexOnce) {
  std::vector<std::atomic<int>> calls(1000);
  ASSERT_OK(ParallelFor(calls.size(), 4, [&](size_t i) {
    ++calls[i];
    return absl::OkStatus();
  }));
  for (const std::atomic<int>& count : calls) EXPECT_EQ(count, 1);
}

TEST(ParallelFor, AnExceptionEndsTheWorkAndBecomesItsError) {
  const auto work = [](size_t i) {
    if (i == 7) throw std::runtime_error("seven");
    return absl::OkStatus();
  };
  EXPECT_ERROR(ParallelFor(SIZE_MAX / 2, 4, work), "seven");
}

TEST(Executor, RunsTasksInOrderAndDropsThoseThatAreNotDueAtItsEnd) {
  std::vector<int> order;
  std::promise<void> done;
  Executor executor("hr-test");
  executor.Post([&] { order.push_back(-1); }, absl::Hours(1));
  for (const int i : {1, 2, 3}) executor.Post([&, i] { order.push_back(i); });
  executor.Post([&] { done.set_value(); }, absl::Milliseconds(1));
  done.get_future().wait();
  executor.Stop();
  executor.Post([&] { order.push_back(-2); });
  EXPECT_EQ(order, (std::vector{1, 2, 3}));
}

}  // namespace
}  // namespace headrace::test
