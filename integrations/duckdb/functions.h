// What the extension adds to DuckDB.
#pragma once

#include <duckdb/main/extension/extension_loader.hpp>

namespace headrace::duck {

// COPY ... TO 'headrace://HOST:PORT/TABLE' (FORMAT headrace)
void RegisterCopyTo(duckdb::ExtensionLoader& loader);

// headrace_serve and headrace_stop
void RegisterServe(duckdb::ExtensionLoader& loader);

// headrace_scan, from which that server inserts
void RegisterScan(duckdb::ExtensionLoader& loader);

}  // namespace headrace::duck
