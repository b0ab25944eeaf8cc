#include "lake/catalog/read_ahead.h"

#include <gtest/gtest.h>

namespace headrace::lake {
namespace {

constexpr char kStats[] = "SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?";
constexpr char kSnapshot[] = "SELECT max(snapshot_id) FROM ducklake_snapshot";

class ReadingAhead : public testing::Test {
 protected:
  // Runs a transaction that asks for the snapshot and for one table's statistics. Returns what was expected.
  std::vector<ReadAhead::Query> Run(int64_t table_id, bool succeeds = true) {
    std::vector<ReadAhead::Query> expected = ahead.Begin("commit");
    ahead.OnStatement(kSnapshot, {});
    ahead.OnStatement(kStats, CellsIn({table_id}));
    ahead.OnStatement("SELECT pg_try_advisory_lock(1)", {});
    ahead.End(succeeds);
    return expected;
  }

  bool IsKnownAfter(const char* statement) {
    ahead.Begin("commit");
    ahead.Keep({kStats, {1}}, {{7}});
    ahead.OnStatement(statement, {});
    const bool is_known = ahead.OnStatement(kStats, CellsIn({1})) != nullptr;
    EXPECT_EQ(ahead.OnStatement(kStats, CellsIn({2})), nullptr);
    ahead.End(true);
    EXPECT_EQ(ahead.OnStatement(kStats, CellsIn({1})), nullptr);
    return is_known;
  }

  ReadAhead ahead;
};

TEST_F(ReadingAhead, ExpectsWhatTheLastTwoRunsBothAskedUntilOneFails) {
  using Queries = std::vector<ReadAhead::Query>;
  EXPECT_EQ(Run(1), Queries());
  EXPECT_EQ(Run(2), Queries());
  EXPECT_EQ(Run(2), (Queries{{kSnapshot}}));
  EXPECT_EQ(Run(2, /*succeeds=*/false), (Queries{{kSnapshot}, {kStats, {2}}}));
  EXPECT_EQ(Run(2), Queries());
}

TEST_F(ReadingAhead, ForgetsAResultThatAStatementMayHaveChanged) {
  EXPECT_TRUE(IsKnownAfter("INSERT INTO ducklake_snapshot VALUES (1)"));
  EXPECT_TRUE(IsKnownAfter("INSERT INTO \"ducklake_inlined_data_1_1\" VALUES (1)"));
  EXPECT_FALSE(IsKnownAfter("UPDATE ducklake_table_stats SET next_row_id = 8"));
  EXPECT_FALSE(IsKnownAfter("DELETE FROM ducklake_table_stats"));
  EXPECT_FALSE(IsKnownAfter("INSERT INTO ducklake_table_stats(table_id) VALUES (1)"));
  EXPECT_FALSE(IsKnownAfter("WITH x AS (SELECT 1) DELETE FROM ducklake_table_stats"));
}

}  // namespace
}  // namespace headrace::lake
