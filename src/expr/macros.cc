// The functions that are written in terms of others: DuckDB's own, and those of StarRocks and Doris.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>

#include "base/status.h"
#include "expr/binder.h"

namespace headrace::expr {
namespace {

// Their formats are MySQL's, or else a few of Java's.
std::string StrftimeFormat(std::string_view format) {
  if (!absl::StrContains(format, '%'))
    return absl::StrReplaceAll(
        format, {{"yyyy", "%Y"}, {"MM", "%m"}, {"dd", "%d"}, {"HH", "%H"}, {"mm", "%M"}, {"ss", "%S"}});
  // The last three mean something else to MySQL, so they become a letter that is refused.
  return absl::StrReplaceAll(format, {{"%%", "%%"},
                                      {"%i", "%M"},
                                      {"%s", "%S"},
                                      {"%M", "%B"},
                                      {"%W", "%A"},
                                      {"%h", "%I"},
                                      {"%T", "%H:%M:%S"},
                                      {"%u", "%U"},
                                      {"%V", "%U"},
                                      {"%G", "%U"}});
}

BindResult BindWithTheirFormat(std::string_view function, Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string given, call.ConstantText(1));
  const std::string format = StrftimeFormat(given);
  return call.As(function, {call.arguments[0],
                            ConstantNode(arrow::utf8(), Cell(std::string_view(format)), call.position)});
}

BindResult BindFromUnixTime(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(call.arguments[0], call.As("to_timestamp", {call.arguments[0]}));
  return BindWithTheirFormat("strftime", call);
}

// Theirs is NULL if any part is.
BindResult BindConcat(Call& call) {
  NodePtr joined = ConstantNode(arrow::utf8(), Cell(std::string_view()), call.position);
  if (std::ssize(call.arguments) > kMaxNesting) return call.Refuse("concat has too many arguments");
  for (const NodePtr& part : call.arguments) {
    HEADRACE_ASSIGN_OR_RETURN(joined, call.As("||", {joined, part}));
  }
  return joined;
}

// Theirs replaces every match.
BindResult BindReplaceAll(Call& call) {
  call.arguments.push_back(ConstantNode(arrow::utf8(), Cell(std::string_view("g")), call.position));
  return call.As("regexp_replace", call.arguments);
}

}  // namespace

void AddMacros(Functions& functions) {
  functions.AddMacro({"between"}, 3, "a >= b AND a <= c");
  functions.AddMacro({"not like"}, 2, "a NOT LIKE b");
  functions.AddMacro({"not ilike"}, 2, "a NOT ILIKE b");
  functions.AddMacro({"if"}, 3, "CASE WHEN a THEN b ELSE c END");
  functions.AddMacro({"ifnull"}, 2, "coalesce(a, b)");
  functions.AddMacro({"nullif"}, 2, "CASE WHEN a = b THEN NULL ELSE a END");
  functions.AddMacro({"mod"}, 2, "a % b");
  functions.AddMacro({"date"}, 1, "a::DATE");
  functions.AddMacro({"dayofmonth"}, 1, "day(a)");
  functions.AddMacro({"last_day"}, 1, "(date_trunc('month', a) + INTERVAL 1 MONTH)::DATE - 1");
  functions.AddMacro({"current_date", "today"}, 0, "now()::DATE");
}

void AddStreamLoadMacros(Functions& functions) {
  functions.AddMacro({"/"}, 2, "a / nullif(b, 0)");
  functions.AddMacro({"regexp"}, 2, "regexp_matches(a, b)");
  functions.AddMacro({"nvl"}, 2, "coalesce(a, b)");
  functions.AddMacro({"isnull"}, 1, "a IS NULL");
  functions.AddMacro({"log"}, 1, "ln(a)");
  functions.AddMacro({"length"}, 1, "strlen(a)");
  functions.AddMacro({"locate"}, 2, "strpos(b, a)");
  functions.AddMacro({"strleft"}, 2, "left(a, b)");
  functions.AddMacro({"strright"}, 2, "right(a, b)");
  functions.AddMacro({"md5sum"}, 1, "md5(a)");
  functions.Add({"concat"}, 1, Functions::kAny, BindConcat);
  functions.Add({"regexp_replace"}, 3, 3, BindReplaceAll);

  // Their timestamps have no zone: they show the clock of the request's.
  functions.AddMacro({"now", "current_timestamp"}, 0, "date_trunc('second', now())::TIMESTAMP");
  functions.AddMacro({"curdate"}, 0, "now()::DATE");
  functions.AddMacro({"to_date"}, 1, "a::DATE");
  functions.AddMacro({"dayofweek"}, 1, "dayofweek(a) + 1");
  functions.AddMacro({"datediff"}, 2, "date_diff('day', b, a)");
  functions.AddMacro({"date_add"}, 2, "a::TIMESTAMP + b");
  functions.AddMacro({"date_sub"}, 2, "a::TIMESTAMP - b");
  functions.AddMacro({"days_add"}, 2, "a::TIMESTAMP + to_days(b)");
  functions.AddMacro({"hours_add"}, 2, "a::TIMESTAMP + to_hours(b)");
  functions.AddMacro({"unix_timestamp"}, 0, "floor(epoch(now()))::BIGINT");
  functions.AddMacro({"unix_timestamp"}, 1, "floor(epoch(a))::BIGINT");
  functions.AddMacro({"from_unixtime"}, 1, "strftime(to_timestamp(a), '%Y-%m-%d %H:%M:%S')");
  functions.Add({"from_unixtime"}, 2, 2, BindFromUnixTime);
  functions.Add({"date_format"}, 2, 2, std::bind_front(BindWithTheirFormat, "strftime"));
  functions.Add({"str_to_date"}, 2, 2, std::bind_front(BindWithTheirFormat, "strptime"));
}

}  // namespace headrace::expr
