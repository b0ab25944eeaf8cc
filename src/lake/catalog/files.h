// A table's rows in the catalog: its files, and what else may hold or hide rows.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/deletes.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

class FileStore;

// Ends every row that earlier snapshots added, however it is stored.
absl::Status DeleteAllRows(Connection& db, NewSnapshot& snapshot, const Table& table);

// The same for the inlined rows alone.
absl::Status EndAllInlinedRows(Connection& db, NewSnapshot& snapshot, const Table& table);

// The sorted_by of a file whose order is not known.
inline constexpr char kUnknownOrder[] = "?";

// What Headrace knows of the rows of a file that it wrote.
struct RowLayout {
  int64_t first_row_id = 0;  // The lowest and the highest row id in the file.
  int64_t last_row_id = 0;
  std::string sorted_by;  // As in DataFile.
  int64_t run_id = 0;     // Shared by files that one sort wrote, whose rows follow each other in that order.
};

struct FilePlacement {
  int64_t begin_snapshot = 0;
  std::optional<int64_t> partial_max;   // If the file has a column of snapshots, the highest of them.
  std::optional<int64_t> row_id_start;  // Set if row ids count up from it.
};

// Lists a file, without changing the table's bounds or row ids. If the table has been partitioned anew since
// the file was written, it is of no partition.
absl::Status InsertDataFile(Connection& db, int64_t id, const Table& table, const DataFile& file,
                            const FilePlacement& placement, const RowLayout& layout);

// Lists the file `source_id` once more from `snapshot` on, under a new id and the path `name` in its table.
absl::Status RelistDataFile(Connection& db, int64_t source_id, int64_t id, const std::string& name,
                            int64_t snapshot);

// Ends a data file, and with it its delete file.
absl::Status EndDataFile(Connection& db, int64_t table_id, int64_t id, int64_t end_snapshot);

// Removes all that the catalog has on a data file but its delete files, and schedules it for deletion. `path`
// is as in ListedFile.
absl::Status ForgetDataFile(Connection& db, int64_t id, const std::string& path);
absl::Status ScheduleDeletion(Connection& db, int64_t id, const std::string& path);

// How the columns of a file without field ids, as from ducklake_add_data_files, meet those of its table.
struct MappedName {
  std::string name;  // In the file.
  int64_t field_id = 0;
  bool is_partition = false;  // The file lacks this column. Its value is in the path, as NAME=VALUE/.
  std::vector<MappedName> children;
};
using NameMapping = std::vector<MappedName>;

struct ListedFile {
  // A sorted file qualifies if it has a `row_id_start`: a load is sorted first, and gets its row ids
  // afterwards.
  bool has_rising_row_ids() const {
    return layout &&
           (layout->sorted_by.empty() || (layout->sorted_by != kUnknownOrder && placement.row_id_start));
  }
  int64_t newest_snapshot() const { return placement.partial_max.value_or(placement.begin_snapshot); }
  // Null if the catalog has none for the column, or ReadFileStats has not been asked for it.
  const ColumnStats* StatsOf(int64_t column_id) const {
    const auto found = std::ranges::find(stats, column_id, &ColumnStats::column_id);
    return found == stats.end() ? nullptr : &*found;
  }
  bool has_deletes() const { return !deletes.path.empty() || !deletes.inlined.empty(); }

  int64_t id = 0;
  std::string path;  // From JoinPath.
  int64_t rows = 0;
  int64_t bytes = 0;
  FilePlacement placement;
  std::optional<RowLayout> layout;
  ListedDeletes deletes;
  std::vector<ColumnStats> stats;              // From ReadFileStats. A count is -1 if it is not known.
  std::shared_ptr<const FileStore> storage;    // Set by Store::Locate.
  Partition partition;                         // It may be of an earlier partitioning than the table's.
  std::shared_ptr<const NameMapping> mapping;  // Null if the file has field ids.
};

// The table's data files at `snapshot`, ordered by id. With `only`, just those of them with these ids.
absl::StatusOr<std::vector<ListedFile>> ListFiles(Connection& db, const Table& table, int64_t snapshot,
                                                  std::span<const int64_t> only = {});

// The file with this id in such a list, or null.
const ListedFile* FindFile(const std::vector<ListedFile>& files, int64_t id);

// The path and the row count of any data file of the table, ended or not. Unset if it has left the catalog.
absl::StatusOr<std::optional<ListedFile>> FindDataFile(Connection& db, const Table& table, int64_t id);

// The path of some data file that lies under the data path, if the lake has one.
absl::StatusOr<std::optional<std::string>> FindAnyDataFile(Connection& db);

// Gives a data file the new path `name`, from its table's folder on, and schedules the old one for deletion.
absl::Status MoveDataFile(Connection& db, const ListedFile& file, const std::string& name);

// Adds those of the column to each file's `stats`.
absl::Status ReadFileStats(Connection& db, const Table& table, int64_t column_id,
                           std::vector<ListedFile>& files);

// Unimplemented if the snapshot has files that we cannot read.
absl::Status CheckReadable(Connection& db, const Table& table, int64_t snapshot);

// The names that start with `prefix`, of all the files that any snapshot or reader may need. Reads every row.
absl::StatusOr<std::set<std::string>> KnownFileNames(Connection& db, const std::string& prefix);

}  // namespace headrace::lake
