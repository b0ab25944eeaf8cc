#include "lake/store.h"

#include "lake/catalog/files.h"

namespace headrace::lake {

Store::Store(Site site, const LakeOptions& lake_options)
    : options(lake_options),
      attach_statement(site.attach_statement),
      data_path(site.data_path),
      working_folder(site.working_folder),
      is_shared(site.is_shared),
      // Two catalogs that were given one data path must not clear away each other's loads.
      staging_path(data_path + (is_shared ? ".staging-" + site.lake_id + "/" : ".staging/")),
      storage(site.storage),
      catalog(std::move(site.connect), std::move(site.connection), site.stored_data_path, site.timeouts,
              lake_options.commit_message),
      ownership(catalog, site),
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
