#include "lake/catalog/hidden_sort.h"

#include "base/status.h"
#include "lake/catalog/inlined.h"

namespace headrace::lake {
namespace {

absl::Status SetSortHidden(Connection& db, NewSnapshot* snapshot, int64_t table_id, bool hidden) {
  std::string from = "duckdb";
  std::string to(kHiddenDialect);
  if (!hidden) from.swap(to);
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE ducklake_sort_expression SET dialect = ?1 WHERE dialect = ?2 AND sort_id IN "
             "(SELECT sort_id FROM ducklake_sort_info WHERE table_id = ?3 AND end_snapshot IS NULL)",
             {to, from, table_id}));
  // DuckDB caches the order by the schema version.
  if (snapshot != nullptr && db.changes() > 0) snapshot->ChangeSchema();
  return absl::OkStatus();
}

}  // namespace

absl::Status HideSortOrder(Connection& db, NewSnapshot& snapshot, int64_t table_id) {
  return SetSortHidden(db, &snapshot, table_id, true);
}

absl::Status HideOrShowSortOrder(Connection& db, NewSnapshot* snapshot, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const bool is_sorted,
      db.Any("SELECT 1 FROM ducklake_sort_info WHERE table_id = ? AND end_snapshot IS NULL", {table_id}));
  if (!is_sorted) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const bool has_ended_rows, HasDeletedInlinedRows(db, table_id));
  return SetSortHidden(db, snapshot, table_id, has_ended_rows);
}

}  // namespace headrace::lake
