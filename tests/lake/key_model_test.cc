// A table with a primary key against a plain map, while all else happens to it at once.
#include <array>
#include <random>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/builder_binary.h>

#include "headrace/columnar.h"
#include "keyed_fixture.h"
#include "support/await.h"

namespace headrace::test {
namespace {

// HEADRACE_MODEL_SEEDS asks for more.
int KeyModelSeeds() {
  const char* seeds = std::getenv("HEADRACE_MODEL_SEEDS");  // NOLINT(concurrency-mt-unsafe)
  return seeds == nullptr ? 6 : std::stoi(seeds);
}

// Writers in several processes fight over few keys. A position tells the order in which they committed.
class KeyModel : public KeyedTest, public testing::WithParamInterface<int> {
 protected:
  static constexpr int kLoads = 60;
  static constexpr int kWriters = 3;
  static constexpr int64_t kLastCreation = 3;  // The snapshot.

  struct ModelLoad {
    std::string label;
    bool replace = false;
    bool is_transaction = false;  // It then adds its number to the tables "keyed" and "plain" too.
    bool has_w = false;           // Otherwise every row keeps that column.
    Changes changes;
  };

  // The column w of a row is its v, unless it keeps it.
  static bool KeepsW(const ModelLoad& load, const Change& change) { return !load.has_w || change.v % 3 == 0; }

  static RecordBatchPtr RowsOfLoad(const ModelLoad& load) {
    RecordBatchPtr rows = RowsOfChanges(load.changes);
    if (!load.has_w) return rows;
    arrow::StringBuilder kept;
    for (const Change& change : load.changes) EXPECT_TRUE(kept.Append(KeepsW(load, change) ? "w" : "").ok());
    return rows->AddColumn(0, "w", rows->column(1))
        .ValueOrDie()
        ->AddColumn(0, "__keep", *kept.Finish())
        .ValueOrDie();
  }

  static absl::StatusOr<Receipt> Commit(const Process& process, const ModelLoad& load, LoadSpec spec,
                                        int number) {
    const RecordBatchPtr rows = RowsOfLoad(load);
    const RecordBatchPtr mark = RowsOfChanges({{number, number}})->SelectColumns({0, 1}).ValueOrDie();
    if (load.is_transaction) {
      for (const char* table : {"keyed", "plain"})
        spec.more_tables.push_back({.table = table, .schema = EncodeSchema(*mark->schema()).value()});
    }
    HEADRACE_ASSIGN_OR_RETURN(HandLoad hand, HandLoad::Begin(*process.sink, *rows->schema(), {.spec = spec}));
    if (rows->num_rows() > 0) HEADRACE_RETURN_IF_ERROR(hand.Write(*rows));
    for (uint32_t table = 1; table < spec.table_count(); ++table)
      HEADRACE_RETURN_IF_ERROR(hand.Write(*mark, table));
    return hand.Commit();
  }

  // The columns v and w of t, and the two other tables.
  using State = std::array<Contents, 4>;

  static bool IsSequenced() { return GetParam() % 2 == 1; }

  void Write(int writer) {
    std::mt19937 random(GetParam() * kWriters + writer);
    for (Process process = ours;;) {
      if (random() % 8 == 0)
        process = random() % 2 == 0 ? ours : NewProcess({.key_memory_bytes = random() % 2 << 20});
      const std::optional<std::string> at = process.sink->ReadPosition("t", "n").value();
      const int number = std::stoi(at.value_or("0"));
      if (number == kLoads) return;
      // To be inlined, to make files, and to wait in a file.
      const size_t count = random() % 2 == 0 ? random() % 8 : random() % 12 != 0 ? random() % 300 : 22'000;
      ModelLoad load = {absl::StrCat(writer, "/", number), random() % 15 == 0, random() % 3 == 0,
                        random() % 3 != 0, Changes(count)};
      for (Change& change : load.changes)
        change = {static_cast<int64_t>(random() % 500), number + static_cast<int64_t>(random() % 20),
                  random() % 4 == 0};
      LoadSpec spec = {.label = load.label, .replace = load.replace};
      spec.position = {{"n", at, absl::StrCat(number + 1)}};
      const absl::StatusOr<Receipt> receipt = Commit(process, load, spec, number);
      if (!receipt.ok()) {
        if (absl::StrContains(receipt.status().message(), "had its columns changed")) continue;
        ASSERT_TRUE(absl::StrContains(receipt.status().message(), "the position")) << receipt.status();
        continue;
      }
      loads_[number] = std::move(load);
      ++committed_;
      if (random() % 4 != 0) {
        EXPECT_OK(process.WhenVisible(receipt->label).get());
      }
    }
  }

  void AwaitCommits(size_t count) const {
    AwaitCondition([&] { return writing_ == 0 || committed_ >= count; });
  }

  void Rewrite(const Process& process) const {
    for (bool flush = true; writing_ > 0; flush = !flush) {
      AwaitCommits(committed_ + 1);
      if (const absl::Status status = RewriteIn(process, flush); !absl::IsAborted(status)) {
        EXPECT_OK(status);
      }
    }
  }

