// Checking the source, and keeping our publications in step with its tables.
//
// An error for something that is missing gives the statements that supply it.
#pragma once

#include <string>
#include <vector>

#include "sources/replication/catalog.h"
#include "sources/replication/connection.h"
#include "sources/replication/names.h"

namespace headrace::replication {

// Checks the server's version and settings, and the user's right to replicate.
absl::Status CheckServer(Connection& db);

// Takes a lock that lasts as long as `db`. Unavailable if another process replicates under this name.
absl::Status LockName(Connection& db, const Names& names);

// Checks that the user may read the chosen tables, and that the lake can hold them.
absl::Status CheckTables(Connection& db, const Catalog& catalog);

// Checks the user's own publication. Returns what it does not publish, such as "deletes", or empty text.
absl::StatusOr<std::string> CheckUsersPublication(Connection& db, const Names& names, const Catalog& catalog);

// Whether each chosen table is in the right one of our publications, and no other table is in either.
bool IsPublished(const Names& names, const Catalog& catalog);
// Makes that so, in one transaction. It creates the publications if they are missing.
absl::Status Publish(Connection& db, const Names& names, const Catalog& catalog);

// Returns the names of those that there were.
absl::StatusOr<std::vector<std::string>> DropPublications(Connection& db, const Names& names);

}  // namespace headrace::replication
