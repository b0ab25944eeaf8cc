// A lake's catalog and files, as one process reads and writes them.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"
#include "lake/catalog/catalog.h"
#include "lake/catalog/label_log.h"
#include "lake/catalog/leases.h"
#include "lake/ownership.h"
#include "lake/storage/storage.h"

namespace headrace::lake {

struct ListedFile;

struct Store {
  Store(Site site, const LakeOptions& lake_options);

  // The absolute form of a path from JoinPath.
  std::string Absolute(const std::string& path) const;
  // Makes a file readable: its paths absolute, and its storage known.
  void Locate(ListedFile& file) const;

  const LakeOptions options;
  const std::string attach_statement;
  const std::string data_path;  // This and the next are as in Site.
  const std::string working_folder;
  // Whether its users may be on machines that share no locks on files: all but a SQLite lake with local
  // files.
  const bool is_shared;
  const std::string staging_path;
  const std::shared_ptr<const FileStore> storage;
  Catalog catalog;
  Ownership ownership;
  Leases leases;
  LabelLog labels;
};

}  // namespace headrace::lake
