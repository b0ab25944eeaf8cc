#include "http/shape.h"

#include <algorithm>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>

#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "formats/text_columns.h"
#include "headrace/columnar.h"

namespace headrace::http {
namespace {

constexpr size_t kKnownShapes = 4;

std::shared_ptr<arrow::Schema> SchemaWithOperation(const arrow::Schema& columns) {
  arrow::FieldVector fields = columns.fields();
  if (NamesOperation(fields.back()->name())) {
    fields.back() = fields.back()->WithName(kOperationColumn);
  } else {
    fields.push_back(arrow::field(kOperationColumn, arrow::utf8()));
  }
  return arrow::schema(std::move(fields));
}

}  // namespace

absl::StatusOr<TablePtr> Table::Make(std::string name, TableSchema described) {
  if (described.format != kArrowFormat) {
    return absl::UnimplementedError("loading over HTTP needs a sink that describes its tables in Arrow");
  }
  auto table = std::make_shared<Table>();
  HEADRACE_ASSIGN_OR_RETURN(table->schema_, DecodeSchema(described.schema));
  table->has_key_ = HasPrimaryKey(table->schema_.get());
  table->name_ = std::move(name);
  table->description_ = std::move(described.schema);
  for (int i = 0; i < table->schema_->num_fields(); ++i) {
    table->places_.emplace(absl::AsciiStrToLower(table->schema_->field(i)->name()), i);
  }
  return table;
}

// The description and each shape: once encoded, and about twice that as objects.
size_t Table::memory_bytes() const { return 3 * (1 + kKnownShapes) * description_.size(); }

bool Table::Has(const std::string& column) const { return places_.contains(absl::AsciiStrToLower(column)); }

absl::Status Table::CheckKeyOptions(const LoadOptions& options) const {
  const auto named = std::ranges::find_if(options.columns, NamesOperation);
  if (!has_key_) {
    if (named != options.columns.end()) return NeedsKeyTable(Quoted(*named));
    if (options.all_deletes) return NeedsKeyTable(Quoted(kOperationColumn));
    if (!options.hidden_column.empty()) return NeedsKeyTable("the header \"hidden_columns\"");
    return options.sequence.empty()
               ? absl::OkStatus()
               : NeedsKeyTable(
                     R"(the header "merge_condition", like the header "function_column.sequence_col",)");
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

absl::StatusOr<std::shared_ptr<const Shape>> Table::ShapeFor(const LoadOptions& options) const {
  const std::vector<std::string>& fields = options.columns;
  const bool by_keys = options.format == BodyFormat::kJson && options.jsonpaths.empty();
  std::string appended;
  if (has_key_ && !options.all_deletes && std::ranges::none_of(fields, NamesOperation)) {
    appended = options.hidden_column.empty() && by_keys ? kOperationColumn : options.hidden_column;
  }
  const MutexLock lock(mutex_);
  for (const KnownShape& known : shapes_) {
    if (known.fields == fields && known.appended == appended) return known.shape;
  }
  HEADRACE_ASSIGN_OR_RETURN(Shape made, WorkOut(fields, appended));
  auto shape = std::make_shared<const Shape>(std::move(made));
  size_t name_bytes = 0;
  for (const std::string& field : fields) name_bytes += sizeof(std::string) + field.size();
  if (name_bytes > description_.size()) return shape;  // More than memory_bytes allows for.
  if (shapes_.size() == kKnownShapes) shapes_.erase(shapes_.begin());
  shapes_.push_back({fields, appended, shape});
  return shape;
}

absl::StatusOr<std::string> Table::Encode(const arrow::Schema& columns) const {
  return has_key_ ? EncodeSchema(*SchemaWithOperation(columns)) : EncodeSchema(columns);
}

absl::StatusOr<Shape> Table::WorkOut(std::vector<std::string> fields, const std::string& appended) const {
  const int operation = schema_->num_fields();
  std::map<int, size_t> source_of_place;
  for (int i = 0; fields.empty() && i < operation; ++i) source_of_place[i] = i;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto found = places_.find(absl::AsciiStrToLower(fields[i]));
    const int place = found != places_.end() ? found->second : NamesOperation(fields[i]) ? operation : -1;
    if (place >= 0 && !source_of_place.emplace(place, i).second) {
      return RefusedError("the header \"columns\" names " + Quoted(fields[i]) + " twice");
    }
  }
  if (source_of_place.empty())
    return RefusedError("the header \"columns\" names no column of table " + Quoted(name_));
  if (fields.empty()) fields = schema_->field_names();
  if (!appended.empty()) {
    source_of_place[operation] = fields.size();
    fields.push_back(appended);
  }

  Shape shape{.fields = fields.size(), .has_key = has_key_};
  arrow::FieldVector columns;
  for (const auto& [place, source] : source_of_place) {
    const auto column =
        place == operation ? arrow::field(fields[source], arrow::utf8()) : schema_->field(place);
    columns.push_back(column->WithType(formats::ParsedType(column->type())));
    shape.sources.push_back(source);
  }
  shape.schema = arrow::schema(std::move(columns));
  HEADRACE_ASSIGN_OR_RETURN(shape.encoded, Encode(*shape.schema));
  return shape;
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
