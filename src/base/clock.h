// The library's one source of time. Tests move it forward instead of sleeping.
#pragma once

#include <stop_token>

#include <absl/time/time.h>

namespace headrace {

// The time of day, for whatever is stored or shown. It jumps when the system's clock is set.
absl::Time WallNow();

// For timeouts. It never goes back, and it counts the time that the machine was suspended. Only differences
// between two readings mean anything.
absl::Time SteadyNow();

// Returns false if `stop` ended the sleep, or had been requested before it.
bool Sleep(absl::Duration time, const std::stop_token& stop = {});

// Moves both clocks forward, for the whole process. It wakes nobody: a timer sees the new time when it next
// looks. To a Watchdog, the jump is a freeze.
void AdvanceClocksForTesting(absl::Duration time);

}  // namespace headrace
