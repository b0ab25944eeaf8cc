#include "lake/store.h"

#include "lake/catalog/files.h"

namespace headrace::lake {

Store::Store(ConnectedSite site, const LakeOptions& lake_options)
    : Site(site),
      options(lake_options),
      // Two catalogs that were given one data path must not clear away each other's loads.
      staging_path(data_path + (is_shared ? ".staging-" + lake_id + "/" : ".staging/")),
      catalog(std::move(site.connect), std::move(site.connection), site.stored_data_path, site.timeouts,
              lake_options.commit_message),
      ownership(catalog, *this),
      leases(catalog, lake_options.lease) {
  catalog.GuardWrites([this] { return ownership.CheckForWriting(); });
}

std::string Store::Absolute(const std::string& path) const {
  if (IsInDataPath(path)) return data_path + path;
  return path.starts_with(kWorkingFolderMark) ? working_folder + path.substr(kWorkingFolderMark.size())
                                              : path;
}

void Store::Locate(ListedFile& file) const {
  file.path = Absolute(file.path);
  if (!file.deletes.path.empty()) file.deletes.path = Absolute(file.deletes.path);
  file.storage = storage;
}

}  // namespace headrace::lake
