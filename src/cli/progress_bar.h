// One line on a terminal that shows how far a load has come.
#pragma once

#include <string>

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

}  // namespace headrace::cli
