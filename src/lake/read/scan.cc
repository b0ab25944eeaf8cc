#include "lake/read/scan.h"

#include <algorithm>

#include <arrow/array/data.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"
#include "lake/read/table_changes.h"
#include "lake/read/table_state.h"

namespace headrace::lake {
namespace {

// For files whose rows must be brought back into the order of loading.
constexpr size_t kScanMemoryBytes = size_t{256} << 20;

// All that a scan needs from the catalog. It is read in one transaction, inlined rows included, so that a
// later flush or compaction cannot take any of it away.
struct ScanInputs {
  TableState state;
  std::optional<Filter> filter;
  std::vector<BatchPtr> inlined;
  int64_t inlined_count = 0;  // In place of the rows, if those were not asked for.
};

absl::StatusOr<ScanInputs> ReadScanInputs(Store& store, const TableName& name, const ScanOptions& options,
                                          bool needs_rows) {
  ScanInputs inputs;
  TableState& state = inputs.state;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state, TableState::Read(db, name, options.snapshot));
    HEADRACE_RETURN_IF_ERROR(CheckReadable(db, state.table, state.snapshot));
    // If every file is sorted, read the files in the order of their keys. A compacted table then comes out
    // sorted as a whole.
    std::vector<size_t> order;
    if (!state.sort.empty() &&
        std::ranges::all_of(state.files, [&](const auto& file) { return state.IsInOrder(file); })) {
      for (const auto& group : state.OverlappingGroups())
        order.insert(order.end(), group.begin(), group.end());
    }
    if (options.where) {
      HEADRACE_ASSIGN_OR_RETURN(inputs.filter, Filter::Make(*options.where, state.table.columns));
      HEADRACE_RETURN_IF_ERROR(inputs.filter->ReadStats(db, state.table, state.files));
    }
    if (!order.empty()) {
      std::vector<ListedFile> by_id = std::exchange(state.files, {});
      for (const size_t i : order) state.files.push_back(std::move(by_id[i]));
    }
    if (needs_rows) {
      HEADRACE_ASSIGN_OR_RETURN(inputs.inlined, ReadAllInlined(db, state.table.id, state.snapshot));
    } else {
      HEADRACE_ASSIGN_OR_RETURN(inputs.inlined_count, CountInlined(db, state.table.id, state.snapshot));
    }
    return absl::OkStatus();
  }));
  state.Locate(store);
  const size_t listed = state.files.size();
  std::erase_if(state.files, [&](const ListedFile& file) {
    return inputs.filter && inputs.filter->Judge(file) == Verdict::kNone;
  });
  if (options.report) {
    options.report->files += listed;
    options.report->files_skipped += listed - state.files.size();
  }
  return inputs;
}

// `columns`, and after them what else the scan needs.
absl::StatusOr<std::shared_ptr<ReadPlan>> PlanScan(const ScanInputs& inputs, Columns columns,
                                                   bool with_row_ids, const ScanOptions& options) {
  if (inputs.filter) columns = inputs.filter->AddedTo(std::move(columns));
  if (with_row_ids) columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(auto plan, ReadPlan::Make(std::move(columns), inputs.state.snapshot,
                                                      SortLimits::For(kScanMemoryBytes, 1).batch_bytes));
  plan->filter = inputs.filter;
  plan->report = options.report;
  return plan;
}

BatchSource InlinedSource(const std::shared_ptr<const ReadPlan>& plan, BatchPtr stored, int64_t offset,
                          int64_t count) {
  return [plan, stored = std::move(stored), offset, count]() mutable -> absl::StatusOr<BatchPtr> {
    if (!stored) return nullptr;
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows,
                              FitInlined(*plan, std::exchange(stored, nullptr), offset, count));
    return rows->num_rows() > 0 ? rows : nullptr;
  };
}

BatchSource InFileOrder(const std::shared_ptr<const ReadPlan>& plan, const ScanInputs& inputs) {
  std::vector<BatchSource> sources;
  sources.reserve(inputs.state.files.size() + inputs.inlined.size());
  for (const ListedFile& file : inputs.state.files) sources.push_back(ReadFile(plan, file));
  for (const BatchPtr& stored : inputs.inlined)
    sources.push_back(InlinedSource(plan, stored, 0, stored->num_rows()));
  return Concatenated(std::move(sources));
}

absl::StatusOr<BatchSource> InLoadOrder(const std::shared_ptr<const ReadPlan>& plan, ScanInputs& inputs) {
  std::vector<RowIdRange> ranges;
  for (ListedFile& file : inputs.state.files) {
    HEADRACE_RETURN_IF_ERROR(ProbeLayout(file));
    if (file.rows > 0) ranges.push_back(RowIdRange::Of(plan, file));
  }
  // Cut the inlined rows at each gap in their row ids, because a file's rows may belong in the gap.
  for (const BatchPtr& stored : inputs.inlined) {
    const auto* ids =
        stored->column_data()[stored->num_columns() - kInlinedBookkeeping]->GetValues<int64_t>(1);
    for (int64_t start = 0, end = 1; end <= stored->num_rows(); ++end) {
      if (end < stored->num_rows() && ids[end] == ids[end - 1] + 1) continue;
      ranges.push_back({{InlinedSource(plan, stored, start, end - start), true}, ids[start], ids[end - 1]});
      start = end;
    }
  }
  return InRowIdOrder(*plan, std::move(ranges), SortLimits::For(kScanMemoryBytes, 1));
}

