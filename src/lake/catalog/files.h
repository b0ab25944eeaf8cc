// A table's rows in the catalog: its files, and what else may hold or hide rows.
#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

class FileStore;

// Gives the files' rows the table's next row ids, in this order.
absl::Status AppendFiles(Connection& db, NewSnapshot& snapshot, const Table& table,
                         const std::vector<DataFile>& files);

// Ends every row that earlier snapshots added, however it is stored.
absl::Status DeleteAllRows(Connection& db, NewSnapshot& snapshot, const Table& table);

// The sorted_by of a file whose order is not known.
inline constexpr char kUnknownOrder[] = "?";

// What Headrace knows of the rows of a file that it wrote.
struct RowLayout {
  int64_t first_row_id = 0;  // The lowest, and the highest.
  int64_t last_row_id = 0;
  std::string sorted_by;  // As in DataFile.
  int64_t run_id = 0;     // Shared by files that one sort wrote, whose rows follow each other in that order.
};

struct FilePlacement {
  int64_t begin_snapshot = 0;
  std::optional<int64_t> partial_max;   // Set if rows carry their snapshots: the highest of those.
  std::optional<int64_t> row_id_start;  // Set if row ids count up from it.
};

// Lists a file, without changing the table's bounds or row ids.
absl::Status InsertDataFile(Connection& db, int64_t id, int64_t table_id, const DataFile& file,
                            const FilePlacement& placement, const RowLayout& layout);

// Of the placement, only the snapshots count.
absl::Status InsertDeleteFile(Connection& db, int64_t id, int64_t table_id, int64_t data_file_id,
                              const DataFile& file, const FilePlacement& placement);

// Removes all that the catalog has on a data file but its delete files, and schedules it for deletion. `path`
// is as in ListedFile.
absl::Status ForgetDataFile(Connection& db, int64_t id, const std::string& path);
absl::Status ScheduleDeletion(Connection& db, int64_t id, const std::string& path);

struct ListedDeletes {
  bool operator==(const ListedDeletes&) const = default;

  int64_t file_id = -1;
  std::string path;              // Of the delete file. Empty if there is none.
  int64_t count = 0;             // In that file, perhaps with some of later snapshots.
  std::vector<int64_t> inlined;  // Positions.
};

struct ListedFile {
  // A load that is sorted gets its row ids afterwards.
  bool has_rising_row_ids() const {
    return layout &&
           (layout->sorted_by.empty() || (layout->sorted_by != kUnknownOrder && placement.row_id_start));
  }
  bool has_deletes() const { return !deletes.path.empty() || !deletes.inlined.empty(); }

  int64_t id = 0;
  std::string path;  // Relative to the data path, unless it starts with "/".
  int64_t rows = 0;
  int64_t bytes = 0;
  FilePlacement placement;
  std::optional<RowLayout> layout;
  ListedDeletes deletes;
  std::optional<ColumnStats> stats;  // Of the column that was asked for. A count is -1 if it is not known.
  std::shared_ptr<const FileStore> storage;  // Set by Store::Locate.
  std::optional<int> tablet;  // Unset without a primary key, or if another program did not keep to it.
};

// By id.
absl::StatusOr<std::vector<ListedFile>> ListFiles(Connection& db, const Table& table, int64_t snapshot);

// Sets `stats` of each.
absl::Status ReadFileStats(Connection& db, const Table& table, int64_t column_id,
                           std::vector<ListedFile>& files);

// Unimplemented if the snapshot has files that we cannot read.
absl::Status CheckReadable(Connection& db, const Table& table, int64_t snapshot);

// The names that start with `prefix`, of all the files that any snapshot or reader may need. Reads every row.
absl::StatusOr<std::set<std::string>> KnownFileNames(Connection& db, const std::string& prefix);

}  // namespace headrace::lake
