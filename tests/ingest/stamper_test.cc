#include "ingest/stamper.h"

#include "support/expect.h"

namespace headrace::ingest {
namespace {

using Ranges = std::vector<std::pair<uint64_t, uint64_t>>;

Ranges Skips(Stamper& stamper) {
  Ranges ranges;
  for (const auto& skip : stamper.TakeSkips(SIZE_MAX)) ranges.emplace_back(skip.from, skip.to);
  return ranges;
}

void Fill(Stamper& stamper, uint64_t index) {
  Stamper::Cursor cursor;
  ASSERT_OK(stamper.BeginBatch(cursor, index));
  ASSERT_OK(stamper.NoteRows(cursor));
  stamper.EndBatch(cursor);
}

TEST(Stamper, SkipsAGapOnlyOnceTheWatermarkHasPassedIt) {
  Stamper stamper(Order::kParallel);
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
  Stamper stamper(Order::kParallel);
  Stamper::Cursor cursor;
  ASSERT_OK(stamper.BeginBatch(cursor, 3));
  stamper.RaiseWatermark(100);
  EXPECT_EQ(Skips(stamper), (Ranges{{0, 3}}));
  ASSERT_OK(stamper.NoteRows(cursor));
  EXPECT_EQ(Skips(stamper), (Ranges{{4, 100}}));
  EXPECT_EQ(stamper.head(), 3);
  EXPECT_ERROR(stamper.Close(), "batch 3 is still open");
}

TEST(Stamper, LetsExhaustedThreadsShareAnIndexButOnlyOneFillIt) {
  Stamper stamper(Order::kParallel);
  Stamper::Cursor cursors[3];
  for (Stamper::Cursor& cursor : cursors) ASSERT_OK(stamper.BeginBatch(cursor, 0));
  stamper.EndBatch(cursors[0]);
  ASSERT_OK(stamper.NoteRows(cursors[1]));
  EXPECT_ERROR(stamper.NoteRows(cursors[2]), "batch 0 was begun twice");
  EXPECT_ERROR(stamper.BeginBatch(cursors[0], 0), "batch 0 was begun twice");
}

TEST(Stamper, RefusesAnIndexBelowTheWatermark) {
  Stamper stamper(Order::kParallel);
  stamper.RaiseWatermark(5);
  Stamper::Cursor cursor;
  EXPECT_ERROR(stamper.BeginBatch(cursor, 4), "the watermark is already at 5");
  EXPECT_ERROR(stamper.BeginBatch(cursor, UINT64_MAX), "reserved");
}

}  // namespace
}  // namespace headrace::ingest
