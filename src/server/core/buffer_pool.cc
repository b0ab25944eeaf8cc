#include "server/core/buffer_pool.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <new>
#include <vector>

namespace headrace::server {
namespace {

constexpr size_t kAlignment = 64;

// From this size on, buffers are mapped rather than taken from the heap, where they would fragment it and
// keep the process above its budget.
constexpr size_t kLargeBytes = size_t{64} << 10;
constexpr size_t kHugePageBytes = size_t{2} << 20;

// Sixteen sizes to each doubling, so at most a sixteenth is wasted.
size_t SizeClass(size_t bytes) {
  const size_t step = std::bit_floor(bytes) / 16;
  return (bytes + step - 1) / step * step;
}

}  // namespace

BufferPool::BufferPool(std::pmr::memory_resource* host, size_t max_idle_bytes)
    : host_(host), max_idle_bytes_(max_idle_bytes) {}

BufferPool::~BufferPool() {
  for (Block block : idle_) Destroy(block);
}

BufferPool::Block BufferPool::Create(size_t size) const {
  if (host_ != nullptr) return {static_cast<char*>(host_->allocate(size, kAlignment)), size};
  if (size < kLargeBytes)
    return {static_cast<char*>(::operator new(size, std::align_val_t{kAlignment})), size};
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  if (size >= kHugePageBytes) madvise(data, size, MADV_HUGEPAGE);
  return {static_cast<char*>(data), size};
}

void BufferPool::Destroy(Block block) const {
  if (host_ != nullptr) {
    host_->deallocate(block.data, block.size, kAlignment);
  } else if (block.size < kLargeBytes) {
    ::operator delete(block.data, std::align_val_t{kAlignment});
  } else {
    munmap(block.data, block.size);
  }
}

BufferPool::Block BufferPool::Reuse(size_t size) {
  const MutexLock lock(mutex_);
  const auto fits = [&](const Block& block) { return block.size >= size && block.size <= size + size / 8; };
  const auto found = std::find_if(idle_.rbegin(), idle_.rend(), fits);
  if (found == idle_.rend()) return {};
  const Block block{found->data, found->size};
  idle_.erase(std::next(found).base());
  idle_bytes_ -= block.size;
  return block;
}

std::shared_ptr<char> BufferPool::Allocate(size_t bytes) {
  const bool pooled = host_ == nullptr && bytes >= kLargeBytes;
  Block block = pooled ? Reuse(bytes) : Block{};
  if (block.data == nullptr) block = Create(pooled ? SizeClass(bytes) : std::max<size_t>(bytes, 1));
  return {block.data, [self = shared_from_this(), block, pooled](char*) {
            pooled ? self->Recycle(block) : self->Destroy(block);
          }};
}

void BufferPool::Recycle(Block block) {
  std::vector<Block> evicted;
  {
    const MutexLock lock(mutex_);
    idle_.push_back(block);
    idle_bytes_ += block.size;
    for (; idle_bytes_ > max_idle_bytes_; idle_.pop_front()) {
      idle_bytes_ -= idle_.front().size;
      evicted.push_back(idle_.front());
    }
  }
  for (Block old : evicted) Destroy(old);
}

void BufferPool::Trim() {
  const MutexLock lock(mutex_);
  for (; !idle_.empty() && idle_.front().stale; idle_.pop_front()) {
    idle_bytes_ -= idle_.front().size;
    Destroy(idle_.front());
  }
  for (Block& block : idle_) block.stale = true;
}

}  // namespace headrace::server
