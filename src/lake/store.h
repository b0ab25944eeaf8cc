// A lake's catalog and files, as one process reads and writes them.
#pragma once

#include <string>

#include "headrace/lake.h"
#include "lake/catalog/catalog.h"
#include "lake/catalog/label_log.h"
#include "lake/catalog/leases.h"
#include "lake/ownership.h"
#include "lake/site.h"

namespace headrace::lake {

struct ListedFile;

struct Store : Site {
  Store(ConnectedSite site, const LakeOptions& lake_options);

  // The absolute form of a path from JoinPath.
  std::string Absolute(const std::string& path) const;
  // Makes a file readable: its paths absolute, and its storage known.
  void Locate(ListedFile& file) const;

  const LakeOptions options;
  const std::string staging_path;
  Catalog catalog;
  Ownership ownership;
  Leases leases;
  LabelLog labels;
};

}  // namespace headrace::lake
