#include "lake/catalog/files.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/format.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/partitions.h"
#include "lake/schema/column.h"

namespace headrace::lake {
namespace {

std::optional<int64_t> OptionalInteger(const Value& value) {
  return value.is_null() ? std::nullopt : std::optional(value.integer());
}

// Calls `use` with each row whose first value is the id of one of the files, and with that file.
template <typename Use>
absl::Status MatchFiles(const absl::StatusOr<Rows>& rows, std::vector<ListedFile>& files, Use use) {
  HEADRACE_RETURN_IF_ERROR(rows.status());
  for (const Row& row : *rows) {
    const auto file = std::ranges::lower_bound(files, row[0].integer(), {}, &ListedFile::id);
    if (file != files.end() && file->id == row[0].integer()) use(row, *file);
  }
  return absl::OkStatus();
}

constexpr int64_t kNoParent = -1;

NameMapping TakeNames(std::map<int64_t, Rows>& by_parent, int64_t parent, int depth) {
  NameMapping names;
  if (depth > kMaxDepth) return names;  // ReadColumns refuses such a table.
  for (const Row& row : std::exchange(by_parent[parent], {})) {
    names.push_back({row[2].text(), row[3].integer(), row[4].integer() != 0,
                     TakeNames(by_parent, row[1].integer(), depth + 1)});
  }
  return names;
}

absl::StatusOr<NameMapping> ReadNameMapping(Connection& db, int64_t mapping_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT parent_column, column_id, source_name, target_field_id, is_partition "
                                "FROM ducklake_name_mapping WHERE mapping_id = ? ORDER BY column_id",
                                {mapping_id}));
  if (rows.empty())
    return absl::DataLossError(absl::StrCat("the catalog has lost the name mapping ", mapping_id));
  std::map<int64_t, Rows> by_parent;
  for (const Row& row : rows) by_parent[row[0].is_null() ? kNoParent : row[0].integer()].push_back(row);
  return TakeNames(by_parent, kNoParent, 1);
}

}  // namespace

absl::Status InsertDataFile(Connection& db, int64_t id, const Table& table, const DataFile& file,
                            const FilePlacement& placement, const RowLayout& layout) {
  const bool is_partitioned = file.partition.by && file.partition.IsOf(table.partitioning);
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, path, path_is_relative, "
      "file_format, record_count, file_size_bytes, footer_size, row_id_start, partial_max, partition_id) "
      "VALUES (?, ?, ?, ?, TRUE, 'parquet', ?, ?, ?, ?, ?, ?)",
      {id, table.id, placement.begin_snapshot, file.name, file.rows, file.bytes, file.footer_bytes,
       placement.row_id_start, placement.partial_max, is_partitioned ? Value(table.partition_id) : Value()}));
  for (size_t i = 0; is_partitioned && i < file.partition.values.size(); ++i) {
    HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO ducklake_file_partition_value VALUES (?, ?, ?, ?)",
                                    {id, table.id, i, file.partition.values[i]}));
  }
  for (const ColumnStats& column : file.columns) {
    if (column.column_id == kRowIdField || column.column_id == kSnapshotField) continue;
    HEADRACE_RETURN_IF_ERROR(
        db.Run("INSERT INTO ducklake_file_column_stats VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
               {id, table.id, column.column_id, column.bytes, column.values, column.nulls, column.min,
                column.max, column.has_nan}));
  }
  return db.Run("INSERT INTO headrace_file VALUES (?, ?, ?, ?, ?)",
                {id, layout.first_row_id, layout.last_row_id, layout.sorted_by, layout.run_id});
}

