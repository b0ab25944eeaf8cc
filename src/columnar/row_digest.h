// The definition of RowDigest, which headrace/columnar.h declares.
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

#include <string>

#include "headrace/columnar.h"

namespace headrace {

// Follows a source's digest in a fingerprint: the options that change what the load does to the table.
std::string DigestSuffix(const LoadSpec& spec);

}  // namespace headrace
