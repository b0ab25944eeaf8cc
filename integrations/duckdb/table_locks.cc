#include "table_locks.h"

#include <algorithm>

#include "errors.h"

namespace headrace::duck {

TableLocks::Lock::Lock(TableLocks& locks, const std::string& table, bool is_exclusive,
                       const std::stop_token& stop)
    : locks_(locks) {
  std::unique_lock lock(locks_.mutex_);
  request_ = locks_.requests_.insert(locks_.requests_.end(), {table, is_exclusive});
  const auto is_in_the_way = [&](const Request& earlier) {
    return earlier.table == table && (is_exclusive || earlier.is_exclusive);
  };
  const auto is_free = [&] { return std::none_of(locks_.requests_.begin(), request_, is_in_the_way); };
  if (locks_.released_.wait(lock, stop, is_free)) return;
  lock.unlock();
  Release();
  Check(absl::CancelledError("the load ended while it waited for its table"));
}

void TableLocks::Lock::Release() {
  const std::lock_guard lock(locks_.mutex_);
  locks_.requests_.erase(request_);
  locks_.released_.notify_all();
}

}  // namespace headrace::duck
