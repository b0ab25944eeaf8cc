// A map that forgets its oldest entries when it is full.
#pragma once

#include <cstddef>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include <absl/base/thread_annotations.h>

namespace headrace::http {

// Thread-safe.
template <typename Value>
class Recent {
 public:
  explicit Recent(size_t capacity_bytes) : capacity_(capacity_bytes) {}

  // `bytes` is what the value holds on the heap.
  void Put(std::string key, Value value, size_t bytes) {
    constexpr size_t kNodeBytes = 128;
    bytes += key.size() + sizeof(Entry) + kNodeBytes;
    const std::lock_guard lock(mutex_);
    Remove(key);
    if (bytes > capacity_) return;
    while (used_ + bytes > capacity_) Remove(entries_.front().key);
    entries_.push_back({std::move(key), std::move(value), bytes});
    index_.emplace(entries_.back().key, std::prev(entries_.end()));
    used_ += bytes;
  }

  std::optional<Value> Get(std::string_view key) const {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    return found == index_.end() ? std::nullopt : std::optional(found->second->value);
  }

  void Erase(std::string_view key) {
    const std::lock_guard lock(mutex_);
    Remove(key);
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    size_t bytes = 0;
  };

  void Remove(std::string_view key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const auto node = index_.extract(key);
    if (!node) return;
    used_ -= node.mapped()->bytes;
    entries_.erase(node.mapped());
  }

  const size_t capacity_;
  mutable std::mutex mutex_;
  std::list<Entry> entries_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> index_ ABSL_GUARDED_BY(mutex_);
  size_t used_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace headrace::http
