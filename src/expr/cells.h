// Values while an expression is evaluated, and their way from and to Arrow's arrays.
#pragma once

#include <compare>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"
#include "types/text_numbers.h"
#include "types/text_times.h"

namespace headrace::expr {

// How a Cell holds the values of a type.
enum class Form {
  kExact,     // Int128: booleans, integers, decimals without their point, and dates and times in their ticks.
  kReal,      // double, also for a FLOAT.
  kBytes,     // std::string_view: text, JSON, blobs and UUIDs.
  kInterval,  // Interval.
  kNone,      // Nothing: the type of NULL, lists, structs and maps.
};
Form FormOf(const arrow::DataType& type);

// One value of any type. Its bytes are borrowed, from the input or from the Evaluation.
class Cell {
 public:
  Cell() = default;
  template <typename T>
  explicit Cell(T value) {
    if constexpr (std::is_integral_v<T> && sizeof(T) < sizeof(Int128)) {
      *this = Cell(Int128{value});
    } else {
      static_assert(sizeof(T) <= sizeof bytes_ && !std::is_same_v<T, float>);
      std::memcpy(bytes_, &value, sizeof value);
    }
  }

  template <typename T>
  T As() const {
    if constexpr (std::is_same_v<T, Cell>) {
      return *this;
    } else if constexpr (std::is_integral_v<T> && sizeof(T) < sizeof(Int128)) {
      return static_cast<T>(As<Int128>());
    } else {
      T value;
      std::memcpy(static_cast<void*>(&value), bytes_, sizeof value);
      return value;
    }
  }

 private:
  alignas(16) char bytes_[16] = {};
};

// In DuckDB's order: NaN equals itself and is above every number, and a month counts as 30 days.
std::weak_ordering Compare(Form form, Cell a, Cell b);

// One expression's values for a run of rows.
struct Values {
  explicit Values(size_t count) : cells(count), valid(count) {}
  void Copy(uint32_t row, const Values& from) {
    cells[row] = from.cells[row];
    valid[row] = from.valid[row];
  }

  std::vector<Cell> cells;
  std::vector<uint8_t> valid;  // Zero for NULL.
};

// Fills `values` from `first` of an array on. Its type is one that a table can have.
void ReadCells(const arrow::ArrayData& array, int64_t first, Values& values);
// Appends to a builder for the storage of such a type.
arrow::Status AppendCells(const Values& values, arrow::ArrayBuilder& builder);
// An array of one value.
arrow::Result<ArrayPtr> ArrayOf(const TypePtr& type, Cell value);

}  // namespace headrace::expr
