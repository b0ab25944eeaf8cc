// The catalog's tables, and their versions.
#pragma once

#include <string>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// Fills an empty database with a lake that has the schema `main` and no table.
absl::Status CreateCatalog(Connection& db, const std::string& data_path);

// Refuses a catalog of another version. Returns the data path that it names.
absl::StatusOr<std::string> CheckCatalog(Connection& db);

// False until Headrace has written to the lake.
absl::StatusOr<bool> HasOwnTables(Connection& db);

// Adds Headrace's tables if they are missing, and points the catalog of a lake that has moved at `data_path`.
absl::Status PrepareForWriting(Connection& db, const std::string& data_path);

// A write without meaning. Once it has committed, no earlier commit of unknown outcome can still take effect.
absl::Status WriteFence(Connection& db);

// Leaves a mark in the transaction, by which its writer can learn whether it committed. With `tidy`, it also
// removes those of writers that have long been silent.
absl::Status MarkCommit(Connection& db, int64_t writer, int64_t number, bool tidy);
absl::StatusOr<int64_t> LastMarkedCommit(Connection& db, int64_t writer);

}  // namespace headrace::lake
