// Inlined rows, merged commits, and the labels of very many of them.
#include <random>

#include <absl/time/clock.h>
#include <arrow/record_batch.h>

#include "columnar/small_chunks.h"
#include "lake/keys/open_lake.h"
#include "lake/lake_fixture.h"

namespace headrace::test {
namespace {

class LakeMerged : public LakeTest {
 protected:
  struct Small {
    RecordBatchPtr rows;
    std::string label;
    std::string fingerprint;
    std::optional<PositionMove> position;
    bool keep_label = false;
  };

  void SetUp() override {
    LakeTest::SetUp();
    AllowInlining();
  }

  absl::StatusOr<std::vector<PendingLoad>> Commit(const std::vector<Small>& small, LoadSpec spec = {}) {
    spec.table = "t";
    HEADRACE_RETURN_IF_ERROR(SetSchema(spec, *small[0].rows->schema()));
    HEADRACE_ASSIGN_OR_RETURN(const auto insert, sink->Begin({.spec = spec}, nullptr));
    Batch batch;
    std::vector<PendingLoad> loads;
    for (const Small& load : small) {
      const Batch part = BatchOf(*load.rows, 0, 0);
      loads.push_back(
          {{load.label, part.rows}, batch.rows, load.fingerprint, load.position, load.keep_label});
      batch.chunks.push_back(part.chunks[0]);
      batch.rows += part.rows;
    }
    HEADRACE_RETURN_IF_ERROR(insert->NewWriter().value()->Write(batch, nullptr));
    HEADRACE_RETURN_IF_ERROR(insert->Commit(loads, nullptr));
    return loads;
  }
};

TEST_F(LakeMerged, InlinedRowsAndFilesAreReadInSourceOrder) {
  int64_t rows = 0;
  for (const int64_t count : {3, 500, 501, 1, 2000, 7}) {
    ASSERT_OK(Load(Numbered(std::exchange(rows, rows + count), count)));
  }
  EXPECT_EQ(Files().size(), 2);
  EXPECT_EQ(Ids(), Counting(0, rows));
  EXPECT_EQ(lake->Count("t").value(), rows);
  EXPECT_EQ(Sql("SELECT min_value, max_value FROM ducklake_table_column_stats WHERE column_id = 1"),
            "0|3011");
}

TEST_F(LakeMerged, EachLoadGetsItsOwnAnswer) {
  ASSERT_OK_AND_ASSIGN(const auto first, Commit({{Numbered(0, 2), "a", "x"}}));
  ASSERT_OK_AND_ASSIGN(const auto loads, Commit({{Numbered(90, 1), "a"},
                                                 {Numbered(2, 1), "b", "", {{"p", std::nullopt, "1"}}},
                                                 {Numbered(91, 1), "a", "y"},
                                                 {Numbered(92, 3), "b"},
                                                 {Numbered(93, 1), "c", "", {{"p", std::nullopt, "2"}}},
                                                 {Numbered(3, 2), "c", "", {{"p", "1", "3"}}}}));
  EXPECT_EQ(Ids(), Counting(0, 5));
  EXPECT_TRUE(loads[0].receipt.duplicate && loads[0].receipt.rows == 2);
  EXPECT_EQ(loads[0].receipt.snapshot, first[0].receipt.snapshot);
  EXPECT_TRUE(loads[1].status.ok() && !loads[1].receipt.duplicate);
  EXPECT_ERROR(loads[2].status, "already used for different data");
  EXPECT_TRUE(loads[3].receipt.duplicate && loads[3].receipt.rows == 1);
  EXPECT_EQ(loads[3].receipt.snapshot, loads[1].receipt.snapshot);
  EXPECT_ERROR(loads[4].status, R"(the position "p" is "1")");
  EXPECT_EQ(sink->ReadPosition("t", "p").value(), "3");
  EXPECT_EQ(sink->Lookup("t", "c").value().receipt.rows, 2);
  // The loads that were left out have not widened the bounds.
  EXPECT_EQ(Sql("SELECT min_value, max_value FROM ducklake_table_column_stats WHERE column_id = 1"), "0|4");
  EXPECT_EQ(Files().size(), 0);
}

TEST_F(LakeMerged, WhatCannotBeLeftOutRefusesTheWholeCommit) {
  ASSERT_OK(Create("id UTINYINT NOT NULL, text VARCHAR"));
  const auto bad = Commit({{Numbered(0, 2), "a"}, {Numbered(255, 2), "b"}});
  EXPECT_TRUE(absl::IsInvalidArgument(bad.status()));
  EXPECT_ERROR(bad, R"(row 4, column "id": "256")");
  EXPECT_ERROR(Commit({{RowsOf({field("id", arrow::uint8())}, "[[1], [null]]"), "n"}}),
               R"(row 2, column "id": NULL)");
  ASSERT_OK(lake->DropTable("t"));
  ASSERT_OK(Commit({{Numbered(0, 600), "a"}, {Numbered(600, 600), "b"}}));
  EXPECT_TRUE(
      absl::IsInvalidArgument(Commit({{Numbered(0, 600), "a"}, {Numbered(1200, 600), "c"}}).status()));
  EXPECT_EQ(Ids(), Counting(0, 1200));
  EXPECT_EQ(Files().size(), 1);
}

TEST_F(LakeMerged, ACommitThatStoresNoLoadLeavesTheTableAlterable) {
  ASSERT_OK(Create("id BIGINT, text VARCHAR"));
  const PositionMove stale{.name = "p", .expected = "1", .value = "2"};
  ASSERT_OK_AND_ASSIGN(const auto loads,
                       Commit({{Numbered(0, 1), "a", "", stale}, {Numbered(1, 1), "b", "", stale}}));
  EXPECT_FALSE(loads[0].status.ok() || loads[1].status.ok());
  EXPECT_OK(lake->AlterTable("t", {.drop_columns = {"text"}}));
}

TEST_F(LakeMerged, FloatsThatAreFlushedAfterTheyWereWidenedKeepTrueBounds) {
  ASSERT_OK(Commit({{RowsOf({field("x", arrow::float32())}, "[[0.1]]"), "a"}}));
  ASSERT_OK(lake->AlterTable("t", {.widen_columns = {field("x", arrow::float64())}}));
  ASSERT_OK(lake->Flush("t", {}));
  EXPECT_EQ(Sql("SELECT max_value FROM ducklake_file_column_stats"), "0.10000000149011612");
}

TEST_F(LakeMerged, FollowATableThatAnotherProcessHasReplaced) {
  for (const char* label : {"a", "b", "c"}) ASSERT_OK(Commit({{Numbered(0, 1, 0), label}}));
  ASSERT_OK_AND_ASSIGN(lake, Reopen());
  ASSERT_OK(lake->DropTable("t"));
  ASSERT_OK(Create("extra DATE, text VARCHAR, id VARCHAR"));
  ASSERT_OK(Commit({{Numbered(7, 1, 0), "a"}}));
  EXPECT_EQ(Text(), "NULL||7");
}

TEST_F(LakeMerged, EachLoadSaysWhetherItsLabelIsKept) {
  sink = Reopen({.label_retention = absl::ZeroDuration()}).value()->sink();
  const std::vector<Small> loads = {{Numbered(0, 1), "brief"},
                                    {Numbered(1, 1), "kept", "f", std::nullopt, true}};
  ASSERT_OK(Commit(loads));
  ASSERT_OK(Commit(loads));
  EXPECT_EQ(Ids(), (std::vector<int64_t>{0, 1, 0}));
  EXPECT_EQ(sink->Lookup("t", "kept").value().fingerprint, "f");
}

TEST_F(LakeMerged, TheStoredHashOfALabelNeverChanges) {
  const auto store = lake::OpenLake::Open(location, {}).value();
  lake::LabelLog log(1);
  for (const char* label : {"label", "next"}) {
    const lake::LabelEntry entries[] = {{label}};
    ASSERT_OK(store->catalog.Write([&](lake::Connection& db) {
      return log.Append(db, {{{7, 1, entries}}}, absl::InfiniteFuture()).status();
    }));
  }
  EXPECT_EQ(Sql("SELECT hash, log_id FROM headrace_label_index"), "8657843278004551687|1");
}

TEST_F(LakeMerged, LabelsAreFoundAtEveryStageOfTheirWayToTheIndexUntilTheyExpire) {
  const auto store = lake::OpenLake::Open(location, {}).value();
  lake::LabelLog logs[] = {lake::LabelLog(150), lake::LabelLog(150)};
  lake::LabelLog seldom;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::vector<std::string> names;
  const auto append = [&](absl::Time expires, bool commits) {
    const size_t before = names.size();
    for (size_t count = 1 + random() % 20; count > 0; --count) names.push_back(std::to_string(random()));
    std::vector<lake::LabelEntry> entries;
    for (size_t i = before; i < names.size(); ++i) entries.push_back({names[i], "", i});
    const absl::Status status = store->catalog.Write([&](lake::Connection& db) {
      EXPECT_OK(logs[random() % 2].Append(db, {{{1, 5, entries}}}, expires));
      return commits ? absl::OkStatus() : absl::CancelledError();
    });
    if (!status.ok()) names.resize(before);
  };
  for (int step = 0; step < 100; ++step) {
    append(absl::InfiniteFuture(), step % 7 != 3);
    const std::vector<std::string_view> labels(names.begin(), names.end());
    ASSERT_OK(store->catalog.Read([&](lake::Connection& db) {
      lake::LabelLog fresh;
      // One that looks only now and then misses whole rounds.
      if (step % 40 == 0) {
        EXPECT_EQ(seldom.Find(db, 1, labels).value().size(), names.size());
      }
      const auto found = (step % 3 == 2 ? fresh : logs[step % 3]).Find(db, 1, labels).value();
      EXPECT_EQ(found.size(), names.size());
      EXPECT_EQ(found.rbegin()->second.receipt.rows, names.size() - 1);
      EXPECT_EQ(fresh.Find(db, 2, labels).value().size(), 0);
      return absl::OkStatus();
    }));
  }
  EXPECT_GT(std::stoul(Sql("SELECT count(*) FROM headrace_label_index")), names.size() - 250);
  Sql("UPDATE headrace_label_log SET expires_at = 0");
  for (int step = 0; step < 100; ++step) append(absl::UnixEpoch(), true);
  EXPECT_EQ(Sql("SELECT count(*) < 5 FROM headrace_label_log"), "1");
  EXPECT_EQ(Sql("SELECT count(*) FROM headrace_label_index WHERE log_id NOT IN (SELECT log_id FROM "
                "headrace_label_log)"),
            "0");
}

TEST(SmallChunks, DecodeTogetherAsTheyDoAloneWhicheverByteIsWrong) {
  const RecordBatchPtr rows =
      RowsOf({field("b", arrow::boolean()), field("s", arrow::utf8()), field("i", arrow::int16())},
             R"([[true, "é", 1], [null, null, 2], [false, "", null]])");
  LoadSpec spec;
  ASSERT_OK(SetSchema(spec, *rows->schema()));
  const ChunkDecoder decoder = ChunkDecoder::Make(spec).value();
  const Chunk good = BatchOf(*rows, 0, 0).chunks[0];
  const auto joined = DecodeTogether(decoder, std::vector{good, good, good}).value();
  ASSERT_EQ(joined.size(), 1);
  EXPECT_TRUE(joined[0]->Slice(6)->Equals(*rows));
  for (size_t i = 0; i < 8 * good.size(); ++i) {
    std::string bytes(good.ranges[0]);
    bytes[i / 8] ^= static_cast<char>(1 << i % 8);
    const Chunk bad = Chunk::FromString(3, bytes);
    const auto together = DecodeTogether(decoder, std::vector{good, bad});
    if (const auto alone = decoder.Decode(bad); alone.ok()) {
      ASSERT_OK(together);
      EXPECT_TRUE(together->back()->Slice(together->back()->num_rows() - 3)->Equals(**alone)) << i;
    } else if (together.ok()) {
      EXPECT_TRUE(together->back()->ValidateFull().ok()) << i;
    }
  }
}

}  // namespace
}  // namespace headrace::test
