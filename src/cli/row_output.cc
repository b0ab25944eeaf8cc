#include "cli/row_output.h"

#include <algorithm>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/text_table.h"
#include "columnar/arrow_status.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::cli {
namespace {

constexpr size_t kFlushBytes = size_t{256} << 10;
constexpr uint64_t kShownRows = 40;
constexpr size_t kShownWidth = 48;

// Calls `append_row(columns, row, text)` for each row, and passes the text on in large pieces.
template <typename AppendRow>
absl::Status WriteLines(arrow::RecordBatchReader& rows, std::string text, const ByteOutput& output,
                        AppendRow append_row) {
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromArrow(rows.Next()));
    if (!batch) return output(text);
    const arrow::ArrayVector& columns = batch->columns();
    for (int64_t row = 0; row < batch->num_rows(); ++row) {
      append_row(columns, row, text);
      if (text.size() < kFlushBytes) continue;
      HEADRACE_RETURN_IF_ERROR(output(text));
      text.clear();
    }
  }
}

// Whether `load` could misread the field without quotes. It counts every delimiter that `load` may guess.
bool NeedsQuotes(std::string_view field) {
  constexpr uint64_t kSpecial = uint64_t{1} << ',' | uint64_t{1} << ';' | uint64_t{1} << '\t' |
                                uint64_t{1} << '"' | uint64_t{1} << '\n' | uint64_t{1} << '\r';
  uint64_t seen = 0;
  bool bar = false;
  for (const unsigned char c : field) {
    seen |= uint64_t{c < 64} << (c & 63);
    bar |= c == '|';
  }
  return field.empty() || (seen & kSpecial) != 0 || bar || field.front() == ' ' || field.back() == ' ' ||
         field == "\\N";
}

void AppendTextField(std::string_view field, bool for_spreadsheet, std::string& text) {
  const bool formula =
      for_spreadsheet &&
      field.substr(0, field.find_first_not_of(' ') + 1).find_first_of("=+-@\t\r") != std::string_view::npos;
  formula ? AppendCsvField(absl::StrCat("'", field), text) : AppendCsvField(field, text);
}

bool IsTextType(const arrow::DataType& type) { return arrow::is_binary_like(type.storage_id()); }

// The text for a row in which every value is NULL. Bare delimiters would look like an empty line, to `load`
// and to people. So this writes "" in the first column that is not text, where it also means NULL, or else \N
// in the first column.
std::string RowOfNulls(const arrow::Schema& schema) {
  const arrow::FieldVector& fields = schema.fields();
  std::string row(fields.size() - 1, ',');
  const auto typed =
      std::ranges::find_if_not(fields, [](const auto& field) { return IsTextType(*field->type()); });
  return typed == fields.end() ? "\\N" + row : row.insert(typed - fields.begin(), "\"\"");
}

}  // namespace

void AppendCsvField(std::string_view field, std::string& text) {
  if (!NeedsQuotes(field)) {
    text += field;
    return;
  }
  text += '"';
  for (size_t quote = 0; (quote = field.find('"')) != std::string_view::npos;
       field.remove_prefix(quote + 1)) {
    text += field.substr(0, quote + 1);
    text += '"';
  }
  text += field;
  text += '"';
}

std::string ForTerminal(std::string_view lines) {
  const auto escape = [](std::string* out, std::string_view line) { *out += Printable(line); };
  return absl::StrJoin(absl::StrSplit(lines, '\n'), "\n", escape);
}

absl::Status WriteCsv(arrow::RecordBatchReader& rows, const ByteOutput& output, bool for_spreadsheet) {
  std::string header;
  for (const std::string& name : rows.schema()->field_names()) {
    AppendTextField(name, for_spreadsheet, header);
    header += ',';
  }
  header.back() = '\n';
  const std::string nulls = RowOfNulls(*rows.schema());
  std::string value;
  return WriteLines(rows, header, output,
                    [&](const arrow::ArrayVector& columns, int64_t row, std::string& text) {
                      const size_t start = text.size();
                      for (const auto& column : columns) {
                        if (column->IsNull(row)) {
                          // An empty field.
                        } else if (column->type_id() == arrow::Type::STRING) {
                          AppendTextField(static_cast<const arrow::StringArray&>(*column).GetView(row),
                                          for_spreadsheet, text);
                        } else if (arrow::is_primitive(column->type_id())) {
                          AppendText(*column, row, text);
                        } else {
                          value.clear();
                          AppendText(*column, row, value);
                          AppendTextField(value, for_spreadsheet && IsTextType(*column->type()), text);
                        }
                        text += ',';
                      }
                      text.back() = '\n';
                      if (text.size() - start == columns.size() && columns.size() > 1 && !for_spreadsheet) {
                        text.replace(start, columns.size() - 1, nulls);
                      }
                    });
}

absl::Status WriteJsonLines(arrow::RecordBatchReader& rows, const ByteOutput& output) {
  std::vector<std::string> keys;
  for (const std::string& name : rows.schema()->field_names()) {
    std::string key = keys.empty() ? "{" : ",";
    AppendJsonText(name, key);
    keys.push_back(key + ":");
  }
  return WriteLines(rows, "", output, [&](const arrow::ArrayVector& columns, int64_t row, std::string& text) {
    for (size_t i = 0; i < columns.size(); ++i) {
      text += keys[i];
      AppendJson(*columns[i], row, text);
    }
    text += "}\n";
  });
}

absl::Status WriteTable(arrow::RecordBatchReader& rows, uint64_t total_rows, const ByteOutput& output,
                        std::string_view more) {
  const std::shared_ptr<arrow::Schema> schema = rows.schema();
  TextTable table = {.rows = {schema->field_names(), {}}, .header_rows = 2, .max_width = kShownWidth};
  for (const auto& field : schema->fields()) {
    table.rows[1].push_back(SqlTypeName(*field->type()));
    table.right_aligned.push_back(arrow::is_numeric(field->type()->id()) ||
                                  arrow::is_decimal(field->type()->id()));
  }
  uint64_t shown = 0;
  while (shown < kShownRows) {
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromArrow(rows.Next()));
    if (!batch) break;
    for (int64_t row = 0; row < batch->num_rows() && shown < kShownRows; ++row, ++shown) {
      std::vector<std::string>& cells = table.rows.emplace_back();
      for (const auto& column : batch->columns()) {
        cells.emplace_back(column->IsNull(row) ? "NULL" : "");
        if (column->IsValid(row)) AppendText(*column, row, cells.back());
      }
    }
  }
  const std::string rest = shown < total_rows ? absl::StrCat(", the first ", shown, " shown", more) : "";
  return output(
      absl::StrCat(table.Render(), "(", total_rows, total_rows == 1 ? " row" : " rows", rest, ")\n"));
}

}  // namespace headrace::cli
