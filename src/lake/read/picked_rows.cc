#include "lake/read/picked_rows.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_util.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_reader.h>

#include "base/status.h"
#include "columnar/arrow_status.h"

namespace headrace::lake {
namespace {

using ColumnData = std::shared_ptr<arrow::ArrayData>;

constexpr int64_t kDecodedAtOnce = 2048;

// Whether a value of this type is the stored one, or for an integer that in another width.
bool IsPickable(parquet::Type::type stored, arrow::Type::type type) {
  using arrow::Type;
  switch (stored) {
    case parquet::Type::BOOLEAN:
      return type == Type::BOOL;
    case parquet::Type::FLOAT:
      return type == Type::FLOAT;
    case parquet::Type::DOUBLE:
      return type == Type::DOUBLE;
    case parquet::Type::BYTE_ARRAY:
      return type == Type::STRING || type == Type::BINARY;
    case parquet::Type::INT32:
      return type == Type::DATE32 || type == Type::DECIMAL128 ||
             (arrow::is_integer(type) && arrow::bit_width(type) <= 32);
    case parquet::Type::INT64:
      return type == Type::TIMESTAMP || type == Type::TIME64 || type == Type::DECIMAL128 ||
             arrow::is_integer(type);
    default:
      return false;
  }
}

// Calls `take` for each of the rows with a pointer to its value, which is null for NULL. Stops if it returns
// false.
template <typename Stored, typename Take>
absl::Status VisitRows(parquet::ColumnReader& column, std::span<const uint32_t> rows, const Take& take) {
  auto& reader = static_cast<parquet::TypedColumnReader<Stored>&>(column);
  // NOLINTBEGIN(*-member-init): the reader fills them.
  std::array<int16_t, kDecodedAtOnce> levels;
  std::array<typename Stored::c_type, kDecodedAtOnce> values;
  // NOLINTEND(*-member-init)

  auto next = rows.begin();
  for (int64_t first = 0; next != rows.end();) {
    int64_t value_count = 0;
    const int64_t count = reader.ReadBatch(std::min(kDecodedAtOnce, rows.back() + 1 - first), levels.data(),
                                           nullptr, values.data(), &value_count);
    if (count == 0) return absl::DataLossError("a column has fewer rows than its row group");

    // NULLs have no place among the values.
    const bool has_nulls = value_count < count;
    int64_t counted = 0;
    int64_t nulls = 0;
    for (; next != rows.end() && *next < first + count; ++next) {
      const int64_t row = *next - first;
      if (has_nulls) nulls += std::count(&levels[std::exchange(counted, row)], &levels[row], 0);
      if (!take(has_nulls && levels[row] == 0 ? nullptr : &values[row - nulls])) return absl::OkStatus();
    }
    first += count;
  }
  return absl::OkStatus();
}

template <typename Stored>
absl::StatusOr<ColumnData> PickNumbers(parquet::ColumnReader& column,
                                       const std::shared_ptr<arrow::DataType>& type,
                                       std::span<const uint32_t> rows) {
  using Value = Stored::c_type;
  const int64_t count = std::ssize(rows);
  const int width = type->byte_width();
  HEADRACE_ASSIGN_OR_RETURN(const auto valid, FromArrow(arrow::AllocateEmptyBitmap(count)));
  HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<arrow::Buffer> values,
                            FromArrow(arrow::AllocateBuffer(count * width)));

  int64_t row = 0;
  const auto take = [&](const Value* value) {
    // The first bytes of a wide integer are the same number in any narrower type that holds it.
    const std::conditional_t<std::is_integral_v<Value>, __int128, Value> wide = value != nullptr ? *value : 0;
    std::memcpy(values->mutable_data() + row * width, &wide, std::min<size_t>(width, sizeof wide));
    arrow::bit_util::SetBitTo(valid->mutable_data(), row++, value != nullptr);
    return true;
  };
  HEADRACE_RETURN_IF_ERROR(VisitRows<Stored>(column, rows, take));
  return arrow::ArrayData::Make(type, count, {valid, values});
}

absl::StatusOr<ColumnData> PickFlags(parquet::ColumnReader& column, std::span<const uint32_t> rows) {
  arrow::BooleanBuilder builder;
  HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Reserve(std::ssize(rows))));
  const auto take = [&](const bool* value) {
    value != nullptr ? builder.UnsafeAppend(*value) : builder.UnsafeAppendNull();
    return true;
  };
  HEADRACE_RETURN_IF_ERROR(VisitRows<parquet::BooleanType>(column, rows, take));
  HEADRACE_ASSIGN_OR_RETURN(const auto flags, FromArrow(builder.Finish()));
  return flags->data();
}

