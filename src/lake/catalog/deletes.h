// Deletes from data files, in the catalog.
//
// A data file has at most one delete file, ever, which says at which snapshot each row was deleted. Small
// deletes are *inlined* as rows of the catalog. DuckDB reads these right only if all are later than those in
// the delete file, so a new delete file takes in the inlined deletes. No position is stored in both ways.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

struct InlinedDelete {
  bool operator==(const InlinedDelete&) const = default;

  int64_t position = 0;
  int64_t snapshot = 0;
};

// A data file's deletes at one snapshot.
struct ListedDeletes {
  bool operator==(const ListedDeletes&) const = default;

  int64_t file_id = -1;
  std::string path;   // Of the delete file, from JoinPath. Empty if there is none.
  int64_t count = 0;  // The rows in the delete file, which may include deletes of later snapshots.
  int64_t begin_snapshot = 0;
  std::vector<InlinedDelete> inlined;
};

// A delete file that has been written. It has a column of snapshots only if `first_snapshot` and
// `last_snapshot` differ.
struct DeleteFile {
  DataFile file;
  int64_t first_snapshot = 0;
  int64_t last_snapshot = 0;
};

std::string InlinedDeletesTable(int64_t table_id);

// Creates the SQL table for this table's inlined deletes, unless it exists. Call it before InlineDeletes.
absl::Status PrepareInlinedDeletes(Connection& db, int64_t table_id);
absl::Status InlineDeletes(Connection& db, int64_t table_id, int64_t data_file_id,
                           std::span<const InlinedDelete> deletes);
absl::StatusOr<std::vector<InlinedDelete>> ReadInlinedDeletes(Connection& db, int64_t table_id,
                                                              int64_t data_file_id);
// Removes a data file's inlined deletes up to the snapshot `through`. That restates history; see
// obstruction.h.
absl::Status ForgetInlinedDeletes(Connection& db, int64_t table_id, int64_t data_file_id, int64_t through);

// All the delete files of a data file, ended ones too, oldest first. The results' `inlined` is left empty.
absl::StatusOr<std::vector<ListedDeletes>> ListDeleteFiles(Connection& db, const Table& table,
                                                           int64_t data_file_id);

// Lists the data file's new delete file in place of `earlier`, whose id is -1 if there is none, and schedules
// that for deletion. Returns the id of the new one.
absl::StatusOr<int64_t> StoreDeleteFile(Connection& db, NewSnapshot& snapshot, const Table& table,
                                        int64_t data_file_id, int64_t earlier, const DeleteFile& deletes);

// Removes a delete file from the catalog, and schedules it for deletion.
absl::Status ForgetDeleteFile(Connection& db, const Table& table, int64_t delete_file_id);

// Ends the delete files of the table's data files that have ended, or of one of them. A file with inlined
// deletes keeps its own, since DuckDB's flush would otherwise give it a second.
absl::Status EndDeleteFiles(Connection& db, int64_t table_id, std::optional<int64_t> data_file_id);

// The table's data files whose deletes should be gathered into one new delete file. That is so for those that
// break the rules above, as files of format version 1 and of other programs may; for ended ones with inlined
// deletes, which DuckDB's change feed misreads; and for those with `many_inlined` or more.
absl::StatusOr<std::vector<int64_t>> FindScatteredDeletes(Connection& db, int64_t table_id,
                                                          int64_t many_inlined);

// The paths, from JoinPath, of the table's data files whose deletes are stored twice for some snapshot: in
// two delete files, or inlined and in one.
absl::StatusOr<std::vector<std::string>> FindOverlappingDeletes(Connection& db, int64_t table_id,
                                                                const std::string& table_folder);

}  // namespace headrace::lake
