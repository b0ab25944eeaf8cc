#include "lake/read/table_changes.h"

#include <absl/strings/str_cat.h>
#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/compare.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "lake/catalog/keys.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/row_order.h"
#include "lake/read/table_state.h"

namespace headrace::lake {
namespace {

// After the table's columns, a row has its id and then its side.
enum Side : int64_t { kGone, kCome };

// The table at one of the two snapshots.
struct SideState {
  int64_t snapshot = 0;
  std::vector<ListedFile> files;
  std::vector<BatchPtr> inlined;  // Those that the other side lacks.
};

absl::Status ReadSide(Connection& db, const Store& store, const Table& table, int64_t other_snapshot,
                      SideState& side) {
  HEADRACE_RETURN_IF_ERROR(CheckReadable(db, table, side.snapshot));
  HEADRACE_ASSIGN_OR_RETURN(side.files, ListFiles(db, table, side.snapshot));
  for (ListedFile& file : side.files) store.Locate(file);
  const auto keep = [&](const InlinedTable&, const Columns& columns, const BatchPtr& rows) -> absl::Status {
    const arrow::Int64Array begins(rows->column_data()[columns.size() + 1]);
    const arrow::Int64Array ends(rows->column_data().back());
    std::vector<Pick> picks;
    for (uint32_t row = 0; row < rows->num_rows(); ++row) {
      if (begins.Value(row) > other_snapshot || (ends.IsValid(row) && ends.Value(row) <= other_snapshot))
        picks.push_back({0, row});
    }
    HEADRACE_ASSIGN_OR_RETURN(side.inlined.emplace_back(), GatherRows({&rows, 1}, picks));
    return absl::OkStatus();
  };
  return ForEachInlinedBatch(db, table.id, side.snapshot, keep);
}

BatchSource WithSide(BatchSource source, Side side) {
  return [source = std::move(source), side]() -> absl::StatusOr<BatchPtr> {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
    if (!rows) return nullptr;
    HEADRACE_ASSIGN_OR_RETURN(const auto sides, Sequence(side, 0, rows->num_rows()));
    return FromArrow(rows->AddColumn(rows->num_columns(), "side", arrow::MakeArray(sides)));
  };
}

// Not by the plan's filter, which trusts statistics. Those of an earlier file may be of another type.
BatchSource Filtered(BatchSource source, const std::optional<Filter>& filter) {
  if (!filter) return source;
  return [source = std::move(source), filter = *filter]() -> absl::StatusOr<BatchPtr> {
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
      if (!rows) return nullptr;
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr kept, filter.Apply(rows));
      if (kept->num_rows() > 0) return kept;
    }
  };
}

// Adds the rows that `own` has, and `other` lacks or has in another place.
absl::Status AddRowsOf(const std::shared_ptr<const ReadPlan>& plan, const std::optional<Filter>& filter,
                       Side side, const SideState& own, const SideState& other,
                       std::vector<SortInput>& inputs) {
  const auto add = [&](BatchSource rows) {
    inputs.push_back({WithSide(Filtered(std::move(rows), filter), side)});
  };
  for (const ListedFile& file : own.files) {
    HEADRACE_ASSIGN_OR_RETURN(Positions positions, LivePositions(file, own.snapshot));
    if (const ListedFile* const same = FindFile(other.files, file.id)) {
      HEADRACE_ASSIGN_OR_RETURN(const Positions shared, LivePositions(*same, other.snapshot));
      positions -= shared;
    }
    if (!positions.isEmpty()) add(ReadPositions(plan, file, std::move(positions)));
  }
  for (const BatchPtr& stored : own.inlined) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, FitInlined(*plan, stored, 0, stored->num_rows()));
    add(SourceOf(std::move(rows)));
  }
  return absl::OkStatus();
}

// Takes rows by their identity and side, and gives those that are changes, with OperationColumn.
class Pairing {
 public:
  Pairing(BatchSource sorted, std::vector<KeyPart> identity, bool has_key)
      : sorted_(std::move(sorted)), identity_(std::move(identity)), has_key_(has_key) {}

