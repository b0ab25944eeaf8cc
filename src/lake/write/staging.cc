#include "lake/write/staging.h"

#include <fstream>
#include <iterator>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/files.h"
#include "lake/catalog/format.h"
#include "lake/catalog/loads.h"

namespace headrace::lake {
namespace {

std::string Root(const Store& store) { return store.data_path + ".staging/"; }
std::string FolderOf(const Store& store, const std::string& id) { return Root(store) + id + "/"; }
std::string NotePath(const Store& store, const std::string& id) {
  return FolderOf(store, id) + "table-folder";
}
std::string NamePrefix(const std::string& id) { return "ducklake-" + id + "-"; }

std::string StagedPath(const Store& store, const std::string& id, const std::string& name) {
  return FolderOf(store, id) + name.substr(0, name.rfind('.')) + ".staged";
}

// Deals with the files that an unlocked load has moved to its table's folder.
absl::Status SettleMovedFiles(Store& store, const std::string& id, bool prepared) {
  std::ifstream note(NotePath(store, id));
  const std::string relative(std::istreambuf_iterator<char>(note), {});
  const std::string folder = store.data_path + relative;
  HEADRACE_ASSIGN_OR_RETURN(std::vector<std::string> names, ListFolder(folder));
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(NamePrefix(id)); });
  if (names.empty()) return absl::OkStatus();
  std::set<std::string> known;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(known, KnownFileNames(db, NamePrefix(id)));
    return absl::OkStatus();
  }));
  for (const std::string& name : names) {
    if (known.contains(name)) continue;
    HEADRACE_RETURN_IF_ERROR(prepared ? Rename(folder + name, StagedPath(store, id, name))
                                      : Remove(folder + name));
  }
  return absl::OkStatus();
}

}  // namespace

Staging::Staging(const Store& store) : store_(store), id_(RandomId()) {}

std::string Staging::PathOf(const std::string& name) const { return StagedPath(store_, id_, name); }

absl::StatusOr<std::string> Staging::Folder() {
  if (!lock_.is_open()) {
    // Or a sweep could take the new folder for a dead load's, before it is locked.
    HEADRACE_ASSIGN_OR_RETURN(const Handle hold, HoldOffSweeps(store_));
    HEADRACE_RETURN_IF_ERROR(MakeFolder(FolderOf(store_, id_)));
    HEADRACE_ASSIGN_OR_RETURN(lock_, Handle::OpenFolder(FolderOf(store_, id_)));
    HEADRACE_RETURN_IF_ERROR(lock_.Lock(Handle::Mode::kExclusive));
  }
  return FolderOf(store_, id_);
}

absl::StatusOr<Handle> Staging::CreateFile(std::string& name) {
  HEADRACE_RETURN_IF_ERROR(Folder().status());
  name = absl::StrFormat("%s%05d.parquet", NamePrefix(id_), names_.size());
  names_.push_back(name);
  return Handle::CreateFile(StagedPath(store_, id_, name));
}

absl::Status Staging::NoteTableFolder(const std::string& table_folder, bool durable) {
  if (!lock_.is_open()) return absl::OkStatus();
  table_folder_ = table_folder;
  HEADRACE_ASSIGN_OR_RETURN(Handle note, Handle::CreateFile(NotePath(store_, id_)));
  HEADRACE_RETURN_IF_ERROR(note.Append(table_folder));
  // Otherwise a power cut can lose the note. That strands files which no snapshot lists, and harms no row.
  if (!durable) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(note.Sync());
  HEADRACE_RETURN_IF_ERROR(lock_.Sync());
  return SyncFolder(Root(store_));
}

void Staging::Discard() {
  bool removed = true;
  for (size_t i = 0; lock_.is_open() && table_folder_ && i < names_.size(); ++i) {
    removed &= Remove(store_.data_path + *table_folder_ + names_[i]).ok();
  }
  if (removed) Finish();
  Leave();
}

void Staging::Finish() {
  if (lock_.is_open()) RemoveStaging(store_, id_);
  Leave();
}

void Staging::Leave() { lock_ = {}; }

absl::Status PublishFiles(const Store& store, const std::string& staging_id, const std::string& table_folder,
                          const std::vector<DataFile>& files) {
  if (files.empty()) return absl::OkStatus();
  const std::string folder = store.data_path + table_folder;
  HEADRACE_RETURN_IF_ERROR(MakeFolders(folder));
  for (const DataFile& file : files) {
    const std::string path = folder + file.name;
    if (!Exists(path)) HEADRACE_RETURN_IF_ERROR(Rename(StagedPath(store, staging_id, file.name), path));
  }
  // After a crash the catalog must not name a file that has no directory entry.
  return SyncFolder(folder);
}

absl::StatusOr<Handle> HoldOffSweeps(const Store& store) {
  HEADRACE_RETURN_IF_ERROR(MakeFolders(Root(store)));
  HEADRACE_ASSIGN_OR_RETURN(Handle root, Handle::OpenFolder(Root(store)));
  HEADRACE_RETURN_IF_ERROR(root.Lock(Handle::Mode::kShared));
  return root;
}

void RemoveStaging(const Store& store, const std::string& staging_id) {
  if (!staging_id.empty()) Remove(FolderOf(store, staging_id)).IgnoreError();  // A later sweep tries again.
}

absl::Status SweepStaging(Store& store) {
  if (!Exists(Root(store))) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(Handle root, Handle::OpenFolder(Root(store)));
  if (!root.TryLockExclusive()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> ids, ListFolder(Root(store)));
  std::vector<std::string> noted;
  std::set<std::string> prepared;
  for (const std::string& id : ids) {
    absl::StatusOr<Handle> folder = Handle::OpenFolder(FolderOf(store, id));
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
    const absl::Status status = SettleMovedFiles(store, id, prepared.contains(id));
    if (status.ok() && !prepared.contains(id)) RemoveStaging(store, id);
    result.Update(status);
  }
  return result;
}

}  // namespace headrace::lake
