// Watches how long a stream has been waiting. It has no clock of its own: events set flags, which is cheap,
// and Tick turns them into times.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace headrace::ingest {

class StallTimer {
 public:
  StallTimer(std::string table, absl::Duration timeout, absl::Duration stall_delay)
      : table_(std::move(table)), timeout_(timeout), stall_delay_(stall_delay) {}

  void NoteProgress() { progressed_ = true; }
  // The head, which is the lowest unfinished batch, has changed or has got rows.
  void NoteHeadActive() {
    head_active_ = true;
    head_is_silent_ = false;
  }
  // Whether NoteHeadActive had not been called for `stall_delay`, as of the last Tick.
  bool head_is_silent() const { return head_is_silent_; }

  // `waiting_for` is as Stream::waiting_for. Returns DeadlineExceeded once a wait has outlasted the timeout.
  absl::Status Tick(absl::Time now, const std::string& waiting_for);

  // A line for the log, when a wait has lasted ten seconds, and again whenever it has doubled.
  std::optional<std::string> TakeWarning() { return std::exchange(warning_, std::nullopt); }

 private:
  const std::string table_;
  const absl::Duration timeout_;
  const absl::Duration stall_delay_;
  bool progressed_ = true;
  bool head_active_ = true;
  bool head_is_silent_ = false;
  absl::Time last_progress_;
  absl::Time head_last_active_;
  absl::Duration warned_after_;
  std::optional<std::string> warning_;
};

}  // namespace headrace::ingest
