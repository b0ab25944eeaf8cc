// Reading which tables are to be replicated, and what they look like.
#pragma once

#include <string>
#include <vector>

#include "columnar/names.h"
#include "sources/replication/connection.h"
#include "sources/replication/names.h"
#include "sources/replication/source_table.h"

namespace headrace::replication {

struct Catalog {
  // Call it in a transaction with one snapshot. It locks no table, so it does not wait for an ALTER TABLE.
  // `chosen` is empty for all tables.
  static absl::StatusOr<Catalog> Read(Connection& db, const Names& names,
                                      const std::vector<QualifiedName>& chosen);

  std::vector<SourceTable> tables;   // By their OIDs.
  std::vector<std::string> skipped;  // For each table that cannot be replicated, a sentence that says why.
  std::vector<std::string> missing;  // The chosen names that are of no table in `tables`.
};

}  // namespace headrace::replication
