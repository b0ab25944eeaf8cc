// The file system through which SQLite reaches a catalog. It differs from SQLite's own in four ways:
//
// - Its locks hold against another copy of SQLite in the same process; see lockable_file.h.
// - A sync fails if the file has been deleted, so a commit that nobody could find is never called durable.
// - It reads a catalog in WAL mode from a folder that it may not write.
// - It joins the writes of a commit, of which SQLite makes two for each page, into one.
#pragma once

#include <string>

struct sqlite3;

namespace headrace::lake {

// Its name, for sqlite3_open_v2. The functions below are for connections that were opened with it.
const char* CatalogFileSystem();

// While it lives, and up to the next sync of the connection's log, writes to that wait until they are needed.
//
// For the time of one COMMIT with `synchronous = FULL` alone. That syncs before it lets go of the write lock
// or shows the commit, and what a failed one leaves is dropped. A later write could hit another's frames.
class GatheredLog {
 public:
  explicit GatheredLog(sqlite3* db);
  ~GatheredLog();
  GatheredLog(const GatheredLog&) = delete;
  GatheredLog& operator=(const GatheredLog&) = delete;

 private:
  sqlite3* const db_;
};

// As the methods of Connection with these names.
bool HasOtherReaders(sqlite3* db);
bool ExcludeOtherReaders(sqlite3* db);

// The first bytes of a file that may be a database which this process has open. Empty if it cannot be read.
std::string ReadFileHeader(const std::string& path);

}  // namespace headrace::lake
