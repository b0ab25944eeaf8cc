// Memory for received messages.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <memory_resource>

#include "base/mutex.h"

namespace headrace::server {

// Reuses large buffers, which the heap would hand back to the kernel only to fault them in again.
// Thread-safe. Buffers may outlive the server, and keep the pool alive.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  // If `host` is not null, every buffer comes from it, and none is reused.
  BufferPool(std::pmr::memory_resource* host, size_t max_idle_bytes);
  ~BufferPool();

  // Uninitialized, and aligned to 64 bytes. Throws std::bad_alloc.
  std::shared_ptr<char> Allocate(size_t bytes);

  // Frees what has not been used since the last call.
  void Trim();

 private:
  struct Block {
    char* data = nullptr;
    size_t size = 0;
    bool stale = false;
  };

  Block Create(size_t size) const;
  void Destroy(Block block) const;
  Block Reuse(size_t size);
  void Recycle(Block block);

  std::pmr::memory_resource* const host_;
  const size_t max_idle_bytes_;
  Mutex mutex_;
  // The newest block is last. Reuse looks there first, since it is the likeliest to be in the cache.
  std::deque<Block> idle_ ABSL_GUARDED_BY(mutex_);
  size_t idle_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace headrace::server
