#include "lake/ingest/changes.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "lake/ingest/kept_sets.h"
#include "lake/ingest/row_checks.h"
#include "lake/keys/versions.h"
#include "lake/parquet/column_encoder.h"
#include "lake/sort/keys.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

absl::StatusOr<ArrayPtr> ConvertColumn(const WritePlan& plan, const Piece& piece, int column) {
  HEADRACE_ASSIGN_OR_RETURN(ArrayPtr values, plan.conversion.Apply(*piece.batch, column, piece.offset,
                                                                   piece.count, piece.rows_before));
  const bool may_be_kept =
      piece.kept_sets && column < std::ssize(plan.columns) && plan.conversion.source_of(column) >= 0;
  return may_be_kept ? WithDefaultsWhereKept(plan, piece, column, std::move(values)) : values;
}

absl::StatusOr<std::shared_ptr<arrow::BooleanArray>> DeleteFlags(const WritePlan& plan, const Piece& piece) {
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr operations,
                            ConvertColumn(plan, piece, static_cast<int>(plan.columns.size())));
  return ReadDeleteFlags(*operations, piece.rows_before);
}

absl::Status CheckNotNull(const WritePlan& plan, const Piece& piece, const arrow::BooleanArray& is_delete) {
  for (int i = 0; i < std::ssize(plan.columns); ++i) {
    const Column& column = plan.columns[i];
    if (column.nullable || plan.key->Uses(column.id)) continue;
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, ConvertColumn(plan, piece, i));
    for (int64_t row = 0; values->null_count() > 0 && row < piece.count; ++row) {
      if (values->IsValid(row) || is_delete.Value(row) || RowKeeps(plan, piece, row, column)) continue;
      return RefusedError(PlaceOfValue(piece.rows_before + row, column.name) +
                          ": the column is NOT NULL, and only a delete may leave it NULL");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckKeySizes(const WritePlan& plan, const Piece& piece) {
  const auto may_be_long = [](const Column& column) {
    return column.type == TypeId::kVarchar || column.type == TypeId::kBlob;
  };
  if (std::ranges::none_of(plan.key->ColumnsIn(plan.columns), may_be_long)) return absl::OkStatus();
  return CheckedKeys(plan, piece).status();
}

absl::StatusOr<BatchPtr> ConvertPiece(const WritePlan& plan, const Piece& piece) {
  arrow::ArrayDataVector columns;
  for (int i = 0; i < plan.change_schema->num_fields(); ++i) {
    ArrayPtr column = std::make_shared<arrow::NullArray>(piece.count);
    if (plan.change_schema->field(i)->type()->id() != arrow::Type::NA) {
      HEADRACE_ASSIGN_OR_RETURN(column, ChangeColumn(plan, piece, i));
    }
    columns.push_back(column->data());
  }

  // Refuse now whatever a Parquet file would refuse, because the publish that writes the file must not fail
  // for its data.
  Shreds shreds;
  for (const Leaf& leaf : plan.schema.leaves) {
    shreds.Clear();
    const auto& column = columns[leaf.top_column];
    if (column->type->id() == arrow::Type::NA || Shred(leaf, *column, 0, piece.count, shreds).ok()) continue;
    return FindRefusedRow(leaf, plan.change_schema->field(leaf.top_column)->name(),
                          {column, 0, piece.count, piece.rows_before}, 0);
  }
  return Relabelled(plan.change_schema, piece.count, columns);
}

}  // namespace

absl::StatusOr<Keys> CheckedKeys(const WritePlan& plan, const Piece& piece) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  std::vector<KeyPart> parts;
  for (const KeyPart& part : plan.key->KeyParts(plan.columns)) {
    parts.push_back({static_cast<int>(arrays.size())});
    HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(), ConvertColumn(plan, piece, part.column));
    fields.push_back(arrow::field("", arrays.back()->type()));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      Keys keys, Keys::Encode(*arrow::RecordBatch::Make(arrow::schema(fields), piece.count, arrays), parts));
  for (uint32_t row = 0; row < keys.size(); ++row) {
    if (keys[row].size() <= kMaxKeyBytes) continue;
    return RefusedError(absl::StrCat("row ", piece.rows_before + row + 1, ": its key takes ",
                                     keys[row].size(), " bytes, and a key may take ", kMaxKeyBytes));
  }
  return keys;
}

absl::StatusOr<ArrayPtr> ChangeColumn(const WritePlan& plan, const Piece& piece, int column) {
  const int width = static_cast<int>(plan.columns.size());
  if (column < width) return ConvertColumn(plan, piece, column);
  if (column == width) {
    HEADRACE_ASSIGN_OR_RETURN(auto is_delete, DeleteFlags(plan, piece));
    HEADRACE_RETURN_IF_ERROR(CheckNotNull(plan, piece, *is_delete));
    HEADRACE_RETURN_IF_ERROR(CheckKeySizes(plan, piece));
    return is_delete;
  }
  if (piece.kept_sets) return piece.kept_sets->Slice(0, piece.count);
  return FromArrow(arrow::MakeArrayFromScalar(arrow::BinaryScalar(plan.kept_by_all), piece.count));
}

absl::StatusOr<bool> NeedsStoredRows(const WritePlan& plan, const Piece& piece) {
  std::shared_ptr<arrow::BooleanArray> is_delete;
  for (const Column& column : plan.columns) {
    if (column.nullable || column.default_value || plan.key->Uses(column.id)) continue;
    if (!is_delete) {
      HEADRACE_ASSIGN_OR_RETURN(is_delete, DeleteFlags(plan, piece));
    }
    for (int64_t row = 0; row < piece.count; ++row) {
      if (!is_delete->Value(row) && RowKeeps(plan, piece, row, column)) return true;
    }
  }
  return false;
}

absl::StatusOr<std::optional<std::vector<BatchPtr>>> ConvertChanges(const WritePlan& plan,
                                                                    const RowChecks& checks,
                                                                    const Batch& batch) {
  std::vector<BatchPtr> batches;
  if (batch.rows == 0) return batches;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, plan.Split(batch, kMaxPackedWeight / 4));
  int64_t weight = 0;
  for (const Piece& piece : pieces) weight += piece.weight;
  if (weight > kMaxPackedWeight) return std::nullopt;
  for (const Piece& piece : pieces) {
    HEADRACE_RETURN_IF_ERROR(checks.Check(piece));
    HEADRACE_ASSIGN_OR_RETURN(batches.emplace_back(), ConvertPiece(plan, piece));
  }
  return batches;
}

void SliceChanges(std::span<const BatchPtr> batches, int64_t first, int64_t count,
                  std::vector<BatchPtr>& slices) {
  for (const BatchPtr& batch : batches) {
    const int64_t taken = std::min(count, batch->num_rows() - first);
    if (taken > 0) {
      slices.push_back(batch->Slice(first, taken));
      count -= taken;
    }
    first = std::max<int64_t>(first - batch->num_rows(), 0);
  }
}

}  // namespace headrace::lake
