// How long to pause before trying something again.
#pragma once

#include <algorithm>

#include <absl/time/time.h>

#include "base/random.h"

namespace headrace {

// The pause doubles with each failure, up to a limit. Each one is shortened at random by up to half, so that
// clients which failed together do not all come back together. For one thread at a time.
class Backoff {
 public:
  Backoff(absl::Duration first, absl::Duration longest) : first_(first), longest_(longest) {}

  // Counts a failure, and returns the pause that should follow it.
  absl::Duration Next() {
    pause_ = std::clamp(2 * pause_, first_, longest_);
    const auto thousandths = static_cast<int64_t>(500 + RandomNumber() % 500);
    return pause_ * thousandths / 1000;
  }

  // Call after a success.
  void Reset() { pause_ = absl::ZeroDuration(); }
  bool has_failed() const { return pause_ > absl::ZeroDuration(); }

 private:
  absl::Duration first_;
  absl::Duration longest_;
  absl::Duration pause_;
};

}  // namespace headrace
