#include "lake/keys/key_cache.h"

#include <utility>

namespace headrace::lake {
namespace {

constexpr size_t kCacheItemBytes = 256;      // Its entries in the list and the map, and its owner.
constexpr uint64_t kBlocksForEachKept = 16;  // Once the cache is full.

// Threads that search one index take the lock for every block, and hold it for less time than sleeping takes.
std::unique_lock<std::mutex> LockBySpinning(std::mutex& mutex) {
  constexpr int kSpins = 1000;
  for (int i = 0; i < kSpins; ++i) {
    if (mutex.try_lock()) return {mutex, std::adopt_lock};
  }
  return std::unique_lock(mutex);
}

}  // namespace

KeyCache::Shelf& KeyCache::ShelfOf(const Key& key) {
  return std::get<Kind>(key) == Kind::kBlock ? blocks_ : others_;
}

std::shared_ptr<void> KeyCache::FindAny(const Key& key) {
  const std::unique_lock lock = LockBySpinning(mutex_);
  const auto place = places_.find(key);
  if (place == places_.end()) return nullptr;
  // Moving it to the front now would touch both its neighbours, which are rarely in the processor's caches.
  place->second->was_used = true;
  return place->second->value;
}

void KeyCache::Keep(const Key& key, std::shared_ptr<void> value, size_t bytes) {
  bytes += kCacheItemBytes;
  // A publish goes through an index from end to end. If each block pushed out the oldest, none would last
  // until the next.
  const bool full = used() + bytes > capacity_;
  if (std::get<Kind>(key) == Kind::kBlock && full && ++blocks_offered_ % kBlocksForEachKept != 0) return;
  const std::unique_lock lock = LockBySpinning(mutex_);
  Drop(key);
  if (bytes > capacity_) return;
  Shelf& shelf = ShelfOf(key);
  shelf.items.push_front({key, std::move(value), bytes});
  shelf.bytes += bytes;
  used_ += bytes;
  places_[key] = shelf.items.begin();
  while (used() > capacity_) {
    // Blocks keep a little, or those of the busiest keys could never stay.
    const bool drop_block = others_.items.empty() || blocks_.bytes > capacity_ / 16;
    std::list<Item>& items = (drop_block ? blocks_ : others_).items;
    if (std::exchange(items.back().was_used, false)) {
      items.splice(items.begin(), items, std::prev(items.end()));
    } else {
      Drop(items.back().key);
    }
  }
}

void KeyCache::Forget(const Key& key) {
  const std::lock_guard lock(mutex_);
  Drop(key);
}

void KeyCache::ForgetFiles(const std::set<int64_t>& ids) {
  if (ids.empty()) return;
  const std::lock_guard lock(mutex_);
  for (auto place = places_.begin(); place != places_.end();) {
    const Key key = place++->first;
    if (std::get<Kind>(key) != Kind::kTable && ids.contains(std::get<1>(key))) Drop(key);
  }
}

void KeyCache::Drop(Key key) {
  const auto place = places_.find(key);
  if (place == places_.end()) return;
  Shelf& shelf = ShelfOf(key);
  shelf.bytes -= place->second->bytes;
  used_ -= place->second->bytes;
  shelf.items.erase(place->second);
  places_.erase(place);
}

}  // namespace headrace::lake
