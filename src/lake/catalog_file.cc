#include "lake/catalog_file.h"

#include <algorithm>
#include <filesystem>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/sqlite_files.h"
#include "lake/disk.h"

namespace headrace::lake {
namespace {

enum class FileKind { kOther, kSqlite, kDuckDb };

FileKind KindOfFile(const std::string& path) {
  if (std::error_code error; !std::filesystem::is_regular_file(path, error)) return FileKind::kOther;
  const std::string header = ReadFileHeader(path);
  if (header.starts_with("SQLite format 3")) return FileKind::kSqlite;
  return header.find("DUCK") == 8 ? FileKind::kDuckDb : FileKind::kOther;
}

absl::Status DuckDbFileError(const std::string& path) {
  return absl::FailedPreconditionError(absl::StrCat(
      Printable(path),
      " is a DuckDB file, which only one process can have open, so Headrace cannot share a catalog in it. In "
      "DuckDB, attach a new lake with a sqlite: or postgres: catalog, and fill it with COPY FROM DATABASE. "
      "To start a separate lake here, name its catalog file, as in --lake ",
      Printable(FolderOf(path) + kCatalogFile)));
}

absl::StatusOr<std::string> FindCatalogIn(const std::string& folder, absl::Duration busy_timeout) {
  if (Exists(folder + kCatalogFile)) return folder + kCatalogFile;
  HEADRACE_ASSIGN_OR_RETURN(std::vector<std::string> names, ListFolder(folder));
  std::ranges::sort(names);
  std::vector<std::string> catalogs;
  std::string duckdb_file;
  for (const std::string& name : names) {
    // Skip a catalog that is being created, or whose creation was cut short.
    if (name.ends_with(".new")) continue;
    const FileKind kind = KindOfFile(folder + name);
    if (kind == FileKind::kDuckDb) duckdb_file = folder + name;
    if (kind != FileKind::kSqlite) continue;
    HEADRACE_ASSIGN_OR_RETURN(const auto db, ConnectToSqlite(folder + name, false, busy_timeout));
    HEADRACE_ASSIGN_OR_RETURN(const bool is_lake, db->HasTable("ducklake_metadata"));
    if (is_lake) catalogs.push_back(name);
  }
  if (catalogs.size() > 1) {
    return absl::FailedPreconditionError(absl::StrCat(Printable(folder), " holds several catalogs (",
                                                      Printable(absl::StrJoin(catalogs, ", ")),
                                                      "); name the file of the one that you mean"));
  }
  if (catalogs.empty() && !duckdb_file.empty()) return DuckDbFileError(duckdb_file);
  return folder + (catalogs.empty() ? kCatalogFile : catalogs[0]);
}

}  // namespace

absl::StatusOr<std::string> AbsoluteFolder(const std::string& path) {
  std::error_code error;
  std::filesystem::path folder = std::filesystem::absolute(path, error);
  if (!error) folder = std::filesystem::weakly_canonical(folder, error);
  if (error) return absl::InternalError(absl::StrCat("cannot find ", Printable(path), ": ", error.message()));
  return (folder / "").string();
}

std::string FolderOf(const std::string& file) { return file.substr(0, file.rfind('/') + 1); }

absl::StatusOr<std::string> FindCatalogFile(const std::string& location, absl::Duration busy_timeout) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string folder, AbsoluteFolder(location));
  std::string file = folder.substr(0, folder.size() - 1);
  const bool is_file = !Exists(folder) && (Exists(file) || location.ends_with(".sqlite"));
  if (!is_file) return FindCatalogIn(folder, busy_timeout);
  if (!Exists(file)) return file;
  const FileKind kind = KindOfFile(file);
  if (kind == FileKind::kSqlite) return file;
  if (kind == FileKind::kDuckDb) return DuckDbFileError(file);
  return absl::FailedPreconditionError(Printable(location) +
                                       " is neither a lake's folder nor a SQLite catalog that can be read");
}

std::string DefaultDataPath(const std::string& catalog_file) {
  const std::string folder = FolderOf(catalog_file);
  // CATALOG.files/ is DuckDB's default, which lets several catalogs share a folder.
  return catalog_file == folder + kCatalogFile ? folder + kDataFolder : catalog_file + ".files/";
}

std::string FindDataFolder(const std::string& catalog_folder, const std::string& stored,
                           const std::function<bool(const std::string&)>& holds_lake) {
  const auto absolute = [](const std::string& path) { return AbsoluteFolder(path).value_or(""); };
  // The candidates if nothing has moved. DuckDB most likely ran in the catalog's folder, or in one above it.
  std::vector<std::string> in_place;
  for (std::string above = catalog_folder; !stored.starts_with('/') && !above.empty();) {
    in_place.push_back(absolute(above + stored));
    above = FolderOf(above.substr(0, above.size() - 1));
  }
  in_place.push_back(absolute(stored));
  // The candidates if the folder with both catalog and data has moved: each tail of the path, below the
  // catalog's folder.
  std::vector<std::string> moved;
  for (size_t slash = stored.find('/'); !catalog_folder.empty() && slash != std::string::npos;
       slash = stored.find('/', slash + 1)) {
    const std::string below = absolute(catalog_folder + stored.substr(slash + 1));
    if (below.starts_with(catalog_folder)) moved.push_back(below);
  }

  // A copy uses its own files, even while the original's are there too.
  for (const auto* folders : {&moved, &in_place}) {
    if (const auto found = std::ranges::find_if(*folders, holds_lake); found != folders->end()) return *found;
  }
  // The lake has no files yet.
  if (const auto found = std::ranges::find_if(in_place, Exists); found != in_place.end()) return *found;
  if (stored.starts_with('/')) return in_place.back();
  if (catalog_folder.empty()) return "";
  return in_place.back().starts_with(catalog_folder) ? in_place.back() : in_place.front();
}

}  // namespace headrace::lake
