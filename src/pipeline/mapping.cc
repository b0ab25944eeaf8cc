#include "pipeline/mapping.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "columnar/plain_type.h"
#include "formats/column_names.h"
#include "formats/pandas.h"
#include "formats/typed_block.h"
#include "headrace/load.h"

namespace headrace::pipeline {
namespace {

// Whether a decoder can cast values to this type.
bool IsCastTarget(const std::shared_ptr<arrow::DataType>& type) { return formats::ParsedType(type) == type; }

// `known`, with the fields of structs that only `own` has, at any depth.
TypePtr WithNewFields(const TypePtr& known, const TypePtr& own) {
  if (known->id() != own->id() || known->num_fields() == 0) return known;
  arrow::FieldVector fields = known->fields();
  if (known->id() == arrow::Type::LIST)
    return arrow::list(fields[0]->WithType(WithNewFields(fields[0]->type(), own->field(0)->type())));
  if (known->id() == arrow::Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(*known);
    return arrow::map(map.key_type(),
                      WithNewFields(map.item_type(), static_cast<const arrow::MapType&>(*own).item_type()));
  }
  for (const std::shared_ptr<arrow::Field>& field : own->fields()) {
    const auto same = std::ranges::find_if(
        fields, [&](const auto& other) { return absl::EqualsIgnoreCase(other->name(), field->name()); });
    if (same == fields.end()) {
      fields.push_back(field);
    } else {
      *same = (*same)->WithType(WithNewFields((*same)->type(), field->type()));
    }
  }
  return arrow::struct_(fields);
}

}  // namespace

std::shared_ptr<arrow::Field> InputColumn(const arrow::Field& column, const std::string& name) {
  // It is nullable, because one input without NULLs in a column says nothing of the next.
  return formats::WithPeriodStart(
      column.WithNullable(true)->WithName(name)->WithType(formats::WithFieldNames(column.type())));
}

std::shared_ptr<arrow::Schema> LoadSchema(formats::Format format, arrow::FieldVector columns,
                                          const arrow::Schema* table, bool adds_fields) {
  for (std::shared_ptr<arrow::Field>& column : columns) {
    const std::shared_ptr<arrow::Field> known =
        table != nullptr ? table->GetFieldByName(column->name()) : nullptr;
    if (!known || (!IsText(format) && !IsCastTarget(known->type()))) continue;
    TypePtr type = formats::ParsedType(known->type());
    if (adds_fields && type->num_fields() > 0)
      type = WithNewFields(type, PlainType(column->type()).value_or(type));
    column = known->WithType(type);
  }
  return arrow::schema(std::move(columns));
}

absl::StatusOr<TypePtr> CommonType(const TypePtr& a, const TypePtr& b) {
  if (a->Equals(*b) || b->id() == arrow::Type::NA) return a;
  if (a->id() == arrow::Type::NA) return b;
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr first, PlainType(a));
  HEADRACE_ASSIGN_OR_RETURN(TypePtr second, PlainType(b));
  const auto merged =
      arrow::field("", first)->MergeWith(arrow::field("", second), arrow::Field::MergeOptions::Permissive());
  if (merged.ok() && IsCastTarget((*merged)->type())) return (*merged)->type();
  if (first->num_fields() > 0 || second->num_fields() > 0) {
    return RefusedError(absl::StrCat("no type holds both ", Printable(SqlTypeName(*first)), " and ",
                                     Printable(SqlTypeName(*second))));
  }
  const auto is_day_of = [](const TypePtr& date, const TypePtr& time) {
    return date->id() == arrow::Type::DATE32 && time->id() == arrow::Type::TIMESTAMP;
  };
  if (is_day_of(first, second)) return second;
  return is_day_of(second, first) ? first : arrow::utf8();
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Widen(const formats::Mapping& mapping,
                                                          const std::shared_ptr<arrow::Schema>& schema,
                                                          std::shared_ptr<arrow::RecordBatch> batch) {
  if (!mapping.widening) return batch;
  arrow::ArrayVector columns(schema->num_fields());
  for (int i = 0; i < schema->num_fields(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(columns[i], mapping.widening->Apply(*batch, i, 0, batch->num_rows(), 0));
  }
  return arrow::RecordBatch::Make(schema, batch->num_rows(), std::move(columns));
}

absl::Status MapColumns(formats::Format format, const arrow::FieldVector& columns, const MapOptions& options,
                        formats::Mapping& mapping) {
  const arrow::FieldVector& fields = mapping.schema->fields();
  std::map<std::string, size_t> by_name;
  for (size_t i = 0; i < columns.size(); ++i) {
    if (columns[i]) by_name.emplace(absl::AsciiStrToLower(columns[i]->name()), i);
  }
  mapping.source_columns.clear();
  arrow::FieldVector picked;
  bool needs_casts = false;
  for (const std::shared_ptr<arrow::Field>& field : fields) {
    const std::shared_ptr<arrow::Field>& column =
        columns[mapping.source_columns.emplace_back(by_name.at(absl::AsciiStrToLower(field->name())))];
    if (IsText(format)) continue;
    // Text is the most general of the types that such a column's batches may have.
    picked.push_back(MetadataOf(*column, formats::kMixedTimesKey) ? column->WithType(arrow::utf8()) : column);
    needs_casts |= !picked.back()->type()->Equals(*field->type()) || !field->nullable();
  }
  if (!needs_casts) return absl::OkStatus();
  absl::StatusOr<Conversion> conversion = Conversion::Make(arrow::Schema(picked), *mapping.schema,
                                                           {.ignore_extra = options.ignore_extra_fields,
                                                            .truncate_times = mapping.style(0).truncate_times,
                                                            .pass_equal_types = true});
  if (!conversion.ok()) return Annotate(conversion.status(), options.input);
  mapping.conversion = std::make_shared<Conversion>(*std::move(conversion));
  return absl::OkStatus();
}

}  // namespace headrace::pipeline
