// The least and the greatest value of a column, for Parquet's statistics and the catalog's.
#pragma once

#include <optional>
#include <string>
#include <variant>

#include <absl/numeric/int128.h>

#include "lake/bytes.h"
#include "lake/parquet/file_schema.h"

namespace headrace::lake {

// Long strings are cut to 256 bytes, so the result is a pair of bounds and not always two of the values.
class Extremes {
 public:
  // Two values that no value lies outside of. Unset: not known.
  struct Bounds {
    std::optional<std::string> min;
    std::optional<std::string> max;
    bool exact = true;
  };

  void Add(Storage storage, const Bytes& plain_values);
  void Add(const Extremes& other);

  bool has_nan() const { return has_nan_; }
  Bounds ForParquet(const Leaf& leaf) const;
  Bounds ForCatalog(const Leaf& leaf) const;

 private:
  // A value as Parquet stores it. Of a long string it keeps one byte more than a bound may have.
  using Value = std::variant<absl::int128, double, std::string>;

  void Include(const Value& low, const Value& high);
  template <typename T>
  void AddNumbers(std::string_view plain);
  void AddByteArrays(std::string_view plain, int width);
  Bounds Shortened(bool is_text) const;

  std::optional<Value> min_;  // Both or neither. NaN is left out.
  std::optional<Value> max_;
  bool has_nan_ = false;
};

}  // namespace headrace::lake
