#include "lake/schema/default_value.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arrow/api.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/schema/parse_columns.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// A number, or text in single quotes.
std::optional<std::string> LiteralText(std::string_view sql) {
  if (double number = 0; absl::SimpleAtod(sql, &number)) return std::string(sql);
  if (!absl::ConsumePrefix(&sql, "'") || !absl::ConsumeSuffix(&sql, "'")) return std::nullopt;
  if (absl::StrContains(absl::StrReplaceAll(sql, {{"''", ""}}), '\'')) return std::nullopt;
  return absl::StrReplaceAll(sql, {{"''", "'"}});
}

// CAST(LITERAL AS TYPE). A cast to another type than the column's may change the value on its way.
std::optional<std::string> CastText(const Column& column, std::string_view sql) {
  if (!absl::ConsumePrefix(&sql, "CAST(") || !absl::ConsumeSuffix(&sql, ")")) return std::nullopt;
  const size_t as = sql.rfind(" AS ");
  if (as == std::string_view::npos) return std::nullopt;
  const auto target = ParseColumns("value " + absl::StrReplaceAll(sql.substr(as + 4), {{"\"", ""}}));
  const auto own = ArrowTypeOf(column);
  if (!target.ok() || !own.ok() || !(*target)->field(0)->type()->Equals(**own)) return std::nullopt;
  std::optional<std::string> text = LiteralText(sql.substr(0, as));
  if (column.type == TypeId::kBoolean && (text == "t" || text == "f")) return text == "t" ? "true" : "false";
  return text;
}

// to_UNIT(CAST(trunc(CAST(COUNT AS DOUBLE)) AS INTEGER)), or for seconds to_UNIT(CAST(COUNT AS DOUBLE)).
std::optional<std::string> IntervalText(std::string_view sql) {
  if (!absl::ConsumePrefix(&sql, "to_")) return std::nullopt;
  const std::string_view unit = sql.substr(0, sql.find('('));
  const std::string count = absl::StrReplaceAll(sql.substr(unit.size()), {{"CAST(", ""},
                                                                          {"trunc(", ""},
                                                                          {" AS ", ""},
                                                                          {"DOUBLE", ""},
                                                                          {"INTEGER", ""},
                                                                          {"BIGINT", ""},
                                                                          {"\"", ""},
                                                                          {"'", ""},
                                                                          {"(", ""},
                                                                          {")", ""}});
  if (int32_t number = 0; !absl::SimpleAtoi(count, &number)) return std::nullopt;
  return absl::StrCat(count, " ", unit);
}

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
  if (column.type == TypeId::kInterval && sql.starts_with("to_")) return IntervalText(sql);
  return CastText(column, sql);
}

}  // namespace headrace::lake
