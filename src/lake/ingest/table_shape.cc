#include "lake/ingest/table_shape.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "expr/syntax.h"
#include "lake/keys/file_index.h"
#include "lake/schema/parse_columns.h"

namespace headrace::lake {
namespace {

bool IsSameSyntax(const expr::Syntax& a, const expr::Syntax& b) {
  const bool has_same_name =
      a.kind == expr::Syntax::Kind::kText ? a.name == b.name : absl::EqualsIgnoreCase(a.name, b.name);
  return a.kind == b.kind && has_same_name && (!a.type || a.type->Equals(*b.type)) &&
         std::ranges::equal(a.arguments, b.arguments, IsSameSyntax);
}

// However the two are spelled.
bool IsSameKey(const SortExpression& a, const SortExpression& b) {
  const absl::StatusOr<expr::Syntax> first = expr::Parse(a.sql);
  const absl::StatusOr<expr::Syntax> second = expr::Parse(b.sql);
  return a.descending == b.descending && a.nulls_first == b.nulls_first &&
         (first.ok() && second.ok() ? IsSameSyntax(*first, *second) : a.sql == b.sql);
}

}  // namespace

absl::StatusOr<Table> TableWithLayout(const TableName& name, Columns columns, const TableLayout& layout) {
  Table table = {.name = name, .columns = std::move(columns)};
  HEADRACE_ASSIGN_OR_RETURN(table.key, PrimaryKey::For(layout, table.columns));
  SortOrder order = layout.sorted_by;
  for (size_t i = 0; layout.sorted_by.empty() && i < layout.key.size(); ++i) order.push_back({layout.key[i]});
  HEADRACE_ASSIGN_OR_RETURN(table.sort, ExpressionsFor(order, table.columns));
  HEADRACE_ASSIGN_OR_RETURN(Partitioning fields, ParsePartitioning(layout.partitioned_by, table.columns));
  table.partitioning = WithTablets(std::move(fields), table.key, table.columns);
  return table;
}

absl::StatusOr<TableLayout> LayoutOf(const TableShape& shape) {
  TableLayout layout = {.key = shape.key, .partitioned_by = shape.partitioned_by};
  if (shape.sorted_by.empty()) return layout;
  HEADRACE_ASSIGN_OR_RETURN(layout.sorted_by, ParseSortOrder(shape.sorted_by));
  return layout;
}

void KeepLayout(const Table& old, const Columns& columns, TableLayout& layout) {
  if (old.key && !layout.key.empty()) layout.buckets = old.key->buckets;

  const std::string partitions = PartitioningAsSql(WithoutTablets(old.partitioning, old.key), old.columns);
  if (layout.partitioned_by.empty() && ParsePartitioning(partitions, columns).ok())
    layout.partitioned_by = partitions;

  // An order by the old key was only the default, so the new key takes its place.
  const bool was_chosen =
      !old.key || ResolveSort(old.sort, old.columns).value_or(SortColumns()) != KeyOrder(*old.key);
  const absl::StatusOr<SortOrder> order = ParseSortOrder(SortAsSql(old.sort));
  if (layout.sorted_by.empty() && was_chosen && order.ok() && ExpressionsFor(*order, columns).ok())
    layout.sorted_by = *order;
}

absl::Status CheckShape(const Table& table, const TableShape& shape) {
  const auto refuse = [&](std::string_view what, const std::string& found, const std::string& given) {
    return RefusedError(absl::StrCat(
        "table ", Quoted(table.name.ToString()), " has ",
        found.empty() ? absl::StrCat("no ", what) : absl::StrCat("the ", what, " ", Quoted(found)),
        ", and the load asks for ", Quoted(given)));
  };
  HEADRACE_ASSIGN_OR_RETURN(const TableLayout layout, LayoutOf(shape));
  if (!shape.key.empty() && !std::ranges::equal(shape.key, KeyNames(table), absl::EqualsIgnoreCase))
    return refuse("primary key", absl::StrJoin(KeyNames(table), ", "), absl::StrJoin(shape.key, ", "));

  HEADRACE_ASSIGN_OR_RETURN(const Partitioning fields,
                            ParsePartitioning(shape.partitioned_by, table.columns));
  const Partitioning own = WithoutTablets(table.partitioning, table.key);
  if (!fields.empty() && WithoutTablets(fields, table.key) != own)
    return refuse("partitioning", PartitioningAsSql(own, table.columns), shape.partitioned_by);

  HEADRACE_ASSIGN_OR_RETURN(const SortExpressions sort, ExpressionsFor(layout.sorted_by, table.columns));
  if (!sort.empty() && !std::ranges::equal(sort, table.sort, IsSameKey))
    return refuse("sort order", SortAsSql(table.sort), shape.sorted_by);
  return absl::OkStatus();
}

std::vector<std::string> KeyNames(const Table& table) {
  std::vector<std::string> names;
  for (size_t i = 0; table.key && i < table.key->columns.size(); ++i) {
    const int index = IndexOfId(table.columns, table.key->columns[i]);
    names.push_back(index < 0 ? "(dropped)" : table.columns[index].name);
  }
  return names;
}

}  // namespace headrace::lake
