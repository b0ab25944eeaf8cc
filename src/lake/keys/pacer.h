// Decides when a table's next publish starts. The Publisher's mutex guards it.
//
// Publishing is cheaper in groups, because much of it costs the same for few rows as for many: it goes
// through the key index, and writes delete files anew.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "base/pacer.h"

namespace headrace::lake {

class PublishPacer {
 public:
  // Records a version that this process has committed, and how many loads it has.
  void NoteCommit(int64_t version, int64_t loads) {
    if (version > published_) waiting_[version] = loads;
  }

  // Records that a publish has ended. Call it before that publish's writers learn of it, and before
  // NoteVisible.
  void NoteEnd(absl::Time start, absl::Time end) { pacer_.NoteEnd(start, end, WaitingLoads()); }

  // Records that the versions up to this one are visible, whichever process published them.
  void NoteVisible(int64_t version) {
    published_ = std::max(published_, version);
    waiting_.erase(waiting_.begin(), waiting_.upper_bound(version));
  }

  absl::Time EarliestStart() const { return pacer_.EarliestStart(WaitingLoads()); }

 private:
  int64_t WaitingLoads() const {
    int64_t sum = 0;
    for (const auto& [version, loads] : waiting_) sum += loads;
    return sum;
  }

  std::map<int64_t, int64_t> waiting_;  // The loads of each version.
  int64_t published_ = 0;
  Pacer pacer_{/*shortest=*/absl::Milliseconds(5), /*longest=*/absl::Milliseconds(250)};
};

}  // namespace headrace::lake
