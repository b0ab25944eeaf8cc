#include "http/table_info.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "formats/pandas.h"
#include "headrace/columnar.h"
#include "pipeline/mapping.h"

namespace headrace::http {
namespace {

constexpr size_t kCachedMappings = 4;

}  // namespace

absl::StatusOr<TableInfoPtr> TableInfo::Make(std::string name, TableSchema described) {
  if (described.format != kArrowFormat) {
    return absl::UnimplementedError("loading over HTTP needs a sink that describes its tables in Arrow");
  }
  auto table = std::make_shared<TableInfo>();
  HEADRACE_ASSIGN_OR_RETURN(auto schema, DecodeSchema(described.schema));
  table->SetColumns(std::move(schema));
  table->name_ = std::move(name);
  table->description_ = std::move(described.schema);
  return table;
}

TableInfoPtr TableInfo::Missing(std::string name) {
  auto table = std::make_shared<TableInfo>();
  table->SetColumns(arrow::schema(arrow::FieldVector()));
  table->name_ = std::move(name);
  return table;
}

TableInfoPtr TableInfo::WithColumns(arrow::FieldVector columns) const {
  auto table = std::make_shared<TableInfo>();
  table->SetColumns(arrow::schema(std::move(columns), schema_->metadata()));
  table->name_ = name_;
  table->description_ = description_;
  return table;
}

TableInfoPtr TableInfo::SeenBy(const LoadOptions& options, TableInfoPtr table) {
  if (!options.upsert || table->has_key() || !table->exists()) return table;
  auto keyed = std::make_shared<TableInfo>();
  keyed->SetColumns(TableForUpserts(table->schema_));
  keyed->name_ = table->name_;
  keyed->description_ = table->description_;
  return keyed;
}

void TableInfo::SetColumns(std::shared_ptr<arrow::Schema> schema) {
  schema_ = std::move(schema);
  has_key_ = HasPrimaryKey(schema_.get());
  const std::string on_new_column = TableOption(schema_.get(), kOnNewColumnKey);
  if (on_new_column == "ignore") on_new_column_ = OnNewColumn::kIgnore;
  if (on_new_column == "add") on_new_column_ = OnNewColumn::kAdd;
  truncate_times_ = TableOption(schema_.get(), kTimePrecisionKey) == "truncate";
  for (int i = 0; i < schema_->num_fields(); ++i)
    places_.emplace(absl::AsciiStrToLower(schema_->field(i)->name()), i);
}

bool TableInfo::HasColumn(const std::string& name) const {
  return places_.contains(absl::AsciiStrToLower(name));
}

TextStyle TableInfo::StyleFor(const LoadOptions& options) const {
  return {.truncate_times = options.truncate_times.value_or(truncate_times_), .zone = options.zone};
}

// The description and each cached mapping are held once encoded, and take about twice that as objects.
size_t TableInfo::memory_bytes() const { return 3 * (1 + kCachedMappings) * description_.size(); }

absl::Status TableInfo::CheckKeyOptions(const LoadOptions& options) const {
  const auto named = std::ranges::find_if(options.columns, NamesOperation);
  if (!has_key_) {
    if (named != options.columns.end()) return NeedsKeyTable(Quoted(*named));
    if (options.all_deletes)
      return NeedsKeyTable(Quoted(kOperationColumn) + R"(, like the header "merge_type",)");
    if (options.update != LoadOptions::Update::kWholeRows) return NeedsKeyTable("a partial update");
    if (options.debezium) return NeedsKeyTable("the header \"envelope\"");
    // Doris's Flink connector sends that header to any table. A row that does have the field is refused, but
    // paths could pass over it.
    if (!options.hidden_column.empty() && !options.jsonpaths.empty())
      return NeedsKeyTable("the header \"hidden_columns\"");
    if (options.sequence.empty()) return absl::OkStatus();
    return NeedsKeyTable(R"(the header "merge_condition", like the header "function_column.sequence_col",)");
  }
  if (options.all_deletes && (named != options.columns.end() || !options.hidden_column.empty())) {
    return RefusedError("the operation is both set for all rows and named as a field");
  }
  if (options.sequence.empty()) return absl::OkStatus();
  const std::string sequence = schema_->metadata()->Get(kSequenceKey).ValueOr("");
  if (absl::EqualsIgnoreCase(options.sequence, sequence)) return absl::OkStatus();
  return RefusedError(absl::StrCat(
      "the header \"merge_condition\" names ", Quoted(options.sequence), ", but table ", Quoted(name_),
      " has ", sequence.empty() ? "no sequence column" : "the sequence column " + Quoted(sequence)));
}

absl::StatusOr<BodyColumnsPtr> TableInfo::MapText(const LoadOptions& options) const {
  const bool by_keys = options.format == formats::Format::kJson && options.jsonpaths.empty();
  std::vector<std::string> markers;
  if (options.update == LoadOptions::Update::kFlexibleColumns) markers.emplace_back(kKeepColumn);
  if (has_key_ && !options.all_deletes && std::ranges::none_of(options.columns, NamesOperation) &&
      (by_keys || !options.hidden_column.empty())) {
    markers.push_back(options.hidden_column.empty() ? kOperationColumn : options.hidden_column);
  }

  const MutexLock lock(mutex_);
  for (const Cached& cached : cached_) {
    if (cached.fields == options.columns && cached.markers == markers) return cached.columns;
  }

  arrow::FieldVector fields;
  size_t name_bytes = 0;
  for (const std::string& name : options.columns) {
    fields.push_back(arrow::field(name, arrow::utf8()));
    name_bytes += sizeof(std::string) + name.size();
  }
  if (fields.empty()) fields = schema_->fields();
  for (const std::string& name : markers) fields.push_back(arrow::field(name, arrow::utf8()));
  HEADRACE_ASSIGN_OR_RETURN(BodyColumnsPtr columns,
                            Map(options, std::move(fields),
                                options.columns_are_the_bodys ? "the first row" : "the header \"columns\""));
  if (name_bytes > description_.size()) return columns;  // Caching it would take more than memory_bytes().
  if (cached_.size() == kCachedMappings) cached_.erase(cached_.begin());
  cached_.push_back({options.columns, markers, columns});
  return columns;
}

absl::StatusOr<BodyColumnsPtr> TableInfo::MapTyped(const LoadOptions& options, arrow::FieldVector columns,
                                                   const std::string& body) const {
  std::set<std::string> wanted;
  for (const std::string& name : options.columns) wanted.insert(absl::AsciiStrToLower(name));
  bool has_operation = options.all_deletes.has_value();
  arrow::FieldVector grown = schema_->fields();
  formats::NamePandasIndex(columns, schema_.get());
  for (std::shared_ptr<arrow::Field>& column : columns) {
    if (!column) {
      column = arrow::field("", arrow::null());
      continue;
    }
    const bool picked = wanted.erase(absl::AsciiStrToLower(column->name())) > 0 || options.columns.empty();
    if (NamesOperation(column->name())) {
      if (!has_key_) return NeedsKeyTable("the column " + Quoted(column->name()));
      if (std::exchange(has_operation, true)) return RefusedError("the operation is given in two ways");
      column = pipeline::InputColumn(*column, kOperationColumn);
    } else if (IsMarker(column->name())) {
      column = pipeline::InputColumn(*column, kKeepColumn);
    } else if (!picked) {
      column = column->WithName("");  // No table has such a column, so it is skipped.
    } else if (!HasColumn(column->name()) && (options.columns.empty() || !exists())) {
      if (AddsColumns(options)) grown.push_back(pipeline::InputColumn(*column, column->name()));
      if (!AddsColumns(options) && OnNewColumnFor(options) == OnNewColumn::kFail)
        return UnknownColumn(body, column->name());
    }
  }
  if (!wanted.empty()) return RefusedError(body + " has no column " + Quoted(*wanted.begin()));
  if (std::ssize(grown) == schema_->num_fields()) return Map(options, std::move(columns), body);
  return WithColumns(std::move(grown))->Map(options, std::move(columns), body);
}

absl::StatusOr<BodyColumnsPtr> TableInfo::Map(const LoadOptions& options, arrow::FieldVector fields,
                                              const std::string& subject) const {
  const formats::Format format = options.format;
  const int keep_place = schema_->num_fields();
  std::map<int, std::shared_ptr<arrow::Field>> by_place;
  for (std::shared_ptr<arrow::Field>& field : fields) {
    int place = NamesOperation(field->name()) ? keep_place + 1 : keep_place;
    if (const auto found = places_.find(absl::AsciiStrToLower(field->name())); found != places_.end()) {
      place = found->second;
      field = pipeline::InputColumn(*field, schema_->field(place)->name());
    } else if (!IsMarker(field->name())) {
      continue;
    }
    if (!by_place.emplace(place, field).second)
      return RefusedError(subject + " names " + Quoted(field->name()) + " twice");
  }
  if (by_place.empty() || by_place.begin()->first >= keep_place) {
    return RefusedError(subject + " names no column of table " + Quoted(name_));
  }

  arrow::FieldVector loaded;
  for (const auto& [place, field] : by_place) loaded.push_back(field);
  const std::shared_ptr<arrow::Schema> schema =
      pipeline::LoadSchema(format, std::move(loaded), schema_.get(), AddsColumns(options));
  auto columns = std::make_shared<BodyColumns>(
      BodyColumns{.mapping = {.schema = schema, .styles = {StyleFor(options)}}, .fields = fields.size()});
  HEADRACE_RETURN_IF_ERROR(pipeline::MapColumns(
      format, fields, {subject, OnNewColumnFor(options) == OnNewColumn::kIgnore}, columns->mapping));
  HEADRACE_ASSIGN_OR_RETURN(columns->encoded,
                            EncodeSchema(*(has_key_ ? SchemaWithOperation(*schema) : schema)));
  return columns;
}

absl::Status UnknownColumn(std::string_view subject, const std::string& name) {
  return RefusedError(
      absl::StrCat(subject, ": the table has no column ", Quoted(name), formats::kNewColumnHeaderHint));
}

std::shared_ptr<arrow::Schema> SchemaWithOperation(const arrow::Schema& columns) {
  arrow::FieldVector fields = columns.fields();
  const auto operation =
      std::ranges::find_if(fields, [](const auto& field) { return NamesOperation(field->name()); });
  if (operation != fields.end()) {
    *operation = (*operation)->WithName(kOperationColumn);
  } else {
    fields.push_back(arrow::field(kOperationColumn, arrow::utf8()));
  }
  return arrow::schema(std::move(fields));
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> WithOperation(const arrow::RecordBatch& rows,
                                                                  bool deletes) {
  const std::shared_ptr<arrow::Schema> schema = SchemaWithOperation(*rows.schema());
  arrow::ArrayDataVector columns = rows.column_data();
  if (schema->num_fields() > rows.num_columns()) {
    HEADRACE_ASSIGN_OR_RETURN(
        const auto same,
        FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(deletes ? "1" : "0"), rows.num_rows())));
    columns.push_back(same->data());
  }
  return arrow::RecordBatch::Make(schema, rows.num_rows(), std::move(columns));
}

}  // namespace headrace::http
