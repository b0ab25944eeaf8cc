// A byte stream that never blocks: a socket, or TLS over one.
#pragma once

#include <sys/uio.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <absl/status/statusor.h>

struct stack_st_X509;

namespace headrace::wire {

// The other end of a connection.
struct Peer {
  std::string address;  // As Requester::address.
  // If it has shown a certificate: its common name, and the chain as it was verified.
  std::string certificate_name;
  std::shared_ptr<stack_st_X509> chain;
};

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

  // With TLS, call it only after the first bytes have been read.
  virtual Peer peer() const = 0;
};

}  // namespace headrace::wire
