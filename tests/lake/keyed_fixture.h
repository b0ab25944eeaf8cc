// A table t (id BIGINT, v BIGINT) with the key id, and the means to hold its publishes back.
#pragma once

#include <future>
#include <map>

#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "lake/keys/publisher.h"
#include "lake/lake_sink.h"
#include "lake/schema/parse_columns.h"
#include "lake/upkeep/flush.h"
#include "lake/upkeep/upkeep.h"
#include "lake_fixture.h"

namespace headrace::test {

struct Change {
  int64_t id = 0;
  int64_t v = 0;
  bool deletes = false;
};
using Changes = std::vector<Change>;
using Contents = std::map<int64_t, int64_t>;

inline constexpr bool kDelete = true;
inline constexpr int64_t kKeyedTableId = 1;

inline RecordBatchPtr RowsOfChanges(const Changes& changes) {
  arrow::Int64Builder ids;
  arrow::Int64Builder values;
  arrow::Int8Builder operations;
  for (const Change& change : changes)
    EXPECT_TRUE(
        (ids.Append(change.id) & values.Append(change.v) & operations.Append(change.deletes ? 1 : 0)).ok());
  return arrow::RecordBatch::Make(
      arrow::schema({{"id", arrow::int64()}, {"v", arrow::int64()}, {"__op", arrow::int8()}}),
      std::ssize(changes), {*ids.Finish(), *values.Finish(), *operations.Finish()});
}

// `count` ids from `first`, `step` apart.
inline Changes SameValue(int64_t first, int64_t count, int64_t v, int64_t step = 1, bool deletes = false) {
  Changes changes;
  for (int64_t i = 0; i < count; ++i) changes.push_back({first + i * step, v, deletes});
  return changes;
}

// The lake as one process has it.
struct Process {
  absl::StatusOr<Receipt> Commit(const Changes& changes, const LoadSpec& spec = {}) const {
    const RecordBatchPtr rows = RowsOfChanges(changes);
    HEADRACE_ASSIGN_OR_RETURN(HandLoad load, HandLoad::Begin(*sink, *rows->schema(), {.spec = spec}));
    if (!changes.empty()) HEADRACE_RETURN_IF_ERROR(load.Write(*rows));
    return load.Commit();
  }

  std::future<absl::StatusOr<Receipt>> WhenVisible(const std::string& label) const {
    const auto promise = std::make_shared<std::promise<absl::StatusOr<Receipt>>>();
    sink->WhenVisible("t", label,
                      [promise](absl::StatusOr<Receipt> receipt) { promise->set_value(std::move(receipt)); });
    return promise->get_future();
  }

  // Returns the snapshot at which they became visible.
  int64_t Apply(const Changes& changes, const LoadSpec& spec = {}) const {
    return WhenVisible(Commit(changes, spec).value().label).get().value().snapshot.value();
  }

  // Until the result is dropped, this process publishes nothing.
  std::shared_ptr<void> Freeze() const { return store->publisher.TakeTurn(kKeyedTableId); }

  PublishStats stats() const { return store->publisher.stats(); }

  std::shared_ptr<lake::OpenLake> store;
  std::shared_ptr<Sink> sink;
};

inline absl::Status RewriteIn(const Process& process, bool flush) {
  RewriteResult result;
  return flush ? lake::FlushTable(*process.store, {"main", "t"}, {}, result)
               : lake::CompactTable(*process.store, {"main", "t"}, lake::Effort::kThorough, {}, result);
}

class KeyedTest : public LakeTest {
 protected:
  void TearDown() override {
    ours = {};
    LakeTest::TearDown();
  }

  Process NewProcess(LakeOptions options = {}) const {
    options.data_path = data_path;
    const auto store = lake::OpenLake::Open(location, options).value();
    return {store, lake::MakeLakeSink(store)};
  }

  void CreateKeyed(TableLayout layout = {}, const TableOptions& options = {},
                   const std::string& columns = "id BIGINT, v BIGINT") {
    AllowInlining();
    if (layout.key.empty()) layout.key = {"id"};
    ASSERT_OK(lake->CreateTable("t", *ParseColumns(columns).value(), options, layout));
    ours = NewProcess();
  }

  // Fails the test if a key has two rows.
  Contents Read(std::optional<int64_t> snapshot = std::nullopt, const std::string& column_name = "v",
                const std::string& table = "t") const {
    Contents contents;
    const auto reader = lake->Scan(table, {.snapshot = snapshot, .columns = {"id", column_name}}).value();
    while (const RecordBatchPtr batch = reader->Next().ValueOrDie()) {
      const auto value = [&](int column, int64_t row) {
        const arrow::ArrayData& data = *batch->column_data()[column];
        return data.type->id() == arrow::Type::INT32 ? data.GetValues<int32_t>(1)[row]
                                                     : data.GetValues<int64_t>(1)[row];
      };
      for (int64_t row = 0; row < batch->num_rows(); ++row) {
        if (!contents.emplace(value(0, row), value(1, row)).second)
          ADD_FAILURE() << "key " << value(0, row) << " has two rows at snapshot " << snapshot.value_or(-1);
      }
    }
    return contents;
  }

  Process ours;
};

inline void ApplyTo(Contents& contents, const Changes& changes) {
  for (const Change& change : changes) {
    if (change.deletes) {
      contents.erase(change.id);
    } else {
      contents[change.id] = change.v;
    }
  }
}

}  // namespace headrace::test
