#include "server/core/reassembly.h"

#include "support/rig.h"

namespace headrace::server {
namespace {

using test::Rows;

// One row, whose value is `row`.
Fragment Piece(uint64_t batch, uint64_t sequence, bool last, uint64_t row) {
  return {.stamp = {batch, sequence}, .last = last, .chunks = {test::Numbers(row, 1)}, .rows = 1, .bytes = 8};
}

Rows CutRows(Reassembly& reassembly) {
  const auto ready = reassembly.Cut();
  return ready ? test::RowsOf(ready->batch) : Rows{};
}

TEST(Reassembly, HoldsBatchUntilAllLowerOnesAreAccountedFor) {
  Reassembly reassembly(true, 1);
  ASSERT_OK(reassembly.Add(Piece(5, 0, true, 50)));
  ASSERT_OK(reassembly.Skip(2, 5));
  ASSERT_OK(reassembly.Add(Piece(1, 0, true, 10)));
  EXPECT_EQ(CutRows(reassembly), Rows{});
  ASSERT_OK(reassembly.Skip(0, 1));
  EXPECT_EQ(CutRows(reassembly), Rows{10});
  EXPECT_EQ(CutRows(reassembly), Rows{50});
}

TEST(Reassembly, CoalescesSmallNeighboursAndSaysWhichIndexesTheyCover) {
  Reassembly reassembly(true, 24);
  ASSERT_OK(reassembly.Skip(0, 4));
  for (uint64_t batch = 4; batch < 8; ++batch) ASSERT_OK(reassembly.Add(Piece(batch, 0, true, batch)));
  const Batch first = reassembly.Cut()->batch;
  EXPECT_EQ(test::RowsOf(first), (Rows{4, 5, 6}));
  EXPECT_EQ(std::tuple(first.ordinal, first.first_row, first.first_index, first.last_index),
            std::tuple(0, 0, 4, 6));
  EXPECT_FALSE(reassembly.Cut());
  reassembly.Flush();
  const Batch second = reassembly.Cut()->batch;
  EXPECT_EQ(std::tuple(second.ordinal, second.first_row, second.first_index, second.rows),
            std::tuple(1, 3, 7, 1));
}

TEST(Reassembly, CutsThePrefixOfABatchThatHasNotEnded) {
  Reassembly reassembly(true, 16);
  for (uint64_t sequence : {3, 1, 0}) ASSERT_OK(reassembly.Add(Piece(0, sequence, false, sequence)));
  EXPECT_EQ(CutRows(reassembly), (Rows{0, 1}));
  reassembly.Flush();
  EXPECT_EQ(CutRows(reassembly), Rows{});
}

TEST(Reassembly, WhatArrivesInASlotIsReadyAtOnce) {
  Reassembly reassembly(true, 1000);
  Fragment fragment = Piece(0, 0, false, 1);
  fragment.charge.slot = true;
  ASSERT_OK(reassembly.Add(fragment));
  EXPECT_EQ(CutRows(reassembly), Rows{1});
}

TEST(Reassembly, RefusesStampsThatOverlap) {
  Reassembly skipped(true, 1);
  ASSERT_OK(skipped.Add(Piece(3, 0, true, 0)));
  EXPECT_ERROR(skipped.Skip(0, 4), "batch 3");

  Reassembly ended(true, 1);
  ASSERT_OK(ended.Add(Piece(0, 1, false, 0)));
  EXPECT_ERROR(ended.Add(Piece(0, 0, true, 0)), "batch 0");

  Reassembly begun(true, 1);
  ASSERT_OK(begun.Add(Piece(0, 0, false, 0)));
  EXPECT_ERROR(begun.Skip(0, 1), "batch 0");
}

}  // namespace
}  // namespace headrace::server
