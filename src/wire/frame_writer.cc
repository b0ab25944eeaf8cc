#include "wire/frame_writer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "wire/frame.h"

namespace headrace::wire {
namespace {

// The bytes for one write: enough to make the system call cheap, and few enough to stay in a core's own
// cache.
constexpr size_t kStageBytes = size_t{256} << 10;
constexpr size_t kMaxRanges = 1024;  // IOV_MAX
// A payload up to this size is copied, which costs less than more ranges and an incremental checksum.
constexpr size_t kMaxCopiedBytes = 1024;

// The header and the control part, followed by `room` bytes.
std::string EncodeHead(const pb::Frame& frame, size_t payload_bytes, size_t room) {
  const size_t control_bytes = frame.ByteSizeLong();
  std::string head(sizeof(FrameHeader) + control_bytes + room, 0);
  char* const control = head.data() + sizeof(FrameHeader);
  frame.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(control));
  FrameHeader header{.control_bytes = static_cast<uint32_t>(control_bytes),
                     .payload_bytes = static_cast<uint32_t>(payload_bytes),
                     .control_check = ChecksumOf({control, control_bytes})};
  header.lengths_check = header.LengthsCheck();
  std::memcpy(head.data(), &header, sizeof header);
  return head;
}

}  // namespace

std::string EncodeFrame(const pb::Frame& frame) { return EncodeHead(frame, 0, 0); }

void FrameWriter::Add(const pb::Frame& frame, std::shared_ptr<const Payload> payload) {
  if (payload == nullptr || payload->size == 0) return AddEncoded(EncodeFrame(frame));
  const size_t tail_bytes = payload->size + sizeof(uint64_t);
  if (payload->size > kMaxCopiedBytes) {
    AddEncoded(EncodeHead(frame, payload->size, 0));
    frames_.back().payload = std::move(payload);
    frames_.back().unwritten += tail_bytes;
    queued_bytes_ += tail_bytes;
    return;
  }
  std::string whole = EncodeHead(frame, payload->size, tail_bytes);
  char* const start = whole.data() + whole.size() - tail_bytes;
  char* end = start;
  for (const std::string_view range : payload->ranges) end += range.copy(end, range.size());
  const uint64_t trailer = ChecksumOf({start, payload->size});
  std::memcpy(end, &trailer, sizeof trailer);
  AddEncoded(std::move(whole));
}

void FrameWriter::AddEncoded(std::string frames) {
  const size_t bytes = frames.size();
  if (bytes == 0) return;
  frames_.push_back({.head = std::move(frames), .unwritten = bytes});
  queued_bytes_ += bytes;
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
