// What a COPY statement asks for. See docs/duckdb-extension.md.
#pragma once

#include <duckdb/parser/parsed_data/copy_info.hpp>
#include <optional>
#include <string>

#include "headrace/client.h"

namespace headrace::duck {

struct CopyOptions {
  // Throws for a wrong URL, and for an option that it does not know.
  static CopyOptions Read(const duckdb::CopyInfo& statement);

  std::string url;
  ClientOptions client;  // Without what the secret adds.
  LoadSpec spec;         // Without its schema and its order.
  bool allow_empty = false;
  std::optional<bool> preserve_order;  // Unset: as DuckDB's own INSERT would.
};

}  // namespace headrace::duck
