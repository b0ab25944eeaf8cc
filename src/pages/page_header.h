// The header of a Parquet page: a PageHeader of parquet.thrift, in Thrift's compact protocol.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <parquet/types.h>

namespace headrace::pages {

// No number is negative.
struct PageHeader {
  enum Kind { kData = 0, kDictionary = 2, kDataV2 = 3 };

  // Pages of other kinds are to be passed over.
  bool is_known() const { return kind == kData || kind == kDictionary || kind == kDataV2; }

  int32_t kind = -1;
  int32_t size = 0;
  int32_t stored_size = 0;
  std::optional<uint32_t> checksum;  // Of the stored bytes.
  int32_t count = 0;                 // Of its values, with the NULLs.
  int32_t encoding = 0;
  int32_t level_encoding = parquet::Encoding::RLE;
  // For kDataV2, whose levels come first and are not compressed.
  int32_t definition_bytes = 0;
  int32_t repetition_bytes = 0;
  bool is_compressed = true;
};

// Takes the header from the start of `bytes`. Throws if it is malformed or cut short.
PageHeader TakePageHeader(std::string_view& bytes);

}  // namespace headrace::pages