// Takes their size from `room`, and gives null if that is used up.
absl::StatusOr<ColumnData> PickBytes(parquet::ColumnReader& column,
                                     const std::shared_ptr<arrow::DataType>& type,
                                     std::span<const uint32_t> rows, int64_t& room) {
  arrow::BinaryBuilder builder;
  arrow::Status appended = builder.Reserve(std::ssize(rows));
  const auto take = [&](const parquet::ByteArray* value) {
    room -= value != nullptr ? value->len : 0;
    if (room >= 0)
      appended &= value != nullptr ? builder.Append(std::string_view(*value)) : builder.AppendNull();
    return room >= 0;
  };
  HEADRACE_RETURN_IF_ERROR(VisitRows<parquet::ByteArrayType>(column, rows, take));
  HEADRACE_RETURN_IF_ERROR(FromArrow(appended));
  if (room < 0) return nullptr;

  HEADRACE_ASSIGN_OR_RETURN(const auto bytes, FromArrow(builder.Finish()));
  return arrow::ArrayData::Make(type, bytes->length(), bytes->data()->buffers, bytes->null_count());
}

absl::StatusOr<ColumnData> PickColumn(parquet::ColumnReader& column,
                                      const std::shared_ptr<arrow::DataType>& type,
                                      std::span<const uint32_t> rows, int64_t& room) {
  switch (column.type()) {
    case parquet::Type::BOOLEAN:
      return PickFlags(column, rows);
    case parquet::Type::INT32:
      return PickNumbers<parquet::Int32Type>(column, type, rows);
    case parquet::Type::INT64:
      return PickNumbers<parquet::Int64Type>(column, type, rows);
    case parquet::Type::FLOAT:
      return PickNumbers<parquet::FloatType>(column, type, rows);
    case parquet::Type::DOUBLE:
      return PickNumbers<parquet::DoubleType>(column, type, rows);
    default:
      return PickBytes(column, type, rows, room);
  }
}

}  // namespace

std::shared_ptr<arrow::Schema> PickedSchema(parquet::arrow::FileReader& file, std::span<const int> leaves) {
  const parquet::arrow::SchemaManifest& manifest = file.manifest();
  arrow::FieldVector fields;
  for (const int leaf : leaves) {
    const parquet::ColumnDescriptor& column = *manifest.descr->Column(leaf);
    if (manifest.descr->GetColumnRoot(leaf)->is_group() || column.max_repetition_level() > 0) return nullptr;

    std::shared_ptr<arrow::Field> field = manifest.column_index_to_field.at(leaf)->field;
    if (field->type()->id() == arrow::Type::DICTIONARY)
      field = field->WithType(static_cast<const arrow::DictionaryType&>(*field->type()).value_type());
    if (!IsPickable(column.physical_type(), field->type()->id())) return nullptr;
    fields.push_back(std::move(field));
  }
  return arrow::schema(std::move(fields));
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> PickRows(parquet::arrow::FileReader& file, int group,
                                                             std::span<const int> leaves,
                                                             const std::shared_ptr<arrow::Schema>& schema,
                                                             std::span<const uint32_t> rows,
                                                             int64_t max_bytes) {
  const std::shared_ptr<parquet::RowGroupReader> reader = file.parquet_reader()->RowGroup(group);
  arrow::ArrayDataVector columns;
  for (int i = 0; i < std::ssize(leaves); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(columns.emplace_back(), PickColumn(*reader->Column(leaves[i]),
                                                                 schema->field(i)->type(), rows, max_bytes));
    if (!columns.back()) return nullptr;
  }
  return arrow::RecordBatch::Make(schema, std::ssize(rows), std::move(columns));
}

}  // namespace headrace::lake