absl::Status RelistDataFile(Connection& db, int64_t source_id, int64_t id, const std::string& name,
                            int64_t snapshot) {
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO ducklake_data_file (data_file_id, table_id, begin_snapshot, path, path_is_relative, "
      "file_format, record_count, file_size_bytes, footer_size, row_id_start, partition_id, mapping_id) "
      "SELECT ?1, table_id, ?3, ?4, TRUE, file_format, record_count, file_size_bytes, footer_size, "
      "row_id_start, partition_id, mapping_id FROM ducklake_data_file WHERE data_file_id = ?2",
      {id, source_id, snapshot, name}));
  constexpr std::pair<std::string_view, std::string_view> kRest[] = {
      {"ducklake_file_column_stats",
       "table_id, column_id, column_size_bytes, value_count, null_count, min_value, max_value, contains_nan, "
       "extra_stats"},
      {"ducklake_file_partition_value", "table_id, partition_key_index, partition_value"},
      {"headrace_file", "first_row_id, last_row_id, sorted_by, run_id"}};
  for (const auto& [table, columns] : kRest) {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("INSERT INTO ", table, " SELECT ?1, ", columns, " FROM ",
                                                 table, " WHERE data_file_id = ?2"),
                                    {id, source_id}));
  }
  return absl::OkStatus();
}

absl::Status EndDataFile(Connection& db, int64_t table_id, int64_t id, int64_t end_snapshot) {
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE ducklake_data_file SET end_snapshot = ? WHERE data_file_id = ?", {end_snapshot, id}));
  return EndDeleteFiles(db, table_id, id);
}

absl::Status ScheduleDeletion(Connection& db, int64_t id, const std::string& path) {
  return db.Run("INSERT INTO ducklake_files_scheduled_for_deletion VALUES (?, ?, ?, ?)",
                {id, path, IsInDataPath(path), CatalogTime(WallNow())});
}

absl::Status ForgetDataFile(Connection& db, int64_t id, const std::string& path) {
  for (const std::string_view table :
       {"ducklake_data_file", "ducklake_file_column_stats", "ducklake_file_variant_stats",
        "ducklake_file_partition_value", "headrace_file"}) {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("DELETE FROM ", table, " WHERE data_file_id = ?"), {id}));
  }
  return ScheduleDeletion(db, id, path);
}

// As after DuckDB's own DELETE, the table's statistics stay as they are: older snapshots are read by them
// too.
absl::Status DeleteAllRows(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_RETURN_IF_ERROR(
      db.Run("UPDATE ducklake_data_file SET end_snapshot = ?1 "
             "WHERE end_snapshot IS NULL AND begin_snapshot < ?1 AND table_id = ?2",
             {snapshot.id(), table.id}));
  if (db.changes() > 0) snapshot.NoteDeletes(table.id);
  HEADRACE_RETURN_IF_ERROR(EndDeleteFiles(db, table.id, std::nullopt));
  return EndAllInlinedRows(db, snapshot, table);
}

