// One line on a terminal that shows how far a load has come.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "headrace/files.h"

namespace headrace::cli {

// Draws nothing unless stderr is a terminal. For one thread at a time.
class ProgressBar {
 public:
  ProgressBar();

  void Show(const FileProgress& progress);
  // Shows any other line.
  void Draw(const std::string& line);
  bool is_enabled() const { return enabled_; }
  // Erases the line, to make room for a message. The clock starts again.
  void Clear();

 private:
  const bool enabled_;
  bool drawn_ = false;
  absl::Time started_;
  absl::Time last_drawn_;
};

// Such as "1 row" or "6,300,000 rows".
std::string CountOf(uint64_t count, std::string_view noun);
inline std::string RowCount(uint64_t rows) { return CountOf(rows, "row"); }

}  // namespace headrace::cli
