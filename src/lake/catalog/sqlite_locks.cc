#include "lake/catalog/sqlite_locks.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace headrace::lake {
namespace {

using FileLock = LockableFile::Lock;

// In the database file: https://sqlite.org/fileformat.html#the_lock_byte_page
constexpr ByteRange kPendingByte = {0x40000000, 1};
constexpr ByteRange kReservedByte = {kPendingByte.start + 1, 1};
constexpr ByteRange kSharedBytes = {kPendingByte.start + 2, 510};
constexpr ByteRange kOurSharedBytes = {kSharedBytes.start, kSharedBytes.length - 1};
constexpr ByteRange kOthersSharedByte = {kSharedBytes.start + kOurSharedBytes.length, 1};

// In the index: https://sqlite.org/walformat.html#wal_locks
constexpr int64_t kFirstIndexLock = 120;
constexpr ByteRange kReaderBytes = {123, 5};
constexpr ByteRange kInUseByte = {128, 1};  // Shared by all who have the index mapped.

}  // namespace

int DatabaseLock::Lock(int level) {
  if (level_ >= level) return SQLITE_OK;
  if (level == SQLITE_LOCK_SHARED) {
    // A writer that waits for the readers to leave holds the pending byte, which keeps new ones out.
    if (!file_.TryLock(FileLock::kShared, kPendingByte)) return SQLITE_BUSY;
    const bool locked = file_.TryLock(FileLock::kShared, kOurSharedBytes);
    file_.TryLock(FileLock::kNone, kPendingByte);
    if (!locked) return SQLITE_BUSY;
  } else if (level == SQLITE_LOCK_RESERVED) {
    if (!file_.TryLock(FileLock::kExclusive, kReservedByte)) return SQLITE_BUSY;
  } else {
    // A connection that closes tries this from SHARED, only to learn whether it is the last.
    if (level_ == SQLITE_LOCK_RESERVED) {
      if (!file_.TryLock(FileLock::kExclusive, kPendingByte)) return SQLITE_BUSY;
      level_ = SQLITE_LOCK_PENDING;
    }
    if (!file_.TryLock(FileLock::kExclusive, kSharedBytes)) return SQLITE_BUSY;
  }
  level_ = level;
  return SQLITE_OK;
}

int DatabaseLock::Unlock(int level) {
  if (level_ <= level) return SQLITE_OK;
  const FileLock kept = level == SQLITE_LOCK_SHARED ? FileLock::kShared : FileLock::kNone;
  const bool done = file_.TryLock(kept, kOurSharedBytes) &&
                    file_.TryLock(FileLock::kNone, kOthersSharedByte) &&
                    file_.TryLock(FileLock::kNone, {kPendingByte.start, 2});
  level_ = level;
  return done ? SQLITE_OK : SQLITE_IOERR_UNLOCK;
}

bool DatabaseLock::IsReserved() const {
  return level_ >= SQLITE_LOCK_RESERVED || file_.LockOfOthers(kReservedByte) != FileLock::kNone;
}

bool DatabaseLock::OtherProgramsAreConnected() const {
  return file_.LockOfOthers(kOthersSharedByte) == FileLock::kShared;
}

bool DatabaseLock::ExcludeOtherPrograms() { return file_.TryLock(FileLock::kExclusive, kOthersSharedByte); }

void DatabaseLock::AdmitOtherPrograms() { file_.TryLock(FileLock::kNone, kOthersSharedByte); }

// The first to use the index empties it, since a crash may have left it in any state.
int LogIndex::Join() {
  if (!file_) file_ = OpenBeside(database_, path_);
  // Given this result, SQLite reads the log and keeps an index of its own in memory.
  constexpr int kUnusable = SQLITE_READONLY_CANTINIT;
  if (!file_) return errno == ENOENT ? kUnusable : SQLITE_CANTOPEN;
  const FileLock others = file_->LockOfOthers(kInUseByte);
  if (others == FileLock::kExclusive) return SQLITE_BUSY;
  if (others == FileLock::kNone) {
    if (!file_->is_writable()) return kUnusable;
    if (!file_->TryLock(FileLock::kExclusive, kInUseByte)) return SQLITE_BUSY;
    if (ftruncate(file_->descriptor(), 0) != 0) {
      file_->TryLock(FileLock::kNone, kInUseByte);
      return SQLITE_IOERR_SHMOPEN;
    }
  }
  has_joined_ = file_->TryLock(FileLock::kShared, kInUseByte);
  return has_joined_ ? SQLITE_OK : SQLITE_BUSY;
}

int LogIndex::Map(int region, int size, bool extend, void volatile** address) {
  *address = nullptr;
  if (const int result = has_joined_ ? SQLITE_OK : Join(); result != SQLITE_OK) return result;
  const int success = file_->is_writable() ? SQLITE_OK : SQLITE_READONLY;
  if (region >= std::ssize(regions_)) regions_.resize(region + 1);
  if (regions_[region] == nullptr) {
    const ByteRange range = {int64_t{region} * size, size};
    const int64_t end = range.start + range.length;
    if (const int64_t file_size = lseek(file_->descriptor(), 0, SEEK_END); file_size < end) {
      if (!extend) return success;
      // Allocate real blocks. In a sparse file, a full disk would raise SIGBUS at a write to the mapping.
      errno = posix_fallocate(file_->descriptor(), file_size, end - file_size);
      if (errno != 0) return SQLITE_IOERR_SHMSIZE;
    }
    regions_[region] = file_->Map(range);
  }
  *address = regions_[region];
  return *address != nullptr ? success : SQLITE_IOERR_SHMMAP;
}

int LogIndex::Lock(int first, int count, int flags) {
  if (!file_) return SQLITE_OK;
  FileLock lock = FileLock::kNone;
  if ((flags & SQLITE_SHM_LOCK) != 0) {
    lock = (flags & SQLITE_SHM_SHARED) != 0 ? FileLock::kShared : FileLock::kExclusive;
  }
  return file_->TryLock(lock, {kFirstIndexLock + first, count}) ? SQLITE_OK : SQLITE_BUSY;
}

void LogIndex::Unmap(bool remove) {
  if (remove && file_) unlink(path_.c_str());
  file_.reset();
  has_joined_ = false;
  regions_.clear();
}

bool LogIndex::HasReaders() const { return file_ && file_->LockOfOthers(kReaderBytes) != FileLock::kNone; }

bool LogIndex::ExcludeReaders() { return file_->TryLock(FileLock::kExclusive, kReaderBytes); }

void LogIndex::AdmitReaders() { file_->TryLock(FileLock::kNone, kReaderBytes); }

std::unique_ptr<LockableFile> OpenBeside(const LockableFile& database, const std::string& path) {
  using enum LockableFile::Access;
  if (!database.is_writable()) return LockableFile::Open(path, kRead);
  std::unique_ptr<LockableFile> file = LockableFile::Open(path, kCreate);
  if (!file) return errno == EACCES || errno == EROFS ? LockableFile::Open(path, kRead) : nullptr;
  struct stat model{};
  if (lseek(file->descriptor(), 0, SEEK_END) == 0 && fstat(database.descriptor(), &model) == 0) {
    // These fail for a file that another user has just created, who has then made the same calls.
    std::ignore = fchown(file->descriptor(), geteuid() == 0 ? model.st_uid : -1, model.st_gid);
    fchmod(file->descriptor(), model.st_mode & 0777);
  }
  return file;
}

}  // namespace headrace::lake
