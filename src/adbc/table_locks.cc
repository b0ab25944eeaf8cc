#include "adbc/table_locks.h"

#include <algorithm>

namespace headrace::adbc {

absl::Status TableLocks::Lock::Take(bool exclusive, const std::stop_token& stop, const Waker& waker) {
  const MutexLock lock(owner_.mutex_);
  Entry& entry = owner_.tables_[table_];
  if (std::exchange(held_, false)) --entry.holders;
  std::erase_if(entry.waiting, [](const Waiter& load) { return load.stop.stop_requested(); });
  if (entry.holders > 0 &&
      (exclusive || entry.exclusive || std::ranges::any_of(entry.waiting, &Waiter::exclusive))) {
    if (waker) entry.waiting.push_back({stop, waker, exclusive});
    return Blocked();
  }
  held_ = true;
  ++entry.holders;
  entry.exclusive = exclusive;
  return absl::OkStatus();
}

TableLocks::Lock::~Lock() {
  if (!held_) return;
  MutexLock lock(owner_.mutex_);
  const auto entry = owner_.tables_.find(table_);
  if (--entry->second.holders > 0) return;
  const auto freed = owner_.tables_.extract(entry);
  lock.Unlock();
  for (const Waiter& load : freed.mapped().waiting) load.waker();
}

}  // namespace headrace::adbc
