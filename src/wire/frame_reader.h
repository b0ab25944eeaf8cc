// Bytes to frames. No I/O.
#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "headrace.pb.h"
#include "wire/checksum.h"
#include "wire/frame.h"

namespace headrace::wire {

// Parses and checks the frames of one connection. Payloads are read straight into memory that the receiver
// supplies; the reader itself never allocates by a length that it was told.
class FrameReader {
 public:
  class Receiver {
   public:
    virtual ~Receiver() = default;
    // The control part has arrived and is intact. Returns where to put the payload, or null to drop it.
    virtual absl::StatusOr<char*> OnControl(const pb::Frame& frame, size_t payload_bytes) = 0;
    // The whole frame has arrived, and its payload, if any, has passed the checksum.
    virtual absl::Status OnFrame(pb::Frame& frame) = 0;
  };

  explicit FrameReader(Receiver& receiver) : receiver_(receiver) {}

  // The buffers that the next read from the socket should fill, in order.
  std::span<const iovec> Buffers();
  // Parses the `bytes` that were read into Buffers(). After an error the connection cannot be used.
  absl::Status Received(size_t bytes);

 private:
  // The part of a frame that is being read. The trailer is the payload's checksum.
  enum class Part { kHeader, kControl, kPayload, kTrailer };

  // Consumes the current part, or as much of it as is there, from the front of `bytes`.
  absl::Status Parse(std::string_view& bytes);
  void TakePayload(std::string_view bytes);

  absl::Status OnHeader(std::string_view bytes);
  absl::Status OnControl(std::string_view bytes);
  absl::Status OnTrailer(std::string_view bytes);

  Checksum checksum_;
  Receiver& receiver_;
  Part part_ = Part::kHeader;
  size_t max_control_bytes_ = kMaxHandshakeBytes;  // Until one frame has been accepted.
  FrameHeader header_;
  pb::Frame frame_;
  std::string partial_;  // The start of a part that did not arrive in one read.
  char* payload_ = nullptr;
  size_t payload_missing_ = 0;
  size_t direct_bytes_ = 0;  // How much of Buffers() is the payload's own memory.
  std::array<iovec, 2> buffers_{};
  std::array<char, size_t{16} << 10> scratch_{};
};

}  // namespace headrace::wire