// Drops the columns that only the scan needed, and applies the limit. After an error, every call repeats it.
class TableReader final : public arrow::RecordBatchReader {
 public:
  TableReader(std::shared_ptr<arrow::Schema> schema, BatchSource rows, uint64_t limit)
      : schema_(std::move(schema)), rows_(std::move(rows)), rows_left_(limit) {}

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(BatchPtr* batch) override {
    batch->reset();
    if (error_.ok() && rows_left_ > 0)
      error_ = CatchExceptions("the lake's reader", [&] { return Read(*batch); });
    if (error_.ok()) return arrow::Status::OK();
    return {absl::IsUnimplemented(error_) ? arrow::StatusCode::NotImplemented : arrow::StatusCode::IOError,
            MessageOf(error_)};
  }

 private:
  absl::Status Read(BatchPtr& batch) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, rows_());
    if (!rows) return absl::OkStatus();
    batch = Relabelled(schema_, rows->num_rows(), rows->column_data());
    if (std::cmp_greater(batch->num_rows(), rows_left_))
      batch = batch->Slice(0, static_cast<int64_t>(rows_left_));
    rows_left_ -= batch->num_rows();
    return absl::OkStatus();
  }

  const std::shared_ptr<arrow::Schema> schema_;
  BatchSource rows_;
  uint64_t rows_left_;
  absl::Status error_;
};

absl::StatusOr<Columns> ChooseColumns(const Table& table, const ScanOptions& options) {
  Columns columns = options.columns.empty() ? table.columns : Columns();
  for (const std::string& wanted : options.columns) {
    HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(table.columns, wanted));
    if (IndexOf(columns, wanted) >= 0)
      return RefusedError("column " + Quoted(wanted) + " is asked for twice");
    columns.push_back(table.columns[index]);
  }
  return columns;
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ScanChanges(Store& store, const TableName& name,
                                                                      const ScanOptions& options) {
  // It has two sorts open at once.
  HEADRACE_ASSIGN_OR_RETURN(
      TableChanges changes,
      TableChanges::Read(store, name, options, SortLimits::For(kScanMemoryBytes / 2, 1)));
  HEADRACE_ASSIGN_OR_RETURN(Columns columns, ChooseColumns(changes.table, options));
  std::vector<int> chosen;
  for (const Column& column : columns) chosen.push_back(IndexOfId(changes.table.columns, column.id));
  const auto choose = [chosen, source = std::move(changes.rows)]() -> absl::StatusOr<BatchPtr> {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
    if (!rows) return nullptr;
    std::vector<int> with_operation = chosen;
    with_operation.push_back(rows->num_columns() - 1);
    return FromArrow(rows->SelectColumns(with_operation));
  };
  columns.push_back(OperationColumn());
  HEADRACE_ASSIGN_OR_RETURN(auto schema, ArrowSchemaOf(columns, FieldUse::kPublic));
  return std::make_shared<TableReader>(std::move(schema), choose, options.limit.value_or(UINT64_MAX));
}

absl::StatusOr<uint64_t> CountChanges(Store& store, const TableName& name, const ScanOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const auto changes, ScanChanges(store, name, options));
  for (uint64_t count = 0;;) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, FromArrow(changes->Next()));
    if (!rows) return count;
    count += rows->num_rows();
  }
}

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ScanTable(Store& store, const TableName& name,
                                                                    const ScanOptions& options) {
  if (options.changes_since) return ScanChanges(store, name, options);
  HEADRACE_ASSIGN_OR_RETURN(ScanInputs inputs, ReadScanInputs(store, name, options, true));
  const Table& table = inputs.state.table;
  HEADRACE_ASSIGN_OR_RETURN(Columns columns, ChooseColumns(table, options));
  HEADRACE_ASSIGN_OR_RETURN(auto schema, ArrowSchemaOf(columns, FieldUse::kPublic));
  HEADRACE_ASSIGN_OR_RETURN(const auto plan,
                            PlanScan(inputs, std::move(columns), table.sort.empty(), options));
  HEADRACE_ASSIGN_OR_RETURN(BatchSource rows,
                            table.sort.empty() ? InLoadOrder(plan, inputs) : InFileOrder(plan, inputs));
  return std::make_shared<TableReader>(std::move(schema), std::move(rows),
                                       options.limit.value_or(UINT64_MAX));
}

absl::StatusOr<uint64_t> CountRows(Store& store, const TableName& name, const ScanOptions& options) {
  if (options.changes_since) return CountChanges(store, name, options);
  HEADRACE_ASSIGN_OR_RETURN(ScanInputs inputs,
                            ReadScanInputs(store, name, options, options.where.has_value()));
  uint64_t count = inputs.inlined_count;
  std::vector<ListedFile> to_read;
  for (ListedFile& file : inputs.state.files) {
    if (options.where || file.placement.partial_max > inputs.state.snapshot) {
      to_read.push_back(std::move(file));
    } else {
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> deleted, ReadDeletes(file, inputs.state.snapshot));
      count += file.rows - deleted.size();
    }
  }
  inputs.state.files = std::move(to_read);
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, PlanScan(inputs, {}, false, options));
  const uint64_t limit = options.limit.value_or(UINT64_MAX);
  for (const BatchSource rows = InFileOrder(plan, inputs); count < limit;) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, rows());
    if (!batch) break;
    count += batch->num_rows();
  }
  return std::min(count, limit);
}

}  // namespace headrace::lake
