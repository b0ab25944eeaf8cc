#include "lake/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include <absl/strings/str_cat.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"

namespace headrace::lake {
namespace {

constexpr int64_t kEarlySyncBytes = int64_t{4} << 20;

// Never InvalidArgument or NotFound, which would blame the load or its table.
absl::Status DiskError(std::string_view action, const std::string& path, int error = errno) {
  const std::string message =
      absl::StrCat("cannot ", action, " ", Printable(path), ": ", std::generic_category().message(error));
  return error == ENOSPC || error == EDQUOT ? absl::ResourceExhaustedError(message)
                                            : absl::InternalError(message);
}

std::string ParentOf(const std::string& path) {
  std::filesystem::path inner(path);
  if (!inner.has_filename()) inner = inner.parent_path();
  return inner.has_parent_path() ? inner.parent_path().string() : ".";
}

absl::Status MakeOneFolder(const std::string& path, bool share) {
  if (mkdir(path.c_str(), 0777) != 0)
    return errno == EEXIST ? absl::OkStatus() : DiskError("create the folder", path);
  if (share) ShareAsItsFolder(path);
  return absl::OkStatus();
}

absl::Status MakeMissingFolders(const std::string& path, bool share) {
  if (Exists(path)) return absl::OkStatus();
  const std::string parent = ParentOf(path);
  if (parent != path) HEADRACE_RETURN_IF_ERROR(MakeMissingFolders(parent, share));
  HEADRACE_RETURN_IF_ERROR(MakeOneFolder(path, share));
  return SyncFolder(parent);
}

}  // namespace

struct Handle::EarlySync {
  std::atomic<bool> is_done = false;
  int error = 0;  // The kernel tells of a failed write only once, so Sync must report this.
  std::thread thread;
};

absl::StatusOr<Handle> Handle::CreateFile(const std::string& path) {
  absl::StatusOr<Handle> file = Open(path, O_WRONLY | O_CREAT | O_EXCL);
  if (file.ok()) ShareAsItsFolder(path);
  return file;
}

absl::StatusOr<Handle> Handle::OpenFile(const std::string& path) { return Open(path, O_RDONLY); }

absl::StatusOr<Handle> Handle::OpenFolder(const std::string& path) {
  return Open(path, O_RDONLY | O_DIRECTORY);
}

absl::StatusOr<Handle> Handle::Open(const std::string& path, int flags) {
  Handle handle;
  handle.path_ = path;
  handle.descriptor_ = open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (!handle.is_open()) return DiskError((flags & O_CREAT) != 0 ? "create" : "open", path);
  return handle;
}

Handle& Handle::operator=(Handle&& other) noexcept {
  path_.swap(other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(size_, other.size_);
  std::swap(size_at_early_sync_, other.size_at_early_sync_);
  early_sync_.swap(other.early_sync_);
  return *this;
}

Handle::~Handle() {
  FinishEarlySync().IgnoreError();
  if (is_open()) close(descriptor_);
}

absl::Status Handle::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return DiskError("write", path_);
    bytes.remove_prefix(written);
    size_ += written;
  }
  if (size_ - size_at_early_sync_ < kEarlySyncBytes || (early_sync_ && !early_sync_->is_done))
    return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(FinishEarlySync());
  size_at_early_sync_ = size_;
  StartEarlySync();
  return absl::OkStatus();
}

void Handle::StartEarlySync() {
  // Without a thread, Sync only takes longer.
  IgnoreExceptions([&] {
    auto sync = std::make_shared<EarlySync>();
    sync->thread = StartThread("hr-sync", [descriptor = descriptor_, &state = *sync] {
      if (fdatasync(descriptor) != 0) state.error = errno;
      state.is_done = true;
    });
    early_sync_ = std::move(sync);
  });
}

absl::Status Handle::FinishEarlySync() {
  if (!early_sync_) return absl::OkStatus();
  if (early_sync_->thread.joinable()) early_sync_->thread.join();
  if (early_sync_->error != 0) return DiskError("sync", path_, early_sync_->error);
  early_sync_.reset();
  return absl::OkStatus();
}

