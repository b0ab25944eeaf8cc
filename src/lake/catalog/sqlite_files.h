// The file system through which SQLite reaches a catalog. It differs from SQLite's own in three ways:
//
// - Its locks hold against another copy of SQLite in the same process; see lockable_file.h.
// - A sync fails if the file has been deleted, so a commit that nobody could find is never called durable.
// - It reads a catalog in WAL mode from a folder that it may not write.
#pragma once

#include <string>

struct sqlite3;

namespace headrace::lake {

// Its name, for sqlite3_open_v2. The functions below are for connections that were opened with it.
const char* CatalogFileSystem();

// As the methods of Connection with these names.
bool HasOtherReaders(sqlite3* db);
bool ExcludeOtherReaders(sqlite3* db);

// The first bytes of a file that may be a database which this process has open. Empty if it cannot be read.
std::string ReadFileHeader(const std::string& path);

}  // namespace headrace::lake
