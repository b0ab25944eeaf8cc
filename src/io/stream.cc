#include "io/stream.h"

#include <algorithm>
#include <utility>

#include <arrow/buffer.h>

namespace headrace::io {

arrow::Result<int64_t> SequentialStream::Read(int64_t size, void* out) {
  auto* bytes = static_cast<char*>(out);
  int64_t done = ahead_.copy(bytes, size, ahead_used_);
  ahead_used_ += done;
  while (done < size && !ended_) {
    ARROW_ASSIGN_OR_RAISE(const int64_t count, ReadSome(size - done, bytes + done));
    ended_ = count == 0;
    done += count;
  }
  position_ += done;
  came_short_ = done < size;
  return done;
}

arrow::Result<std::shared_ptr<arrow::Buffer>> SequentialStream::Read(int64_t size) {
  if (size < 0) return arrow::Status::Invalid("a length is negative");
  // The size may come from a damaged file, so memory is taken only as the bytes arrive.
  constexpr int64_t kFirstStep = 16 << 20;
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::ResizableBuffer> buffer,
                        arrow::AllocateResizableBuffer(0, pool_));
  int64_t done = 0;
  do {
    ARROW_RETURN_NOT_OK(buffer->Resize(std::min(size, std::max(kFirstStep, 4 * done))));
    ARROW_ASSIGN_OR_RAISE(const int64_t count, Read(buffer->size() - done, buffer->mutable_data() + done));
    done += count;
  } while (done < size && !came_short_);
  ARROW_RETURN_NOT_OK(buffer->Resize(done, /*shrink_to_fit=*/false));
  return buffer;
}

arrow::Result<std::string_view> SequentialStream::Peek(int64_t size) {
  ARROW_ASSIGN_OR_RAISE(const std::shared_ptr<arrow::Buffer> bytes, Read(size));
  Unread(std::string_view(*bytes));
  return std::string_view(ahead_).substr(ahead_used_, bytes->size());
}

void SequentialStream::Unread(std::string_view bytes) {
  if (bytes.size() <= ahead_used_) {
    ahead_used_ -= bytes.size();
    bytes.copy(ahead_.data() + ahead_used_, bytes.size());
  } else {
    ahead_.replace(0, std::exchange(ahead_used_, 0), bytes);
  }
  position_ -= bytes.size();
}

}  // namespace headrace::io
