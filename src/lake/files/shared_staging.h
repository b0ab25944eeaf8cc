// Staging in a lake whose users share only the catalog and the storage.
//
// A load lives while it holds a lease, which its commit checks. Its files are copied to the table's folder
// (in a folder, linked) and stay staged as well, so any number of processes may try to commit a prepared load
// at once. Nothing is taken back from a load that may still commit.
#pragma once

#include <string>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/store.h"

namespace headrace::lake {

inline std::string StagingFolder(const Store& store, const std::string& id) {
  return store.staging_path + id + "/";
}
// What the names of a load's files start with.
inline std::string NamePrefix(const std::string& id) { return "ducklake-" + id + "-"; }

// Takes the lease of a new load, and then makes its folder.
absl::StatusOr<std::shared_ptr<Lease>> ClaimSharedStaging(Store& store, const std::string& id);

// What MoveIntoTable and SweepStaging do in a shared lake.
absl::Status CopyIntoSharedTable(Store& store, const std::string& id, const std::string& table_folder,
                                 std::span<const std::string> names, bool at_once);
absl::Status SweepSharedStaging(Store& store);

// Calls `place`, on several threads, with each file and its path under `table_folder`. Makes those paths
// durable.
absl::Status PlaceFiles(const Store& store, const std::string& table_folder,
                        std::span<const std::string> names,
                        absl::FunctionRef<absl::Status(const std::string&, const std::string&)> place);

// The load's files in `table_folder` and the folders of its partitions that the catalog does not know.
absl::StatusOr<std::vector<std::string>> UnknownFiles(Store& store, const std::string& id,
                                                      const std::string& table_folder);

}  // namespace headrace::lake
