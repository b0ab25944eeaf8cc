#include "lake/catalog/deletes.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/files.h"

namespace headrace::lake {
namespace {

// Schedules the file that a row of ducklake_delete_file names, under the id `schedule_id`.
absl::Status ScheduleDeleteFile(Connection& db, const Table& table, int64_t delete_file_id,
                                int64_t schedule_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT path, path_is_relative FROM ducklake_delete_file WHERE delete_file_id = ?",
               {delete_file_id}));
  if (rows.empty()) return ConflictError("another program has replaced a delete file; try again");
  return ScheduleDeletion(db, schedule_id, JoinPath(table.folder, rows[0][0], rows[0][1]));
}

}  // namespace

std::string InlinedDeletesTable(int64_t table_id) {
  return absl::StrCat("ducklake_inlined_delete_", table_id);
}

absl::Status PrepareInlinedDeletes(Connection& db, int64_t table_id) {
  const std::string name = InlinedDeletesTable(table_id);
  HEADRACE_ASSIGN_OR_RETURN(const bool exists, db.HasTable(name));
  if (exists) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(
      db.Run("CREATE TABLE " + name + " (file_id BIGINT, row_id BIGINT, begin_snapshot BIGINT)"));
  return db.Run(absl::StrCat("CREATE INDEX headrace_deletes_of_", table_id, " ON ", name, " (file_id)"));
}

absl::Status InlineDeletes(Connection& db, int64_t table_id, int64_t data_file_id,
                           std::span<const InlinedDelete> deletes) {
  std::vector<Cell> cells;
  cells.reserve(3 * deletes.size());
  for (const InlinedDelete& each : deletes) {
    cells.insert(cells.end(),
                 {Cell::Integer(data_file_id), Cell::Integer(each.position), Cell::Integer(each.snapshot)});
  }
  return db.InsertRows(InlinedDeletesTable(table_id), 3, cells);
}

absl::StatusOr<std::vector<InlinedDelete>> ReadInlinedDeletes(Connection& db, int64_t table_id,
                                                              int64_t data_file_id) {
  std::vector<InlinedDelete> deletes;
  const std::string name = InlinedDeletesTable(table_id);
  HEADRACE_ASSIGN_OR_RETURN(const bool exists, db.HasTable(name));
  if (!exists) return deletes;
  const Cell which[] = {Cell::Integer(data_file_id)};
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT row_id, begin_snapshot FROM " + name + " WHERE file_id = ?", which, [&](Cells row) {
        deletes.push_back({row[0].integer, row[1].integer});
        return true;
      }));
  return deletes;
}

absl::Status ForgetInlinedDeletes(Connection& db, int64_t table_id, int64_t data_file_id, int64_t through) {
  return db.Run("DELETE FROM " + InlinedDeletesTable(table_id) + " WHERE file_id = ? AND begin_snapshot <= ?",
                {data_file_id, through});
}

absl::StatusOr<std::vector<ListedDeletes>> ListDeleteFiles(Connection& db, const Table& table,
                                                           int64_t data_file_id) {
  const auto to_deletes = [&](const Row& row) {
    return ListedDeletes{row[0].integer(), JoinPath(table.folder, row[1], row[2]), row[3].integer(),
                         row[4].integer()};
  };
  return db.List(
      "SELECT delete_file_id, path, path_is_relative, delete_count, begin_snapshot "
      "FROM ducklake_delete_file WHERE data_file_id = ? ORDER BY begin_snapshot, delete_file_id",
      {data_file_id}, to_deletes);
}

absl::StatusOr<int64_t> StoreDeleteFile(Connection& db, NewSnapshot& snapshot, const Table& table,
                                        int64_t data_file_id, int64_t earlier, const DeleteFile& deletes) {
  const DataFile& file = deletes.file;
  const Value partial_max = deletes.last_snapshot > deletes.first_snapshot ? deletes.last_snapshot : Value();
  const int64_t new_id = snapshot.TakeFileId();
  if (earlier < 0) {
    HEADRACE_RETURN_IF_ERROR(db.Run(
        "INSERT INTO ducklake_delete_file VALUES (?, ?, ?, NULL, ?, ?, TRUE, 'parquet', ?, ?, ?, NULL, ?)",
        {new_id, table.id, deletes.first_snapshot, data_file_id, file.name, file.rows, file.bytes,
         file.footer_bytes, partial_max}));
    return new_id;
  }
  // Update the row in place, so that a reader which scans the SQL table in several steps finds it exactly
  // once.
  HEADRACE_RETURN_IF_ERROR(ScheduleDeleteFile(db, table, earlier, new_id));
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "UPDATE ducklake_delete_file SET begin_snapshot = ?, end_snapshot = NULL, path = ?, "
      "path_is_relative = TRUE, delete_count = ?, file_size_bytes = ?, footer_size = ?, partial_max = ? "
      "WHERE delete_file_id = ?",
      {deletes.first_snapshot, file.name, file.rows, file.bytes, file.footer_bytes, partial_max, earlier}));
  return earlier;
}

