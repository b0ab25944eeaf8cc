// Labels, as both halves make them and speak of them.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "headrace/load.h"

namespace headrace {

inline constexpr size_t kMaxLabelBytes = 256;

// Whether it is 1 to kMaxLabelBytes of printable UTF-8, as a label must be that a front end gives back as
// text.
bool IsPrintableLabel(std::string_view label);

// 32 hexadecimal digits that begin with the time, so that a sink's index of labels grows at its end.
std::string NewLabel();

// The same without a system call for each: 80 bits begin at random, and count. Thread-safe. The child of a
// fork must not use its parent's.
class LabelSeries {
 public:
  LabelSeries();
  // Gives the load a label and an attempt id, where it has none.
  void FillIn(LoadSpec& spec);

 private:
  const std::string random_;
  std::atomic<uint64_t> next_;
};

}  // namespace headrace
