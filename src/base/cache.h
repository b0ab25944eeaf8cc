// A map of bounded size, which drops what has not been used for a while.
#pragma once

#include <atomic>
#include <cstddef>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>

#include <absl/hash/hash.h>

#include "base/mutex.h"

namespace headrace {

// Thread-safe. The caller gives each entry a weight, usually its bytes, and the weights stay within the
// capacity.
//
// Entries queue in the order of their arrival. One that has been used goes round again when it reaches the
// front (the "second chance" policy). Unlike true LRU, a lookup then need not touch the entry's neighbours,
// which are rarely in the processor's caches.
template <typename Key, typename Value>
class Cache {
 public:
  // About what an entry takes beside the heap memory of its key and value.
  static constexpr size_t kEntryBytes = sizeof(Key) + sizeof(Value) + 128;

  explicit Cache(size_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(const Key& key) {
    LockBySpinning();
    const MutexLock lock(mutex_, std::adopt_lock);
    const auto found = entries_.find(key);
    if (found == entries_.end()) return std::nullopt;
    found->second.was_used = true;
    return found->second.value;
  }

  // Replaces any entry with this key. An entry that outweighs the whole capacity is not kept.
  void Put(Key key, Value value, size_t weight) {
    LockBySpinning();
    const MutexLock lock(mutex_, std::adopt_lock);
    Remove(key);
    if (weight > capacity_) return;
    while (used_ + weight > capacity_) RemoveLeastUsed();
    auto& [stored_key, entry] = *entries_.emplace(std::move(key), Entry{std::move(value), weight}).first;
    entry.place = queue_.insert(queue_.end(), &stored_key);
    used_ += weight;
  }

  void Erase(const Key& key) {
    const MutexLock lock(mutex_);
    Remove(key);
  }

  template <typename Predicate>
  void EraseKeysIf(Predicate is_unwanted) {
    const MutexLock lock(mutex_);
    for (auto next = queue_.begin(); next != queue_.end();) {
      if (const Key& key = **next++; is_unwanted(key)) Remove(key);
    }
  }

  // Drops the entry that would go next, if there is any.
  void EvictOne() {
    const MutexLock lock(mutex_);
    if (!queue_.empty()) RemoveLeastUsed();
  }

  size_t used() const { return used_; }

 private:
  using Queue = std::list<const Key*>;

  struct Entry {
    Value value;
    size_t weight = 0;
    bool was_used = false;  // Since it last joined the back of the queue.
    typename Queue::iterator place = {};
  };

  // The lock is held for less time than it takes a thread to fall asleep.
  void LockBySpinning() ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex_) {
    constexpr int kSpins = 1000;
    for (int i = 0; i < kSpins; ++i) {
      if (mutex_.TryLock()) return;
    }
    mutex_.Lock();
  }

  void Remove(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto found = entries_.find(key);
    if (found == entries_.end()) return;
    used_ -= found->second.weight;
    queue_.erase(found->second.place);
    entries_.erase(found);
  }

  void RemoveLeastUsed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    while (std::exchange(entries_.at(*queue_.front()).was_used, false)) {
      queue_.splice(queue_.end(), queue_, queue_.begin());
    }
    Remove(*queue_.front());
  }

  const size_t capacity_;
  std::atomic<size_t> used_ = 0;  // Changed only under the lock.
  Mutex mutex_;
  std::unordered_map<Key, Entry, absl::Hash<Key>> entries_ ABSL_GUARDED_BY(mutex_);
  Queue queue_ ABSL_GUARDED_BY(mutex_);  // Points to the keys of `entries_`.
};

}  // namespace headrace
