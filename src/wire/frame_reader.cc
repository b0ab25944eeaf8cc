#include "wire/frame_reader.h"

#include <algorithm>
#include <cstring>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::wire {
namespace {

// A read is checksummed at once, so it should fit a core's own cache.
constexpr size_t kMaxDirectBytes = size_t{256} << 10;

absl::Status BadChecksum(const char* part) {
  return absl::DataLossError(absl::StrCat("bad checksum on the ", part, " of a frame"));
}

}  // namespace

std::span<const iovec> FrameReader::Buffers() {
  const bool direct = part_ == Part::kPayload && payload_ != nullptr;
  direct_bytes_ = direct ? std::min(payload_missing_, kMaxDirectBytes) : 0;
  buffers_ = {iovec{payload_, direct_bytes_}, iovec{scratch_.data(), scratch_.size()}};
  if (!direct) return std::span(buffers_).last(1);
  return std::span(buffers_).first(direct_bytes_ < payload_missing_ ? 1 : 2);
}

absl::Status FrameReader::Received(size_t bytes) {
  const size_t direct = std::min(bytes, direct_bytes_);
  if (direct > 0) TakePayload({payload_, direct});
  std::string_view rest(scratch_.data(), bytes - direct);
  while (!rest.empty()) HEADRACE_RETURN_IF_ERROR(Parse(rest));
  return absl::OkStatus();
}

void FrameReader::TakePayload(std::string_view bytes) {
  checksum_.Add(bytes);
  if (payload_ != nullptr) payload_ += bytes.size();
  payload_missing_ -= bytes.size();
  if (payload_missing_ == 0) part_ = Part::kTrailer;
}

absl::Status FrameReader::Parse(std::string_view& bytes) {
  if (part_ == Part::kPayload) {
    const std::string_view piece = bytes.substr(0, payload_missing_);
    bytes.remove_prefix(piece.size());
    if (payload_ != nullptr) std::memcpy(payload_, piece.data(), piece.size());
    TakePayload(piece);
    return absl::OkStatus();
  }
  size_t size = sizeof header_;
  if (part_ == Part::kControl) size = header_.control_bytes;
  if (part_ == Part::kTrailer) size = sizeof(uint64_t);
  std::string_view whole = bytes.substr(0, size - partial_.size());
  bytes.remove_prefix(whole.size());
  if (whole.size() < size) whole = partial_.append(whole);
  if (part_ == Part::kHeader &&
      std::memcmp(whole.data(), &kMagic, std::min(whole.size(), sizeof kMagic)) != 0) {
    return absl::InvalidArgumentError("the peer does not speak the Headrace protocol: it sent " +
                                      Quoted(whole));
  }
  if (whole.size() < size) return absl::OkStatus();

  absl::Status status = part_ == Part::kHeader    ? OnHeader(whole)
                        : part_ == Part::kControl ? OnControl(whole)
                                                  : OnTrailer(whole);
  partial_.clear();
  if (partial_.capacity() > scratch_.size()) partial_.shrink_to_fit();
  return status;
}

absl::Status FrameReader::OnHeader(std::string_view bytes) {
  std::memcpy(&header_, bytes.data(), sizeof header_);
  if (header_.lengths_check != header_.LengthsCheck()) return BadChecksum("header");
  if (header_.control_bytes == 0 || header_.control_bytes > max_control_bytes_) {
    return absl::InvalidArgumentError(
        absl::StrCat("a frame has a control part of ", ByteSize(header_.control_bytes),
                     "; it must have 1 byte to ", ByteSize(max_control_bytes_)));
  }
  part_ = Part::kControl;
  return absl::OkStatus();
}

absl::Status FrameReader::OnControl(std::string_view bytes) {
  if (ChecksumOf(bytes) != header_.control_check) return BadChecksum("control part");
  if (!frame_.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::InvalidArgumentError("the control part of a frame is not a Headrace message");
  }
  HEADRACE_ASSIGN_OR_RETURN(payload_, receiver_.OnControl(frame_, header_.payload_bytes));
  max_control_bytes_ = kMaxControlBytes;
  payload_missing_ = header_.payload_bytes;
  if (payload_missing_ == 0) {
    part_ = Part::kHeader;
    return receiver_.OnFrame(frame_);
  }
  checksum_.Reset();
  part_ = Part::kPayload;
  return absl::OkStatus();
}

absl::Status FrameReader::OnTrailer(std::string_view bytes) {
  uint64_t expected = 0;
  std::memcpy(&expected, bytes.data(), sizeof expected);
  if (expected != checksum_.Value()) return BadChecksum("payload");
  part_ = Part::kHeader;
  return receiver_.OnFrame(frame_);
}

}  // namespace headrace::wire
