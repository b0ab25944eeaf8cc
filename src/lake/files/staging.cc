#include "lake/files/staging.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_split.h>

#include "base/random.h"
#include "base/status.h"
#include "lake/catalog/format.h"
#include "lake/catalog/loads.h"
#include "lake/files/shared_staging.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

// Between the folders in a note. No path can hold it.
constexpr char kNoteSeparator = '\0';

std::string NotePath(const Store& store, const std::string& id) {
  return StagingFolder(store, id) + "table-folder";
}

// Finds the files that a load has moved to a table's folder without committing them. Moves them back if the
// load is prepared, and otherwise removes them. No process holds the load's lock.
absl::Status ReconcileMovedFiles(Store& store, const std::string& id, bool prepared) {
  std::ifstream note(NotePath(store, id));
  if (!note.is_open()) {
    return errno == ENOENT ? absl::OkStatus()
                           : absl::ErrnoToStatus(errno, "cannot read " + NotePath(store, id));
  }
  const std::string text(std::istreambuf_iterator<char>(note), {});
  for (const std::string_view noted : absl::StrSplit(text, kNoteSeparator)) {
    const std::string folder(noted);
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, UnknownFiles(store, id, folder));
    for (const std::string& name : names) {
      const std::string path = absl::StrCat(store.data_path, folder, name);
      HEADRACE_RETURN_IF_ERROR(prepared ? Rename(path, StagedPath(store, id, name)) : Remove(path));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Staging::Staging(Store& store) : store_(store), id_(RandomId()) {}

absl::Status Staging::Claim() {
  const MutexLock lock(mutex_);
  if (is_claimed()) return absl::OkStatus();
  if (store_.is_shared) {
    HEADRACE_ASSIGN_OR_RETURN(lease_, ClaimSharedStaging(store_, id_));
    return absl::OkStatus();
  }
  // Keep sweeps away until the new folder is locked, or one could take it for a dead load's.
  HEADRACE_ASSIGN_OR_RETURN(const Handle hold, HoldOffSweeps(store_));
  HEADRACE_RETURN_IF_ERROR(MakeFolder(StagingFolder(store_, id_)));
  HEADRACE_ASSIGN_OR_RETURN(lock_, Handle::OpenFolder(StagingFolder(store_, id_)));
  return lock_.Lock(Handle::Mode::kExclusive, store_.options.busy_timeout);
}

absl::StatusOr<std::string> Staging::Folder() {
  if (store_.storage->is_remote()) return TemporaryFolder();
  HEADRACE_RETURN_IF_ERROR(Claim());
  return StagingFolder(store_, id_);
}

absl::StatusOr<std::string> Staging::NewName(std::string_view suffix, std::string_view subfolder) {
  HEADRACE_RETURN_IF_ERROR(Claim());
  const MutexLock lock(mutex_);
  return names_.emplace_back(
      absl::StrFormat("%s%s%05d%s", subfolder, NamePrefix(id_), names_.size(), suffix));
}

absl::StatusOr<std::string> Staging::CopyFile(const std::string& path, std::string_view subfolder) {
  HEADRACE_ASSIGN_OR_RETURN(std::string name, NewName(".parquet", subfolder));
  HEADRACE_RETURN_IF_ERROR(store_.storage->Copy(path, StagedPath(store_, id_, name)));
  return name;
}

absl::StatusOr<std::unique_ptr<NewFile>> Staging::CreateFile(std::string& name, std::string_view suffix,
                                                             std::string_view subfolder) {
  HEADRACE_ASSIGN_OR_RETURN(name, NewName(suffix, subfolder));
  absl::StatusOr<std::unique_ptr<NewFile>> file = store_.storage->Create(StagedPath(store_, id_, name));
  if (file.ok() || !store_.is_shared) return file;
  // If a sweep has taken the folder, that is the cause to report.
  const absl::Status held = store_.catalog.Read([&](Connection& db) { return lease_->Check(db); });
  return IsConflict(held) ? held : file.status();
}

absl::Status Staging::RemoveFile(const std::string& name) const {
  return store_.storage->RemoveFile(StagedPath(store_, id_, name));
}

absl::Status Staging::NoteTableFolder(Connection& db, const std::string& table_folder, bool durable) {
  if (!is_claimed()) return absl::OkStatus();
  const bool is_new = std::ranges::count(table_folders_, table_folder) == 0;
  if (is_new) table_folders_.push_back(table_folder);
  if (lease_) {
    HEADRACE_RETURN_IF_ERROR(lease_->Check(db));
    return durable ? store_.storage->SyncFolder(StagingFolder(store_, id_)) : absl::OkStatus();
  }
  if (!note_.is_open()) {
    HEADRACE_ASSIGN_OR_RETURN(note_, Handle::CreateFile(NotePath(store_, id_)));
  }
  if (is_new)
    HEADRACE_RETURN_IF_ERROR(
        note_.Append(table_folders_.size() == 1 ? table_folder : kNoteSeparator + table_folder));
  // Only a durable note is synced. If a power cut loses another, files that no snapshot lists stay behind,
  // but no row is harmed.
  if (!durable) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(note_.Sync());
  HEADRACE_RETURN_IF_ERROR(lock_.Sync());
  return SyncFolder(store_.staging_path);
}

absl::Status Staging::Write(Store& store, std::span<Staging* const> stagings, const Catalog::Body& body,
                            WriteOptions options) {
  bool lost_answer = false;
  for (Staging* const staging : stagings) {
    // If Write throws, the outcome stays in doubt.
    if (staging != nullptr) lost_answer |= std::exchange(staging->in_doubt_, true);
  }
  options.lost_answer = &lost_answer;
  absl::Status status = store.catalog.Write(body, options);
  for (Staging* const staging : stagings) {
    if (staging != nullptr) staging->in_doubt_ = lost_answer;
  }
  return status;
}

bool Staging::RemoveFromTables(const std::vector<std::string>& names) const {
  for (const std::string& folder : table_folders_) {
    for (const std::string& name : names) {
      if (!store_.storage->RemoveFile(absl::StrCat(store_.data_path, folder, name)).ok()) return false;
    }
  }
  return true;
}

void Staging::Discard() {
  if (in_doubt_ && is_claimed()) {
    Leave();
    return CatchExceptions("the lake", [&] { return SweepStaging(store_); }).IgnoreError();
  }
  if (!is_claimed() || RemoveFromTables(names_)) Finish();
  Leave();
}

void Staging::Finish() {
  const bool removed = RemoveFromTables(std::exchange(abandoned_, {}));
  table_folders_.clear();  // Whatever happens next, the other files there must stay.
  if (removed && is_claimed()) RemoveStaging(store_, id_);
  Leave();
}

void Staging::Leave() {
  note_ = {};
  lock_ = {};
  lease_.reset();
}

std::string StagedPath(const Store& store, const std::string& staging_id, const std::string& name) {
  return StagingFolder(store, staging_id) + std::filesystem::path(name).stem().string() + ".staged";
}

ListedFile StagedFile(const Store& store, const std::string& staging_id, const DataFile& file) {
  return {.path = StagedPath(store, staging_id, file.name),
          .rows = file.rows,
          .bytes = file.bytes,
          .storage = store.storage};
}

absl::Status MoveIntoTable(Store& store, const std::string& staging_id, const std::string& table_folder,
                           std::span<const std::string> names, bool at_once) {
  if (names.empty()) return absl::OkStatus();
  if (store.is_shared) return CopyIntoSharedTable(store, staging_id, table_folder, names, at_once);
  return PlaceFiles(store, table_folder, names, [&](const std::string& name, const std::string& path) {
    return Exists(path) ? absl::OkStatus() : Rename(StagedPath(store, staging_id, name), path);
  });
}

absl::StatusOr<Handle> HoldOffSweeps(const Store& store) {
  if (store.is_shared) return Handle();  // A shared lake's sweep leaves prepared loads alone.
  HEADRACE_RETURN_IF_ERROR(MakeFolders(store.staging_path));
  HEADRACE_ASSIGN_OR_RETURN(Handle root, Handle::OpenFolder(store.staging_path));
  HEADRACE_RETURN_IF_ERROR(root.Lock(Handle::Mode::kShared, store.options.busy_timeout));
  return root;
}

void RemoveStaging(const Store& store, const std::string& staging_id) {
  // If it fails, a later sweep tries again.
  if (!staging_id.empty()) store.storage->RemoveFolder(StagingFolder(store, staging_id)).IgnoreError();
}

absl::Status SweepStaging(Store& store) {
  if (store.is_shared) return SweepSharedStaging(store);
  if (!Exists(store.staging_path)) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(Handle root, Handle::OpenFolder(store.staging_path));
  if (!root.TryLockExclusive()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> ids, ListFolder(store.staging_path));
  std::vector<std::string> noted;
  std::set<std::string> prepared;
  for (const std::string& id : ids) {
    absl::StatusOr<Handle> folder = Handle::OpenFolder(StagingFolder(store, id));
    if (!folder.ok() || !folder->TryLockExclusive()) continue;
    // A load without a note never began to commit. Those go first, and need no room on a full disk.
    if (Exists(NotePath(store, id))) {
      noted.push_back(id);
    } else {
      RemoveStaging(store, id);
    }
  }
  if (noted.empty()) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(prepared, ExpirePrepared(db));
    return WriteFence(db);
  }));
  absl::Status result;
  for (const std::string& id : noted) {
    const absl::Status status = ReconcileMovedFiles(store, id, prepared.contains(id));
    if (status.ok() && !prepared.contains(id)) RemoveStaging(store, id);
    result.Update(status);
  }
  return result;
}

}  // namespace headrace::lake
