// A byte stream that never blocks: a socket, or TLS over one.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <functional>
#include <span>
#include <string>

#include <absl/status/statusor.h>

namespace headrace::wire {

// Use it on its loop's thread, and destroy it before the loop.
class Transport {
 public:
  virtual ~Transport() = default;

  // Each returns zero if it would block. The end of the stream is an error.
  virtual absl::StatusOr<size_t> Read(std::span<const iovec> buffers) = 0;
  virtual absl::StatusOr<size_t> Write(std::span<const iovec> buffers) = 0;

  // A task that was already due may still run after the transport is destroyed.
  virtual void WhenReadable(std::function<void()> task) = 0;
  virtual void WhenWritable(std::function<void()> task) = 0;

  // The common name in the peer's verified certificate, if it has shown one.
  virtual std::string PeerName() const { return {}; }
};

}  // namespace headrace::wire
