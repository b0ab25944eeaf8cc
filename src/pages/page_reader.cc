#include "pages/page_reader.h"

#include <algorithm>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>

#include "pages/bytes.h"
#include "pages/crc32.h"
#include "pages/snappy.h"

namespace headrace::pages {
namespace {

// A header may hold its page's least and greatest value, so it can be long.
constexpr int64_t kUsualHeaderBytes = 256;
constexpr int64_t kMaxHeaderBytes = 16 << 20;
// parquet-mr before 1.2.9 left the header of the dictionary out of a chunk's size.
constexpr int64_t kUncountedBytes = 100;
// Snappy turns three bytes into 64 at most.
constexpr int64_t kMostSnappyGrowth = 22;

}  // namespace

PageReader::PageReader(const std::shared_ptr<arrow::io::RandomAccessFile>& file,
                       const parquet::ColumnChunkMetaData& chunk, parquet::ReaderProperties properties)
    : pool_(properties.memory_pool()), compression_(chunk.compression()) {
  if (compression_ != arrow::Compression::SNAPPY) codec_ = parquet::GetCodec(compression_);
  int64_t start = chunk.data_page_offset();
  if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0)
    start = std::min(start, chunk.dictionary_page_offset());
  PARQUET_ASSIGN_OR_THROW(const int64_t file_size, file->GetSize());
  const int64_t size = chunk.total_compressed_size();
  Require(start >= 0 && size >= 0 && size <= file_size - start, "the footer puts a column outside the file");
  bytes_left_ = std::min(size + kUncountedBytes, file_size - start);
  properties.set_buffer_size(std::clamp<int64_t>(bytes_left_, 1, properties.buffer_size()));
  stream_ = properties.GetStream(file, start, bytes_left_);
}

PageReader::~PageReader() = default;

PageHeader PageReader::ReadHeader() {
  for (int64_t wanted = kUsualHeaderBytes;; wanted *= 16) {
    PARQUET_ASSIGN_OR_THROW(const std::string_view ahead, stream_->Peek(std::min(wanted, bytes_left_)));
    std::string_view rest = ahead;
    PageHeader header;
    try {
      header = TakePageHeader(rest);
    } catch (const parquet::ParquetException&) {
      if (wanted < std::min(bytes_left_, kMaxHeaderBytes)) continue;
      throw;
    }
    const int64_t header_size = std::ssize(ahead) - std::ssize(rest);
    PARQUET_THROW_NOT_OK(stream_->Advance(header_size));
    bytes_left_ -= header_size;
    return header;
  }
}

Page PageReader::Allocate(const PageHeader& header, int64_t size) const {
  PARQUET_ASSIGN_OR_THROW(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(size + kSlack, pool_));
  const std::string_view bytes(buffer->data_as<char>(), size);
  return {header, std::move(buffer), bytes};
}

Page PageReader::Next() {
  while (true) {
    Require(bytes_left_ > 0, "a column has fewer rows than the footer says");
    const PageHeader header = ReadHeader();
    Require(header.stored_size <= bytes_left_, "a page is cut short");
    Page page = Allocate(header, header.stored_size);
    PARQUET_ASSIGN_OR_THROW(const int64_t read,
                            stream_->Read(header.stored_size, page.buffer->mutable_data()));
    Require(read == header.stored_size, "a page is cut short");
    bytes_left_ -= read;
    if (!header.is_known()) continue;
    Require(!header.checksum || *header.checksum == Crc32(page.bytes),
            "a page's CRC checksum does not match its bytes");
    if (compression_ == arrow::Compression::UNCOMPRESSED || !header.is_compressed) return page;
    return Decompress(page);
  }
}

Page PageReader::Decompress(const Page& stored) {
  const PageHeader& header = stored.header;
  std::string_view compressed = stored.bytes;
  const std::string_view levels =
      TakeBytes(compressed, int64_t{header.repetition_bytes} + header.definition_bytes);
  const int64_t size = header.size - std::ssize(levels);
  Require(size >= 0 && (codec_ || size <= kMostSnappyGrowth * std::ssize(compressed)),
          "a page's header has a wrong size");
  Page page = Allocate(header, header.size);
  char* const out = std::ranges::copy(levels, page.buffer->mutable_data_as<char>()).out;
  if (size == 0) return page;  // Some writers then store nothing at all, which no codec would take.
  if (!codec_) {
    DecompressSnappy(compressed, std::span(out, size));
    return page;
  }
  PARQUET_ASSIGN_OR_THROW(
      const int64_t made,
      codec_->Decompress(std::ssize(compressed), reinterpret_cast<const uint8_t*>(compressed.data()), size,
                         reinterpret_cast<uint8_t*>(out)));
  Require(made == size, "a page's header has a wrong size");
  return page;
}

}  // namespace headrace::pages
