#include "http/body_decoder.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "columnar/names.h"
#include "formats/csv/decoder.h"
#include "formats/ipc/decoder.h"
#include "formats/json/decoder.h"
#include "formats/parquet/decoder.h"
#include "http/body_transform.h"

namespace headrace::http {

using formats::Format;

namespace {

// An operation key that the request does not read would be skipped like any key that the table lacks, and a
// row that is to be deleted would be added. So such keys are forbidden, and so is a kKeepColumn that is not
// read, whose row would overwrite the values that it names.
void ForbidOperationKeys(const LoadOptions& options, const TableInfo& table, const BodyColumns& columns,
                         formats::JsonOptions& json) {
  const bool by_paths = !options.jsonpaths.empty();
  if (options.all_deletes || (by_paths && !table.has_key())) return;
  const arrow::FieldVector& fields = columns.mapping.schema->fields();
  const auto forbid = [&](std::string_view key, bool is_column) {
    const auto ends_in_key = [&](std::string_view path) {
      path = path.substr(0, path.find_last_not_of("\"'] ") + 1);
      return absl::EqualsIgnoreCase(path.substr(path.find_last_of(".\"'") + 1), key);
    };
    if (!is_column && std::ranges::none_of(options.jsonpaths, ends_in_key))
      json.forbidden_keys.push_back(key);
  };
  for (const std::string_view key : kOperationColumns)
    forbid(key, absl::EqualsIgnoreCase(fields.back()->name(), key));
  if (table.has_key()) forbid(kKeepColumn, IndexOfField(fields, kKeepColumn) >= 0);
  if (!table.has_key()) {
    json.why_forbidden = kNeedsKeyTable;
  } else if (by_paths) {
    json.why_forbidden =
        "is an operation, which \"jsonpaths\" must then name; in \"columns\", call it __op to obey it, or by "
        "a name that the table lacks to skip it";
  } else {
    json.why_forbidden = R"(is an operation, which the header "columns" or "hidden_columns" must then name)";
  }
}

absl::StatusOr<formats::JsonOptions> JsonOptionsFor(const LoadOptions& options, const TableInfo& table,
                                                    const BodyColumns& columns) {
  using enum formats::JsonOptions::Unknown;
  HEADRACE_ASSIGN_OR_RETURN(formats::JsonOptions json, JsonRowsOf(options));
  json.unknown_fields = table.OnNewColumnFor(options) == OnNewColumn::kIgnore ? kSkipped : kFails;
  if (table.AddsColumns(options) && options.jsonpaths.empty()) json.unknown_fields = kAdded;
  json.unknown_columns = options.columns.empty() ? json.unknown_fields : kSkipped;
  json.needs_a_column = json.unknown_columns == kSkipped || !options.jsonpaths.empty();
  ForbidOperationKeys(options, table, columns, json);
  if (options.jsonpaths.empty()) return json;
  if (options.jsonpaths.size() != columns.fields) {
    return RefusedError(absl::StrCat("the header \"jsonpaths\" has ", options.jsonpaths.size(), " paths for ",
                                     columns.fields,
                                     " columns; name their columns in the header \"columns\""));
  }
  for (const size_t field : columns.mapping.source_columns) {
    std::optional<formats::JsonPath>& path = json.paths.emplace_back();
    if (options.jsonpaths[field].empty()) continue;
    HEADRACE_ASSIGN_OR_RETURN(path, formats::ParseJsonPath(options.jsonpaths[field]));
  }
  return json;
}

}  // namespace

formats::CsvDialect CsvDialectOf(const LoadOptions& options, size_t width) {
  return {.syntax = options.csv,
          .rules = formats::CsvRules::kStreamLoad,
          .null = "\\N",
          .more_nulls = std::vector<std::string>(options.empty_is_null ? 1 : 0),
          .trims_quotes = options.trims_quotes,
          .width = width,
          .skip_rows = options.skip_rows};
}

absl::StatusOr<formats::JsonOptions> JsonRowsOf(const LoadOptions& options) {
  // With an operation for all rows, a key such as __op says nothing more.
  formats::JsonOptions json{.debezium = options.debezium,
                            .skips_marker_keys = options.debezium || options.all_deletes};
  HEADRACE_ASSIGN_OR_RETURN(json.root, formats::ParseJsonPath(options.json_root));
  return json;
}

BodyDecoder::Result BodyDecoder::ForText(const LoadOptions& options, const TableInfo& table,
                                         formats::DecodeLimits limits) {
  std::optional<BodyTransform> transform;
  if (!options.transform.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(transform, BodyTransform::Make(options, table, {}));
  }
  HEADRACE_ASSIGN_OR_RETURN(BodyColumnsPtr columns,
                            (transform ? transform->table_for_body() : table).MapText(options));
  if (transform) {
    HEADRACE_ASSIGN_OR_RETURN(columns, transform->AddTo(*columns));
  }
  std::unique_ptr<formats::TextDecoder> decoder;
  if (options.format == Format::kCsv) {
    decoder =
        std::make_unique<formats::CsvDecoder>("", CsvDialectOf(options, columns->fields), std::move(limits));
  } else {
    HEADRACE_ASSIGN_OR_RETURN(formats::JsonOptions json, JsonOptionsFor(options, table, *columns));
    decoder = formats::MakeJsonDecoder("", std::move(json), std::move(limits));
  }
  return std::make_shared<BodyDecoder>(options, table, std::move(columns), std::move(decoder));
}

BodyDecoder::Result BodyDecoder::ForSpooled(const LoadOptions& options, const TableInfo& table,
                                            const io::SpoolFile& body, const formats::DecodeLimits& limits) {
  const bool parquet = options.format == Format::kParquet;
  const std::string name = parquet ? "the Parquet body" : "the Arrow body";
  HEADRACE_ASSIGN_OR_RETURN(const io::Input input, io::Input::FromSpool(name, body, limits.bounded_pool));
  const auto open = parquet ? formats::OpenParquetDecoder : formats::OpenIpcDecoder;
  HEADRACE_ASSIGN_OR_RETURN(auto decoder, open(input, limits));
  BodyColumnsPtr columns;
  if (options.transform.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(columns, table.MapTyped(options, decoder->columns(), name));
  } else {
    HEADRACE_ASSIGN_OR_RETURN(const BodyTransform transform,
                              BodyTransform::Make(options, table, decoder->columns()));
    HEADRACE_ASSIGN_OR_RETURN(columns,
                              transform.table_for_body().MapTyped(options, decoder->columns(), name));
    HEADRACE_ASSIGN_OR_RETURN(columns, transform.AddTo(*columns));
  }
  return std::make_shared<BodyDecoder>(options, table, std::move(columns), std::move(decoder));
}

BodyDecoder::BodyDecoder(const LoadOptions& options, const TableInfo& table, BodyColumnsPtr columns,
                         std::unique_ptr<formats::Decoder> decoder)
    : columns_(std::move(columns)),
      mapping_(std::make_shared<formats::Mapping>(columns_->mapping)),
      decoder_(std::move(decoder)) {
  mapping_->styles = {table.StyleFor(options)};
  mapping_->bad_rows.strict = options.strict;
  if (options.update == LoadOptions::Update::kFlexibleColumns) {
    for (const std::shared_ptr<arrow::Field>& column : mapping_->schema->fields()) {
      // Only the key and the sequence column are described as NOT NULL, and every row must give those.
      const bool is_kept = column->nullable() && !table.IsMarker(column->name());
      mapping_->if_absent.push_back(is_kept ? formats::IfAbsent::kKeep : formats::IfAbsent::kDefault);
    }
  }
  origin_.unit = options.format == Format::kJson ? "line" : "row";
  if (table.has_key()) deletes_ = options.all_deletes.value_or(false);
}

void BodyDecoder::Push(std::string_view bytes, bool last) {
  text_->Push(bytes);
  if (last) text_->Finish();
}

absl::StatusOr<formats::ParsedRows> BodyDecoder::Next() {
  if (!block_) {
    HEADRACE_ASSIGN_OR_RETURN(block_, decoder_->Next(mapping_));
    if (!block_) return formats::ParsedRows();
  }
  HEADRACE_ASSIGN_OR_RETURN(formats::ParsedRows rows, block_->Next());
  if (block_->done()) block_.reset();
  if (deletes_ && rows.batch) {
    HEADRACE_ASSIGN_OR_RETURN(rows.batch, WithOperation(*rows.batch, *deletes_));
  }
  return rows;
}

}  // namespace headrace::http
