// The bytes of a request's body, decompressed and within their limits.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "headrace/http.h"
#include "http/connection.h"
#include "io/decompressor.h"

namespace headrace::http {

class Body {
 public:
  Body(Connection& connection, const HttpOptions& limits, io::Codec codec, absl::Time deadline)
      : connection_(connection), limits_(limits), codec_(codec), deadline_(deadline) {}

  // Refuses what the headers already show to be wrong.
  absl::Status Check() const;

  // Appends to `text` until that has `size` bytes or the body has ended. A body that is cut short is an
  // error.
  Step Read(std::string& text, size_t size);

  bool ended() const { return ended_; }
  uint64_t received_bytes() const { return received_; }
  absl::Duration waited() const { return waited_; }

 private:
  Step Receive();
  Step Decompress(std::string& text, size_t size);
  absl::Status TooLarge() const;

  Connection& connection_;
  const HttpOptions& limits_;
  const io::Codec codec_;
  const absl::Time deadline_;
  std::unique_ptr<io::Decompressor> decompressor_;
  std::string_view piece_;  // Received, and not yet used.
  uint64_t received_ = 0;
  uint64_t decompressed_ = 0;
  absl::Duration waited_;
  bool ended_ = false;
};

}  // namespace headrace::http
