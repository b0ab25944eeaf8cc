// The entry point, which DuckDB calls for LOAD.
#include <duckdb/main/database.hpp>

#include "functions.h"
#include "secrets.h"

extern "C" DUCKDB_CPP_EXTENSION_ENTRY(headrace, loader) {  // NOLINT(readability-identifier-naming)
  // DuckDB has checked its own release, but the loader may have bound the extension to another libduckdb.
  if (const std::string linked = duckdb::DuckDB::LibraryVersion(); linked != HEADRACE_DUCKDB_VERSION) {
    throw std::runtime_error("Headrace was built for DuckDB " HEADRACE_DUCKDB_VERSION
                             ", but this process has found the libduckdb of " +
                             linked);
  }
  loader.SetDescription("Sends queries to Headrace servers, and receives loads, in order and exactly once");
  headrace::duck::RegisterSecrets(loader);
  headrace::duck::RegisterCopyTo(loader);
  headrace::duck::RegisterServe(loader);
  headrace::duck::RegisterScan(loader);
}
