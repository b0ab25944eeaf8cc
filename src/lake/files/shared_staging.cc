#include "lake/files/shared_staging.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>

#include "base/random.h"
#include "base/status.h"
#include "base/thread.h"
#include "columnar/arrow_status.h"
#include "lake/catalog/files.h"
#include "lake/catalog/format.h"
#include "lake/catalog/loads.h"
#include "lake/files/staging.h"

namespace headrace::lake {
namespace {

// Each try to commit writes its own note, so that none is ever overwritten.
constexpr std::string_view kNotePrefix = "table-folder-";
constexpr int64_t kLongestNote = 4096;

std::string LeaseName(const std::string& id) { return "staging/" + id; }

absl::Status CopyToTable(const Store& store, const std::string& id, const std::string& table_folder,
                         std::span<const std::string> names) {
  const FileStore& storage = *store.storage;
  const std::string note_path = StagingFolder(store, id).append(kNotePrefix) + RandomId();
  HEADRACE_ASSIGN_OR_RETURN(const auto note, storage.Create(note_path));
  HEADRACE_RETURN_IF_ERROR(note->Append(table_folder));
  // A note in a local folder is not synced. If a power cut loses it, files that no snapshot lists stay
  // behind, but no row is harmed.
  if (storage.is_remote()) HEADRACE_RETURN_IF_ERROR(note->Finish());
  return PlaceFiles(store, table_folder, names, [&](const std::string& name, const std::string& path) {
    return storage.Copy(StagedPath(store, id, name), path);
  });
}

// Removes a dead load's staging folder, and its copies in table folders that the catalog does not list. The
// load can no longer commit, so the catalog's answer is final.
absl::Status RemoveDeadLoad(Store& store, const std::string& id) {
  const FileStore& storage = *store.storage;
  const std::string folder = StagingFolder(store, id);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, storage.List(folder));
  std::set<std::string> table_folders;
  for (const std::string& name : names) {
    if (!name.starts_with(kNotePrefix)) {
      // Remove the staged files first, so that a frozen process that wakes has nothing left to copy.
      HEADRACE_RETURN_IF_ERROR(storage.RemoveFile(folder + name));
      continue;
    }
    HEADRACE_ASSIGN_OR_RETURN(const auto note, storage.Open(folder + name));
    HEADRACE_ASSIGN_OR_RETURN(const auto text, FromArrow(note->Read(kLongestNote)));
    if (IsInsideLake(text->ToString())) table_folders.insert(text->ToString());
  }
  for (const std::string& table_folder : table_folders) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> unknown, UnknownFiles(store, id, table_folder));
    for (const std::string& name : unknown) {
      HEADRACE_RETURN_IF_ERROR(storage.RemoveFile(store.Absolute(table_folder + name)));
    }
  }
  return storage.RemoveFolder(folder);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Lease>> ClaimSharedStaging(Store& store, const std::string& id) {
  HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<Lease> lease, store.leases.TryAcquire(LeaseName(id)));
  if (!lease) return absl::InternalError("another process has the id of this load");
  HEADRACE_RETURN_IF_ERROR(store.storage->MakeFolder(StagingFolder(store, id)));
  return lease;
}

absl::Status CopyIntoSharedTable(Store& store, const std::string& id, const std::string& table_folder,
                                 std::span<const std::string> names, bool at_once) {
  if (at_once || !store.storage->is_remote()) return CopyToTable(store, id, table_folder, names);
  for (const std::string& name : names) {
    store.catalog.RequireJob(table_folder + name, [&store, id, table_folder, name] {
      return CopyToTable(store, id, table_folder, {&name, 1});
    });
  }
  return absl::OkStatus();
}

absl::Status SweepSharedStaging(Store& store) {
  // List the folders before reading the leases. A load takes its lease before it has a folder, so a live load
  // cannot be missed.
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> ids, store.storage->List(store.staging_path));
  if (ids.empty()) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(store.ownership.CheckForDeleting());
  std::set<std::string> leases;
  std::set<std::string> kept;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(leases, store.leases.EndLapsed(db));
    HEADRACE_ASSIGN_OR_RETURN(kept, ExpirePrepared(db));
    return WriteFence(db);
  }));
  absl::Status result;
  for (const std::string& id : ids) {
    if (leases.contains(LeaseName(id)) || kept.contains(id)) continue;
    const absl::Status status = RemoveDeadLoad(store, id);
    // Try once more, since another process may have been removing the same load's files.
    if (!status.ok()) result.Update(RemoveDeadLoad(store, id));
  }
  return result;
}

absl::Status PlaceFiles(const Store& store, const std::string& table_folder,
                        std::span<const std::string> names,
                        absl::FunctionRef<absl::Status(const std::string&, const std::string&)> place) {
  std::map<std::string, std::vector<const std::string*>> by_folder;
  for (const std::string& name : names) by_folder[name.substr(0, name.rfind('/') + 1)].push_back(&name);
  const std::vector folders(by_folder.begin(), by_folder.end());
  const std::string root = store.data_path + table_folder;
  // Other commits wait for this, and a disk takes several syncs as quickly as one.
  const int threads = static_cast<int>(std::clamp<size_t>(folders.size() / 4, 1, 16));
  return ParallelFor(folders.size(), threads, [&](size_t i) {
    const std::string folder = root + folders[i].first;
    HEADRACE_RETURN_IF_ERROR(store.storage->MakeFolder(folder));
    for (const std::string* name : folders[i].second) HEADRACE_RETURN_IF_ERROR(place(*name, root + *name));
    // After a crash the catalog must not name a file that has no directory entry.
    return store.storage->SyncFolder(folder);
  });
}

absl::StatusOr<std::vector<std::string>> UnknownFiles(Store& store, const std::string& id,
                                                      const std::string& table_folder) {
  const std::string folder = store.data_path + table_folder;
  std::vector<std::string> names;
  for (std::vector<std::string> subfolders = {""}; !subfolders.empty();) {
    const std::string subfolder = std::move(subfolders.back());
    subfolders.pop_back();
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> listed, store.storage->List(folder + subfolder));
    for (const std::string& name : listed) {
      if (name.starts_with(NamePrefix(id))) names.push_back(subfolder + name);
      if (absl::StrContains(name, '=')) subfolders.push_back(absl::StrCat(subfolder, name, "/"));
    }
  }
  if (names.empty()) return names;
  const auto read = [&](Connection& db) { return KnownFileNames(db, NamePrefix(id)); };
  HEADRACE_ASSIGN_OR_RETURN(const std::set<std::string> known, store.catalog.Get(read));
  std::erase_if(names,
                [&](const std::string& name) { return known.contains(name.substr(name.rfind('/') + 1)); });
  return names;
}

}  // namespace headrace::lake
