// A digest of Arrow data that depends only on the columns' names and kinds, and on the rows' values. The
// order of the rows, their batches and their encodings do not count, so a query that is run again matches.
//
// Sinks store it, so its definition must never change. A new one needs a new prefix.
//
// H is XXH3 of 128 bits with no seed. Each value becomes a cell of two 64-bit words, and all words are
// little-endian, the low one first.
//
//   NULL                       (0, 0)
//   bool, int, date            (the number or the days since 1970, 1), or (..., 2) if it is negative
//   float                      (its bits as a double, 1). Every NaN is 0x7ff8000000000000.
//   time, timestamp, duration  (seconds rounded down, 1 + nanoseconds). No zone counts as UTC.
//   text, bytes                H(the bytes)
//   decimal                    H(digits in 32 bytes, scale in 8), without final zeros if 16 bytes hold it
//   interval                   H(months in 4 bytes, days in 4, nanoseconds in 8)
//   struct, row                H(the cells of its fields)
//   list, map                  (length, 1), folded with each run of up to 1,024 cells as H(it, the run)
//   union                      H((the index of its field, 1), the cell of its value)
//
// The digest is "rows1:" and, in hex, H(the columns as DescribeFields spells them, (the number of rows, 1),
// the sum of the rows' cells modulo 2^128).
#pragma once

#include <cstdint>
#include <string>

#include <absl/numeric/int128.h>
#include <absl/status/status.h>
#include <arrow/type_fwd.h>

namespace headrace {

// For one thread at a time.
class RowDigest {
 public:
  explicit RowDigest(const arrow::Schema& schema);

  // `batch` has that schema. Refuses one that is malformed.
  absl::Status Add(const arrow::RecordBatch& batch);

  uint64_t rows() const { return rows_; }
  // Of the rows so far. It has no spaces.
  std::string Text() const;

 private:
  std::string columns_;
  uint64_t rows_ = 0;
  absl::uint128 sum_ = 0;
};

}  // namespace headrace
