#include "lake/store.h"

#include <filesystem>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/format.h"
#include "lake/disk.h"

namespace headrace::lake {
namespace {

constexpr char kCatalogFile[] = "catalog.sqlite";
constexpr char kDataFolder[] = "data/";

absl::StatusOr<std::string> AbsoluteFolder(const std::string& location) {
  std::error_code error;
  const std::filesystem::path path = std::filesystem::canonical(location, error);
  if (error)
    return absl::InternalError(absl::StrCat("cannot find ", Printable(location), ": ", error.message()));
  return (path / "").string();
}

absl::Status WriteEmptyCatalog(const std::string& path, const std::string& data_path) {
  HEADRACE_ASSIGN_OR_RETURN(const auto db, ConnectToSqlite(path, true, absl::ZeroDuration()));
  HEADRACE_RETURN_IF_ERROR(
      db->Run("PRAGMA journal_mode = MEMORY"));  // A draft that is cut short is thrown away.
  HEADRACE_RETURN_IF_ERROR(db->Run("BEGIN"));
  HEADRACE_RETURN_IF_ERROR(CreateCatalog(*db, data_path));
  HEADRACE_RETURN_IF_ERROR(db->Run("COMMIT"));
  // Last, so that all of the catalog is in the one file that is then renamed.
  return db->Run("PRAGMA journal_mode = WAL");
}

// The catalog gets its name only once it is complete, so no other process and no crash ever shows half of
// one.
absl::Status CreateLake(const std::string& location) {
  HEADRACE_RETURN_IF_ERROR(MakeFolders(location));
  HEADRACE_ASSIGN_OR_RETURN(Handle lock, Handle::OpenFolder(location));
  HEADRACE_RETURN_IF_ERROR(lock.Lock(Handle::Mode::kExclusive));
  HEADRACE_ASSIGN_OR_RETURN(const std::string folder, AbsoluteFolder(location));
  const std::string catalog = folder + kCatalogFile;
  if (Exists(catalog)) return absl::OkStatus();
  const std::string draft = catalog + ".new";
  for (const char* suffix : {"", "-journal", "-wal", "-shm"})
    HEADRACE_RETURN_IF_ERROR(Remove(draft + suffix));
  HEADRACE_RETURN_IF_ERROR(MakeFolders(folder + kDataFolder));
  HEADRACE_RETURN_IF_ERROR(WriteEmptyCatalog(draft, folder + kDataFolder));
  HEADRACE_RETURN_IF_ERROR(Rename(draft, catalog));
  return lock.Sync();
}

// A catalog that names another folder called data/ has been copied or moved, and so uses its own.
absl::Status CheckLake(Connection& db, const std::string& data_path) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string stored, CheckCatalog(db));
  HEADRACE_ASSIGN_OR_RETURN(const bool has_files, db.Any("SELECT 1 FROM ducklake_data_file LIMIT 1", {}));
  const bool moved =
      ("/" + stored).ends_with(absl::StrCat("/", kDataFolder)) && stored.find("://") == std::string::npos;
  if (moved && (!has_files || Exists(data_path))) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("its files must be in ", Printable(data_path), ", which ",
                   moved ? "is missing" : "is not its data_path " + Quoted(stored)));
}

}  // namespace

Store::Store(const std::string& folder, const LakeOptions& lake_options)
    : options(lake_options),
      catalog_path(folder + kCatalogFile),
      data_path(folder + kDataFolder),
      catalog([path = catalog_path,
               timeout = lake_options.busy_timeout] { return ConnectToSqlite(path, false, timeout); },
              data_path) {}

absl::StatusOr<std::shared_ptr<Store>> Store::Open(const std::string& location, const LakeOptions& options) {
  if (location.empty() || location.find('\0') != std::string::npos ||
      location.find("://") != std::string::npos) {
    return absl::InvalidArgumentError("a lake is a local folder, which " + Quoted(location) + " is not");
  }
  if (!Exists(location + "/" + kCatalogFile)) {
    if (!options.create_if_missing) {
      return absl::NotFoundError(
          absl::StrCat("there is no lake at ", Printable(location), " (no ", kCatalogFile, ")"));
    }
    HEADRACE_RETURN_IF_ERROR(CreateLake(location));
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string folder, AbsoluteFolder(location));
  auto store = std::make_shared<Store>(folder, options);
  const absl::Status status =
      store->catalog.Read([&](Connection& db) { return CheckLake(db, store->data_path); });
  if (!status.ok()) return Annotate(status, "cannot open the lake " + Printable(location));
  return store;
}

}  // namespace headrace::lake
