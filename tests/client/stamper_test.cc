#include "client/stamper.h"

#include "support/expect.h"

namespace headrace::client {
namespace {

using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

Ranges Skips(Stamper& stamper) {
  pb::Data data;
  stamper.TakeSkips(data);
  Ranges ranges;
  for (const auto& skip : data.skips()) ranges.emplace_back(skip.from(), skip.to());
  return ranges;
}

void Fill(Stamper& stamper, uint64_t index) {
  ASSERT_OK(stamper.Begin(index));
  ASSERT_OK(stamper.FirstRows(index));
  stamper.End(index, true);
}

TEST(Stamper, SkipsAGapOnlyOnceTheWatermarkHasPassedIt) {
  Stamper stamper;
  Fill(stamper, 2);
  Fill(stamper, 9);
  EXPECT_EQ(Skips(stamper), Ranges{});
  stamper.RaiseWatermark(5);
  stamper.RaiseWatermark(1);
  EXPECT_EQ(Skips(stamper), (Ranges{{0, 2}, {3, 5}}));
  EXPECT_EQ(stamper.head(), 5);
  ASSERT_OK(stamper.Close());
  EXPECT_EQ(Skips(stamper), (Ranges{{5, 9}}));
  EXPECT_EQ(stamper.head(), 10);
}

TEST(Stamper, NeverSkipsABatchThatIsOpen) {
  Stamper stamper;
  ASSERT_OK(stamper.Begin(3));
  stamper.RaiseWatermark(100);
  EXPECT_EQ(Skips(stamper), (Ranges{{0, 3}}));
  ASSERT_OK(stamper.FirstRows(3));
  EXPECT_EQ(Skips(stamper), (Ranges{{4, 100}}));
  EXPECT_EQ(stamper.head(), 3);
  EXPECT_ERROR(stamper.Close(), "batch 3 is still open");
}

TEST(Stamper, LetsExhaustedThreadsShareAnIndexButOnlyOneFillIt) {
  Stamper stamper;
  for (int thread = 0; thread < 3; ++thread) ASSERT_OK(stamper.Begin(0));
  stamper.End(0, false);
  ASSERT_OK(stamper.FirstRows(0));
  EXPECT_ERROR(stamper.FirstRows(0), "batch 0 was begun twice");
  EXPECT_ERROR(stamper.Begin(0), "batch 0 was begun twice");
}

TEST(Stamper, RefusesAnIndexBelowTheWatermark) {
  Stamper stamper;
  stamper.RaiseWatermark(5);
  EXPECT_ERROR(stamper.Begin(4), "the watermark is already at 5");
  EXPECT_ERROR(stamper.Begin(UINT64_MAX), "reserved");
}

}  // namespace
}  // namespace headrace::client
