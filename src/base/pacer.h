// Decides when the next round of some work starts, if a round costs much the same for few loads as for many.
//
// Writers that wait for one round tend to send again just after it. Left alone, they split into two groups
// that take turns, which doubles the rounds. So the next round waits until as many loads have come as were
// waiting when the last one ended. It waits at most half as long as that one took. A writer that is alone
// never waits.
#pragma once

#include <algorithm>
#include <cstdint>

#include <absl/time/time.h>

namespace headrace {

// It has no threads, clock or lock.
class Pacer {
 public:
  // A wait below `shortest` is skipped, because grouping saves little when rounds are that quick.
  Pacer(absl::Duration shortest, absl::Duration longest) : shortest_(shortest), longest_(longest) {}

  // `waiting` counts the loads of the round that has ended, and those that came during it.
  void NoteEnd(absl::Time start, absl::Time end, int64_t waiting) {
    expected_ = waiting;
    const absl::Duration wait = std::min((end - start) / 2, longest_);
    until_ = wait < shortest_ || waiting < 2 ? absl::InfinitePast() : end + wait;
  }

  absl::Time EarliestStart(int64_t waiting) const {
    return waiting < expected_ ? until_ : absl::InfinitePast();
  }

 private:
  absl::Duration shortest_;
  absl::Duration longest_;
  int64_t expected_ = 0;
  absl::Time until_ = absl::InfinitePast();
};

}  // namespace headrace
