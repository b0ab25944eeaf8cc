// Tables with a primary key in the catalog: the key, the versions that wait to be published, and the stored
// indexes. All but ReadPrimaryKey need Headrace's own tables.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lake/catalog/tables.h"

namespace headrace::lake {

absl::StatusOr<std::optional<PrimaryKey>> ReadPrimaryKey(Connection& db, int64_t table_id);

// Stores the key of a table that `snapshot` creates.
absl::Status StorePrimaryKey(Connection& db, const NewSnapshot& snapshot, int64_t table_id,
                             const PrimaryKey& key);

// FailedPrecondition if another program has dropped or retyped a column of the key.
absl::Status CheckKeyColumns(const Table& table);

// A table's commits are numbered from 1, and become visible in that order.
struct KeyProgress {
  int64_t waiting() const { return committed - published; }

  int64_t committed = 0;
  int64_t published = 0;
};
absl::StatusOr<KeyProgress> ReadKeyProgress(Connection& db, int64_t table_id);

// A file with rows of a version. There are two kinds:
// - A Parquet file, which stays in its load's staging until it has been published.
// - A file with the version's `packed` bytes. It has no staging, and its name is a path as in ListedFile.
//   After the publish it is scheduled for deletion, like a replaced data file.
struct VersionFile {
  bool is_packed() const { return staging_id.empty(); }

  std::string staging_id;
  std::string name;
  int64_t rows = 0;
};

// One commit. Its rows have the ChangeColumns of their time, in source order.
struct Version {
  // Whether the rows are an Arrow stream, in the catalog or in a file. Both count against the `max_bytes` of
  // ReadVersions.
  bool is_packed() const { return files.empty() || files[0].is_packed(); }

  int64_t number = 0;
  bool replace = false;
  int64_t loads = 0;
  int64_t rows = 0;
  int64_t label_row = 0;  // The row of the label log that has this commit's labels.
  std::string packed;     // The rows, as an Arrow stream. Stored only if there are no files.
  std::vector<VersionFile> files;
  std::optional<int64_t> checksum;  // Of the packed rows, wherever they are. Format version 1 had none.
  bool superseded = false;          // A later version replaces the table, so these rows need not be read.
  bool is_partial = false;          // Its rows may have the KeptSetColumn.
  std::vector<LoadNote> notes;      // Only as it is read back.
};

// FailedPrecondition if the table has foreign rows (see foreign_rows.h), unless a version that waits replaces
// them.
absl::Status CheckKeysAreUnique(Connection& db, const Table& table);

// Takes the table's next version number, and returns the progress with it. Checks the same, unless this
// version replaces the rows.
absl::StatusOr<KeyProgress> TakeVersion(Connection& db, const Table& table, bool replace);
// Stores the version with `number`, `label_row` and `notes`. Its own fields of those names are ignored.
absl::Status StoreVersion(Connection& db, int64_t table_id, const Version& version, int64_t number,
                          int64_t label_row, const std::vector<LoadNote>& notes);

// The oldest versions that wait, with up to `max_bytes` of packed rows, but at least one if any waits. If
// some replace the table, the result reaches at least to the newest of those, and the versions before it are
// marked as superseded.
absl::StatusOr<std::vector<Version>> ReadVersions(Connection& db, int64_t table_id, int64_t max_bytes);

// One version, for a check of its rows. Unset if it has been published.
absl::StatusOr<std::optional<Version>> FindVersion(Connection& db, int64_t table_id, int64_t number);

// Records that the versions up to `last` are visible.
absl::Status NotePublished(Connection& db, int64_t table_id, int64_t last);

// Removes a dropped table's key, versions and deleted keys.
absl::Status ForgetPrimaryKey(Connection& db, int64_t table_id);

// The tables that have a version which committed at `since` or earlier and still waits.
absl::StatusOr<std::vector<int64_t>> TablesWaitingSince(Connection& db, absl::Time since);

// Text that changes whenever the table's files, columns or row ids do, whichever program changes them.
absl::StatusOr<std::string> ReadTableMark(Connection& db, int64_t table_id);

struct StoredIndex {
  std::string path;  // As in ListedFile. Empty if there is none.
  int64_t bytes = 0;
};

// By the id of their data file.
absl::StatusOr<std::map<int64_t, StoredIndex>> ListIndexes(Connection& db, int64_t table_id);
absl::Status InsertIndex(Connection& db, int64_t table_id, int64_t data_file_id, const StoredIndex& index);

// Schedule for deletion the index of one file, or those of all files that have ended. Only publishing reads
// them, and it needs no earlier snapshot.
absl::Status ForgetIndex(Connection& db, int64_t data_file_id);
absl::Status ForgetEndedIndexes(Connection& db);

}  // namespace headrace::lake
