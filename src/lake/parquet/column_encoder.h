// Turning one leaf of a row group into compressed Parquet pages.
//
// Arrow's own writer is not used, because it ties a row group to its place in one file. These pages are
// the same wherever they lie, so row groups can be encoded on many threads and appended in order.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>
#include <arrow/util/type_fwd.h>

#include "lake/parquet/dictionary.h"
#include "lake/parquet/extremes.h"
#include "lake/parquet/shredder.h"

namespace headrace::lake {

// Some consecutive rows of a top-level column, in the table's type.
struct ColumnSlice {
  std::shared_ptr<arrow::ArrayData> data;
  int64_t offset = 0;
  int64_t count = 0;
  uint64_t rows_before = 0;  // In the load, for messages.
};

// After Shred has refused some rows: finds the first such row from `from` on, and returns its error with the
// row number and the column.
absl::Status FindRefusedRow(const Leaf& leaf, std::string_view name, const ColumnSlice& slice, int64_t from);

// A top-level column of a row group. A slice may be asked for more than once.
struct ColumnSource {
  std::string_view name;
  int64_t rows = 0;
  size_t slice_count = 0;
  std::function<absl::StatusOr<ColumnSlice>(size_t)> slice;
};

// What the footer and the catalog say of a column chunk.
struct ChunkSummary {
  int64_t levels = 0;
  int64_t values = 0;  // Without NULLs.
  int64_t bytes = 0;
  int64_t uncompressed_bytes = 0;
  int64_t dictionary_bytes = 0;  // Of its first page, if that is a dictionary.
  int32_t data_pages = 0;
  int32_t delta_pages = 0;  // How many of the data pages have a delta encoding.
  Extremes extremes;
};

// Takes the encoded bytes, a few hundred KiB at a time.
using BlockOutput = std::function<absl::Status(std::string)>;

// Encodes the column chunks of one row group, one after the other.
//
// Each chunk is first tried with a dictionary. Its pages wait in memory, because the dictionary's own page
// must come before them. If the values turn out too diverse, the encoder drops that work and reads the column
// again, writing each page as it fills. With version 2 of Parquet those pages store 64-bit integers as
// differences, and strings apart from their lengths, which is smaller and quicker to compress. Every page has
// a checksum.
//
// For one thread. It holds about one page and one slice, a few times over.
class ColumnEncoder {
 public:
  // `codec` is null for no compression.
  ColumnEncoder(arrow::util::Codec* codec, int parquet_version, BlockOutput output)
      : codec_(codec), uses_deltas_(parquet_version >= 2), output_(std::move(output)) {}

  absl::StatusOr<ChunkSummary> Encode(const Leaf& leaf, const ColumnSource& source);

  // Encodes a top-level text column that has the same value in every row, such as the path in a delete file.
  // Takes the same time for any number of rows.
  absl::StatusOr<ChunkSummary> EncodeRepeated(std::string_view value, int64_t rows);

  // Hands over what is left, after the last chunk.
  absl::Status Flush();

 private:
  // A page that waits for its dictionary to be complete.
  struct IndexPage {
    std::string levels;
    int64_t level_count = 0;
    size_t indexes_end = 0;
  };

  // Shreds a few thousand rows at a time, and calls `step` after each until it returns false.
  absl::StatusOr<bool> ShredAll(const Leaf& leaf, const ColumnSource& source,
                                const std::function<absl::StatusOr<bool>()>& step);
  // Writes the whole chunk and returns true, or writes nothing.
  absl::StatusOr<bool> TryDictionary(const Leaf& leaf, const ColumnSource& source);
  absl::Status WritePlainPage(const Leaf& leaf);
  void StartPageWithLevels(const Leaf& leaf);
  // The value of each kind of data page is the number of its encoding in parquet.thrift.
  enum class PageKind { kDictionary = -1, kPlain = 0, kDeltas = 5, kLengths = 6, kIndexes = 8 };
  absl::Status WritePage(PageKind kind, std::string_view body, int64_t count);

  arrow::util::Codec* codec_;
  bool uses_deltas_;
  BlockOutput output_;
  ChunkSummary summary_;
  Shreds shreds_;
  Dictionary dictionary_;
  Bytes page_;
  Bytes header_;
  Bytes compressed_;
  std::string block_;
};

}  // namespace headrace::lake
