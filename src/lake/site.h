// Finding a lake's catalog and its files from what the user has named, and creating them if need be.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"
#include "lake/catalog/catalog.h"
#include "lake/storage/storage.h"

namespace headrace::lake {

// Where a lake is. This does not change while the lake is open.
struct Site {
  std::string catalog_file;  // Absolute. Empty for PostgreSQL.
  std::string attach_statement;
  std::string lake_id;    // The UUID of its first schema, which copies share.
  std::string data_path;  // Absolute, and ends in "/".
  // Our best knowledge of where DuckDB runs, for the paths that it has stored relative to that. Ends in "/".
  std::string working_folder;
  // Whether its users may be on machines that share no locks on files: all but a SQLite lake with local
  // files.
  bool is_shared = false;
  std::shared_ptr<const FileStore> storage;
};

// A Site, with what it takes to make its Catalog.
struct ConnectedSite : Site {
  static absl::StatusOr<ConnectedSite> Open(const std::string& location, const LakeOptions& options);

  Catalog::Connector connect;
  std::unique_ptr<Connection> connection;
  CatalogTimeouts timeouts;
  DataPathChange stored_data_path;
};

}  // namespace headrace::lake
