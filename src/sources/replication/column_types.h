// The lake's type for each of PostgreSQL's.
#pragma once

#include <cstdint>
#include <map>

#include "sources/replication/source_table.h"

namespace headrace::replication {

inline constexpr Oid kFirstDefinedOid = 10000;  // Lower ones are built in, and the same everywhere.

// A type that is not built in.
struct DefinedType {
  bool is_enum = false;
  Oid base = 0;  // Of a domain, as is the modifier.
  int32_t modifier = -1;
  Oid element = 0;  // Of an array.
};

// A type that the lake lacks, or of which it cannot hold the usual values, becomes text.
ColumnType ColumnTypeFor(Oid type, int32_t modifier, const std::map<Oid, DefinedType>& defined);

}  // namespace headrace::replication
