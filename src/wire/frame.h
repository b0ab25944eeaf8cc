// The layout of a frame, and the protocol's limits. See docs/protocol.md.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "wire/checksum.h"

namespace headrace::wire {

static_assert(std::endian::native == std::endian::little,
              "frames are read and written in the machine's order");

// The versions that this release speaks. From 2 on, the fingerprint in Finalize replaces that of Open.
inline constexpr uint32_t kOldestVersion = 1;
inline constexpr uint32_t kVersion = 2;
inline constexpr uint32_t kVersionWithRefunds = 2;
inline constexpr uint32_t kMagic = 0x43524448;  // "HDRC"

// The largest control part that a frame may have, before the handshake and after it.
inline constexpr size_t kMaxHandshakeBytes = size_t{16} << 10;
inline constexpr size_t kMaxControlBytes = size_t{4} << 20;

// The limit on the total weight of a client's unanswered requests. A request weighs its size plus 4 KiB, so
// this bounds their number too.
inline constexpr size_t kMaxRequestWeight = size_t{8} << 20;
constexpr size_t WeightOfRequest(size_t bytes) { return bytes + (size_t{4} << 10); }

// Starts every frame. The control message follows, and then the payload and its checksum, if there is a
// payload.
struct FrameHeader {
  uint32_t magic = kMagic;
  uint32_t control_bytes = 0;
  uint32_t payload_bytes = 0;
  uint32_t lengths_check = 0;  // Lets a damaged length fail at once, instead of being waited for.
  uint64_t control_check = 0;

  uint32_t LengthsCheck() const {
    const std::string_view lengths(reinterpret_cast<const char*>(this), offsetof(FrameHeader, lengths_check));
    return static_cast<uint32_t>(ChecksumOf(lengths));
  }
};
static_assert(sizeof(FrameHeader) == 24);

}  // namespace headrace::wire
