// The base of the streams from which files are read.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <arrow/io/interfaces.h>
#include <arrow/result.h>

namespace headrace::io {

// An Arrow stream that can look ahead and put bytes back. A subclass implements only ReadSome. For one thread
// at a time.
class SequentialStream : public arrow::io::InputStream {
 public:
  // The buffers that the stream returns come from `pool`.
  explicit SequentialStream(arrow::MemoryPool* pool = arrow::default_memory_pool()) : pool_(pool) {}

  // These return fewer bytes than asked for only at the end.
  arrow::Result<int64_t> Read(int64_t size, void* out) final;
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) final;

  // The next `size` bytes, which stay unread. Valid until the next call.
  arrow::Result<std::string_view> Peek(int64_t size) final;
  // Puts bytes back, to be read next.
  void Unread(std::string_view bytes);
  // Whether the last Read met the end.
  bool came_short() const { return came_short_; }

  arrow::Result<int64_t> Tell() const final { return position_; }
  arrow::Status Close() final { return arrow::Status::OK(); }
  bool closed() const final { return false; }

 private:
  // Reads at least one byte, or none at the end.
  virtual arrow::Result<int64_t> ReadSome(int64_t size, char* out) = 0;

  arrow::MemoryPool* const pool_;
  std::string ahead_;  // Bytes that were put back. Those from `ahead_used_` on are read next.
  size_t ahead_used_ = 0;
  int64_t position_ = 0;
  bool ended_ = false;  // ReadSome is not called after the end, since a terminal would wait for more.
  bool came_short_ = false;
};

}  // namespace headrace::io
