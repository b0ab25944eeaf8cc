// SQLite's two locking protocols, on the same bytes as its own file system for Unix, so that it and we
// exclude each other. Each connection has its own files, and so needs to know nothing of the others in its
// process.
//
// Functions that return an int return SQLite's result codes, and do what its method of that name does.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lake/catalog/lockable_file.h"

namespace headrace::lake {

// The lock on the database file itself. Its state is one of SQLite's levels, from SQLITE_LOCK_NONE to
// SQLITE_LOCK_EXCLUSIVE. In WAL mode a connection holds it shared for as long as it is open.
class DatabaseLock {
 public:
  explicit DatabaseLock(LockableFile& file) : file_(file) {}

  int Lock(int level);
  int Unlock(int level);
  bool IsReserved() const;

  // Headrace leaves one byte out of its shared lock. So a shared lock on that byte must be another program's.
  bool OtherProgramsAreConnected() const;
  // Returns false if another program is connected. Otherwise none can connect until AdmitOtherPrograms.
  bool ExcludeOtherPrograms();
  void AdmitOtherPrograms();

 private:
  LockableFile& file_;
  int level_ = 0;
};

// The "-shm" file, which indexes the log and carries the locks of readers and of the writer.
class LogIndex {
 public:
  LogIndex(const LockableFile& database, std::string path) : database_(database), path_(std::move(path)) {}

  int Map(int region, int size, bool extend, void volatile** address);
  int Lock(int first, int count, int flags);
  void Unmap(bool remove);

  // False for a reader that may not create the file. It then holds no lock that keeps a writer away.
  bool is_open() const { return file_ != nullptr; }
  bool is_linked() const { return !file_ || file_->is_linked(); }

  // Whether any other connection is in a transaction.
  bool HasReaders() const;
  // Returns false if HasReaders. Otherwise no transaction can begin until AdmitReaders. Only the writer may
  // call it.
  bool ExcludeReaders();
  void AdmitReaders();

 private:
  int Join();

  const LockableFile& database_;
  const std::string path_;
  std::unique_ptr<LockableFile> file_;
  bool has_joined_ = false;
  std::vector<void*> regions_;
};

// Opens the log or its index, for writing if that is allowed. A new one gets the database's permissions and
// owner, so that whoever can use the one can use the other.
std::unique_ptr<LockableFile> OpenBeside(const LockableFile& database, const std::string& path);

}  // namespace headrace::lake
