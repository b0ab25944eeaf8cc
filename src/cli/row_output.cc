#include "cli/row_output.h"

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "cli/text_table.h"
#include "columnar/arrow_status.h"
#include "columnar/value_text.h"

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

// Quotes the field that `text` has from `start` on, if it needs that.
void QuoteField(size_t start, std::string& text) {
  bool special = text.size() == start;
  for (const char c : std::string_view(text).substr(start))
    special |= c == ',' || c == '"' || c == '\n' || c == '\r';
  if (special) text.replace(start, std::string::npos, SqlIdentifier(std::string_view(text).substr(start)));
}

}  // namespace

absl::Status WriteCsv(arrow::RecordBatchReader& rows, const ByteOutput& output) {
  std::string header;
  std::vector<char> needs_check;
  const std::shared_ptr<arrow::Schema> schema = rows.schema();
  for (const auto& field : schema->fields()) {
    const size_t start = header.size();
    header += field->name();
    QuoteField(start, header);
    header += ',';
    needs_check.push_back(arrow::is_primitive(field->type()->id()) ? 0 : 1);
  }
  header.back() = '\n';
  return WriteLines(rows, header, output,
                    [&](const arrow::ArrayVector& columns, int64_t row, std::string& text) {
                      for (size_t i = 0; i < columns.size(); ++i) {
                        if (columns[i]->IsValid(row)) {
                          const size_t start = text.size();
                          AppendText(*columns[i], row, text);
                          if (needs_check[i] != 0) QuoteField(start, text);
                        }
                        text += ',';
                      }
                      text.back() = '\n';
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

absl::Status WriteTable(arrow::RecordBatchReader& rows, uint64_t total_rows, const ByteOutput& output) {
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
  const std::string rest =
      shown < total_rows ? absl::StrCat(", the first ", shown, " shown; --format csv prints all") : "";
  return output(
      absl::StrCat(table.Render(), "(", total_rows, total_rows == 1 ? " row" : " rows", rest, ")\n"));
}

}  // namespace headrace::cli
