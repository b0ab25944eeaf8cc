// Reads the pages of one column chunk: checks each one's checksum, and decompresses it.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <arrow/io/type_fwd.h>
#include <arrow/type_fwd.h>
#include <arrow/util/type_fwd.h>

#include "pages/page_header.h"

namespace parquet {
class ColumnChunkMetaData;
class ReaderProperties;
}  // namespace parquet

namespace headrace::pages {

struct Page {
  PageHeader header;
  std::shared_ptr<arrow::Buffer> buffer;
  std::string_view bytes;  // In `buffer`, with kSlack more after them.
};

// For one thread. Every call may throw. Between calls it holds only the buffer of its stream.
class PageReader {
 public:
  // `properties` give the pool, and the size of that buffer.
  PageReader(const std::shared_ptr<arrow::io::RandomAccessFile>& file,
             const parquet::ColumnChunkMetaData& chunk, parquet::ReaderProperties properties);
  ~PageReader();

  // The next dictionary or data page. There must be one.
  Page Next();

 private:
  PageHeader ReadHeader();
  Page Allocate(const PageHeader& header, int64_t size) const;
  Page Decompress(const Page& stored);

  arrow::MemoryPool* const pool_;
  const arrow::Compression::type compression_;
  std::unique_ptr<arrow::util::Codec> codec_;  // Null for Snappy, and for no compression.
  std::shared_ptr<arrow::io::InputStream> stream_;
  int64_t bytes_left_ = 0;  // In `stream_`.
};

}  // namespace headrace::pages
