#include "lake/site.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "io/s3.h"
#include "lake/catalog/files.h"
#include "lake/catalog/format.h"
#include "lake/catalog_file.h"
#include "lake/disk.h"
#include "lake/ownership.h"
#include "postgres/address.h"

namespace headrace::lake {
namespace {

CatalogTimeouts TimeoutsOf(const LakeOptions& options) {
  return {options.busy_timeout, std::max(options.lease, absl::Seconds(1))};
}

std::string SqlText(const std::string& text) { return "'" + absl::StrReplaceAll(text, {{"'", "''"}}) + "'"; }

// Returns the data path in the form that the catalog stores. Empty stays empty.
absl::StatusOr<std::string> NormalDataPath(const std::string& path) {
  if (path.empty()) return path;
  if (IsOnS3(path)) {
    HEADRACE_RETURN_IF_ERROR(CheckS3Path(path));
    return absl::StrCat(kS3Scheme, S3Key(path), "/");
  }
  if (const size_t end = path.find("://"); end != std::string::npos || absl::StrContains(path, '\0')) {
    return absl::InvalidArgumentError(
        "a data path is a folder or s3://BUCKET/PREFIX, and cannot start with " +
        Quoted(path.substr(0, end)));
  }
  return AbsoluteFolder(path);
}

absl::StatusOr<std::shared_ptr<const FileStore>> StorageFor(const std::string& data_path,
                                                            const LakeOptions& options) {
  return IsOnS3(data_path) ? S3Storage(options.s3_endpoint) : LocalStorage();
}

// Writes and removes a test file. This comes before a catalog stores the path, so that a mistyped bucket or a
// wrong key leaves no lake behind.
absl::Status TryDataPath(const std::string& data_path, const LakeOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const auto storage, StorageFor(data_path, options));
  if (!IsOnS3(data_path)) HEADRACE_RETURN_IF_ERROR(MakeOuterFolders(data_path));
  const std::string path = absl::StrCat(data_path, ".probe-", RandomId());
  HEADRACE_ASSIGN_OR_RETURN(const auto file, storage->Create(path));
  HEADRACE_RETURN_IF_ERROR(file->Finish());
  return storage->RemoveFile(path);
}

// The catalog gets its name only once it is complete, so no other process and no crash ever shows half of
// one.
absl::Status CreateSqliteLake(const std::string& catalog, const std::string& data_path,
                              const LakeOptions& options) {
  const std::string folder = FolderOf(catalog);
  if (!data_path.starts_with(folder)) HEADRACE_RETURN_IF_ERROR(TryDataPath(data_path, options));
  HEADRACE_RETURN_IF_ERROR(MakeOuterFolders(folder));
  HEADRACE_ASSIGN_OR_RETURN(Handle lock, Handle::OpenFolder(folder));
  HEADRACE_RETURN_IF_ERROR(lock.Lock(Handle::Mode::kExclusive, options.busy_timeout));
  if (Exists(catalog)) return absl::OkStatus();
  const std::string draft = catalog + ".new";
  for (const char* suffix : {"", "-journal", "-wal", "-shm"})
    HEADRACE_RETURN_IF_ERROR(Remove(draft + suffix));
  if (!IsOnS3(data_path)) HEADRACE_RETURN_IF_ERROR(MakeFolders(data_path));
  // See HasOwnDataFolder.
  HEADRACE_RETURN_IF_ERROR(
      WriteSqliteCatalog(draft, data_path, /*has_no_owner=*/data_path != folder + kDataFolder));
  ShareAsItsFolder(draft);
  HEADRACE_RETURN_IF_ERROR(Rename(draft, catalog));
  return lock.Sync();
}

absl::Status CreatePostgresLake(Connection& db, const std::string& data_path, const LakeOptions& options) {
  HEADRACE_RETURN_IF_ERROR(TryDataPath(data_path, options));
  HEADRACE_RETURN_IF_ERROR(db.Begin(true));
  HEADRACE_ASSIGN_OR_RETURN(const bool another_was_first, db.HasTable("ducklake_metadata"));
  if (!another_was_first) HEADRACE_RETURN_IF_ERROR(CreateCatalog(db, data_path));
  const absl::Status status = db.Commit();
  // Don't report an unknown outcome, which the caller would take to be that of its load.
  return IsUnknownOutcome(status) ? absl::UnavailableError(status.message()) : status;
}

// Whether the files of a SQLite lake are in the data/ beside it, whatever its data_path says. A catalog that
// Headrace has written but not yet claimed is new or of format version 1, and then no other folder is
// possible.
absl::StatusOr<bool> HasOwnDataFolder(Connection& db, const std::string& stored) {
  HEADRACE_ASSIGN_OR_RETURN(const bool has_own_tables, HasOwnTables(db));
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> owner, OwnSetting(db, kOwnerSetting));
  return has_own_tables && !owner && ("/" + stored).ends_with(absl::StrCat("/", kDataFolder));
}

