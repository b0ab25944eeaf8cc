// The checksum of a Parquet page, which is that of gzip.
#pragma once

#include <cstdint>
#include <string_view>

namespace headrace::pages {

uint32_t Crc32(std::string_view bytes);

}  // namespace headrace::pages
