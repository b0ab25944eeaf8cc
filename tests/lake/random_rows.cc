#include "lake/random_rows.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>

#include "base/status.h"
#include "lake/parquet/column_encoder.h"
#include "lake/parquet/file_schema.h"
#include "lake/parquet/footer.h"
#include "lake/schema/parse_columns.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::test {
namespace {

// The value with this number, as text. The same number always gives the same value.
std::string NumberedValue(const arrow::DataType& type, uint64_t number) {
  using arrow::Type;
  const uint64_t bits = (number + 1) * 0x9e3779b97f4a7c15;
  const auto signed_bits = static_cast<int64_t>(bits);
  if (arrow::is_signed_integer(type.id())) return absl::StrCat(signed_bits >> (64 - type.bit_width()));
  if (arrow::is_unsigned_integer(type.id())) return absl::StrCat(bits >> (64 - type.bit_width()));
  std::string text;
  switch (type.id()) {
    case Type::BOOL:
      return absl::StrCat(number % 2);
    case Type::FLOAT:
    case Type::DOUBLE: {
      constexpr const char* kSpecial[] = {"0", "-0", "inf", "-inf", "nan"};
      return number < std::size(kSpecial) ? kSpecial[number] : absl::StrCat(signed_bits >> 40, "e-3");
    }
    case Type::DECIMAL128:
      return absl::StrCat(signed_bits % 1'000'000, ".", bits % 100);
    case Type::DATE32:
      AppendDate(signed_bits >> 44, text);
      return text;
    case Type::TIME64:
      AppendTime(bits % 86'400'000'000, arrow::TimeUnit::MICRO, text);
      return text;
    case Type::TIMESTAMP:
      AppendTimestamp(signed_bits >> 28, static_cast<const arrow::TimestampType&>(type), text);
      return text;
    case Type::INTERVAL_MONTH_DAY_NANO:
      return absl::StrCat(bits % 30, " months ", bits % 41, " days ", bits % 100'003, " ms");
    case Type::EXTENSION:
      if (ExtensionName(type) == kJsonExtension) return absl::StrCat("[", number, "]");
      return absl::StrCat(absl::Hex(bits, absl::kZeroPad16), absl::Hex(number, absl::kZeroPad16));
    default:
      // Long shared prefixes, a zero byte and the empty string are the hard cases for keys and statistics.
      if (number == 0) return "";
      return absl::StrCat(std::string(bits % 40, 'p'), std::string(number % 7 == 0, '\0'), "é", number);
  }
}

std::shared_ptr<arrow::ArrayData> RandomArray(const arrow::Field& field, int64_t count, int64_t distinct,
                                              std::mt19937_64& random) {
  const TypePtr& type = field.type();
  const auto is_null = [&] { return field.nullable() && random() % 8 == 0; };
  if (type->num_fields() == 0) {
    arrow::StringBuilder texts;
    for (int64_t row = 0; row < count; ++row) {
      ARROW_WARN_NOT_OK(
          is_null() ? texts.AppendNull() : texts.Append(NumberedValue(*type, random() % distinct)),
          "a test row");
    }
    return ParseStrings(*texts.Finish().ValueOrDie(), type).ValueOrDie()->data();
  }
  const std::shared_ptr<arrow::Buffer> valid = arrow::AllocateEmptyBitmap(count).ValueOrDie();
  std::vector<int32_t> offsets = {0};
  for (int64_t row = 0; row < count; ++row) {
    const bool null = is_null();
    arrow::bit_util::SetBitTo(valid->mutable_data(), row, !null);
    offsets.push_back(offsets.back() + (null ? 0 : static_cast<int32_t>(random() % 4)));
  }
  const bool is_struct = type->id() == arrow::Type::STRUCT;
  auto array = arrow::ArrayData::Make(type, count, {valid});
  if (!is_struct) array->buffers.push_back(arrow::Buffer::FromVector(offsets));
  for (const auto& child : type->fields()) {
    array->child_data.push_back(RandomArray(*child, is_struct ? count : offsets.back(), distinct, random));
  }
  array->GetNullCount();
  return array;
}

}  // namespace

lake::Columns ColumnsOf(const std::string& sql) {
  return lake::ColumnsFor(*ParseColumns(sql).value(), /*declared=*/true).value();
}

lake::BatchPtr RandomRows(const lake::Columns& columns, int64_t count, int64_t distinct,
                          std::mt19937_64& random) {
  const auto schema = lake::ArrowSchemaOf(columns, lake::FieldUse::kReading).value();
  arrow::ArrayDataVector arrays;
  for (const auto& field : schema->fields()) arrays.push_back(RandomArray(*field, count, distinct, random));
  return arrow::RecordBatch::Make(schema, count, std::move(arrays));
}

std::vector<std::string> LinesOf(const arrow::RecordBatch& rows) {
  std::vector<std::string> lines(rows.num_rows());
  for (const ArrayPtr& column : rows.columns()) {
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      if (!lines[row].empty()) lines[row] += ' ';
      AppendJson(*column, row, lines[row]);
    }
  }
  return lines;
}

std::vector<std::string> LinesOf(const lake::BatchSource& source) {
  std::vector<std::string> lines;
  while (true) {
    const absl::StatusOr<lake::BatchPtr> batch = source();
    if (!batch.ok()) lines.push_back(batch.status().ToString());
    if (!batch.ok() || *batch == nullptr) return lines;
    std::ranges::move(LinesOf(**batch), std::back_inserter(lines));
  }
}

absl::StatusOr<EncodedFile> EncodeFile(const lake::Columns& columns,
                                       const std::vector<lake::BatchPtr>& groups,
                                       const lake::FileOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const lake::FileSchema schema, lake::FileSchema::For(columns));
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, options.MakeCodec());
  std::string bytes(lake::kParquetMagic);
  lake::ColumnEncoder encoder(codec.get(), options.parquet_version, [&](const std::string& block) {
    bytes += block;
    return absl::OkStatus();
  });
  std::vector<lake::RowGroupSummary> summaries;
  for (const lake::BatchPtr& rows : groups) {
    lake::RowGroupSummary& summary = summaries.emplace_back(lake::RowGroupSummary{.rows = rows->num_rows()});
    for (const lake::Leaf& leaf : schema.leaves) {
      // Two slices, so that the second starts in the middle of a byte of each bitmap.
      const int64_t first = std::min<int64_t>(summary.rows, 3);
      const auto slice = [&](size_t i) {
        const auto& data = rows->column_data()[leaf.top_column];
        return i == 0 ? lake::ColumnSlice{data, 0, first, 0}
                      : lake::ColumnSlice{data, first, summary.rows - first, static_cast<uint64_t>(first)};
      };
      HEADRACE_ASSIGN_OR_RETURN(
          summary.chunks.emplace_back(),
          encoder.Encode(leaf, {columns[leaf.top_column].name, summary.rows, 2, slice}));
    }
  }
  HEADRACE_RETURN_IF_ERROR(encoder.Flush());
  HEADRACE_ASSIGN_OR_RETURN(const std::string footer, lake::EncodeFooter(schema, options, summaries));
  return EncodedFile{bytes + footer, lake::StatsOf(schema, summaries)};
}

}  // namespace headrace::test
