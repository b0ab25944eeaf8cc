#include "client/memory.h"

#include <algorithm>

namespace headrace::client {

bool Memory::TryCharge(size_t bytes, bool for_head, Usage& stream, Usage& message) {
  // One share is left over for a new stream, which a stream whose sink is stuck would otherwise shut out. A
  // stream that holds nothing may exceed its share, since a share can be smaller than one chunk.
  const auto within_share = [&](size_t held, size_t pool) {
    return held == 0 || held + bytes <= pool / (streams_ + 1);
  };
  const size_t ordinary = capacity_ - max_charge();
  if (used_ + bytes > ordinary || !within_share(stream.bytes, ordinary)) {
    if (!for_head || used_ + bytes > capacity_ || !within_share(stream.head_bytes, max_charge()))
      return false;
    stream.head_bytes += bytes;
    message.head_bytes += bytes;
  }
  stream.bytes += bytes;
  message.bytes += bytes;
  used_ += bytes;
  peak_ = std::max(peak_, used_);
  return true;
}

void Memory::Release(Usage message, Usage& stream) {
  used_ -= message.bytes;
  stream.bytes -= message.bytes;
  stream.head_bytes -= message.head_bytes;
}

}  // namespace headrace::client
