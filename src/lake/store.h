// An open lake: what its sink, its readers and the Lake object share.
#pragma once

#include <memory>
#include <string>

#include "headrace/lake.h"
#include "lake/catalog/catalog.h"
#include "lake/catalog/label_log.h"

namespace headrace::lake {

struct Store {
  static absl::StatusOr<std::shared_ptr<Store>> Open(const std::string& location, const LakeOptions& options);

  // `folder` is absolute, and ends in "/".
  Store(const std::string& folder, const LakeOptions& lake_options);

  // Of a path that the catalog gives relative to the data path.
  std::string Absolute(const std::string& path) const {
    return path.starts_with('/') ? path : data_path + path;
  }

  const LakeOptions options;
  const std::string catalog_path;
  const std::string data_path;  // Absolute, and ends in "/".
  Catalog catalog;
  LabelLog labels;
};

}  // namespace headrace::lake
