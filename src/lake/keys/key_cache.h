// What publishing keeps in memory between commits. All of it can be read again.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <tuple>

#include <absl/base/thread_annotations.h>
#include <absl/container/flat_hash_map.h>

namespace headrace::lake {

// Thread-safe. Drops what has not been used for a while, and blocks before anything else: a filter saves many
// reads, and a block only one.
class KeyCache {
 public:
  enum class Kind { kBlock, kIndexPiece, kDeletes, kTable };
  // The id is a file's, or for kTable a table's. The last two tell apart the things that have one id.
  using Key = std::tuple<Kind, int64_t, int64_t, int64_t>;

  explicit KeyCache(size_t capacity) : capacity_(capacity) {}

  // Null if it is not there. `T` is what was kept.
  template <typename T>
  std::shared_ptr<T> Find(const Key& key) {
    return std::static_pointer_cast<T>(FindAny(key));
  }
  void Keep(const Key& key, std::shared_ptr<void> value, size_t bytes);
  void Forget(const Key& key);
  void ForgetFiles(const std::set<int64_t>& ids);

  size_t used() const { return used_; }

  // As in PublishStats.
  std::atomic<uint64_t> index_bytes_read = 0;
  std::atomic<uint64_t> rows_indexed = 0;

 private:
  struct Item {
    Key key;
    std::shared_ptr<void> value;
    size_t bytes = 0;
    bool was_used = true;  // Since it was last at the front.
  };
  struct Shelf {
    std::list<Item> items;  // The last is the next to go, unless it `was_used`.
    size_t bytes = 0;
  };

  std::shared_ptr<void> FindAny(const Key& key);
  Shelf& ShelfOf(const Key& key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Drop(Key key) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t capacity_;
  // Atomic, so that Keep can refuse a block from a full cache without taking the lock.
  std::atomic<size_t> used_ = 0;
  std::atomic<uint64_t> blocks_offered_ = 0;
  std::mutex mutex_;
  Shelf blocks_ ABSL_GUARDED_BY(mutex_);
  Shelf others_ ABSL_GUARDED_BY(mutex_);
  absl::flat_hash_map<Key, std::list<Item>::iterator> places_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::lake
