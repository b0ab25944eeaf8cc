#include "adbc/table_locks.h"

namespace headrace::adbc {

absl::Status TableLocks::Lock::Take(bool exclusive, const std::stop_token& stop, const Waker& waker) {
  const std::lock_guard lock(owner_.mutex_);
  Entry& entry = owner_.tables_[table_];
  if (std::exchange(held_, false)) --entry.holders;
  if (entry.holders > 0 && (exclusive || entry.exclusive)) {
    std::erase_if(entry.waiting, [](const auto& load) { return load.first.stop_requested(); });
    if (waker) entry.waiting.emplace_back(stop, waker);
    return Blocked();
  }
  held_ = true;
  ++entry.holders;
  entry.exclusive = exclusive;
  return absl::OkStatus();
}

TableLocks::Lock::~Lock() {
  if (!held_) return;
  std::unique_lock lock(owner_.mutex_);
  const auto entry = owner_.tables_.find(table_);
  if (--entry->second.holders > 0) return;
  const auto freed = owner_.tables_.extract(entry);
  lock.unlock();
  for (const auto& [stop, waker] : freed.mapped().waiting) waker();
}

}  // namespace headrace::adbc