  absl::StatusOr<BatchPtr> operator()() {
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr next, sorted_());
      if (!next && !held_) return nullptr;
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, Joined(std::exchange(held_, nullptr), next));
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr changes, Pair(rows, /*is_last=*/!next));
      if (changes->num_rows() > 0) return changes;
    }
  }

 private:
  static absl::StatusOr<BatchPtr> Joined(const BatchPtr& one_row, const BatchPtr& rows) {
    if (!one_row || !rows) return one_row ? one_row : rows;
    std::vector<Pick> picks = {{0, 0}};
    for (uint32_t row = 0; row < rows->num_rows(); ++row) picks.push_back({1, row});
    return GatherRows(std::vector{one_row, rows}, picks);
  }

  static bool EqualsNext(const arrow::RecordBatch& rows, int64_t row) {
    const auto how = arrow::EqualOptions().nans_equal(true).signed_zeros_equal(false);
    const arrow::ArrayVector& columns = rows.columns();
    return std::all_of(columns.begin(), columns.end() - 2, [&](const ArrayPtr& column) {
      return column->RangeEquals(*column, row, row + 1, row + 1, how);
    });
  }

  absl::StatusOr<BatchPtr> Pair(const BatchPtr& rows, bool is_last) {
    HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*rows, identity_));
    const auto* const sides = rows->column_data().back()->GetValues<int64_t>(1);
    std::vector<Pick> picks;
    std::vector<std::string> operations;
    for (uint32_t row = 0; row < keys.size(); ++row) {
      const char* operation = sides[row] == kGone ? "delete" : "insert";
      if (sides[row] == kGone && row + 1 == keys.size() && !is_last) {
        held_ = rows->Slice(row);
        break;
      }
      if (sides[row] == kGone && row + 1 < keys.size() && sides[row + 1] == kCome &&
          keys[row] == keys[row + 1]) {
        if (EqualsNext(*rows, row)) {
          ++row;
          continue;
        }
        if (has_key_) {
          ++row;
          operation = "update";
        }
      }
      picks.push_back({0, row});
      operations.emplace_back(operation);
    }
    arrow::StringBuilder builder;
    HEADRACE_RETURN_IF_ERROR(FromArrow(builder.AppendValues(operations)));
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, FromArrow(builder.Finish()));
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr changes, GatherRows({&rows, 1}, picks));
    return FromArrow(changes->AddColumn(changes->num_columns(), kOperationColumn, column));
  }

  BatchSource sorted_;
  std::vector<KeyPart> identity_;
  bool has_key_;
  BatchPtr held_;  // A row that has gone, and whose partner may start the next batch.
};

}  // namespace

Column OperationColumn() { return {.name = kOperationColumn, .type = TypeId::kVarchar}; }

absl::StatusOr<TableChanges> TableChanges::Read(Store& store, const TableName& name,
                                                const ScanOptions& options, const SortLimits& limits) {
  Table table;
  std::optional<Filter> filter;
  SideState before;
  SideState after;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    before = {};
    after = {};
    HEADRACE_ASSIGN_OR_RETURN(before.snapshot, ResolveSnapshot(db, options.changes_since));
    HEADRACE_ASSIGN_OR_RETURN(after.snapshot, ResolveSnapshot(db, options.snapshot));
    if (before.snapshot > after.snapshot)
      return RefusedError(
          absl::StrCat("snapshot ", before.snapshot, " is later than snapshot ", after.snapshot));
    HEADRACE_ASSIGN_OR_RETURN(table, GetTable(db, name, options.snapshot));
    HEADRACE_RETURN_IF_ERROR(CheckKeyColumns(table));
    if (IndexOf(table.columns, kOperationColumn) >= 0)
      return RefusedError("the table has a column \"__op\" of its own; rename that to see its changes");
    if (options.where) {
      HEADRACE_ASSIGN_OR_RETURN(filter, Filter::Make(*options.where, table.columns));
    }
    HEADRACE_RETURN_IF_ERROR(ReadSide(db, store, table, after.snapshot, before));
    return ReadSide(db, store, table, before.snapshot, after);
  }));

  Columns columns = table.columns;
  columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, ReadPlan::Make(columns, after.snapshot, limits.batch_bytes));
  std::vector<SortInput> inputs;
  HEADRACE_RETURN_IF_ERROR(AddRowsOf(plan, filter, kGone, before, after, inputs));
  HEADRACE_RETURN_IF_ERROR(AddRowsOf(plan, filter, kCome, after, before, inputs));

  const KeyPart row_id = {static_cast<int>(table.columns.size())};
  const KeyPart side = {row_id.column + 1};
  const std::vector<KeyPart> identity = table.key ? table.key->KeyParts(columns) : std::vector{row_id};
  SortJob job = {identity, limits, CountLeaves(columns), TemporaryFolder};
  job.key.push_back(side);
  const BatchSource changes =
      Pairing(SortedWhenRead(job, std::move(inputs)), identity, table.key.has_value());
  job.key = {side, row_id};
  return TableChanges{std::move(table), SortedWhenRead(job, {{changes}})};
}

}  // namespace headrace::lake
