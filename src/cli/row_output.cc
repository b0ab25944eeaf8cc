#include "cli/row_output.h"

#include <algorithm>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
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

bool NeedsQuotes(std::string_view field) {
  constexpr uint64_t kSpecial =
      uint64_t{1} << ',' | uint64_t{1} << '"' | uint64_t{1} << '\n' | uint64_t{1} << '\r';
  uint64_t seen = 0;
  for (const unsigned char c : field) seen |= uint64_t{c < 64} << (c & 63);
  return field.empty() || (seen & kSpecial) != 0;
}

void AppendField(std::string_view field, std::string& text) {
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

}  // namespace

absl::Status WriteCsv(arrow::RecordBatchReader& rows, const ByteOutput& output) {
  std::string header;
  for (const std::string& name : rows.schema()->field_names()) {
    AppendField(name, header);
    header += ',';
  }
  header.back() = '\n';
  std::string value;
  return WriteLines(rows, header, output,
                    [&](const arrow::ArrayVector& columns, int64_t row, std::string& text) {
                      for (const auto& column : columns) {
                        if (column->IsNull(row)) {
                          // An empty field.
                        } else if (column->type_id() == arrow::Type::STRING) {
                          AppendField(static_cast<const arrow::StringArray&>(*column).GetView(row), text);
                        } else if (arrow::is_primitive(column->type_id())) {
                          AppendText(*column, row, text);
                        } else {
                          value.clear();
                          AppendText(*column, row, value);
                          AppendField(value, text);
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