absl::Status EndAllInlinedRows(Connection& db, NewSnapshot& snapshot, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> inlined, ListInlinedTables(db, table.id));
  for (const InlinedTable& part : inlined) {
    HEADRACE_RETURN_IF_ERROR(
        db.Run("UPDATE " + part.sql_name +
                   " SET end_snapshot = ?1 WHERE end_snapshot IS NULL AND begin_snapshot < ?1",
               {snapshot.id()}));
    if (db.changes() == 0) continue;
    snapshot.NoteDeletes(table.id);
    HEADRACE_RETURN_IF_ERROR(HideSortOrder(db, snapshot, table.id));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<ListedFile>> ListFiles(Connection& db, const Table& table, int64_t snapshot,
                                                  std::span<const int64_t> only) {
  const std::string where =
      absl::StrCat(" WHERE " HEADRACE_LIVE " AND ",
                   only.empty() ? "table_id = ?2" : "data_file_id IN " + ListSql(db, "?2", true));
  const Value which = only.empty() ? Value(table.id) : Value("[" + absl::StrJoin(only, ",") + "]");
  const auto live = [&](std::string_view select, std::string_view order = "1") {
    return db.Query(absl::StrCat(select, where, " ORDER BY ", order), {snapshot, which});
  };
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      live("SELECT data_file_id, path, path_is_relative, record_count, file_size_bytes, "
           "begin_snapshot, partial_max, row_id_start, mapping_id, partition_id FROM ducklake_data_file"));
  std::vector<ListedFile> files;
  std::map<int64_t, std::shared_ptr<const NameMapping>> mappings;
  for (const Row& row : rows) {
    files.push_back({row[0].integer(),
                     JoinPath(table.folder, row[1], row[2]),
                     row[3].integer(),
                     row[4].integer(),
                     {row[5].integer(), OptionalInteger(row[6]), OptionalInteger(row[7])}});
    if (row[8].is_null()) continue;
    std::shared_ptr<const NameMapping>& mapping = mappings[row[8].integer()];
    if (!mapping) {
      HEADRACE_ASSIGN_OR_RETURN(NameMapping names, ReadNameMapping(db, row[8].integer()));
      mapping = std::make_shared<const NameMapping>(std::move(names));
    }
    files.back().mapping = mapping;
  }
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
  if (has_own) {
    HEADRACE_RETURN_IF_ERROR(MatchFiles(
        live("SELECT data_file_id, first_row_id, last_row_id, sorted_by, run_id FROM ducklake_data_file "
             "JOIN headrace_file USING (data_file_id)"),
        files, [](const Row& row, ListedFile& file) {
          file.layout = {row[1].integer(), row[2].integer(), row[3].text(), row[4].integer()};
        }));
  }
  if (std::ranges::any_of(rows, [](const Row& row) { return !row[9].is_null(); })) {
    HEADRACE_RETURN_IF_ERROR(MatchFiles(
        live(
            "SELECT data_file_id, partition_value FROM ducklake_data_file JOIN (SELECT data_file_id, "
            "partition_key_index, partition_value FROM ducklake_file_partition_value) v USING (data_file_id)",
            "1, partition_key_index"),
        files,
        [](const Row& row, ListedFile& file) { file.partition.values.push_back(row[1].optional_text()); }));
    PartitionReader partitions(db, table);
    for (size_t i = 0; i < files.size(); ++i) {
      Partition& partition = files[i].partition;
      HEADRACE_ASSIGN_OR_RETURN(
          partition, partitions.Of(OptionalInteger(rows[i][9]).value_or(-1), std::move(partition.values)));
    }
  }
  absl::Status twice;
  HEADRACE_RETURN_IF_ERROR(MatchFiles(
      live("SELECT data_file_id, delete_file_id, path, path_is_relative, delete_count, begin_snapshot FROM "
           "ducklake_delete_file"),
      files, [&](const Row& row, ListedFile& file) {
        if (file.has_deletes())
          twice = absl::DataLossError(Printable(file.path) +
                                      " has two delete files at once; run `headrace compact`");
        file.deletes = {row[1].integer(), JoinPath(table.folder, row[2], row[3]), row[4].integer(),
                        row[5].integer()};
      }));
  HEADRACE_RETURN_IF_ERROR(twice);
  const std::string inlined = InlinedDeletesTable(table.id);
  HEADRACE_ASSIGN_OR_RETURN(const bool has_inlined, db.HasTable(inlined));
  if (has_inlined) {
    HEADRACE_RETURN_IF_ERROR(MatchFiles(db.Query("SELECT file_id, row_id, begin_snapshot FROM " + inlined +
                                                     " WHERE begin_snapshot <= ?1 AND file_id IN "
                                                     "(SELECT data_file_id FROM ducklake_data_file" +
                                                     where + ") ORDER BY 1, 2",
                                                 {snapshot, which}),
                                        files, [](const Row& row, ListedFile& file) {
                                          file.deletes.inlined.push_back(
                                              {row[1].integer(), row[2].integer()});
                                        }));
  }
  return files;
}

const ListedFile* FindFile(const std::vector<ListedFile>& files, int64_t id) {
  const auto found = std::ranges::lower_bound(files, id, {}, &ListedFile::id);
  return found == files.end() || found->id != id ? nullptr : &*found;
}

