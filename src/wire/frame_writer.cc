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

}  // namespace

void FrameWriter::Add(const pb::Frame& frame, std::shared_ptr<const Payload> payload) {
  Queued& queued = frames_.emplace_back();
  queued.head.resize(sizeof(FrameHeader));
  frame.AppendToString(&queued.head);
  const std::string_view control = std::string_view(queued.head).substr(sizeof(FrameHeader));
  queued.unwritten = queued.head.size();

  FrameHeader header{.control_bytes = static_cast<uint32_t>(control.size()),
                     .control_check = ChecksumOf(control)};
  if (payload != nullptr && payload->size > 0) {
    header.payload_bytes = static_cast<uint32_t>(payload->size);
    queued.unwritten += payload->size + sizeof queued.trailer;
    queued.payload = std::move(payload);
  }
  header.lengths_check = header.LengthsCheck();
  std::memcpy(queued.head.data(), &header, sizeof header);
  queued_bytes_ += queued.unwritten;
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
