#include "lake/schema/retype.h"

#include <string>
#include <utility>

#include <arrow/api.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "headrace/load.h"
#include "lake/schema/default_value.h"
#include "types/stored_text.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// A conversion to a guessed type refuses text that says more than its number, such as "007".
void MarkAsGuessed(Column& column) {
  column.type_is_guessed = true;
  for (Column& child : column.children) MarkAsGuessed(child);
}

absl::StatusOr<std::string> CastDefault(const Column& from, const Column& to, const ValueCast& cast) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, ArrowTypeOf(from));
  HEADRACE_ASSIGN_OR_RETURN(
      ArrayPtr value, FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(*from.default_value), 1)));
  HEADRACE_ASSIGN_OR_RETURN(value, FromArrow(ParseStoredText(value, type)));
  const absl::StatusOr<ArrayPtr> new_value = cast.Apply(value);
  if (!new_value.ok()) return RefusedError("the default of " + MessageOf(new_value.status()));
  std::string text;
  AppendText(**new_value, 0, text);
  return StoredDefault(to, text);
}

}  // namespace

bool IsWidening(const arrow::DataType& from, const arrow::DataType& to) {
  const auto both = [&](bool (*is)(arrow::Type::type)) { return is(from.id()) && is(to.id()); };
  return (both(arrow::is_signed_integer) || both(arrow::is_unsigned_integer) || both(arrow::is_floating)) &&
         from.bit_width() < to.bit_width();
}

absl::StatusOr<Column> Retyped(const Column& column, const arrow::Field& field, int64_t& last_id) {
  --last_id;  // The column itself takes no new id.
  HEADRACE_ASSIGN_OR_RETURN(Columns wanted, ColumnsForFields({field.Copy()}, 1, last_id));
  Column retyped = column;
  retyped.type = wanted[0].type;
  retyped.children = std::move(wanted[0].children);
  retyped.initial_default.reset();  // Every file that is rewritten has the column.
  HEADRACE_ASSIGN_OR_RETURN(const ValueCast cast, ValueCast::Make(column, retyped));
  if (column.default_value && !column.default_is_computed) {
    HEADRACE_ASSIGN_OR_RETURN(retyped.default_value, CastDefault(column, retyped, cast));
  }
  return retyped;
}

absl::StatusOr<ValueCast> ValueCast::Make(const Column& from, const Column& to) {
  Column strict = to;
  MarkAsGuessed(strict);
  HEADRACE_ASSIGN_OR_RETURN(const auto source, ArrowSchemaOf({from}, FieldUse::kReading));
  HEADRACE_ASSIGN_OR_RETURN(const auto target, ArrowSchemaOf({strict}, FieldUse::kLoading));
  ValueCast cast;
  HEADRACE_ASSIGN_OR_RETURN(cast.conversion_, Conversion::Make(*source, *target, {}));
  return cast;
}

absl::StatusOr<ArrayPtr> ValueCast::Apply(const ArrayPtr& values) const {
  const auto batch =
      arrow::RecordBatch::Make(arrow::schema({{"", values->type()}}), values->length(), {values});
  absl::StatusOr<ArrayPtr> cast = conversion_.Apply(*batch, 0, 0, values->length(), 0);
  if (!absl::IsInvalidArgument(cast.status())) return cast;
  // Leave out the number of the row, which counts within this batch and would mislead.
  const std::string message = MessageOf(cast.status());
  const size_t column = message.find("column ");
  return RefusedError(column == std::string::npos ? message : message.substr(column));
}

}  // namespace headrace::lake
