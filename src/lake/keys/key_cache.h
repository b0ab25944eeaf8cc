// What publishing keeps in memory between commits. All of it can be read again.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <set>
#include <tuple>

#include "base/cache.h"

namespace headrace::lake {

// Thread-safe. It is made of two caches that share one capacity: one for index blocks on S3, and one for all
// else. When full, it drops what has not been used for a while, and blocks first: a filter saves many reads,
// and a block only one.
class KeyCache {
 public:
  enum class Kind { kBlock, kIndexPiece, kDeletes, kTable };
  // The id is a file's, or for kTable a table's. The last two tell apart the things that have one id.
  using Key = std::tuple<Kind, int64_t, int64_t, int64_t>;

  explicit KeyCache(size_t capacity) : capacity_(capacity), blocks_(capacity), others_(capacity) {}

  // Null if it is not there. `T` is what was kept.
  template <typename T>
  std::shared_ptr<T> Find(const Key& key) {
    return std::static_pointer_cast<T>(PoolOf(key).Find(key).value_or(nullptr));
  }
  void Keep(const Key& key, std::shared_ptr<void> value, size_t bytes);
  void Forget(const Key& key) { PoolOf(key).Erase(key); }
  void ForgetFiles(const std::set<int64_t>& ids);

  size_t used() const { return blocks_.used() + others_.used(); }

  // As in PublishStats.
  std::atomic<uint64_t> index_bytes_read = 0;
  std::atomic<uint64_t> rows_indexed = 0;

 private:
  using Pool = Cache<Key, std::shared_ptr<void>>;

  Pool& PoolOf(const Key& key) { return std::get<Kind>(key) == Kind::kBlock ? blocks_ : others_; }

  const size_t capacity_;  // For `blocks_` and `others_` together.
  std::atomic<uint64_t> blocks_offered_ = 0;
  Pool blocks_;
  Pool others_;
};

}  // namespace headrace::lake