absl::Status Handle::Sync() {
  HEADRACE_RETURN_IF_ERROR(FinishEarlySync());
  return fsync(descriptor_) == 0 ? absl::OkStatus() : DiskError("sync", path_);
}

absl::Status Handle::Lock(Mode mode, absl::Duration timeout) {
  // It polls, since flock has no time limit and the holder may be a stopped process.
  const absl::Time deadline = SteadyNow() + timeout;
  Backoff backoff(absl::Microseconds(100), absl::Milliseconds(20));
  while (flock(descriptor_, LOCK_NB | (mode == Mode::kShared ? LOCK_SH : LOCK_EX)) != 0) {
    if (errno != EINTR && errno != EWOULDBLOCK) return DiskError("lock", path_);
    if (SteadyNow() >= deadline)
      return absl::UnavailableError(Printable(path_) + " is locked by another process, for too long");
    Sleep(backoff.Next());
  }
  return absl::OkStatus();
}

bool Handle::TryLockExclusive() { return flock(descriptor_, LOCK_EX | LOCK_NB) == 0; }

bool Exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

absl::StatusOr<std::optional<int64_t>> FileSize(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) == 0) return info.st_size;
  if (errno == ENOENT) return std::nullopt;
  return DiskError("find", path);
}

absl::StatusOr<std::string> FileIdentity(const std::string& path) {
  struct statx info{};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_INO | STATX_BTIME, &info) != 0) return DiskError("find", path);
  // Leave out the device, whose number may change at a reboot. A copy that gets the same inode still has a
  // later birth time.
  return absl::StrCat(info.stx_ino, "/", info.stx_btime.tv_sec, "/", info.stx_btime.tv_nsec);
}

void ShareAsItsFolder(const std::string& path) {
  struct stat folder{};
  struct stat inner{};
  // A folder that anyone may write, such as /tmp, says nothing of its group.
  if (stat(ParentOf(path).c_str(), &folder) != 0 || (folder.st_mode & (S_IWGRP | S_IWOTH)) != S_IWGRP) return;
  if (stat(path.c_str(), &inner) != 0) return;
  if (inner.st_gid != folder.st_gid && chown(path.c_str(), -1, folder.st_gid) != 0) return;
  chmod(path.c_str(), (inner.st_mode & 07777) | (inner.st_mode & S_IRWXU) >> 3);
}

absl::Status MakeFolder(const std::string& path) { return MakeOneFolder(path, true); }

absl::Status MakeFolders(const std::string& path) { return MakeMissingFolders(path, true); }

absl::Status MakeOuterFolders(const std::string& path) { return MakeMissingFolders(path, false); }

absl::Status SyncFolder(const std::string& path) {
  HEADRACE_ASSIGN_OR_RETURN(Handle folder, Handle::OpenFolder(path));
  return folder.Sync();
}

absl::Status Rename(const std::string& from, const std::string& to) {
  return std::rename(from.c_str(), to.c_str()) == 0 ? absl::OkStatus()
                                                    : DiskError("move", from + " to " + to);
}

absl::Status Link(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0 || errno == EEXIST) return absl::OkStatus();
  const int error = errno;
  return DiskError("link", from + " as " + to, error);
}

absl::Status Remove(const std::string& path) {
  std::error_code error;
  std::filesystem::remove_all(path, error);
  return error ? DiskError("remove", path, error.value()) : absl::OkStatus();
}

absl::Status RemoveFile(const std::string& path) {
  return unlink(path.c_str()) == 0 || errno == ENOENT ? absl::OkStatus() : DiskError("remove", path);
}

bool RemoveIfEmpty(const std::string& path) { return rmdir(path.c_str()) == 0; }

absl::StatusOr<std::vector<std::string>> ListFolder(const std::string& path) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator it(path, error), end; !error && it != end; it.increment(error)) {
    names.push_back(it->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory) return DiskError("list", path, error.value());
  return names;
}

}  // namespace headrace::lake
