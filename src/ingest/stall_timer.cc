#include "ingest/stall_timer.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::ingest {

absl::Status StallTimer::Tick(absl::Time now, const std::string& waiting_for) {
  if (std::exchange(head_active_, false)) head_last_active_ = now;
  head_is_silent_ = now - head_last_active_ >= stall_delay_;

  if (std::exchange(progressed_, false) || waiting_for.empty()) {
    last_progress_ = now;
    warned_after_ = absl::ZeroDuration();
  }
  const absl::Duration waited = now - last_progress_;
  if (const absl::Duration next = std::max(absl::Seconds(10), 2 * warned_after_); waited >= next) {
    warned_after_ = next;
    warning_ = absl::StrCat("the load into ", Quoted(table_), " has waited ", absl::FormatDuration(next),
                            " for ", waiting_for);
  }
  if (waited <= timeout_) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("gave up after ", absl::FormatDuration(timeout_), " of waiting for ", waiting_for));
}

}  // namespace headrace::ingest
