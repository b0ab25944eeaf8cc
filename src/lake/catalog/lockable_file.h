// An open file of a SQLite catalog, which can be locked safely beside another copy of SQLite.
//
// SQLite uses POSIX locks, which belong to a process. A second copy of SQLite in the same process, such as
// DuckDB's, cannot see them. So we use locks of the open file description, which conflict with POSIX locks
// even within a process.
//
// Closing any descriptor of a file cancels all the POSIX locks that the process has on it, the other copy's
// too. So a descriptor that is no longer needed is only closed while nobody has a lock on its file. Until
// then it waits, and serves the next Open.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace headrace::lake {

struct ByteRange {
  int64_t start = 0;
  int64_t length = 0;  // Zero: to the end of the file, and beyond.
};

// One thread at a time may use it. In the child of a fork it is dead, and holds no lock for its parent.
class LockableFile {
 public:
  enum class Access { kRead, kWrite, kCreate };
  enum class Lock { kNone, kShared, kExclusive };

  // Null, with errno set, if it cannot be opened.
  static std::unique_ptr<LockableFile> Open(const std::string& path, Access access);
  ~LockableFile();
  LockableFile(const LockableFile&) = delete;
  LockableFile& operator=(const LockableFile&) = delete;

  int descriptor() const { return opened_.descriptor; }
  bool is_writable() const { return opened_.writable; }
  // False once the file has been deleted.
  bool is_linked() const;

  // Replaces this object's lock on the range. False if another's lock is in the way.
  bool TryLock(Lock lock, ByteRange range);
  // The kind of some lock that another holds in the range.
  Lock LockOfOthers(ByteRange range) const;

  // Maps a part of the file for as long as this object lives. Null if that fails.
  void* Map(ByteRange range);

 private:
  friend class OpenFiles;
  struct Opened {
    int descriptor = -1;
    bool writable = false;
    dev_t device = 0;
    ino_t inode = 0;
  };

  explicit LockableFile(Opened opened) : opened_(opened) {}

  const Opened opened_;
  std::vector<std::span<char>> mapped_;
};

}  // namespace headrace::lake
