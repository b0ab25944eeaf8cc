#include "lake/schema/default_value.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/api.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "expr/expression.h"
#include "headrace/load.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

absl::StatusOr<std::string> NormalText(const Column& column, const std::string& text) {
  const TypePtr type = column.type.ToArrow();
  if (!type) return RefusedError("a list, struct or map cannot have one");
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr spelled,
                            FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(text), 1)));
  if (!spelled->ValidateFull().ok() || absl::StrContains(text, '\0'))
    return RefusedError("it must be UTF-8, without NUL");
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr value, FromArrow(ParseStrings(*spelled, type)));
  if (column.type == TypeId::kInterval) {
    // Otherwise no file could be written for the rows that get this default.
    const auto interval = static_cast<const arrow::MonthDayNanoIntervalArray&>(*value).Value(0);
    const int64_t milliseconds = interval.nanoseconds / 1'000'000;
    if (interval.months < 0 || interval.days < 0 || milliseconds < 0 || milliseconds > UINT32_MAX ||
        interval.nanoseconds % 1'000'000 != 0) {
      return RefusedError("Parquet's INTERVAL has no sign and counts up to 2^32 whole milliseconds");
    }
  }
  std::string normal;
  AppendText(*value, 0, normal);
  if (normal == "NULL") return RefusedError("DuckLake takes the text NULL for no default");
  return normal;
}

}  // namespace

absl::StatusOr<std::string> StoredDefault(const Column& column, const std::string& text) {
  absl::StatusOr<std::string> normal = NormalText(column, text);
  if (!normal.ok()) return Annotate(normal.status(), "the default of column " + Quoted(column.name));
  return normal;
}

std::optional<std::string> ConstantDefault(const Column& column, std::string_view sql) {
  const TypePtr type = column.type.ToArrow();
  const arrow::Schema no_columns({});
  if (!type || !expr::Parse(sql).ok()) return std::nullopt;
  const auto expression = expr::Expression::Bind(absl::StrCat("CAST(", sql, " AS ", SqlTypeName(*type), ")"),
                                                 no_columns, {.may_use_clock = false});
  std::vector<expr::Fault> faults;
  const absl::StatusOr<ArrayPtr> value =
      expression.ok() ? expression->Evaluate({}, 1, faults) : expression.status();
  if (!value.ok() || (*value)->IsNull(0)) return std::nullopt;
  std::string text;
  AppendText(**value, 0, text);
  return text;
}

}  // namespace headrace::lake
