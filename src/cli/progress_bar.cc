#include "cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/clock.h"
#include "base/text.h"

namespace headrace::cli {
namespace {

constexpr absl::Duration kRedrawEvery = absl::Milliseconds(100);

bool CanDraw() {
  const char* const terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t TerminalWidth() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

ProgressBar::ProgressBar() : enabled_(CanDraw()), started_(SteadyNow()), last_drawn_(absl::InfinitePast()) {}

void ProgressBar::Show(const FileProgress& progress) {
  if (!enabled_) return;
  const absl::Time now = SteadyNow();
  const bool complete = progress.total_bytes && progress.bytes >= *progress.total_bytes;
  if (now - last_drawn_ < kRedrawEvery && !complete) return;
  last_drawn_ = now;

  const absl::Duration spent = now - started_;
  const double rate =
      static_cast<double>(progress.bytes) / absl::ToDoubleSeconds(spent + absl::Milliseconds(1));
  std::string line = absl::StrCat(RowCount(progress.rows), "  ", ByteSize(static_cast<uint64_t>(rate)), "/s");
  const size_t width = TerminalWidth();
  if (progress.total_bytes && progress.bytes > 0) {
    const double done = std::min(1.0, static_cast<double>(progress.bytes) / *progress.total_bytes);
    const absl::Duration left = absl::Ceil(spent * (1 - done) / done, absl::Seconds(1));
    line = absl::StrFormat("%3d%%  %s  %s", static_cast<int>(100 * done), line,
                           complete ? "committing" : absl::FormatDuration(left) + " left");
    constexpr size_t kTextWidth = 56;
    if (width >= kTextWidth + 10) {
      std::string bar(std::min<size_t>(40, width - kTextWidth), '-');
      std::fill_n(bar.begin(), static_cast<size_t>(done * bar.size()), '#');
      line = absl::StrCat("[", bar, "] ", line);
    }
  }
  Draw(line);
}

void ProgressBar::Draw(const std::string& line) {
  if (!enabled_) return;
  // A line that wraps could not be drawn over.
  std::fprintf(stderr, "\r%s\x1b[K", line.substr(0, TerminalWidth() - 1).c_str());
  drawn_ = true;
}

void ProgressBar::Clear() {
  if (drawn_) std::fputs("\r\x1b[K", stderr);
  drawn_ = false;
  started_ = SteadyNow();
}

std::string CountOf(uint64_t count, std::string_view noun) {
  std::string text = absl::StrCat(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return absl::StrCat(text, " ", noun, count == 1 ? "" : "s");
}

}  // namespace headrace::cli
