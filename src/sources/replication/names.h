// What one replication's parts are called, in the source and in the lake.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "headrace/replicate.h"

namespace headrace::replication {

struct Names {
  // `database` is the source's, and gives the default name.
  static absl::StatusOr<Names> For(const ReplicationOptions& options, const std::string& database);

  std::string name;
  std::string position;  // In the lake.
  std::string slot;
  bool owns_slot = true;
  std::string publication;
  // For tables without a replica identity. PostgreSQL refuses their updates and deletes if they are in a
  // publication that has those. Empty with the user's publication.
  std::string inserts_publication;

  bool owns_publication() const { return !inserts_publication.empty(); }
};

}  // namespace headrace::replication
