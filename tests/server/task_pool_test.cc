#include "server/core/task_pool.h"

#include <atomic>
#include <future>
#include <memory>

#include <gtest/gtest.h>

namespace headrace::test {
namespace {

TEST(TaskPool, EachJobRunsOnceWhetherItsThreadPollsSleepsOrIsBusy) {
  using Pace = server::TaskPool::Pace;
  constexpr int kRounds = 3000;
  std::atomic<int> ordinary = 0;
  int urgent = 0;
  server::TaskPool pool;
  pool.Start(2);
  for (int round = 0; round < kRounds; ++round) {
    if (round % 10 == 0) pool.Post([&] { ++ordinary; });
    const auto job = std::make_shared<std::packaged_task<int()>>([&] { return urgent++; });
    std::future<int> result = job->get_future();
    pool.Post([job] { (*job)(); }, Pace::kUrgent);
    ASSERT_EQ(result.get(), round);
  }
  pool.Join();
  EXPECT_EQ(ordinary, kRounds / 10);
}

}  // namespace
}  // namespace headrace::test
