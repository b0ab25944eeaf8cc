#include "lake/schema/sort_order.h"

#include <algorithm>
#include <set>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

// The words that DuckDB does not take for a column's name.
constexpr std::string_view kReservedWords =
    " all analyse analyze and anti any array as asc asof asymmetric at authorization binary both by case "
    "cast check collate collation column columns concurrently constraint create cross default deferrable "
    "desc describe distinct do else end except false fetch for foreign freeze from full generated glob "
    "group having ilike in initially inner intersect into is isnull join lambda lateral leading left like "
    "limit map natural not notnull null offset on only or order outer overlaps pivot pivot_longer "
    "pivot_wider placing positional primary qualify references returning right select semi show similar "
    "some struct summarize symmetric table tablesample then to trailing true try_cast union unique unpack "
    "unpivot using variadic verbose when where window with ";

bool IsBareWord(std::string_view text) {
  const auto in_word = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  return !text.empty() && !absl::ascii_isdigit(text[0]) && std::ranges::all_of(text, in_word) &&
         !absl::StrContainsIgnoreCase(kReservedWords, absl::StrCat(" ", text, " "));
}

absl::StatusOr<SortColumn> ResolveKey(const SortExpression& key, const Columns& columns) {
  SortColumn resolved = {.descending = key.descending, .nulls_first = key.nulls_first};
  if (const int index = ColumnNamedBy(key, columns); index >= 0 && columns[index].children.empty()) {
    resolved.id = columns[index].id;
    return resolved;
  }
  if (key.dialect != "duckdb") return RefusedError("its dialect is " + Quoted(key.dialect));
  HEADRACE_ASSIGN_OR_RETURN(RowExpression expression,
                            RowExpression::Bind(key.sql, columns, RowExpression::Use::kPlacement));
  if (expression.columns().empty()) return RefusedError("it uses no column");
  const arrow::DataType& type = *expression.bound().type();
  if (type.num_fields() > 0 || type.id() == arrow::Type::NA)
    return RefusedError("its type is " + Printable(SqlTypeName(type)));
  resolved.expression = std::make_shared<const RowExpression>(std::move(expression));
  return resolved;
}

}  // namespace

bool SortColumn::operator==(const SortColumn& other) const {
  return SignatureOf(SortColumns{*this}) == SignatureOf(SortColumns{other});
}

absl::StatusOr<SortExpressions> ExpressionsFor(const SortOrder& order, const Columns& columns) {
  if (order.size() > kMaxSortKeys) {
    return RefusedError(absl::StrCat("a sort order may have at most ", kMaxSortKeys, " columns"));
  }
  SortExpressions expressions;
  std::set<int> seen;
  for (const SortKey& key : order) {
    if (!key.expression.empty()) {
      expressions.push_back(
          {.sql = key.expression, .descending = key.descending, .nulls_first = key.nulls_first});
      HEADRACE_RETURN_IF_ERROR(Annotate(ResolveKey(expressions.back(), columns).status(),
                                        "cannot sort by " + Quoted(key.expression)));
      continue;
    }
    const std::string refusal = "cannot sort by " + Quoted(key.column);
    const int index = IndexOf(columns, key.column);
    if (index < 0) return RefusedError(refusal + ": the table has no such column");
    if (!columns[index].children.empty())
      return RefusedError(refusal + ", which is a " + columns[index].type.DuckLakeName());
    if (!seen.insert(index).second) return RefusedError(refusal + " twice");
    expressions.push_back({.sql = NameAsSql(columns[index].name),
                           .descending = key.descending,
                           .nulls_first = key.nulls_first});
  }
  return expressions;
}

absl::StatusOr<SortColumns> ResolveSort(const SortExpressions& expressions, const Columns& columns) {
  SortColumns sort;
  for (const SortExpression& expression : expressions) {
    const absl::StatusOr<SortColumn> key = ResolveKey(expression, columns);
    if (!key.ok()) {
      return absl::UnimplementedError(
          absl::StrCat("the table is sorted by the expression ", Quoted(expression.sql),
                       ", which Headrace cannot evaluate (", MessageOf(key.status()),
                       "); compact it with DuckDB, or change its order"));
    }
    sort.push_back(*key);
  }
  return sort;
}

int ColumnNamedBy(const SortExpression& expression, const Columns& columns) {
  std::string_view sql = absl::StripAsciiWhitespace(expression.sql);
  if (expression.dialect != "duckdb") return -1;
  if (IsBareWord(sql)) return IndexOf(columns, sql);
  const std::optional<std::string> name = TakeQuotedName(sql);
  return name && sql.empty() ? IndexOf(columns, *name) : -1;
}

std::string NameAsSql(const std::string& name) { return IsBareWord(name) ? name : SqlIdentifier(name); }

std::string SignatureOf(const SortColumns& sort) {
  std::string signature;
  for (const SortColumn& key : sort) {
    const std::string what =
        key.expression ? key.expression->bound().text() + " OF " + SignatureOf(key.expression->columns())
                       : absl::StrCat(key.id);
    absl::StrAppend(&signature, signature.empty() ? "" : ", ", what, key.descending ? " DESC" : " ASC",
                    key.nulls_first ? " NULLS FIRST" : " NULLS LAST");
  }
  return signature;
}

std::string SortAsSql(const SortExpressions& expressions) {
  std::string sql;
  for (const SortExpression& key : expressions) {
    absl::StrAppend(&sql, sql.empty() ? "" : ", ", key.sql, key.descending ? " DESC" : " ASC",
                    key.nulls_first ? " NULLS FIRST" : " NULLS LAST");
  }
  return sql;
}

}  // namespace headrace::lake
