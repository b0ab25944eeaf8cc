// DuckLake's bucket(N) transform, with DuckDB's hash.
#pragma once

#include <cstdint>
#include <vector>

#include <arrow/array.h>

namespace headrace::lake {

// The hash of each value, which has no children. NULL hashes to zero.
std::vector<uint32_t> BucketHashes(const arrow::Array& values);

inline int BucketOf(uint32_t hash, int buckets) { return static_cast<int>(hash & 0x7fffffff) % buckets; }

}  // namespace headrace::lake
