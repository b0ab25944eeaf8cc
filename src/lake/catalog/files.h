// A table's rows in the catalog: its files, and what else may hold or hide rows.
#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// Gives the files' rows the table's next row ids, in this order.
absl::Status AppendFiles(Connection& db, NewSnapshot& snapshot, const Table& table,
                         const std::vector<DataFile>& files);

// Ends every row that earlier snapshots added, however it is stored.
absl::Status DeleteAllRows(Connection& db, NewSnapshot& snapshot, const Table& table);

struct ListedFile {
  std::string path;  // Relative to the data path, unless it starts with "/".
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t first_row_id = 0;
  std::shared_ptr<arrow::RecordBatch> inlined;  // In place of a path.
};

// By row id.
absl::StatusOr<std::vector<ListedFile>> ListFiles(Connection& db, const Table& table, int64_t snapshot);

// Unimplemented unless the rows of ListFiles are exactly the table's.
absl::Status CheckReadable(Connection& db, const Table& table, int64_t snapshot);

// The names that start with `prefix`, of all the files that any snapshot or reader may need. Reads every row.
absl::StatusOr<std::set<std::string>> KnownFileNames(Connection& db, const std::string& prefix);

}  // namespace headrace::lake
