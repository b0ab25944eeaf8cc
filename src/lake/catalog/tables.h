// Schemas and tables in the catalog.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/snapshot.h"
#include "lake/schema/column.h"
#include "lake/schema/partitioning.h"
#include "lake/schema/primary_key.h"
#include "lake/schema/sort_order.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// A table at one snapshot.
struct Table {
  int64_t id = 0;
  TableName name;
  std::string folder;  // From JoinPath. Ends in "/", unless it is empty.
  Columns columns;
  TableOptions options;
  SortExpressions sort;
  std::optional<PrimaryKey> key;
  Partitioning partitioning;  // With a key, see WithTablets.
  int64_t partition_id = -1;
};

absl::StatusOr<std::optional<Table>> FindTable(Connection& db, const TableName& name, int64_t snapshot);
// Like FindTable at the newest snapshot, but it reads no columns.
absl::StatusOr<std::optional<int64_t>> FindTableId(Connection& db, const TableName& name);
// Unset if the table is not there at the snapshot.
absl::StatusOr<std::optional<TableName>> FindTableName(Connection& db, int64_t id,
                                                       int64_t snapshot = kNewestSnapshot);
absl::StatusOr<std::optional<Table>> FindTableById(Connection& db, int64_t id, int64_t snapshot);

// Like FindTable, but NotFound if there is none. An unset snapshot means the newest.
absl::StatusOr<Table> GetTable(Connection& db, const TableName& name,
                               std::optional<int64_t> snapshot = std::nullopt);

absl::StatusOr<Columns> ReadColumns(Connection& db, int64_t table_id, int64_t snapshot);

// The id of the last column that the table has ever had.
absl::StatusOr<int64_t> LastColumnId(Connection& db, int64_t table_id);
// The snapshots that changed its columns, rising.
absl::StatusOr<std::vector<int64_t>> ListColumnChanges(Connection& db, int64_t table_id);

absl::Status InsertColumns(Connection& db, int64_t snapshot, int64_t table_id, const Columns& columns,
                           const Value& parent = {});

// Table::folder by id, for dropped tables too.
absl::StatusOr<std::map<int64_t, std::string>> AllTableFolders(Connection& db);

// Records that the table's columns have a new version in this snapshot, and returns it.
absl::StatusOr<int64_t> NoteSchemaVersion(Connection& db, NewSnapshot& snapshot, int64_t table_id);

// The options that a new table of this name would inherit.
absl::StatusOr<TableOptions> InheritedOptions(Connection& db, const TableName& name, int64_t snapshot);

// Unimplemented if files that we add would break a promise that the table makes to its readers.
absl::Status CheckWritable(const Table& table);
absl::Status CheckNotEncrypted(const TableOptions& options);

// The conflict to return when another writer has changed the rows that a rewrite or a publish has read.
absl::Status RowsChanged();

// Returns its id.
absl::StatusOr<int64_t> CreateSchema(Connection& db, NewSnapshot& snapshot, const std::string& name);

// Creates the schema too if it is missing.
absl::StatusOr<Table> CreateTable(Connection& db, NewSnapshot& snapshot, const TableName& name,
                                  const Columns& columns, const TableOptions& options);

// Within its schema.
absl::Status RenameTable(Connection& db, NewSnapshot& snapshot, const Table& table, const std::string& name);

absl::Status DropTable(Connection& db, NewSnapshot& snapshot, const Table& table);

// Resolves a path from the catalog against the folder `base`. The result is relative to the data path, unless
// the catalog marks the path as not relative. Then it starts with "/", with a scheme, or with
// kWorkingFolderMark if it is relative to where DuckDB was run.
std::string JoinPath(const std::string& base, const Value& path, const Value& is_relative);
inline constexpr std::string_view kWorkingFolderMark = "./";

// Whether such a path is relative to the data path.
bool IsInDataPath(const std::string& path);
// Whether the path is in the data path, and does not leave it by "..". In a copied lake, any other path may
// name a file of the original.
bool IsInsideLake(const std::string& path);

}  // namespace headrace::lake
