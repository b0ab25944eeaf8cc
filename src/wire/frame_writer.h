// Frames to bytes. No I/O.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace.pb.h"
#include "wire/checksum.h"
#include "wire/payload.h"

namespace headrace::wire {

// The bytes of a frame without a payload.
std::string EncodeFrame(const pb::Frame& frame);

// Queues frames, and lays them out for vectored writes. Only tiny payloads are copied.
class FrameWriter {
 public:
  void Add(const pb::Frame& frame, std::shared_ptr<const Payload> payload = nullptr);
  // Queues frames that are already encoded: one or more results of EncodeFrame, joined.
  void AddEncoded(std::string frames);

  // What to write next; empty if there is nothing. Valid until the next call of anything else.
  std::span<const iovec> Next();
  void Written(size_t bytes);

  size_t queued_bytes() const { return queued_bytes_; }

 private:
  struct Queued {
    std::string head;  // Header and control message, or all of some small frames.
    std::shared_ptr<const Payload> payload;
    uint64_t trailer = 0;
    size_t unwritten = 0;
  };

  void Stage(std::string_view bytes);
  void StageMore();

  std::deque<Queued> frames_;
  size_t queued_bytes_ = 0;

  // Bytes are *staged* when they are listed for the next write. A payload is checksummed only as it is
  // staged, so that it is still in the cache when the kernel copies it.
  std::vector<iovec> staged_;
  size_t staged_bytes_ = 0;
  // The number of frames that are wholly staged. The members below tell how much of the next one is.
  size_t staged_frames_ = 0;
  bool head_staged_ = false;
  size_t range_ = 0;
  size_t offset_ = 0;
  Checksum checksum_;
};

}  // namespace headrace::wire
