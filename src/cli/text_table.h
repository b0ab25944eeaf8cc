// Text in aligned columns, safe to show on a terminal.
#pragma once

#include <limits>
#include <string>
#include <vector>

namespace headrace::cli {

struct TextTable {
  std::string Render() const;

  std::vector<std::vector<std::string>> rows;  // All of one length.
  size_t header_rows = 0;                      // A rule follows them.
  size_t max_width = std::numeric_limits<size_t>::max();
  std::vector<bool> right_aligned;  // By column. Columns beyond its end are aligned left.
};

}  // namespace headrace::cli