// Sets the site's data path, which is a folder on this machine. `wanted` is the one that the user has named.
absl::Status FindLocalData(ConnectedSite& site, const std::string& stored, const std::string& wanted) {
  Connection& db = *site.connection;
  const std::string catalog_folder = FolderOf(site.catalog_file);
  const bool is_relative = !stored.starts_with('/');
  HEADRACE_ASSIGN_OR_RETURN(const bool is_own, site.is_shared ? false : HasOwnDataFolder(db, stored));
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> some_file, FindAnyDataFile(db));
  if (is_own) {
    site.data_path = catalog_folder + kDataFolder;
  } else if (is_relative && !wanted.empty()) {
    site.data_path = wanted;
  } else if (site.is_shared && !is_relative) {
    site.data_path = stored;
  } else {
    site.data_path = FindDataFolder(catalog_folder, stored, [&](const std::string& folder) {
      return (some_file && Exists(folder + *some_file)) || HasMarker(folder, site.lake_id);
    });
  }
  if (is_relative && (site.data_path.empty() || (some_file && !Exists(site.data_path)))) {
    return absl::FailedPreconditionError(
        "its data_path " + Quoted(stored) +
        " is relative to where DuckDB was run; give that folder with --data");
  }
  // A missing folder has most often not been mounted. But DuckDB creates it only with the first file, so an
  // empty lake may lack it.
  HEADRACE_ASSIGN_OR_RETURN(const bool we_have_written, HasOwnTables(db));
  if ((some_file || (site.is_shared && we_have_written)) && !Exists(site.data_path)) {
    return absl::FailedPreconditionError("its files must be in " + Printable(site.data_path) +
                                         ", which is missing");
  }
  // Correct an absolute data_path, so that DuckDB finds the files of a lake that has moved. A relative one
  // stays, since its user attaches the lake by that path.
  if (!is_relative && AbsoluteFolder(stored).value_or("") != AbsoluteFolder(site.data_path).value_or(""))
    site.stored_data_path.right = site.data_path;
  const std::string_view tail = absl::StripPrefix(stored, "./");
  if (is_relative && site.data_path.ends_with(absl::StrCat("/", tail)))
    site.working_folder = absl::StripSuffix(site.data_path, tail);
  return absl::OkStatus();
}

// Fills in all that the site says of the lake's files.
absl::Status FindData(ConnectedSite& site, const std::string& wanted, const LakeOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string stored, CheckCatalog(*site.connection));
  HEADRACE_ASSIGN_OR_RETURN(site.lake_id, ReadLakeId(*site.connection));
  HEADRACE_ASSIGN_OR_RETURN(site.working_folder, AbsoluteFolder("."));
  if (!stored.ends_with('/') || (absl::StrContains(stored, "://") && !IsOnS3(stored)))
    return absl::FailedPreconditionError("its data_path " + Quoted(stored) +
                                         " is neither a folder nor on S3");
  site.is_shared = site.catalog_file.empty() || IsOnS3(stored);
  site.stored_data_path = {stored, stored};
  site.data_path = stored;
  if (!IsOnS3(stored)) HEADRACE_RETURN_IF_ERROR(FindLocalData(site, stored, wanted));
  if (!wanted.empty() && wanted != NormalDataPath(site.data_path).value_or("")) {
    return absl::FailedPreconditionError(
        absl::StrCat("its files are in ", Printable(site.data_path), ", not in ", Printable(wanted)));
  }
  HEADRACE_ASSIGN_OR_RETURN(site.storage, StorageFor(site.data_path, options));
  return absl::OkStatus();
}