  // Takes these steps in a random order, spread over the loads.
  void AlterAndExpire() {
    std::vector<std::optional<TableChange>> steps = {
        TableChange{.drop_columns = {"first"}},  // Which moves the key.
        TableChange{.rename_columns = {{"last", "renamed"}}},
        TableChange{.add_columns = {arrow::field("added", arrow::utf8())}},
        TableChange{.sorted_by = SortOrder{{"v", true}}}, TableChange{.sorted_by = SortOrder()}};
    if (!IsSequenced()) steps.emplace_back(TableChange{.widen_columns = {arrow::field("v", arrow::int64())}});
    steps.resize(steps.size() + 5);  // Expiries.
    std::ranges::shuffle(steps, std::mt19937(GetParam()));
    for (size_t i = 0; i < steps.size(); ++i) {
      AwaitCommits(i * kLoads / steps.size() + 1);
      if (steps[i]) {
        EXPECT_OK(lake->AlterTable("t", *steps[i]));
        continue;
      }
      ReadEverySnapshot();
      EXPECT_OK(lake->Expire({absl::ZeroDuration(), absl::ZeroDuration()}));
    }
  }

  void ReadEverySnapshot() {
    const std::vector<SnapshotInfo> snapshots = lake->ListSnapshots(100'000).value();
    for (const SnapshotInfo& snapshot : snapshots) {
      const int64_t at = snapshot.id;
      if (at >= kLastCreation)
        seen_.emplace(at, State{Read(at), Read(at, "w"), Read(at, "v", "keyed"), Read(at, "v", "plain")});
    }
  }

  void CompareWithMap() const {
    std::map<int64_t, State> wanted = {{1, {}}};
    Contents contents;
    Contents ws;
    Contents marks;
    Contents sequences;  // Of deleted keys too.
    for (const ModelLoad& load : loads_) {
      if (load.replace) contents = ws = sequences = {};
      const int64_t number = &load - loads_.data();
      if (load.is_transaction) marks[number] = number;
      for (const Change& change : load.changes) {
        if (IsSequenced() && change.v < sequences[change.id]) continue;
        sequences[change.id] = change.v;
        ApplyTo(contents, {change});
        const int64_t kept = ws.contains(change.id) ? ws[change.id] : -1;  // Its default.
        ApplyTo(ws, {{change.id, KeepsW(load, change) ? kept : change.v, change.deletes}});
      }
      const int64_t snapshot = sink->Lookup("t", load.label).value().receipt.snapshot.value_or(0);
      ASSERT_GE(snapshot, wanted.rbegin()->first) << load.label;
      wanted[snapshot] = {contents, ws, marks, marks};
    }
    EXPECT_GT(seen_.size(), 10);
    for (const auto& [at, found] : seen_)
      ASSERT_TRUE(found == std::prev(wanted.upper_bound(at))->second) << "snapshot " << at;
  }

  std::vector<ModelLoad> loads_ = std::vector<ModelLoad>(kLoads);
  std::atomic<size_t> committed_ = 0;
  std::atomic<int> writing_ = kWriters;
  std::multimap<int64_t, State> seen_;  // By snapshot.
};
INSTANTIATE_TEST_SUITE_P(, KeyModel, testing::Range(0, KeyModelSeeds()));

TEST_P(KeyModel, EverySnapshotEqualsAMapBesideRewritesRestartsAltersAndExpiry) {
  const int seed = GetParam();
  CreateKeyed({.sorted_by = seed % 3 == 2 ? SortOrder{{"v"}} : SortOrder(),
               .buckets = 1 + seed % 3,
               .sequence = IsSequenced() ? "v" : ""},
              {{"data_inlining_row_limit", "8"},
               {"target_file_size", "4KB"},
               {"parquet_row_group_size", "64"},
               {"async_publish", seed % 5 >= 3 ? "false" : "true"}},
              "first VARCHAR, id BIGINT, v INTEGER, w BIGINT DEFAULT -1, last DOUBLE");
  const std::shared_ptr<arrow::Schema> two_columns = ParseColumns("id BIGINT, v BIGINT").value();
  ASSERT_OK(lake->CreateTable("keyed", *two_columns, {}, {.key = {"id"}}));
  ASSERT_OK(lake->CreateTable("plain", *two_columns));
  std::vector<std::jthread> threads;
  threads.reserve(kWriters + 2);
  for (int writer = 0; writer < kWriters; ++writer) {
    threads.emplace_back([this, writer] {
      Write(writer);
      --writing_;
    });
  }
  for (const Process& process : {ours, NewProcess()})
    threads.emplace_back([this, process] { Rewrite(process); });
  AlterAndExpire();
  threads.clear();
  ASSERT_OK(lake->Publish());
  ReadEverySnapshot();
  CompareWithMap();
  EXPECT_EQ(lake->Check().value(), std::vector<std::string>());
}

}  // namespace
}  // namespace headrace::test
