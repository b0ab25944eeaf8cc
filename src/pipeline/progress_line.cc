#include "pipeline/progress_line.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/text.h"

namespace headrace::pipeline {

std::string ProgressLine(const FileProgress& progress, absl::Duration spent, size_t width) {
  const double rate =
      static_cast<double>(progress.bytes) / absl::ToDoubleSeconds(spent + absl::Milliseconds(1));
  std::string line =
      absl::StrCat(CountOf(progress.rows, "row"), "  ", ByteSize(static_cast<uint64_t>(rate)), "/s");
  if (!progress.total_bytes || progress.bytes == 0) return line;

  const double done = std::min(1.0, static_cast<double>(progress.bytes) / *progress.total_bytes);
  const absl::Duration left = absl::Ceil(spent * (1 - done) / done, absl::Seconds(1));
  line = absl::StrFormat(
      "%3d%%  %s  %s", static_cast<int>(100 * done), line,
      progress.bytes >= *progress.total_bytes ? "committing" : absl::FormatDuration(left) + " left");
  constexpr size_t kTextWidth = 56;
  if (width < kTextWidth + 10) return line;
  std::string bar(std::min<size_t>(40, width - kTextWidth), '-');
  std::fill_n(bar.begin(), static_cast<size_t>(done * bar.size()), '#');
  return absl::StrCat("[", bar, "] ", line);
}

}  // namespace headrace::pipeline
