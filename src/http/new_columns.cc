#include "http/new_columns.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/column_names.h"
#include "formats/csv/decoder.h"
#include "http/body_decoder.h"

namespace headrace::http {

absl::Status TakeNamesFromFirstRow(std::string_view start, bool whole, const TableInfo& table,
                                   LoadOptions& options) {
  formats::CsvDecoder decoder("", CsvDialectOf(options, 0), {});
  decoder.Push(start);
  if (whole) decoder.Finish();
  HEADRACE_ASSIGN_OR_RETURN(const formats::CsvText text, decoder.TakeText());
  if (text.size == 0 && !whole)
    return RefusedError("the row of names is longer than the limit of " + ByteSize(start.size()));
  std::vector<formats::CsvLine> lines = FirstLines(text, options.csv, 1, formats::kMaxColumns + 1);
  if (lines.empty() || lines[0].begin > 0) return absl::OkStatus();

  std::vector<std::string>& names = lines[0].fields;
  for (std::string& name : names) {
    // Without the header "enclose", names in quotes must still not be taken for unknown ones.
    std::string_view bare = absl::StripAsciiWhitespace(name);
    if (bare.size() > 1 && bare.starts_with('"') && bare.ends_with('"'))
      bare = bare.substr(1, bare.size() - 2);
    name = std::string(bare);
  }
  names = formats::FitNames(std::move(names), table.schema().field_names());
  const auto is_column = [&](const std::string& name) { return table.HasColumn(name); };
  if (table.exists() && std::ranges::none_of(names, is_column)) return absl::OkStatus();
  const auto is_unknown = [&](const std::string& name) { return !is_column(name) && !table.IsMarker(name); };
  const auto unknown = std::ranges::find_if(names, is_unknown);
  if (unknown != names.end() && !table.AddsColumns(options) &&
      table.OnNewColumnFor(options) == OnNewColumn::kFail)
    return UnknownColumn("the first row", *unknown);
  options.columns = std::move(names);
  options.columns_are_the_bodys = true;
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<BodySurvey>> BodySurvey::Make(const LoadOptions& options, TableInfoPtr table,
                                                             formats::DecodeLimits limits) {
  if (!table->AddsColumns(options)) return nullptr;
  std::unique_ptr<BodySurvey> survey(new BodySurvey(options, std::move(table)));
  const TableInfo& known = *survey->table_;
  formats::Mapping& mapping = *survey->mapping_;
  mapping.known = arrow::struct_(known.schema().fields());
  mapping.styles = {known.StyleFor(options)};
  mapping.styles[0].exact = true;
  if (options.format == formats::Format::kJson && options.jsonpaths.empty()) {
    mapping.schema = arrow::schema(known.schema().fields());
    HEADRACE_ASSIGN_OR_RETURN(formats::JsonOptions json, JsonRowsOf(options));
    survey->decoder_ = formats::MakeJsonDecoder("", std::move(json), std::move(limits));
    return survey;
  }

  // For a table that exists, the header "columns" names what the table lacks in order to skip it.
  const bool may_add =
      options.format == formats::Format::kCsv && (options.columns_are_the_bodys || !known.exists());
  arrow::FieldVector fields;
  for (size_t i = 0; may_add && i < options.columns.size(); ++i) {
    if (known.HasColumn(options.columns[i]) || known.IsMarker(options.columns[i])) continue;
    fields.push_back(arrow::field(options.columns[i], arrow::utf8()));
    mapping.source_columns.push_back(i);
  }
  if (fields.empty() && !known.exists())
    return RefusedError(
        R"(to create the table, send JSON without "jsonpaths", or CSV with names: in the header "columns", or as csv_with_names)");
  if (fields.empty()) return nullptr;
  mapping.schema = arrow::schema(std::move(fields));
  const bool has_hidden_field = known.has_key() && !options.hidden_column.empty() &&
                                std::ranges::none_of(options.columns, NamesOperation);
  survey->decoder_ = std::make_unique<formats::CsvDecoder>(
      "", CsvDialectOf(options, options.columns.size() + has_hidden_field), std::move(limits));
  return survey;
}

absl::Status BodySurvey::Push(std::string_view bytes, bool last) {
  decoder_->Push(bytes);
  if (last) decoder_->Finish();
  do {
    HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<formats::Block> block, decoder_->Next(mapping_));
    formats::TypeGuess guess;
    if (block) HEADRACE_RETURN_IF_ERROR(block->Survey(guess));
    rows_.AddRows(guess);
  } while (last && !decoder_->exhausted());
  if (rows_.members().size() <= formats::kMaxColumns) return absl::OkStatus();
  return RefusedError(
      absl::StrCat("the rows have more keys than the limit of ", formats::kMaxColumns, " columns"));
}

absl::StatusOr<TableInfoPtr> BodySurvey::Finish() {
  rows_.FoldCase();
  const TextStyle& style = mapping_->style(0);
  arrow::FieldVector columns = table_->schema().fields();
  if (options_.format == formats::Format::kCsv) {
    for (const std::string& name : mapping_->schema->field_names()) {
      const formats::TypeGuess* const guess = rows_.FindMember(name);
      columns.push_back(guess != nullptr ? guess->Field(style) : arrow::field(name, arrow::utf8()));
    }
  } else {
    const auto is_unwanted = [&](const std::shared_ptr<arrow::Field>& column) {
      const auto names_it = [&](const std::string& name) {
        return absl::EqualsIgnoreCase(name, column->name());
      };
      const bool is_chosen =
          options_.columns.empty() || (!table_->exists() && std::ranges::any_of(options_.columns, names_it));
      return !table_->HasColumn(column->name()) && (!is_chosen || table_->IsMarker(column->name()));
    };
    columns = rows_.Extend(mapping_->known, style)->fields();
    std::erase_if(columns, is_unwanted);
  }
  if (columns.empty())
    return RefusedError("the body has no value from which to create the table " + Quoted(table_->name()));
  // Most bodies bring nothing new, and the table then has their mapping at hand.
  return arrow::Schema(columns).Equals(table_->schema()) ? table_ : table_->WithColumns(std::move(columns));
}

}  // namespace headrace::http