std::string AttachStatementFor(const ConnectedSite& site, const std::string& catalog,
                               std::vector<std::string> options) {
  // Name the data path, so that the statement works in any folder, and before the first write to a lake that
  // has moved.
  if (site.stored_data_path.found != site.data_path)
    options.insert(options.end(), {"DATA_PATH " + SqlText(site.data_path), "OVERRIDE_DATA_PATH true"});
  const std::string list = options.empty() ? "" : absl::StrCat(" (", absl::StrJoin(options, ", "), ")");
  return absl::StrCat("ATTACH ", SqlText("ducklake:" + catalog), " AS lake", list, ";");
}

absl::StatusOr<ConnectedSite> OpenSqliteLake(const std::string& location, const std::string& data_path,
                                             const LakeOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string catalog, FindCatalogFile(location, options.busy_timeout));
  if (!Exists(catalog)) {
    if (!options.create_if_missing) {
      return absl::NotFoundError(absl::StrCat("there is no lake at ", Printable(location), " (no ",
                                              Printable(catalog.substr(FolderOf(catalog).size())), ")"));
    }
    if (location.starts_with("~/")) {
      return RefusedError(absl::StrCat("cannot create the lake ", Printable(location),
                                       ": only a shell expands ~, so write the home folder out"));
    }
    HEADRACE_RETURN_IF_ERROR(
        CreateSqliteLake(catalog, data_path.empty() ? DefaultDataPath(catalog) : data_path, options));
  }
  ConnectedSite site;
  site.catalog_file = catalog;
  site.timeouts = TimeoutsOf(options);
  site.connect = [catalog, timeout = site.timeouts.busy] { return ConnectToSqlite(catalog, false, timeout); };
  const auto open = [&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(site.connection, site.connect());
    return FindData(site, data_path, options);
  };
  if (const absl::Status status = open(); !status.ok())
    return Annotate(status, "cannot open the lake " + Printable(location));
  site.attach_statement = AttachStatementFor(site, "sqlite:" + catalog, {});
  return site;
}

absl::StatusOr<ConnectedSite> OpenPostgresLake(const std::string& uri, const std::string& data_path,
                                               const LakeOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const PostgresAddress address, PostgresAddress::Parse(uri, "the lake"));
  ConnectedSite site;
  site.timeouts = TimeoutsOf(options);
  site.connect = [address, timeouts = site.timeouts] { return ConnectToPostgres(address, timeouts); };
  HEADRACE_ASSIGN_OR_RETURN(site.connection, site.connect());
  Connection& db = *site.connection;
  HEADRACE_ASSIGN_OR_RETURN(const bool exists, db.HasTable("ducklake_metadata"));
  if (!exists && (!options.create_if_missing || data_path.empty())) {
    return absl::NotFoundError(
        absl::StrCat("there is no lake in ", address.Name(),
                     options.create_if_missing ? "; to create one, give its data path (--data)" : ""));
  }
  if (!exists) HEADRACE_RETURN_IF_ERROR(CreatePostgresLake(db, data_path, options));
  if (const absl::Status status = FindData(site, data_path, options); !status.ok()) {
    return Annotate(status, "cannot open the lake " + address.Name());
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string schema, CurrentSchema(db));
  site.attach_statement = AttachStatementFor(site, "postgres:" + address.PublicSettings(),
                                             {"METADATA_SCHEMA " + SqlText(schema)});
  return site;
}

}  // namespace

absl::StatusOr<ConnectedSite> ConnectedSite::Open(const std::string& location, const LakeOptions& options) {
  // The error shows only the start of the location, since a password may follow.
  const bool is_uri = IsPostgresUri(location);
  const bool like_uri = absl::StrContains(location, "://") || absl::StrContains(location, "password=") ||
                        location.starts_with("postgres:") || location.starts_with("postgresql:") ||
                        location.starts_with("ducklake:") || location.starts_with("sqlite:");
  if (location.empty() || absl::StrContains(location, '\0') || (like_uri && !is_uri)) {
    return absl::InvalidArgumentError(
        absl::StrCat("a lake is a local folder, a SQLite file or a postgresql:// URI, which ",
                     Quoted(location, std::min(location.size(), location.find_first_of(":="))), " is not"));
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::string data_path, NormalDataPath(options.data_path));
  return (is_uri ? OpenPostgresLake : OpenSqliteLake)(location, data_path, options);
}

}  // namespace headrace::lake