absl::Status ForgetDeleteFile(Connection& db, const Table& table, int64_t delete_file_id) {
  HEADRACE_RETURN_IF_ERROR(ScheduleDeleteFile(db, table, delete_file_id, delete_file_id));
  return db.Run("DELETE FROM ducklake_delete_file WHERE delete_file_id = ?", {delete_file_id});
}

absl::Status EndDeleteFiles(Connection& db, int64_t table_id, std::optional<int64_t> data_file_id) {
  std::string sql =
      "UPDATE ducklake_delete_file SET end_snapshot = (SELECT f.end_snapshot FROM ducklake_data_file f "
      "WHERE f.data_file_id = ducklake_delete_file.data_file_id) "
      "WHERE table_id = ? AND end_snapshot IS NULL AND data_file_id = coalesce(?, data_file_id)";
  HEADRACE_ASSIGN_OR_RETURN(const bool has_inlined, db.HasTable(InlinedDeletesTable(table_id)));
  if (has_inlined) {
    absl::StrAppend(&sql, " AND NOT EXISTS (SELECT 1 FROM ", InlinedDeletesTable(table_id),
                    " WHERE file_id = data_file_id)");
  }
  return db.Run(sql, {table_id, data_file_id});
}

absl::StatusOr<std::vector<int64_t>> FindScatteredDeletes(Connection& db, int64_t table_id,
                                                          int64_t many_inlined) {
  std::string sql =
      "SELECT data_file_id FROM ducklake_delete_file WHERE table_id = ?1 GROUP BY 1 HAVING count(*) > 1";
  HEADRACE_ASSIGN_OR_RETURN(const bool has_inlined, db.HasTable(InlinedDeletesTable(table_id)));
  if (has_inlined) {
    absl::StrAppend(&sql,
                    " UNION SELECT file_id FROM (SELECT file_id, count(*) AS deletes, min(begin_snapshot) ",
                    "AS oldest FROM ", InlinedDeletesTable(table_id), " GROUP BY 1) i ",
                    "JOIN ducklake_data_file f ON f.data_file_id = file_id WHERE f.end_snapshot IS NOT NULL ",
                    "OR deletes >= ", many_inlined,
                    " OR oldest <= (SELECT max(coalesce(d.partial_max, d.begin_snapshot)) ",
                    "FROM ducklake_delete_file d WHERE d.data_file_id = file_id)");
  }
  return db.Numbers(sql, {table_id});
}

absl::StatusOr<std::vector<std::string>> FindOverlappingDeletes(Connection& db, int64_t table_id,
                                                                const std::string& table_folder) {
  std::string ids = R"(
      SELECT a.data_file_id FROM ducklake_delete_file a JOIN ducklake_delete_file b USING (data_file_id)
      WHERE a.table_id = ?1 AND a.delete_file_id <> b.delete_file_id AND a.begin_snapshot <= b.begin_snapshot
        AND (a.end_snapshot IS NULL OR a.end_snapshot > b.begin_snapshot))";
  HEADRACE_ASSIGN_OR_RETURN(const bool has_inlined, db.HasTable(InlinedDeletesTable(table_id)));
  if (has_inlined) {
    absl::StrAppend(&ids, " UNION SELECT file_id FROM ", InlinedDeletesTable(table_id), R"( i
        JOIN ducklake_delete_file d ON d.data_file_id = file_id
        WHERE i.begin_snapshot BETWEEN d.begin_snapshot AND coalesce(d.partial_max, d.begin_snapshot))");
  }
  const auto to_path = [&](const Row& row) { return JoinPath(table_folder, row[0], row[1]); };
  return db.List("SELECT path, path_is_relative FROM ducklake_data_file WHERE data_file_id IN (" + ids + ")",
                 {table_id}, to_path);
}

}  // namespace headrace::lake
