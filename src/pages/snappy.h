// Decompressing Snappy, which most Parquet files use.
//
// The library needs no room past its buffers, and as it is packaged it makes three calls for each element of
// a few bytes. This is twice as quick.
#pragma once

#include <span>
#include <string_view>

namespace headrace::pages {

// Throws unless `compressed` is well formed and fills `out` exactly. kSlack bytes must follow both.
void DecompressSnappy(std::string_view compressed, std::span<char> out);

}  // namespace headrace::pages
