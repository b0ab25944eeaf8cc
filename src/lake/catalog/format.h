// The catalog's tables, and their versions.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// Runs statements that are written for PostgreSQL, with four placeholders:
// - {id} is an integer of a primary key. In SQLite, a key of one INTEGER is the table's own order, so a
//   commit writes no index page for it.
// - {clustered} has SQLite keep a table in the order of a key of several columns.
// - {bytes} is text that may hold any byte.
// - {caseless table_name} is that column as HasNameSql compares it.
absl::Status RunDdl(Connection& db, std::string_view statements);

// Fills an empty database with a lake that has the schema `main` and no table.
absl::Status CreateCatalog(Connection& db, const std::string& data_path);

// The same for a new SQLite file, which the caller then renames. `has_no_owner` stores an empty
// kOwnerSetting.
absl::Status WriteSqliteCatalog(const std::string& path, const std::string& data_path, bool has_no_owner);

// For PostgreSQL: the schema that has the catalog's tables.
absl::StatusOr<std::string> CurrentSchema(Connection& db);

// Refuses a catalog of a version that we cannot read. Returns the data path that it names.
absl::StatusOr<std::string> CheckCatalog(Connection& db);

// False until Headrace has written to the lake.
absl::StatusOr<bool> HasOwnTables(Connection& db);
// Whether it has those of the present format version. A reader may see an older one, which a writer migrates.
absl::StatusOr<bool> IsMigrated(Connection& db);

// The catalog's data_path when the lake was opened, and what it should be. They differ if the lake has moved.
struct DataPathChange {
  std::string found;
  std::string right;
};

// Adds Headrace's tables if they are missing, migrates them if they are old, and corrects the data path.
absl::Status PrepareForWriting(Connection& db, const DataPathChange& data_path);

// The rows of headrace_metadata. Unset if there is none with this key.
inline constexpr char kOwnerSetting[] = "owner";
absl::StatusOr<std::optional<std::string>> OwnSetting(Connection& db, const char* key);
absl::Status StoreOwnSetting(Connection& db, const char* key, const std::string& value);

// One of DuckLake's options for the whole lake. Empty if it is not set.
absl::StatusOr<std::string> LakeSetting(Connection& db, const char* key);

// The UUID of the lake's first schema.
absl::StatusOr<std::string> ReadLakeId(Connection& db);

// For PostgreSQL. Differs between a catalog and a restored dump of it, wherever that was restored.
absl::StatusOr<std::string> DatabaseIdentity(Connection& db);

// Makes a write whose value nobody reads. Once it has committed, no earlier commit of unknown outcome can
// still take effect.
absl::Status WriteFence(Connection& db);

// Stores the writer's commit `number` in the transaction. If the answer to COMMIT is lost, LastMarkedCommit
// tells whether it committed. With `tidy`, also removes the marks of writers that have not committed for a
// week.
absl::Status MarkCommit(Connection& db, int64_t writer, int64_t number, bool tidy);
absl::StatusOr<int64_t> LastMarkedCommit(Connection& db, int64_t writer);

}  // namespace headrace::lake
