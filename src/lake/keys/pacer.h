// Decides when a table's next publish starts. It has no threads, clock or lock; the Publisher's mutex guards
// it.
//
// Publishing is cheaper in groups, because much of it costs the same for few rows as for many: it goes
// through the key index, and writes each delete file anew. Writers that wait for one publish tend to commit
// again just after it. So the next publish waits until as many loads have committed as were waiting when the
// last one ended. It waits at most half as long as that one took. A writer that is alone never waits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include <absl/time/time.h>

namespace headrace::lake {

class Pacer {
 public:
  // Records a version that this process has committed, and how many loads it has.
  void NoteCommit(int64_t version, int64_t loads) {
    if (version > published_) waiting_[version] = loads;
  }

  // Records that a publish has ended. Call it before that publish's writers learn of it, and before
  // NoteVisible.
  void NoteEnd(absl::Time start, absl::Time end) {
    expected_ = WaitingLoads();
    const absl::Duration wait = std::min((end - start) / 2, kLongestWait);
    until_ = wait < kShortestWait ? absl::InfinitePast() : end + wait;
  }

  // Records that the versions up to this one are visible, whichever process published them.
  void NoteVisible(int64_t version) {
    published_ = std::max(published_, version);
    waiting_.erase(waiting_.begin(), waiting_.upper_bound(version));
  }

  absl::Time EarliestStart() const { return WaitingLoads() < expected_ ? until_ : absl::InfinitePast(); }

 private:
  // A shorter wait is skipped, because grouping saves little when publishes are that quick.
  static constexpr absl::Duration kShortestWait = absl::Milliseconds(5);
  static constexpr absl::Duration kLongestWait = absl::Milliseconds(250);

  int64_t WaitingLoads() const {
    int64_t sum = 0;
    for (const auto& [version, loads] : waiting_) sum += loads;
    return sum;
  }

  std::map<int64_t, int64_t> waiting_;  // The loads of each version.
  int64_t published_ = 0;
  int64_t expected_ = 0;
  absl::Time until_ = absl::InfinitePast();
};

}  // namespace headrace::lake
