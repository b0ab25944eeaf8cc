#include "cli/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/clock.h"
#include "pipeline/progress_line.h"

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
  Draw(pipeline::ProgressLine(progress, now - started_, TerminalWidth()));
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

}  // namespace headrace::cli
