#include "client/load_queue.h"

#include <gtest/gtest.h>

#include "support/expect.h"

namespace headrace::client {
namespace {

TEST(LoadQueue, AfterABusyAnswerItSendsLittleMoreThanTheServerTook) {
  SharedState shared({});
  LoadQueue queue(shared);
  for (int i = 0; i < 1000; ++i) {
    LoadQueue::Load load = {.payload = std::make_shared<wire::Payload>(), .charge = 1};
    ASSERT_OK(queue.TryAdd(load, {}));
  }
  const auto send = [&] {
    wire::FrameWriter writer;
    int sent = 0;
    for (; queue.HasOutput(0); ++sent) queue.Pull(0, writer);
    return sent;
  };
  EXPECT_EQ(send(), 1000);
  ASSERT_TRUE(queue.OnBusy(31, pb::Busy()));
  queue.Resume();
  EXPECT_EQ(send(), 16);
  for (uint64_t id = 1; id <= 30; ++id) queue.OnLoaded(id, pb::Ended());
  EXPECT_EQ(send(), 60);
}

}  // namespace
}  // namespace headrace::client
