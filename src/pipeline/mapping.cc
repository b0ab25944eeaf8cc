#include "pipeline/mapping.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "formats/column_names.h"
#include "headrace/load.h"

namespace headrace::pipeline {
namespace {

// Whether a decoder can cast values to this type.
bool IsCastTarget(const std::shared_ptr<arrow::DataType>& type) { return formats::ParsedType(type) == type; }

}  // namespace

std::shared_ptr<arrow::Field> InputColumn(const arrow::Field& column, const std::string& name) {
  // It is nullable, because one input without NULLs in a column says nothing of the next.
  return column.WithNullable(true)->WithName(name)->WithType(formats::WithFieldNames(column.type()));
}

std::shared_ptr<arrow::Schema> LoadSchema(formats::Format format, arrow::FieldVector columns,
                                          const arrow::Schema* table) {
  if (table == nullptr) return arrow::schema(std::move(columns));
  arrow::FieldVector fitted = columns;
  bool can_cast_all = true;
  for (std::shared_ptr<arrow::Field>& column : fitted) {
    const std::shared_ptr<arrow::Field> known = table->GetFieldByName(column->name());
    const bool is_operation = HasPrimaryKey(table) && IsOperationColumn(column->name());
    can_cast_all &= (known || is_operation) && IsCastTarget((known ? known : column)->type());
    if (known) column = known->WithType(formats::ParsedType(known->type()));
  }
  // A Conversion takes all the columns or none.
  return arrow::schema(IsText(format) || can_cast_all ? std::move(fitted) : std::move(columns));
}

absl::Status MapColumns(formats::Format format, const arrow::FieldVector& columns, const MapOptions& options,
                        formats::Mapping& mapping) {
  const arrow::FieldVector& fields = mapping.schema->fields();
  std::map<std::string, size_t> by_name;
  for (size_t i = 0; i < columns.size(); ++i) by_name.emplace(absl::AsciiStrToLower(columns[i]->name()), i);
  mapping.source_columns.clear();
  arrow::FieldVector picked;
  bool needs_casts = false;
  for (const std::shared_ptr<arrow::Field>& field : fields) {
    const auto found = by_name.find(absl::AsciiStrToLower(field->name()));
    if (found == by_name.end()) {
      return RefusedError(absl::StrCat(options.input, " lacks the column ", Quoted(field->name()), ", which ",
                                       options.first_input, " has"));
    }
    mapping.source_columns.push_back(found->second);
    if (IsText(format)) continue;
    const arrow::DataType& type = *picked.emplace_back(columns[found->second])->type();
    const bool differs = !type.Equals(*field->type());
    needs_casts |= differs || !field->nullable();
    if (differs && !std::ranges::all_of(fields, IsCastTarget, &arrow::Field::type)) {
      return RefusedError(absl::StrCat("the column ", Quoted(field->name()), " is ",
                                       Printable(type.ToString()), " in ", options.input, " but ",
                                       Printable(field->type()->ToString()), " in ", options.first_input,
                                       "; create the table first, or load them separately"));
    }
  }
  if (!needs_casts) return absl::OkStatus();
  absl::StatusOr<Conversion> conversion =
      Conversion::Make(arrow::Schema(picked), *mapping.schema, {.ignore_extra = options.ignore_extra_fields});
  if (!conversion.ok()) return Annotate(conversion.status(), options.input);
  mapping.conversion = std::make_shared<Conversion>(*std::move(conversion));
  return absl::OkStatus();
}

}  // namespace headrace::pipeline
