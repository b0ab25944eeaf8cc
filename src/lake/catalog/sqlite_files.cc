#include "lake/catalog/sqlite_files.h"

#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <utility>

#include <absl/time/time.h>

#include "lake/catalog/sqlite_locks.h"
#include "lake/disk.h"

namespace headrace::lake {
namespace {

using Access = LockableFile::Access;

constexpr int kWriterSlot = 0;  // Among the locks of the log's index.

int ReadBytes(const LockableFile& file, void* out, int size, int64_t offset) {
  const ssize_t count = TEMP_FAILURE_RETRY(pread(file.descriptor(), out, size, offset));
  if (count < 0) return SQLITE_IOERR_READ;
  std::memset(static_cast<char*>(out) + count, 0, size - count);
  return count == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

int WriteBytes(const LockableFile& file, const void* data, int size, int64_t offset) {
  for (std::string_view bytes(static_cast<const char*>(data), size); !bytes.empty();) {
    const ssize_t count = TEMP_FAILURE_RETRY(pwrite(file.descriptor(), bytes.data(), bytes.size(), offset));
    if (count <= 0) return errno == ENOSPC ? SQLITE_FULL : SQLITE_IOERR_WRITE;
    bytes.remove_prefix(count);
    offset += count;
  }
  return SQLITE_OK;
}

int TruncateBytes(const LockableFile& file, int64_t size) {
  return ftruncate(file.descriptor(), size) == 0 ? SQLITE_OK : SQLITE_IOERR_TRUNCATE;
}

int SyncBytes(const LockableFile& file) {
  if (fdatasync(file.descriptor()) != 0) return SQLITE_IOERR_FSYNC;
  if (file.is_linked()) return SQLITE_OK;
  errno = ENOENT;
  return SQLITE_IOERR_FSYNC;
}

int CountBytes(const LockableFile& file, sqlite3_int64* size) {
  *size = lseek(file.descriptor(), 0, SEEK_END);
  return *size >= 0 ? SQLITE_OK : SQLITE_IOERR_FSTAT;
}

// The methods of this class and the next are those of sqlite3_io_methods.
class DatabaseFile {
 public:
  DatabaseFile(std::unique_ptr<LockableFile> file, const std::string& path)
      : file_(std::move(file)), lock_(*file_), index_(*file_, path + "-shm") {}

  const LockableFile& file() const { return *file_; }
  // What the LogFile holds back. It is kept here, because it must not outlast the writer's lock.
  std::string& unwritten_log() { return unwritten_log_; }
  bool is_whole() const { return file_->is_linked() && index_.is_linked(); }

  int Read(void* out, int size, sqlite3_int64 offset) {
    const int result = ReadBytes(*file_, out, size, offset);
    if (!unguarded_since_ || *unguarded_since_ == ModifiedAt()) return result;
    errno = ESTALE;
    return SQLITE_IOERR_READ;
  }
  int Write(const void* data, int size, sqlite3_int64 offset) {
    return WriteBytes(*file_, data, size, offset);
  }
  int Truncate(sqlite3_int64 size) { return TruncateBytes(*file_, size); }
  int Sync(int) { return SyncBytes(*file_); }
  int Size(sqlite3_int64* size) { return CountBytes(*file_, size); }

  int Lock(int level) { return lock_.Lock(level); }
  int Unlock(int level) { return lock_.Unlock(level); }
  int CheckReserved(int* reserved) {
    *reserved = lock_.IsReserved() ? 1 : 0;
    return SQLITE_OK;
  }

  int MapIndex(int region, int size, int extend, void volatile** address) {
    return index_.Map(region, size, extend != 0, address);
  }
  int LockIndex(int first, int count, int flags) {
    const bool locks = (flags & SQLITE_SHM_LOCK) != 0;
    unguarded_since_ = locks && !index_.is_open() ? std::optional(ModifiedAt()) : std::nullopt;
    if (!locks && first == kWriterSlot) {
      // A commit has synced the log. So these are frames of a transaction that has rolled back.
      unwritten_log_.clear();
      if (std::exchange(excludes_programs_, false)) lock_.AdmitOtherPrograms();
      if (std::exchange(excludes_readers_, false)) index_.AdmitReaders();
    }
    return index_.Lock(first, count, flags);
  }
  int UnmapIndex(int remove) {
    index_.Unmap(remove != 0);
    return SQLITE_OK;
  }

  bool HasOtherReaders() const { return lock_.OtherProgramsAreConnected() && index_.HasReaders(); }

  bool ExcludeOtherReaders() {
    // Without a log, SQLite itself commits only when all readers have left.
    if (!index_.is_open() || excludes_programs_ || excludes_readers_) return true;
    // The first way leaves Headrace's own readers alone. The second is for when another program is connected.
    excludes_programs_ = lock_.ExcludeOtherPrograms();
    if (!excludes_programs_) excludes_readers_ = index_.ExcludeReaders();
    return excludes_programs_ || excludes_readers_;
  }

 private:
  absl::Time ModifiedAt() const {
    struct stat info{};
    fstat(file_->descriptor(), &info);
    return absl::TimeFromTimespec(info.st_mtim);
  }

  const std::unique_ptr<LockableFile> file_;
  DatabaseLock lock_;
  LogIndex index_;
  std::string unwritten_log_;
  // Set during a transaction that has no lock in the index. A writer who arrives may then change the file
  // under it, which must fail the read.
  std::optional<absl::Time> unguarded_since_;
  bool excludes_programs_ = false;
  bool excludes_readers_ = false;
};

// SQLite writes each page of a commit, and its header, with a call of its own. This joins them into one. That
// is safe because our connections sync the log before they show a commit to others.
class LogFile {
 public:
  LogFile(DatabaseFile& database, std::string path) : database_(database), path_(std::move(path)) {}

  // A reader that may not create the log takes it for empty, until a writer has made it.
  bool Open() {
    if (!file_) file_ = OpenBeside(database_.file(), path_);
    return file_ != nullptr;
  }
  bool is_writable() const { return file_ && file_->is_writable(); }

  int Read(void* out, int size, sqlite3_int64 offset) {
    if (!Open() || WriteOut() != SQLITE_OK) return SQLITE_IOERR_READ;
    return ReadBytes(*file_, out, size, offset);
  }

  int Write(const void* data, int size, sqlite3_int64 offset) {
    constexpr size_t kMostUnwrittenBytes = size_t{256} << 10;
    std::string& unwritten = database_.unwritten_log();
    if (offset != unwritten_at_ + std::ssize(unwritten) || unwritten.size() >= kMostUnwrittenBytes) {
      if (const int result = WriteOut(); result != SQLITE_OK) return result;
      unwritten_at_ = offset;
    }
    unwritten.append(static_cast<const char*>(data), size);
    return SQLITE_OK;
  }

  int Truncate(sqlite3_int64 size) {
    const int result = WriteOut();
    return result == SQLITE_OK ? TruncateBytes(*file_, size) : result;
  }

  int Sync(int) {
    if (const int result = WriteOut(); result != SQLITE_OK) return result;
    if (const int result = SyncBytes(*file_); result != SQLITE_OK) return result;
    // The log may be new, and a power cut must not take its name.
    if (!has_synced_name_) has_synced_name_ = SyncFolder(std::filesystem::path(path_).parent_path()).ok();
    if (!has_synced_name_) return SQLITE_IOERR_DIR_FSYNC;
    errno = ENOENT;
    return database_.is_whole() ? SQLITE_OK : SQLITE_IOERR_FSYNC;
  }
  int Size(sqlite3_int64* size) {
    *size = 0;
    if (Open()) return WriteOut() == SQLITE_OK ? CountBytes(*file_, size) : SQLITE_IOERR_FSTAT;
    return errno == ENOENT ? SQLITE_OK : SQLITE_IOERR_FSTAT;
  }

 private:
  int WriteOut() {
    std::string& unwritten = database_.unwritten_log();
    const int result =
        WriteBytes(*file_, unwritten.data(), static_cast<int>(unwritten.size()), unwritten_at_);
    // After a failure the bytes stay, so that no later sync can succeed without them.
    if (result == SQLITE_OK) unwritten.clear();
    return result;
  }

  DatabaseFile& database_;  // SQLite closes that after the log.
  const std::string path_;
  std::unique_ptr<LockableFile> file_;
  int64_t unwritten_at_ = 0;
  bool has_synced_name_ = false;
};

// What we keep in the room that SQLite gives each file.
template <typename File>
struct SqliteHandle {
  static File*& FileOf(sqlite3_file* handle) { return reinterpret_cast<SqliteHandle*>(handle)->file; }

  template <auto Method, typename... Arguments>
  static int Call(sqlite3_file* handle, Arguments... arguments) noexcept {
    return (FileOf(handle)->*Method)(arguments...);
  }

  static constexpr sqlite3_io_methods BasicMethods() {
    return {.iVersion = 1,
            .xClose =
                [](sqlite3_file* handle) {
                  delete FileOf(handle);
                  return SQLITE_OK;
                },
            .xRead = Call<&File::Read>,
            .xWrite = Call<&File::Write>,
            .xTruncate = Call<&File::Truncate>,
            .xSync = Call<&File::Sync>,
            .xFileSize = Call<&File::Size>,
            .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
            .xSectorSize = [](sqlite3_file*) { return 4096; },
            .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; }};
  }

  sqlite3_file base;
  File* file;
};
using DatabaseHandle = SqliteHandle<DatabaseFile>;
using LogHandle = SqliteHandle<LogFile>;

constexpr sqlite3_io_methods kLogMethods = LogHandle::BasicMethods();
constexpr sqlite3_io_methods kDatabaseMethods = [] {
  sqlite3_io_methods methods = DatabaseHandle::BasicMethods();
  methods.iVersion = 2;
  methods.xLock = DatabaseHandle::Call<&DatabaseFile::Lock>;
  methods.xUnlock = DatabaseHandle::Call<&DatabaseFile::Unlock>;
  methods.xCheckReservedLock = DatabaseHandle::Call<&DatabaseFile::CheckReserved>;
  methods.xShmMap = DatabaseHandle::Call<&DatabaseFile::MapIndex>;
  methods.xShmLock = DatabaseHandle::Call<&DatabaseFile::LockIndex>;
  methods.xShmBarrier = [](sqlite3_file*) { __sync_synchronize(); };
  methods.xShmUnmap = DatabaseHandle::Call<&DatabaseFile::UnmapIndex>;
  return methods;
}();

int OpenCatalogFile(sqlite3_vfs*, const char* path, sqlite3_file* handle, int flags, int* granted) noexcept {
  handle->pMethods = nullptr;
  bool writable = false;
  if ((flags & SQLITE_OPEN_MAIN_DB) != 0) {
    auto file =
        LockableFile::Open(path, (flags & SQLITE_OPEN_CREATE) != 0 ? Access::kCreate : Access::kWrite);
    if (!file && (errno == EACCES || errno == EROFS || errno == EPERM))
      file = LockableFile::Open(path, Access::kRead);
    if (!file) return SQLITE_CANTOPEN;
    writable = file->is_writable();
    DatabaseHandle::FileOf(handle) = std::make_unique<DatabaseFile>(std::move(file), path).release();
    handle->pMethods = &kDatabaseMethods;
  } else if ((flags & SQLITE_OPEN_WAL) != 0) {
    auto log = std::make_unique<LogFile>(*DatabaseHandle::FileOf(sqlite3_database_file_object(path)), path);
    if (!log->Open() && errno != ENOENT) return SQLITE_CANTOPEN;
    writable = log->is_writable();
    LogHandle::FileOf(handle) = log.release();
    handle->pMethods = &kLogMethods;
  } else {  // Journals and temporary files have no locks.
    sqlite3_vfs* const own = sqlite3_vfs_find("unix");
    return own->xOpen(own, path, handle, flags, granted);
  }
  if (!writable) flags = (flags & ~(SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE)) | SQLITE_OPEN_READONLY;
  if (granted != nullptr) *granted = flags;
  return SQLITE_OK;
}

DatabaseFile& DatabaseOf(sqlite3* db) {
  sqlite3_file* handle = nullptr;
  sqlite3_file_control(db, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&handle));
  return *DatabaseHandle::FileOf(handle);
}

}  // namespace

const char* CatalogFileSystem() {
  static const sqlite3_vfs* const registered = [] {
    static sqlite3_vfs system = *sqlite3_vfs_find("unix");
    system.zName = "headrace";
    system.xOpen = OpenCatalogFile;
    sqlite3_vfs_register(&system, /*makeDflt=*/0);
    return &system;
  }();
  return registered->zName;
}

bool HasOtherReaders(sqlite3* db) { return DatabaseOf(db).HasOtherReaders(); }

bool ExcludeOtherReaders(sqlite3* db) { return DatabaseOf(db).ExcludeOtherReaders(); }

std::string ReadFileHeader(const std::string& path) {
  const std::unique_ptr<LockableFile> file = LockableFile::Open(path, Access::kRead);
  std::string header(16, '\0');
  if (!file || ReadBytes(*file, header.data(), static_cast<int>(header.size()), 0) != SQLITE_OK) return "";
  return header;
}

}  // namespace headrace::lake
