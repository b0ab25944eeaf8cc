// Waiting for what another thread does without telling anybody, such as a write to a catalog.
#pragma once

#include <functional>

#include <absl/time/clock.h>
#include <gtest/gtest.h>

namespace headrace::test {

// Fails the test after a minute, rather than hang it.
inline void AwaitCondition(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (!condition()) {
    ASSERT_LT(absl::Now(), deadline);
    absl::SleepFor(absl::Milliseconds(2));
  }
}

}  // namespace headrace::test
