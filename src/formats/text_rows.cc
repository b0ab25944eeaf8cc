#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "formats/json/columns.h"
#include "formats/text_columns.h"
#include "types/exact_cast.h"
#include "types/parse_values.h"

namespace headrace::formats {
namespace {

using arrow::Type;

bool CanParse(const arrow::DataType& type) {
  switch (type.id()) {
    case Type::MAP:
      // Its keys are those of a JSON object.
      return type.field(0)->type()->field(0)->type()->num_fields() == 0 && CanParse(*type.field(0)->type());
    case Type::LIST:
    case Type::STRUCT:
      return std::ranges::all_of(type.fields(), [](const auto& field) { return CanParse(*field->type()); });
    default:
      return CanParseValues(type);
  }
}

TextStyle WithFlag(const TextStyle* style, bool TextStyle::* flag) {
  TextStyle result = style != nullptr ? *style : TextStyle();
  result.*flag = true;
  return result;
}

// Why a value that is not NULL does not fit.
std::string WhyMisfit(const TextColumn& column, const arrow::Field& field, size_t row) {
  const auto fits = [&](const TextStyle* style) {
    const auto parsed =
        ParseValues({column.text, column.fields.subspan(row, 1), column.null, style}, field, 0);
    return parsed.ok() && parsed->array;
  };
  const Type::type id = field.type()->id();
  if (arrow::is_integer(id) && fits(column.style))
    return "would lose its leading zeros as " + DescribeType(*field.type());
  const TextStyle truncating = WithFlag(column.style, &TextStyle::truncate_times);
  const bool too_fine = (id == Type::TIMESTAMP || id == Type::TIME64) && fits(&truncating);
  return absl::StrCat("is not ", DescribeType(*field.type()), too_fine ? kTruncateHint : "");
}

}  // namespace

std::shared_ptr<arrow::DataType> ParsedType(const std::shared_ptr<arrow::DataType>& type) {
  return CanParse(*type) ? type : arrow::utf8();
}

absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field,
                                         size_t max_bad_rows) {
  if (arrow::is_nested(field.type()->id())) return ParseNestedColumn(column, field, max_bad_rows);
  if (!MetadataOf(field, kGuessedTypeKey)) return FromArrow(ParseValues(column, field, max_bad_rows));

  const TextStyle style = WithFlag(column.style, &TextStyle::leading_zeros_matter);
  TextColumn styled = column;
  styled.style = &style;
  const bool is_instant = field.type()->Equals(arrow::timestamp(arrow::TimeUnit::NANO));
  const auto parsed_as =
      field.WithType(is_instant ? arrow::timestamp(arrow::TimeUnit::NANO, "UTC") : field.type());
  HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed, FromArrow(ParseValues(styled, *parsed_as, max_bad_rows)));
  if (parsed.array) parsed.array->type = field.type();
  return parsed;
}

std::string RowFault::Describe() const {
  return column.empty() ? cause : absl::StrCat("column ", Quoted(column), ": ", cause);
}

RowFault BadValue(const TextColumn& column, const arrow::Field& field, size_t row) {
  const TextField& value = column.fields[row];
  const bool null = IsBlank(column, value) && !field.nullable();
  return {.row = row,
          .column = field.name(),
          .value = std::string(column.Value(value)),
          .cause = Quoted(column.Value(value)) + " " +
                   (null ? "is NULL, but the column is NOT NULL" : WhyMisfit(column, field, row)),
          .misfit = !null};
}

absl::StatusOr<ParsedRows> WithoutBadRows(const std::shared_ptr<arrow::Schema>& schema, size_t rows,
                                          arrow::ArrayDataVector arrays, std::vector<RowFault> bad_rows,
                                          size_t max_bad_rows) {
  if (bad_rows.empty()) return ParsedRows{arrow::RecordBatch::Make(schema, rows, std::move(arrays))};
  std::ranges::stable_sort(bad_rows, {}, &RowFault::row);
  bad_rows.erase(std::ranges::unique(bad_rows, {}, &RowFault::row).begin(), bad_rows.end());
  if (bad_rows.size() > max_bad_rows) {
    bad_rows.resize(max_bad_rows + 1);
    return ParsedRows{nullptr, std::move(bad_rows)};
  }
  const auto all = arrow::RecordBatch::Make(schema, rows, std::move(arrays));
  arrow::RecordBatchVector runs;
  size_t begin = 0;
  for (const RowFault& bad : bad_rows) {
    if (bad.row > begin) runs.push_back(all->Slice(begin, bad.row - begin));
    begin = bad.row + 1;
  }
  runs.push_back(all->Slice(begin));
  HEADRACE_ASSIGN_OR_RETURN(auto batch, FromArrow(arrow::ConcatenateRecordBatches(runs)));
  return ParsedRows{std::move(batch), std::move(bad_rows)};
}

absl::StatusOr<ParsedRows> ParseRows(std::span<const TextColumn> columns,
                                     const std::shared_ptr<arrow::Schema>& schema, BadRowPolicy policy) {
  const size_t rows = columns.empty() ? 0 : columns[0].fields.size();
  arrow::ArrayDataVector arrays;
  arrays.reserve(columns.size());
  std::vector<RowFault> bad_rows;
  std::vector<bool> known_bad;  // So that a row that is bad in every column costs one message.
  for (int i = 0; i < schema->num_fields(); ++i) {
    const arrow::Field& field = *schema->field(i);
    const bool lenient = !policy.strict && field.nullable();
    HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed,
                              ParseColumn(columns[i], field, lenient ? kAnyNumber : policy.max_bad_rows));
    arrays.push_back(std::move(parsed.array));
    if (lenient) continue;
    for (const size_t row : parsed.bad_rows) {
      known_bad.resize(rows);
      if (known_bad[row]) continue;
      known_bad[row] = true;
      RowFault& bad = bad_rows.emplace_back(BadValue(columns[i], field, row));
      bad.field = i;
      bad.guessed = columns[i].style != nullptr && columns[i].style->exact;
    }
  }
  return WithoutBadRows(schema, rows, std::move(arrays), std::move(bad_rows), policy.max_bad_rows);
}

}  // namespace headrace::formats
