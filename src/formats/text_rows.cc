#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "formats/json/columns.h"
#include "formats/text_columns.h"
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

}  // namespace

std::shared_ptr<arrow::DataType> ParsedType(const std::shared_ptr<arrow::DataType>& type) {
  return CanParse(*type) ? type : arrow::utf8();
}

absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field,
                                         size_t max_bad_rows) {
  if (arrow::is_nested(field.type()->id())) return ParseNestedColumn(column, field, max_bad_rows);
  return FromArrow(ParseValues(column, field, max_bad_rows));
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
          .cause = Quoted(column.Value(value)) +
                   (null ? " is NULL, but the column is NOT NULL" : " is not " + DescribeType(*field.type())),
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
      bad_rows.emplace_back(BadValue(columns[i], field, row)).field = i;
    }
  }
  return WithoutBadRows(schema, rows, std::move(arrays), std::move(bad_rows), policy.max_bad_rows);
}

}  // namespace headrace::formats
