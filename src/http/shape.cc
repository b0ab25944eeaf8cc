#include "http/shape.h"

#include <map>

#include <absl/strings/ascii.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/text_columns.h"
#include "headrace/columnar.h"

namespace headrace::http {
namespace {

constexpr size_t kKnownShapes = 4;

}  // namespace

absl::StatusOr<TablePtr> Table::Make(std::string name, TableSchema described) {
  if (described.format != kArrowFormat) {
    return absl::UnimplementedError("loading over HTTP needs a sink that describes its tables in Arrow");
  }
  auto table = std::make_shared<Table>();
  HEADRACE_ASSIGN_OR_RETURN(table->schema_, DecodeSchema(described.schema));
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

absl::StatusOr<std::shared_ptr<const Shape>> Table::ShapeFor(const std::vector<std::string>& fields) const {
  const std::lock_guard lock(mutex_);
  for (const KnownShape& known : shapes_) {
    if (known.fields == fields) return known.shape;
  }
  HEADRACE_ASSIGN_OR_RETURN(Shape made, WorkOut(fields));
  auto shape = std::make_shared<const Shape>(std::move(made));
  size_t name_bytes = 0;
  for (const std::string& field : fields) name_bytes += sizeof(std::string) + field.size();
  if (name_bytes > description_.size()) return shape;  // More than memory_bytes allows for.
  if (shapes_.size() == kKnownShapes) shapes_.erase(shapes_.begin());
  shapes_.push_back({fields, shape});
  return shape;
}

absl::StatusOr<Shape> Table::WorkOut(const std::vector<std::string>& fields) const {
  std::map<int, size_t> source_of_place;
  for (int i = 0; fields.empty() && i < schema_->num_fields(); ++i) source_of_place[i] = i;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto place = places_.find(absl::AsciiStrToLower(fields[i]));
    if (place != places_.end() && !source_of_place.emplace(place->second, i).second) {
      return RefusedError("the header \"columns\" names " + Quoted(fields[i]) + " twice");
    }
  }
  if (source_of_place.empty())
    return RefusedError("the header \"columns\" names no column of table " + Quoted(name_));

  Shape shape{.fields = fields.empty() ? source_of_place.size() : fields.size()};
  arrow::FieldVector columns;
  for (const auto& [place, source] : source_of_place) {
    const auto& column = schema_->field(place);
    columns.push_back(column->WithType(formats::ParsedType(column->type())));
    shape.sources.push_back(source);
  }
  shape.schema = arrow::schema(std::move(columns));
  HEADRACE_ASSIGN_OR_RETURN(shape.encoded, EncodeSchema(*shape.schema));
  return shape;
}

}  // namespace headrace::http
