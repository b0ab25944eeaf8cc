#include "lake/keys/key_cache.h"

#include <utility>

namespace headrace::lake {
namespace {

// The overhead of an item: its entries in the list and the map, and its owner.
constexpr size_t kCacheItemBytes = 256;
constexpr uint64_t kBlocksForEachKept = 16;  // A full cache keeps only one of this many new blocks.

}  // namespace

void KeyCache::Keep(const Key& key, std::shared_ptr<void> value, size_t bytes) {
  bytes += kCacheItemBytes;
  // A publish goes through an index from end to end. If each new block pushed out the oldest, none would last
  // until the next publish.
  const bool full = used() + bytes > capacity_;
  if (std::get<Kind>(key) == Kind::kBlock && full && ++blocks_offered_ % kBlocksForEachKept != 0) return;
  PoolOf(key).Put(key, std::move(value), bytes);
  while (used() > capacity_) {
    // Leave blocks a sixteenth of the cache, or those of the busiest keys could never stay.
    const bool drops_block = others_.used() == 0 || blocks_.used() > capacity_ / 16;
    (drops_block ? blocks_ : others_).EvictOne();
  }
}

void KeyCache::ForgetFiles(const std::set<int64_t>& ids) {
  if (ids.empty()) return;
  const auto is_of_those = [&](const Key& key) {
    return std::get<Kind>(key) != Kind::kTable && ids.contains(std::get<1>(key));
  };
  blocks_.EraseKeysIf(is_of_those);
  others_.EraseKeysIf(is_of_those);
}

}  // namespace headrace::lake
