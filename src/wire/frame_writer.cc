#include "wire/frame_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "wire/frame.h"

namespace headrace::wire {
namespace {

// Large enough to make the system call cheap, small enough to stay in a core's own cache.
constexpr size_t kStageBytes = size_t{256} << 10;
constexpr size_t kMaxRanges = 1024;  // IOV_MAX
// Up to here, a copy costs less than further ranges and a checksum in steps.
constexpr size_t kMaxCopiedBytes = 1024;

}  // namespace

void FrameWriter::Add(const pb::Frame& frame, std::shared_ptr<const Payload> payload) {
  const size_t control_bytes = frame.ByteSizeLong();
  const size_t payload_bytes = payload == nullptr ? 0 : payload->size;
  const size_t frame_bytes =
      sizeof(FrameHeader) + control_bytes + (payload_bytes > 0 ? payload_bytes + sizeof(uint64_t) : 0);
  const bool copied = payload_bytes <= kMaxCopiedBytes;
  Queued& queued = frames_.emplace_back();
  queued.unwritten = frame_bytes;
  queued_bytes_ += frame_bytes;
  queued.head.resize(copied ? frame_bytes : sizeof(FrameHeader) + control_bytes);

  char* const control = queued.head.data() + sizeof(FrameHeader);
  frame.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(control));
  FrameHeader header{.control_bytes = static_cast<uint32_t>(control_bytes),
                     .payload_bytes = static_cast<uint32_t>(payload_bytes),
                     .control_check = ChecksumOf({control, control_bytes})};
  header.lengths_check = header.LengthsCheck();
  std::memcpy(queued.head.data(), &header, sizeof header);

  if (!copied) {
    queued.payload = std::move(payload);
  } else if (payload_bytes > 0) {
    char* end = control + control_bytes;
    for (const std::string_view range : payload->ranges) end += range.copy(end, range.size());
    const uint64_t trailer = ChecksumOf({control + control_bytes, payload_bytes});
    std::memcpy(end, &trailer, sizeof trailer);
  }
}

void FrameWriter::Stage(std::string_view bytes) {
  staged_.push_back({const_cast<char*>(bytes.data()), bytes.size()});
  staged_bytes_ += bytes.size();
}

void FrameWriter::StageMore() {
  Queued& frame = frames_[staged_frames_];
  if (!head_staged_) {
    Stage(frame.head);
    head_staged_ = true;
    if (frame.payload != nullptr) return checksum_.Reset();
  } else {
    const std::string_view range = frame.payload->ranges[range_];
    const std::string_view piece = range.substr(offset_, kStageBytes - staged_bytes_);
    checksum_.Add(piece);
    Stage(piece);
    offset_ += piece.size();
    if (offset_ < range.size()) return;
    offset_ = 0;
    if (++range_ < frame.payload->ranges.size()) return;
    frame.trailer = checksum_.Value();
    Stage({reinterpret_cast<const char*>(&frame.trailer), sizeof frame.trailer});
  }
  head_staged_ = false;
  range_ = 0;
  ++staged_frames_;
}

std::span<const iovec> FrameWriter::Next() {
  while (staged_frames_ < frames_.size() && staged_bytes_ < kStageBytes && staged_.size() + 2 <= kMaxRanges) {
    StageMore();
  }
  return staged_;
}

void FrameWriter::Written(size_t bytes) {
  queued_bytes_ -= bytes;
  staged_bytes_ -= bytes;

  auto range = staged_.begin();
  size_t rest = bytes;
  for (; range != staged_.end() && rest >= range->iov_len; ++range) rest -= range->iov_len;
  if (rest > 0) *range = {static_cast<char*>(range->iov_base) + rest, range->iov_len - rest};
  staged_.erase(staged_.begin(), range);

  while (bytes > 0) {
    const size_t part = std::min(bytes, frames_.front().unwritten);
    bytes -= part;
    frames_.front().unwritten -= part;
    if (frames_.front().unwritten == 0) {
      frames_.pop_front();
      --staged_frames_;
    }
  }
}

}  // namespace headrace::wire
