// Finding a lake's catalog and its files from what the user has named, and creating them if need be.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"
#include "lake/catalog/catalog.h"
#include "lake/storage/storage.h"

namespace headrace::lake {

struct Site {
  static absl::StatusOr<Site> Open(const std::string& location, const LakeOptions& options);

  Catalog::Connector connect;
  std::unique_ptr<Connection> connection;
  CatalogTimeouts timeouts;
  std::string catalog_file;  // Absolute. Empty for PostgreSQL.
  std::string attach_statement;
  std::string lake_id;    // The UUID of its first schema, which copies share.
  std::string data_path;  // Absolute, and ends in "/".
  DataPathChange stored_data_path;
  // Our best knowledge of where DuckDB runs, for the paths that it has stored relative to that. Ends in "/".
  std::string working_folder;
  bool is_shared = false;  // As in Store.
  std::shared_ptr<const FileStore> storage;
};

}  // namespace headrace::lake
