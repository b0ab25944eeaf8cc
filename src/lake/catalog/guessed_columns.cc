#include "lake/catalog/guessed_columns.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::Status MarkGuessedColumns(Connection& db, Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(
      const std::vector<int64_t> ids,
      db.Numbers("SELECT column_id FROM headrace_guessed_column WHERE table_id = ? ORDER BY 1", {table.id}));
  for (Column& column : table.columns) column.type_is_guessed = std::ranges::binary_search(ids, column.id);
  return absl::OkStatus();
}

absl::Status StoreGuessedColumn(Connection& db, int64_t table_id, int64_t column_id) {
  return db.Run("INSERT INTO headrace_guessed_column VALUES (?, ?)", {table_id, column_id});
}

absl::StatusOr<bool> ForgetGuessedColumn(Connection& db, int64_t table_id, int64_t column_id) {
  return db.Any("DELETE FROM headrace_guessed_column WHERE table_id = ? AND column_id = ? RETURNING 1",
                {table_id, column_id});
}

absl::Status ForgetGuessedColumns(Connection& db, int64_t table_id) {
  return db.Run("DELETE FROM headrace_guessed_column WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