absl::StatusOr<std::optional<ListedFile>> FindDataFile(Connection& db, const Table& table, int64_t id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT path, path_is_relative, record_count FROM ducklake_data_file WHERE data_file_id = ?",
               {id}));
  if (rows.empty()) return std::nullopt;
  return ListedFile{id, JoinPath(table.folder, rows[0][0], rows[0][1]), rows[0][2].integer()};
}

absl::StatusOr<std::optional<std::string>> FindAnyDataFile(Connection& db) {
  // Take the newest file, which is the least likely to be in an older copy of the folder.
  return db.Text(
      "SELECT s.path || t.path || f.path FROM (SELECT table_id, path FROM ducklake_data_file "
      "WHERE path_is_relative ORDER BY data_file_id DESC LIMIT 1) f JOIN ducklake_table t USING (table_id) "
      "JOIN ducklake_schema s USING (schema_id) WHERE s.path_is_relative AND t.path_is_relative");
}

absl::Status MoveDataFile(Connection& db, const ListedFile& file, const std::string& name) {
  // DuckDB's cleanup takes a scheduled file off the list by its id. So the old path gets an id that no other
  // file has.
  constexpr int64_t kMovedFileIds = int64_t{1} << 61;
  HEADRACE_RETURN_IF_ERROR(ScheduleDeletion(db, kMovedFileIds + file.id, file.path));
  return db.Run("UPDATE ducklake_data_file SET path = ? WHERE data_file_id = ?", {name, file.id});
}

absl::Status ReadFileStats(Connection& db, const Table& table, int64_t column_id,
                           std::vector<ListedFile>& files) {
  return MatchFiles(
      db.Query(
          "SELECT data_file_id, coalesce(value_count, -1), coalesce(null_count, -1), min_value, max_value, "
          "contains_nan FROM ducklake_file_column_stats WHERE table_id = ? AND column_id = ?",
          {table.id, column_id}),
      files, [&](const Row& row, ListedFile& file) {
        if (file.StatsOf(column_id) != nullptr) return;
        file.stats.push_back({column_id, 0, row[1].integer(), row[2].integer(), row[3].optional_text(),
                              row[4].optional_text()});
        if (row[5].is_integer()) file.stats.back().has_nan = row[5].integer() != 0;
      });
}

absl::Status CheckReadable(Connection& db, const Table& table, int64_t snapshot) {
  const std::string live = absl::StrCat(" WHERE " HEADRACE_LIVE " AND table_id = ", table.id);
  const std::string files = "ducklake_data_file" + live;
  const std::pair<std::string_view, std::string> features[] = {
      {"encrypted files", files + " AND encryption_key IS NOT NULL"},
      {"files that are not Parquet", files + " AND lower(file_format) <> 'parquet'"},
      {"delete files that are not Parquet",
       "ducklake_delete_file" + live + " AND lower(format) <> 'parquet'"}};
  for (const auto& [feature, source] : features) {
    HEADRACE_ASSIGN_OR_RETURN(const bool used, db.Any("SELECT 1 FROM " + source + " LIMIT 1", {snapshot}));
    if (used) {
      return absl::UnimplementedError(absl::StrCat("table ", Quoted(table.name.ToString()), " has ", feature,
                                                   "; this version cannot read those, but DuckDB can"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::set<std::string>> KnownFileNames(Connection& db, const std::string& prefix) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT path FROM ducklake_data_file WHERE path LIKE ?1 UNION ALL "
               "SELECT path FROM ducklake_delete_file WHERE path LIKE ?1 UNION ALL "
               "SELECT path FROM headrace_key_index WHERE path LIKE ?1 UNION ALL "
               "SELECT name FROM headrace_version_file WHERE name LIKE ?1 AND staging_id = '' UNION ALL "
               "SELECT path FROM ducklake_files_scheduled_for_deletion WHERE path LIKE ?1",
               {"%" + prefix + "%"}));
  std::set<std::string> names;
  for (const Row& row : rows) {
    const std::string path = row[0].text();
    names.insert(path.substr(path.rfind('/') + 1));
  }
  return names;
}

}  // namespace headrace::lake
