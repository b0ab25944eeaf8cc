// Files and folders, with the syncs and locks that a commit rests on. Errors name the path.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace headrace::lake {

// An open file or folder.
class Handle {
 public:
  // Fails if the file exists.
  static absl::StatusOr<Handle> CreateFile(const std::string& path);
  static absl::StatusOr<Handle> OpenFile(const std::string& path);  // To sync it.
  static absl::StatusOr<Handle> OpenFolder(const std::string& path);

  Handle() = default;
  Handle(Handle&& other) noexcept { *this = std::move(other); }
  Handle& operator=(Handle&& other) noexcept;
  ~Handle();

  bool is_open() const { return descriptor_ >= 0; }
  int64_t size() const { return size_; }

  // Starts a sync on another thread after every few MiB, so that Sync has little left to wait for.
  absl::Status Append(std::string_view bytes);
  absl::Status Sync();

  // A lock lasts as long as the handle, or its process. It also excludes other handles of this process.
  enum class Mode { kShared, kExclusive };
  absl::Status Lock(Mode mode, absl::Duration timeout);
  bool TryLockExclusive();

 private:
  static absl::StatusOr<Handle> Open(const std::string& path, int flags);
  struct EarlySync;
  void StartEarlySync();
  absl::Status FinishEarlySync();

  std::string path_;
  int descriptor_ = -1;
  int64_t size_ = 0;
  int64_t size_at_early_sync_ = 0;
  std::shared_ptr<EarlySync> early_sync_;  // Null if none has started since the last Sync.
};

bool Exists(const std::string& path);
// Unset if it is not there.
absl::StatusOr<std::optional<int64_t>> FileSize(const std::string& path);

// Differs between a file or folder and its copies, and stays when it is moved within its file system.
absl::StatusOr<std::string> FileIdentity(const std::string& path);

// If a group may write in the folder that holds `path`, gives that group the owner's permissions on `path`.
// So the users of a lake's group can all write to it, whatever their umask. CreateFile and MakeFolder do this
// themselves.
void ShareAsItsFolder(const std::string& path);

// Succeeds if the folder exists already.
absl::Status MakeFolder(const std::string& path);
// Also creates missing parents. The folders that this call creates are durable.
absl::Status MakeFolders(const std::string& path);
// The same for the lake's own folder, which is not shared unless the umask says so.
absl::Status MakeOuterFolders(const std::string& path);
absl::Status SyncFolder(const std::string& path);
absl::Status Rename(const std::string& from, const std::string& to);
// Gives a file a second name. Succeeds if that name is taken.
absl::Status Link(const std::string& from, const std::string& to);

// Removes a file, or a folder with all that it holds. Succeeds if it is not there.
absl::Status Remove(const std::string& path);

// The same, but fails for a folder.
absl::Status RemoveFile(const std::string& path);

// Removes the folder if it is empty. Returns whether it did.
bool RemoveIfEmpty(const std::string& path);

// Empty if the folder is not there.
absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path);

}  // namespace headrace::lake
