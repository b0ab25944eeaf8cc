// Where the two halves of a lake with a SQLite catalog lie on the disk. Paths are absolute, and those of
// folders end in "/".
#pragma once

#include <functional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace headrace::lake {

inline constexpr char kCatalogFile[] = "catalog.sqlite";
inline constexpr char kDataFolder[] = "data/";

// With links resolved. It need not be there.
absl::StatusOr<std::string> AbsoluteFolder(const std::string& path);
std::string FolderOf(const std::string& file);

// The catalog that `location` names: that file, or the one in that folder. If there is none, the path that a
// new one should get. Refuses a folder with several, and one of DuckDB's own files.
absl::StatusOr<std::string> FindCatalogFile(const std::string& location, absl::Duration busy_timeout);

// Where a new catalog keeps its files, unless the user says otherwise.
std::string DefaultDataPath(const std::string& catalog_file);

// The folder that the catalog's `data_path` means today. That may be relative to wherever DuckDB was run, or
// the lake may have been moved or copied since. `holds_lake` tells whether a folder has files of this lake.
// `catalog_folder` is empty for PostgreSQL. The result is empty if there is no telling.
std::string FindDataFolder(const std::string& catalog_folder, const std::string& stored,
                           const std::function<bool(const std::string&)>& holds_lake);

}  // namespace headrace::lake
