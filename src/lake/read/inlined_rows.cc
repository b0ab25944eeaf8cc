#include "lake/read/inlined_rows.h"

#include <absl/strings/str_cat.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "types/exact_cast.h"
#include "types/stored_text.h"

namespace headrace::lake {
namespace {

// The cells of one column, as the catalog has them.
struct StoredCells {
  arrow::Status Add(const Cell& cell) {
    if (cell.kind == Cell::Kind::kNull) return is_integer ? integers.AppendNull() : bytes.AppendNull();
    if (is_integer != (cell.kind == Cell::Kind::kInteger)) {
      return arrow::Status::Invalid("a value is not stored as its type should be");
    }
    return is_integer ? integers.Append(cell.integer) : bytes.Append(cell.bytes);
  }

  absl::StatusOr<ArrayPtr> Finish(const TypePtr& type) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr array,
                              FromArrow(is_integer ? integers.Finish() : bytes.Finish()));
    if (is_integer) return FromArrow(CastExactly(array, type));
    return type->id() == arrow::Type::BINARY ? array : FromArrow(ParseStoredText(array, type));
  }

  bool is_integer = true;
  arrow::Int64Builder integers;
  arrow::BinaryBuilder bytes;
};

}  // namespace

absl::StatusOr<InlinedRows> ReadInlined(Connection& db, const InlinedTable& table, const Columns& columns,
                                        std::optional<int64_t> live_at, int64_t after_place, int64_t max_rows,
                                        int64_t max_bytes, std::span<const int64_t> row_ids) {
  Columns all = columns;
  all.insert(all.end(), {RowIdColumn(), SnapshotColumn(), EndSnapshotColumn()});
  HEADRACE_ASSIGN_OR_RETURN(auto schema, ArrowSchemaOf(all, FieldUse::kReading));
  std::vector<StoredCells> stored(all.size());
  for (size_t i = 0; i < all.size(); ++i)
    stored[i].is_integer = InlinedFormOf(all[i]) == InlinedForm::kInteger;
  const auto damaged = [&](size_t column, std::string_view what) {
    return absl::DataLossError(absl::StrCat("cannot read column ", Quoted(all[column].name),
                                            " of the inlined rows in ", table.sql_name, ": ", what));
  };

  InlinedRows result = {.last_place = after_place};
  int64_t rows = 0;
  int64_t bytes = 0;
  absl::Status failure;
  HEADRACE_RETURN_IF_ERROR(
      table.EachRow(db, columns, live_at, after_place, max_rows, row_ids, [&](Cells row) {
        // The versions of a row that was updated may share a place, and must not be parted.
        if (bytes >= max_bytes && rows > 0 && row.back().integer != result.last_place) return false;
        if (row.size() != all.size() + 1) failure = damaged(0, "it lacks the columns of its schema version");
        for (size_t i = 0; i < all.size() && failure.ok(); ++i) {
          const Cell& cell = row[i < columns.size() ? i + kInlinedBookkeeping : i - columns.size()];
          bytes += 8 + std::ssize(cell.bytes);
          if (const arrow::Status added = stored[i].Add(cell); !added.ok())
            failure = damaged(i, added.message());
        }
        result.last_place = row.back().integer;
        ++rows;
        return failure.ok();
      }));
  HEADRACE_RETURN_IF_ERROR(failure);
  arrow::ArrayVector arrays;
  for (size_t i = 0; i < all.size(); ++i) {
    absl::StatusOr<ArrayPtr> array = stored[i].Finish(schema->field(static_cast<int>(i))->type());
    if (!array.ok()) return damaged(i, MessageOf(array.status()));
    arrays.push_back(*std::move(array));
  }
  result.batch = arrow::RecordBatch::Make(std::move(schema), rows, std::move(arrays));
  return result;
}

absl::Status ForEachInlinedBatch(Connection& db, int64_t table_id, std::optional<int64_t> live_at,
                                 const InlinedVisitor& visit) {
  constexpr int64_t kBatchRows = 16384;
  constexpr int64_t kBatchBytes = int64_t{4} << 20;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, table_id));
  for (const InlinedTable& part : parts) {
    HEADRACE_ASSIGN_OR_RETURN(const bool any, part.HasRows(db, live_at.value_or(INT64_MAX), live_at));
    if (!any) continue;
    HEADRACE_ASSIGN_OR_RETURN(const Columns columns, part.ReadColumns(db));
    for (InlinedRows rows;;) {
      HEADRACE_ASSIGN_OR_RETURN(
          rows, ReadInlined(db, part, columns, live_at, rows.last_place, kBatchRows, kBatchBytes));
      if (rows.batch->num_rows() == 0) break;
      HEADRACE_RETURN_IF_ERROR(visit(part, columns, rows.batch));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<BatchPtr>> ReadAllInlined(Connection& db, int64_t table_id, int64_t snapshot) {
  std::vector<BatchPtr> batches;
  const auto keep = [&](const InlinedTable&, const Columns&, const BatchPtr& rows) {
    batches.push_back(rows);
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(ForEachInlinedBatch(db, table_id, snapshot, keep));
  return batches;
}

}  // namespace headrace::lake
