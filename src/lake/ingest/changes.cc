#include "lake/ingest/changes.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "lake/ingest/row_checks.h"
#include "lake/keys/versions.h"
#include "lake/parquet/column_encoder.h"
#include "lake/sort/keys.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

absl::StatusOr<ArrayPtr> ConvertColumn(const WritePlan& plan, const Piece& piece, int column) {
  return plan.conversion.Apply(*piece.batch, column, piece.offset, piece.count, piece.rows_before);
}

absl::StatusOr<bool> IsDeleteAt(const arrow::Array& operations, int64_t row) {
  if (operations.IsNull(row)) return false;
  if (operations.type_id() == arrow::Type::BOOL)
    return static_cast<const arrow::BooleanArray&>(operations).Value(row);
  std::string shown;
  if (operations.type_id() == arrow::Type::INT64) {
    const int64_t number = static_cast<const arrow::Int64Array&>(operations).Value(row);
    if (number == 0 || number == 1) return number == 1;
    shown = absl::StrCat(number);
  } else {
    const std::string_view text = static_cast<const arrow::StringArray&>(operations).GetView(row);
    if (const std::optional<bool> is_delete = IsDeleteOperation(text)) return *is_delete;
    shown = Quoted(text);
  }
  return RefusedError(shown + " is none of 0, 1, upsert and delete");
}

absl::Status CheckKeySizes(const WritePlan& plan, const Piece& piece) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  std::vector<KeyPart> parts;
  const std::vector<KeyPart> key = plan.key->KeyParts(plan.columns);
  if (std::ranges::none_of(key, [&](const KeyPart& part) {
        return plan.columns[part.column].type == TypeId::kVarchar ||
               plan.columns[part.column].type == TypeId::kBlob;
      })) {
    return absl::OkStatus();
  }
  for (const KeyPart& part : key) {
    parts.push_back({static_cast<int>(arrays.size())});
    HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(), ConvertColumn(plan, piece, part.column));
    fields.push_back(arrow::field("", arrays.back()->type()));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      const Keys keys,
      Keys::Encode(*arrow::RecordBatch::Make(arrow::schema(fields), piece.count, arrays), parts));
  for (uint32_t row = 0; row < keys.size(); ++row) {
    if (keys[row].size() <= kMaxKeyBytes) continue;
    return RefusedError(absl::StrCat("row ", piece.rows_before + row + 1, ": its key takes ",
                                     keys[row].size(), " bytes, and a key may take ", kMaxKeyBytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<BatchPtr> ConvertPiece(const WritePlan& plan, const Piece& piece) {
  arrow::ArrayDataVector columns;
  for (int i = 0; i <= std::ssize(plan.columns); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, i < std::ssize(plan.columns)
                                                         ? ConvertColumn(plan, piece, i)
                                                         : DeleteFlags(plan, piece));
    columns.push_back(column->data());
  }
  // Refuse now whatever a Parquet file would refuse, because the publish that writes the file must not fail
  // for its data.
  Shreds shreds;
  for (const Leaf& leaf : plan.schema.leaves) {
    shreds.Clear();
    const auto& column = columns[leaf.top_column];
    if (Shred(leaf, *column, 0, piece.count, shreds).ok()) continue;
    return FindRefusedRow(leaf, plan.change_schema->field(leaf.top_column)->name(),
                          {column, 0, piece.count, piece.rows_before}, 0);
  }
  return Relabelled(plan.change_schema, piece.count, columns);
}

}  // namespace

std::shared_ptr<arrow::Field> OperationField(const arrow::Schema& source) {
  const auto found = std::ranges::find_if(source.fields(),
                                          [](const auto& field) { return IsOperationColumn(field->name()); });
  const arrow::Type::type type =
      found == source.fields().end() ? arrow::Type::BOOL : DecodedType((*found)->type())->id();
  if (type == arrow::Type::BOOL) return arrow::field(kOperationColumn, arrow::boolean());
  return arrow::field(kOperationColumn, arrow::is_numeric(type) ? arrow::int64() : arrow::utf8());
}

absl::StatusOr<ArrayPtr> DeleteFlags(const WritePlan& plan, const Piece& piece) {
  const int width = static_cast<int>(plan.columns.size());
  HEADRACE_ASSIGN_OR_RETURN(const auto bits, FromArrow(arrow::AllocateEmptyBitmap(piece.count)));
  if (plan.conversion.source_of(width) >= 0) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr operations, ConvertColumn(plan, piece, width));
    for (int64_t row = 0; row < piece.count; ++row) {
      const absl::StatusOr<bool> is_delete = IsDeleteAt(*operations, row);
      if (!is_delete.ok())
        return Annotate(is_delete.status(), PlaceOfValue(piece.rows_before + row, kOperationColumn));
      arrow::bit_util::SetBitTo(bits->mutable_data(), row, *is_delete);
    }
  }
  auto flags = std::make_shared<arrow::BooleanArray>(piece.count, bits, nullptr, 0);
  for (int i = 0; i < width; ++i) {
    if (plan.columns[i].nullable || plan.key->Uses(plan.columns[i].id)) continue;
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, ConvertColumn(plan, piece, i));
    for (int64_t row = 0; values->null_count() > 0 && row < piece.count; ++row) {
      if (values->IsValid(row) || flags->Value(row)) continue;
      return RefusedError(PlaceOfValue(piece.rows_before + row, plan.columns[i].name) +
                          ": the column is NOT NULL, and only a delete may leave it NULL");
    }
  }
  HEADRACE_RETURN_IF_ERROR(CheckKeySizes(plan, piece));
  return flags;
}

absl::StatusOr<std::optional<std::vector<BatchPtr>>> ConvertChanges(const WritePlan& plan,
                                                                    const Batch& batch) {
  std::vector<BatchPtr> batches;
  if (batch.rows == 0) return batches;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, plan.Split(batch, kMaxPackedWeight / 4));
  int64_t weight = 0;
  for (const Piece& piece : pieces) weight += piece.weight;
  if (weight > kMaxPackedWeight) return std::nullopt;
  HEADRACE_ASSIGN_OR_RETURN(const RowChecks checks, RowChecks::Make(plan));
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
