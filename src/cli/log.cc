#include "cli/log.h"

#include <poll.h>
#include <unistd.h>

#include <climits>
#include <cstdint>
#include <string>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/text.h"

namespace headrace::cli {
namespace {

// How long a slow reader may hold up the server, before lines are dropped until it has caught up.
constexpr int kReaderTimeoutMillis = 100;

Mutex log_mutex;
uint64_t lines_dropped ABSL_GUARDED_BY(log_mutex) = 0;

// A pipe that has any room has room for PIPE_BUF bytes, so no write blocks.
bool WriteUnlessFull(std::string_view text, int timeout_millis) {
  while (!text.empty()) {
    pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (TEMP_FAILURE_RETRY(poll(&room, 1, timeout_millis)) <= 0) return false;
    const std::string_view piece = text.substr(0, PIPE_BUF);
    const ssize_t written = TEMP_FAILURE_RETRY(write(STDERR_FILENO, piece.data(), piece.size()));
    if (written <= 0) return false;
    text.remove_prefix(written);
  }
  return true;
}

std::string LineOf(LogLevel level, std::string_view message) {
  constexpr std::string_view kLevels[] = {"debug", "info", "warning", "error"};
  const std::string time = absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", WallNow(), absl::UTCTimeZone());
  return absl::StrCat(time, " ", kLevels[static_cast<int>(level)], " ", Printable(message), "\n");
}

}  // namespace

void Log(LogLevel level, std::string_view message) {
  if (level == LogLevel::kDebug) return;
  std::string text = LineOf(level, message);
  const MutexLock lock(log_mutex);
  if (lines_dropped > 0) {
    const std::string note =
        absl::StrCat("dropped ", lines_dropped, " lines of this log, which was not read");
    text.insert(0, LineOf(LogLevel::kWarning, note));
  }
  const bool is_written = WriteUnlessFull(text, lines_dropped > 0 ? 0 : kReaderTimeoutMillis);
  lines_dropped = is_written ? 0 : lines_dropped + 1;
}

}  // namespace headrace::cli
