// What the blocks of Parquet and Arrow IPC share: fitting the input's batches to the load.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/decoder.h"

namespace headrace::formats {

// In the metadata of a decoder's column of timestamps whose type may differ from one batch to the next, so
// that it must always be cast.
inline constexpr char kMixedTimesKey[] = "headrace:mixed_times";

// Whether a new column for these timestamps would keep only microseconds, although they may have more digits.
bool MayHideNanoseconds(const arrow::Field& column);

// Validates each batch, picks the mapping's columns and casts them. A cast that fails does not tell which
// rows are to blame, so the batch is then cast again in smaller and smaller ranges, until each bad row fails
// alone.
class TypedBlock : public Block {
 public:
  // `rows_before` is the number of the input's rows in earlier blocks.
  TypedBlock(std::string name, std::shared_ptr<const Mapping> mapping, const DecodeLimits& limits,
             uint64_t rows_before);

  absl::StatusOr<ParsedRows> Next() final;
  absl::Status Survey(TypeGuess& guess) final;
  bool done() const final { return ranges_.empty() && read_all(); }

 private:
  struct Range {
    int64_t offset = 0;
    int64_t count = 0;
  };

  // Returns the next batch as the input has it, or null if the block turns out to have no more.
  virtual absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ReadBatch() = 0;
  virtual bool read_all() const = 0;

  absl::StatusOr<ParsedRows> CastNextRange();
  // Replaces a range by ranges of at most `step` rows.
  void Divide(Range range, int64_t step);
  // Whether the range expands to more than `cast_bytes_`, in all its columns or in those that need a cast.
  bool IsLarge(Range range, bool all_columns) const;
  // On failure, `column` is the one to blame.
  absl::StatusOr<arrow::ArrayVector> Cast(Range range, int& column) const;
  RowFault BadRowAt(int64_t row, int column, const absl::Status& cause) const;
  // Sets the line and the text of a bad row.
  void Locate(int64_t row, RowFault& bad) const;
  // Adds the rows of a range, which have the mapping's types, to `rows`.
  absl::Status Give(Range range, std::shared_ptr<arrow::RecordBatch> cast, ParsedRows& rows) const;

  const bool bounded_;  // See DecodeLimits::bounded_pool.
  // Casts expand dictionaries and runs outside any pool, so they take about this many bytes at a time.
  const int64_t cast_bytes_;
  const size_t max_listed_bad_rows_;           // In one call of Next.
  std::shared_ptr<arrow::RecordBatch> batch_;  // With the load's columns, and the input's types.
  std::vector<Range> ranges_;                  // Of `batch_`, still to be cast. The next is at the back.
  uint64_t rows_read_;                         // Of the input, up to the end of `batch_`.
};

}  // namespace headrace::formats
