// From COMMITTED to VISIBLE, beside restarts, compactions, flushes and other processes.
#include <fstream>

#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>

#include "keyed_fixture.h"
#include "lake/keys/publication.h"
#include "lake/upkeep/maintenance.h"
#include "support/await.h"

namespace headrace::test {
namespace {

using LoadPhase = LoadState::Phase;
using Publishing = KeyedTest;

TEST_F(Publishing, ATableWithNothingLeftToDoIsForgotten) {
  CreateKeyed();
  lake::Publisher& publisher = ours.store->publisher;
  for (int64_t dropped_table = 100; dropped_table < 200; ++dropped_table)
    ASSERT_OK(publisher.Drain(dropped_table));
  EXPECT_EQ(publisher.tracked_tables(), 0);
  ours.Apply({{1, 0}});
  AwaitCondition([&] {
    ours.Freeze().reset();
    return publisher.tracked_tables() == 0;
  });
  ours.Apply({{1, 1}});
  EXPECT_EQ(Read(), (Contents{{1, 1}}));
}

TEST_F(Publishing, K4K6AnotherProcessShowsWhatAFrozenOneCommittedOnceAndInOrder) {
  CreateKeyed({.buckets = 4});
  const int64_t before = ours.Apply({{1, 0}});
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK_AND_ASSIGN(const Receipt six, ours.Commit(SameValue(0, 3000, 6), {.label = "six"}));
  ASSERT_OK(ours.Commit({{1, 7}, {2, 0, kDelete}}, {.label = "seven"}));
  EXPECT_FALSE(six.visible || six.snapshot);
  EXPECT_EQ(sink->Lookup("t", "seven")->phase, LoadPhase::kCommitted);
  ASSERT_OK_AND_ASSIGN(const Receipt again, ours.Commit({{1, 99}}, {.label = "six"}));
  EXPECT_TRUE(again.duplicate && !again.visible);
  EXPECT_EQ(Read(), (Contents{{1, 0}}));
  EXPECT_EQ(lake->DescribeTable("t")->waiting_versions, 2);

  EXPECT_EQ(NewProcess().WhenVisible("seven").get()->snapshot, before + 1);
  frozen.reset();
  EXPECT_EQ(ours.WhenVisible("six").get()->snapshot, before + 1);
  EXPECT_EQ(ours.Apply({{3, 8}}), before + 2);
  const Contents contents = Read();
  EXPECT_EQ(contents.size(), 2999);
  EXPECT_EQ(std::pair(contents.at(1), contents.at(3)), std::pair(int64_t{7}, int64_t{8}));
  EXPECT_ERROR(ours.WhenVisible("eight").get(), "no load has committed");
}

TEST_F(Publishing, WithoutAsyncPublishTheCommitItselfShowsTheRows) {
  CreateKeyed({.buckets = 2}, {{"async_publish", "false"}});
  for (const int64_t count : {1, 3000}) {
    ASSERT_OK_AND_ASSIGN(const Receipt receipt, ours.Commit(SameValue(0, count, count)));
    ASSERT_TRUE(receipt.visible && receipt.snapshot);
    EXPECT_EQ(Read(receipt.snapshot).size(), count);
    EXPECT_EQ(lake->DescribeTable("t")->waiting_versions, 0);
  }
}

TEST_F(Publishing, TheUpkeepKeepsFilesAndDeletedRowsFewBesideUpserts) {
  CreateKeyed({.buckets = 2}, {{"data_inlining_row_limit", "0"}});
  Contents wanted;
  const auto apply = [&](const Changes& changes) {
    ours.Apply(changes);
    ApplyTo(wanted, changes);
  };
  const auto sum = [&](const std::string& what, const std::string& files) {
    return std::stoll(Sql(absl::StrCat("SELECT coalesce(sum(", what, "), 0) FROM ducklake_", files,
                                       " WHERE end_snapshot IS NULL")));
  };
  const std::jthread upkeep([&](const std::stop_token& stop) {
    lake->RunUpkeep({.interval = absl::Milliseconds(1),
                     .on_error = [](const absl::Status& error) { ADD_FAILURE() << error; }},
                    stop);
  });
  // Too few files to merge, so only their deletes can have them rewritten.
  apply(SameValue(0, 2000, 1));
  apply(SameValue(0, 1000, 2, 2));
  AwaitCondition([&] { return sum("record_count", "data_file") == 2000; });
  // Too few deletes to have a file rewritten, so only their number can.
  for (int64_t load = 0; load < 24; ++load) apply(SameValue(1995 + load * 195, 200, load));
  AwaitCondition([&] { return sum("1", "data_file") < 16; });
  EXPECT_TRUE(Read() == wanted);
}

TEST_F(Publishing, FiltersSpareTheBlocksOfAbsentKeysAndTheIndexKeepsToItsMemory) {
  CreateKeyed();
  ours.Apply(SameValue(0, 200'000, 1, 2));
  constexpr uint64_t kCacheBytes = 1 << 20;  // Half of the memory for keys.
  ours = NewProcess({.key_memory_bytes = 2 * kCacheBytes});
  ours.Apply(SameValue(1, 2000, 2, 200));  // Between the keys of every block.
  const uint64_t for_absent = ours.stats().index_bytes_read;
  ours.Apply(SameValue(0, 2000, 3, 200));
  const PublishStats stats = ours.stats();
  EXPECT_EQ(lake->Count("t").value(), 202'000);
  EXPECT_GT(stats.index_bytes_read, 2 * kCacheBytes);
  EXPECT_LE(stats.index_memory_bytes, kCacheBytes);
  if (OnS3()) return;  // There it is read in larger pieces.
  EXPECT_LT(for_absent, stats.index_bytes_read / 4);
}

// Most publishes add to the delete files. Between them come inlined deletes, and another process's publish.
TEST_F(Publishing, EverySnapshotKeepsItsRowsAsDeleteFilesGrow) {
  CreateKeyed({.buckets = 2});
  const Process theirs = NewProcess();
  Contents wanted;
  std::map<int64_t, Contents> by_snapshot;
  for (int64_t load = 0; load < 12; ++load) {
    const int64_t count = load == 0 ? 80'000 : load % 4 == 0 ? 3 : 5000;
    const Changes changes = SameValue(load, count, load, load == 0 ? 1 : 16, load % 5 == 3);
    ApplyTo(wanted, changes);
    by_snapshot[(load == 7 ? theirs : ours).Apply(changes)] = wanted;
  }
  for (const auto& [snapshot, contents] : by_snapshot) EXPECT_TRUE(Read(snapshot) == contents) << snapshot;
}

TEST_F(Publishing, UpkeepTakesOverFromAProcessThatDoesNotGoOn) {
  CreateKeyed();
  const std::shared_ptr<void> frozen = ours.Freeze();
  const std::jthread upkeep(
      [&](const std::stop_token& stop) { lake->RunUpkeep({.interval = absl::Milliseconds(10)}, stop); });
  ASSERT_OK(ours.Commit({{1, 1}}, {.label = "a"}));
  AwaitCondition([&] { return sink->Lookup("t", "a")->phase == LoadPhase::kVisible; });
}

TEST_F(Publishing, K7APublishThatARewriteHasOvertakenCommitsNothingAndIsRedone) {
  CreateKeyed();
  Contents wanted;
  for (const Changes& changes : {SameValue(0, 900, 1, 2), SameValue(1, 900, 1, 2), SameValue(5, 10, 2)}) {
    ours.Apply(changes);
    ApplyTo(wanted, changes);
  }
  for (const bool flush : {true, false}) {
    std::shared_ptr<void> frozen = ours.Freeze();
    const Changes changes = SameValue(flush ? 0 : 1, 600, 3, 3, !flush);
    ASSERT_OK_AND_ASSIGN(const Receipt receipt, ours.Commit(changes));
    std::shared_ptr<lake::KeyState> state;
    std::vector<lake::Version> versions;
    lake::KeyCache& cache = ours.store->publisher.cache();
    ASSERT_OK(ours.store->catalog.Read([&](lake::Connection& db) {
      state = lake::KeyState::Newest(db, *ours.store, cache, kKeyedTableId).value();
      versions = lake::ReadVersions(db, kKeyedTableId, INT64_MAX).value();
      return absl::OkStatus();
    }));
    lake::Publication publication(*ours.store, cache, state, 1 << 24, {});
    ASSERT_OK(publication.Prepare(versions));
    ASSERT_OK(RewriteIn(NewProcess(), flush));
    EXPECT_EQ(publication.Commit().status(), lake::RowsChanged());
    frozen.reset();
    ASSERT_OK(ours.WhenVisible(receipt.label).get());
    ApplyTo(wanted, changes);
    EXPECT_TRUE(Read() == wanted);
  }
}

TEST_F(Publishing, K3RewritesCarryOverTheDeletesThatArriveMeanwhile) {
  CreateKeyed({.sorted_by = {{"v", true}}});
  std::map<int64_t, Contents> wanted = {{1, {}}};
  const Process other = NewProcess();
  const auto apply = [&](const Changes& changes) {
    Contents contents = wanted.rbegin()->second;
    ApplyTo(contents, changes);
    wanted[other.Apply(changes)] = contents;
  };
  for (const Changes& changes :
       {SameValue(0, 2000, 1), SameValue(1000, 2000, 2), SameValue(0, 50, 3), SameValue(0, 5, 4)})
    apply(changes);
  int64_t value = 10;
  for (const bool flush : {true, false}) {
    std::shared_ptr<void> frozen = ours.Freeze();
    auto rewrite = std::async(std::launch::async, [&] { return RewriteIn(ours, flush); });
    AwaitCondition([&] { return !Files(".staged").empty(); });
    apply(SameValue(value, 7, value, 3));
    apply(SameValue(value, 900, 0, 3, kDelete));
    value += 1;
    frozen.reset();
    ASSERT_OK(rewrite.get());
  }
  EXPECT_EQ(Sql("SELECT count(*) FROM ducklake_snapshot_changes WHERE changes_made LIKE '%merge_adjacent%'"),
            "1");
  // The new file has the rows that were live when it was written, and so needs deletes.
  EXPECT_EQ(Sql("SELECT count(*) FROM ducklake_delete_file WHERE end_snapshot IS NULL"), "1");
  apply(SameValue(0, 3000, 20, 2));
  for (int64_t at = 1; at <= wanted.rbegin()->first; ++at)
    EXPECT_TRUE(Read(at) == std::prev(wanted.upper_bound(at))->second) << at;
}

TEST_F(Publishing, WritersWaitWhileTooManyVersionsDo) {
  CreateKeyed();
  ours = NewProcess({.max_waiting_versions = 2});
  std::shared_ptr<void> frozen = ours.Freeze();
  for (const int64_t id : {1, 2}) ASSERT_OK(ours.Commit({{id, 1}}));
  const RecordBatchPtr rows = RowsOfChanges({{3, 1}});
  ASSERT_OK_AND_ASSIGN(HandLoad load, HandLoad::Begin(*ours.sink, *rows->schema()));
  ASSERT_OK(load.Write(*rows));
  absl::Notification woken;
  PendingLoad pending = {.receipt = {.label = load.spec.label, .rows = 1}};
  EXPECT_TRUE(IsBlocked(load.insert->Commit({&pending, 1}, [&] { woken.Notify(); })));
  EXPECT_EQ(ours.stats().waiting_versions, 2);
  frozen.reset();
  woken.WaitForNotification();
  ASSERT_OK(ours.WhenVisible(load.Commit().value().label).get());
  EXPECT_EQ(Read().size(), 3);
  EXPECT_EQ(ours.stats().writer_waits, 1);
}

TEST_F(Publishing, ARestartReadsLittleOfALargeIndexAndADamagedOneIsMadeAgain) {
  CreateKeyed();
  ours.Apply(SameValue(0, 200'000, 1, 2));
  ASSERT_EQ(Files(".keys").size(), 1);
  ours = NewProcess();
  ours.Apply({{0, 2}, {1, 2}, {200'000, 2}, {399'998, 2}, {399'999, 2}, {-1, 2}});
  EXPECT_EQ(lake->Count("t").value(), 200'003);
  EXPECT_EQ(ours.stats().rows_indexed, 0);
  if (OnS3()) return;  // There it is read in larger pieces.
  EXPECT_LT(ours.stats().index_bytes_read, 100'000);

  std::fstream(Files(".keys")[0], std::ios::in | std::ios::out | std::ios::binary)
      .seekp(100)
      .write("damage", 6);
  ours = NewProcess();
  ours.Apply(SameValue(0, 200'000, 3, 2));
  EXPECT_EQ(lake->Count("t").value(), 200'003);
  EXPECT_EQ(ours.stats().failures, 1);
  ASSERT_OK(lake->Compact("t"));
  ASSERT_OK(lake->Expire({.keep_files = absl::ZeroDuration()}));
  EXPECT_EQ(Files(".keys").size(), 1);
}

TEST_F(Publishing, K8FilesThatAnotherProgramRewroteAreIndexedAgainAndItsInsertsStopLoads) {
  CreateKeyed({.buckets = 2});
  ours.Apply(SameValue(0, 2000, 1));
  ours.Apply(SameValue(0, 1000, 2, 2));
  // It knows nothing of our tables, nor perhaps of the buckets, and its snapshots have expired.
  ASSERT_OK(lake->Compact("t"));
  ASSERT_OK(lake->Expire({absl::ZeroDuration(), absl::ZeroDuration()}));
  for (const char* statement : {"DELETE FROM headrace_file", "DELETE FROM ducklake_file_partition_value",
                                "UPDATE ducklake_data_file SET partition_id = NULL",
                                "UPDATE ducklake_snapshot_changes SET changes_made = ''"})
    Sql(statement);
  ours.Apply(SameValue(0, 1000, 3, 3));
  EXPECT_EQ(Read().size(), 2333);
  EXPECT_EQ(Read().at(1998), 3);

  Sql("INSERT INTO ducklake_snapshot SELECT snapshot_id + 1, snapshot_time, schema_version, next_catalog_id, "
      "next_file_id FROM ducklake_snapshot ORDER BY 1 DESC LIMIT 1");
  Sql("INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made) "
      "SELECT max(snapshot_id), 'inlined_insert:1' FROM ducklake_snapshot");
  EXPECT_ERROR(ours.Commit({{1, 4}}), "another program has inserted");
  ours.Apply({{1, 6}}, {.replace = true});
  EXPECT_EQ(Read(), (Contents{{1, 6}}));
  Sql("UPDATE ducklake_column SET column_type = 'int32' WHERE column_name = 'id'");
  EXPECT_ERROR(ours.Commit({{1, 7}}), "retyped a key");
}

TEST_F(Publishing, K8LoadsGoOnWithAnyPartitioningThatIsKnown) {
  CreateKeyed({.buckets = 2});
  ours.Apply(SameValue(0, 2000, 1));
  Sql("UPDATE ducklake_partition_info SET end_snapshot = 2");
  ours = NewProcess();
  ours.Apply(SameValue(1000, 2000, 2));
  EXPECT_EQ(Read().size(), 3000);
  Sql("INSERT INTO ducklake_partition_info VALUES (99, 1, 3, NULL)");
  Sql("INSERT INTO ducklake_partition_column VALUES (99, 1, 0, 2, 'identity')");
  ours = NewProcess();
  ours.Apply(SameValue(0, 3000, 3));
  ours.Apply(SameValue(0, 3000, 4));
  EXPECT_EQ(Read().size(), 3000);
  Sql("UPDATE ducklake_partition_column SET transform = 'truncate(2)' WHERE partition_id = 99");
  EXPECT_ERROR(NewProcess().Commit({{1, 3}}), "partitioning by \"truncate(2)(v)\"");
}

TEST_F(Publishing, K8ARowThatAnotherProgramHasDeletedIsNotDeletedAgain) {
  CreateKeyed();
  ours.Apply(SameValue(0, 1000, 1));
  ours.Apply({{0, 0, kDelete}});
  Sql("INSERT INTO ducklake_snapshot SELECT 4, snapshot_time, schema_version, next_catalog_id, next_file_id "
      "FROM "
      "ducklake_snapshot WHERE snapshot_id = 3");
  Sql("INSERT INTO ducklake_snapshot_changes (snapshot_id, changes_made) VALUES (4, 'inlined_delete:1')");
  Sql("INSERT INTO ducklake_inlined_delete_1 VALUES (0, 5, 4)");
  ours.Apply({{5, 2}});
  EXPECT_EQ(Read().at(5), 2);
  EXPECT_EQ(Sql("SELECT count(*) FROM ducklake_inlined_delete_1"), "2");
}

TEST_F(Publishing, K8AnotherProgramsDeleteIsSeenAlthoughItsSnapshotHasExpired) {
  CreateKeyed({.sequence = "v"});
  ours.Apply(SameValue(0, 1000, 5));
  ours.Apply({{0, 6}});
  const std::string inlined = Sql("SELECT table_name FROM ducklake_inlined_data_tables");
  for (const int64_t key : {0, 7}) {
    const int64_t next = std::stoll(Sql("SELECT max(snapshot_id) + 1 FROM ducklake_snapshot"));
    Sql(key == 0 ? absl::StrCat("UPDATE ", inlined, " SET end_snapshot = ", next)
                 : absl::StrCat("INSERT INTO ducklake_inlined_delete_1 VALUES (0, 7, ", next, ")"));
    Sql("INSERT INTO ducklake_snapshot SELECT snapshot_id + 2, snapshot_time, schema_version, "
        "next_catalog_id, "
        "next_file_id FROM ducklake_snapshot ORDER BY snapshot_id DESC LIMIT 1");
    ASSERT_FALSE(Read().contains(key));
    ours.Apply({{key, 4}});
    EXPECT_EQ(Read()[key], 4);
  }
}

TEST_F(Publishing, K8AFlushBringsBackNoRowThatAnotherProgramHasUpdatedMeanwhile) {
  if (OnS3()) GTEST_SKIP() << "it waits for the flush by its staged file";
  CreateKeyed();
  const int64_t first = ours.Apply({{1, 1}});
  const std::string inlined = Sql("SELECT table_name FROM ducklake_inlined_data_tables");
  std::shared_ptr<void> frozen = ours.Freeze();
  auto flush = std::async(std::launch::async, [&] { return RewriteIn(ours, true); });
  AwaitCondition([&] { return !Files(".staged").empty(); });
  for (const int64_t at : {first + 1, first + 2}) {
    Sql(absl::StrCat("INSERT INTO ducklake_snapshot SELECT ", at,
                     ", snapshot_time, schema_version, next_catalog_id, "
                     "next_file_id FROM ducklake_snapshot WHERE snapshot_id = ",
                     first));
    Sql(absl::StrCat("UPDATE ", inlined, " SET end_snapshot = ", at, " WHERE end_snapshot IS NULL"));
    Sql(absl::StrCat("INSERT INTO ", inlined, " VALUES (0, ", at, ", NULL, 1, ", at, ")"));
  }
  frozen.reset();
  ASSERT_OK(flush.get());
  EXPECT_EQ(lake->Count("t").value(), 1);
  EXPECT_EQ(Read(), (Contents{{1, first + 2}}));
}

TEST_F(Publishing, K3ACompactionCarriesOverMoreDeletesThanItHashes) {
  CreateKeyed();
  for (const int64_t first : {0, 110'000}) ours.Apply(SameValue(first, 110'000, 1));
  std::shared_ptr<void> frozen = ours.Freeze();
  auto rewrite = std::async(std::launch::async, [&] { return RewriteIn(ours, false); });
  AwaitCondition([&] { return !Files(".staged").empty() || OnS3(); });
  NewProcess().Apply(SameValue(1, 219'998, 0, 1, kDelete));
  frozen.reset();
  ASSERT_OK(rewrite.get());
  EXPECT_EQ(Read(), (Contents{{0, 1}, {219'999, 1}}));
}

TEST_F(Publishing, AVersionThatKeepsFailingSlowsWritersThenFailsThemAndAReplaceClearsIt) {
  CreateKeyed();
  for (const int64_t id : {1, 2, 3}) ours.Apply({{id, 1}});
  ours = NewProcess({.max_waiting_versions = 2});
  ASSERT_OK(Prepare(RowsOfChanges({{4, 1}}), {.label = "lost"}));
  ASSERT_OK(ours.store->storage->RemoveFile(Files(".staged")[0].string()));
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.sink->CommitPrepared("t", {"lost"}));
  EXPECT_EQ(ours.stats().waiting_versions, 1);
  frozen.reset();
  ASSERT_OK(ours.Commit({{5, 1}}));
  AwaitCondition([&] { return ours.stats().failures > 0; });
  EXPECT_TRUE(IsBlocked(ours.Commit({{6, 1}}).status()));
  EXPECT_EQ(lake->Check().value().size(), 1);

  ours = NewProcess({.busy_timeout = absl::Seconds(1), .max_waiting_versions = 2});
  EXPECT_ERROR(ours.store->publisher.Drain(kKeyedTableId), "cannot read");
  AwaitCondition([&] { return !IsBlocked(ours.Commit({{6, 1}}).status()); });
  EXPECT_ERROR(ours.Commit({{6, 1}}), "2 earlier commits");
  const int64_t replaced = ours.Apply({{7, 1}}, {.replace = true});
  EXPECT_EQ(ours.WhenVisible("lost").get()->snapshot, replaced);
  EXPECT_EQ(Read(), (Contents{{7, 1}}));
}

TEST_F(Publishing, K8FilesThatCannotBeReadStopUpsertsButNotAReplace) {
  CreateKeyed();
  ours.Apply(SameValue(0, 1000, 1));
  Sql("UPDATE ducklake_data_file SET encryption_key = 'secret'");
  ours = NewProcess();
  EXPECT_ERROR(ours.Commit({{1, 2}}), "encrypt");
  ours.Apply({{1, 3}}, {.replace = true});
  EXPECT_EQ(Read(), (Contents{{1, 3}}));
}

TEST_F(Publishing, ManyBucketsShareOneSpillFileAndHaveStoredIndexes) {
  CreateKeyed({.buckets = 32});
  ours = NewProcess({.key_memory_bytes = 2 << 20});
  ours.Apply(SameValue(0, 160'000, 1));
  ours = NewProcess();
  ours.Apply(SameValue(0, 400, 2, 800));
  EXPECT_EQ(ours.stats().rows_indexed, 0);
  EXPECT_EQ(lake->Count("t").value(), 160'200);
}

TEST_F(Publishing, K3ATableWithoutASortOrderCarriesDeletesOverToo) {
  CreateKeyed();
  ASSERT_OK(lake->AlterTable("t", {.sorted_by = SortOrder()}));
  for (const int64_t first : {0, 600}) ours.Apply(SameValue(first, 600, 1));
  std::shared_ptr<void> frozen = ours.Freeze();
  auto rewrite = std::async(std::launch::async, [&] { return RewriteIn(ours, false); });
  AwaitCondition([&] { return !Files(".staged").empty() || OnS3(); });
  NewProcess().Apply({{700, 2}});
  frozen.reset();
  ASSERT_OK(rewrite.get());
  EXPECT_EQ(Read().at(700), 2);
}

TEST_F(Publishing, K3ACompactionOutlivesTheDeleteFileThatItBeganWith) {
  CreateKeyed();
  for (const int64_t step : {1, 3}) ours.Apply(SameValue(0, 3000 / step, step, step));
  std::shared_ptr<void> frozen = ours.Freeze();
  auto rewrite = std::async(std::launch::async, [&] { return RewriteIn(ours, false); });
  AwaitCondition([&] { return !Files(".staged").empty() || OnS3(); });
  NewProcess().Apply(SameValue(1, 1000, 0, 3, kDelete));
  ASSERT_OK(lake->Expire({absl::ZeroDuration(), absl::ZeroDuration()}));
  frozen.reset();
  ASSERT_OK(rewrite.get());
  EXPECT_EQ(Read().size(), 2000);
  if (OnS3()) return;
  // A second attempt would have left those rows out.
  EXPECT_EQ(Sql("SELECT delete_count FROM ducklake_delete_file WHERE end_snapshot IS NULL"), "1000");
}

TEST_F(Publishing, ADroppedTableLeavesNothingWaiting) {
  CreateKeyed();
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.Commit({{1, 1}}));
  ASSERT_OK(lake->DropTable("t"));
  frozen.reset();
  AwaitCondition([&] { return ours.stats().waiting_versions == 0; });
  EXPECT_EQ(Read(2), (Contents{{1, 1}}));
}

TEST_F(Publishing, ALargeVersionOutlivesItsProcessAndItsDamageIsNamed) {
  CreateKeyed();
  const std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.Commit(SameValue(0, 20'000, 1)));
  ASSERT_OK(ours.Commit({{0, 2}}));
  ASSERT_OK(lake->Expire({}));  // Which sweeps the staging.
  EXPECT_EQ(lake->Check().value().size(), 0);
  if (!ours.store->is_shared) {
    const std::filesystem::path file = Files(".arrows").at(0);
    std::filesystem::copy_file(file, folder / "saved");
    std::filesystem::resize_file(file, 100'000);
    EXPECT_EQ(lake->Check().value().size(), 1);
    EXPECT_ERROR(NewProcess().store->publisher.Drain(kKeyedTableId), file.filename().string());
    std::filesystem::rename(folder / "saved", file);
  }
  ASSERT_OK(lake->Publish());
  const Contents contents = Read();
  EXPECT_EQ(contents.size(), 20'000);
  EXPECT_EQ(contents.at(0), 2);
  EXPECT_EQ(Files(".arrows").size(), ours.store->is_shared ? 0 : 1);  // For a backup that is under way.
  EXPECT_EQ(Sql("SELECT count(*) FROM ducklake_files_scheduled_for_deletion WHERE data_file_id < 0"), "0");
  ASSERT_OK(lake->Expire({.keep_files = absl::ZeroDuration()}));
  EXPECT_EQ(Files(".arrows").size(), 0);
}

TEST_F(Publishing, LargeVersionsWithASequenceColumnDoNotShareATransaction) {
  CreateKeyed({.sequence = "v"});
  std::shared_ptr<void> frozen = ours.Freeze();
  ASSERT_OK(ours.Commit(Changes(70'000, {1, 1, kDelete}), {.label = "a"}));
  ASSERT_OK(ours.Commit(Changes(70'000, {2, 1, kDelete}), {.label = "b"}));
  ASSERT_OK(ours.Commit({{1, 0}, {2, 0}, {3, 0}}, {.label = "c"}));
  frozen.reset();
  ASSERT_OK(ours.store->publisher.Drain(kKeyedTableId));
  EXPECT_EQ(ours.stats().publishes, 2);
  EXPECT_EQ(Read(), (Contents{{3, 0}}));
}

TEST(Pacer, WaitsAWhileForTheWritersOfASlowPublishButNeverForOneAlone) {
  const auto at = absl::FromUnixMillis;
  lake::PublishPacer pacer;
  pacer.NoteCommit(1, 1);
  pacer.NoteEnd(at(0), at(100));
  pacer.NoteVisible(1);
  pacer.NoteCommit(2, 1);
  EXPECT_EQ(pacer.EarliestStart(), absl::InfinitePast());

  pacer.NoteCommit(3, 2);  // While version 2 is published.
  pacer.NoteEnd(at(100), at(200));
  pacer.NoteVisible(2);
  EXPECT_EQ(pacer.EarliestStart(), at(250));
  pacer.NoteCommit(4, 1);
  EXPECT_EQ(pacer.EarliestStart(), absl::InfinitePast());

  pacer.NoteEnd(at(210), at(60'000));
  pacer.NoteVisible(4);
  EXPECT_EQ(pacer.EarliestStart(), at(60'250));
  pacer.NoteCommit(5, 2);
  pacer.NoteEnd(at(70'000), at(70'002));
  pacer.NoteVisible(5);
  EXPECT_EQ(pacer.EarliestStart(), absl::InfinitePast());
}

}  // namespace
}  // namespace headrace::test
