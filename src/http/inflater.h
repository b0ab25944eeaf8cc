// Undoing the compression of a body, a piece at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include <absl/status/statusor.h>

namespace headrace::http {

enum class Codec { kNone, kGzip, kDeflate, kZstd, kLz4, kBzip2 };

// Streams may follow one another, as `cat` joins them.
class Inflater {
 public:
  // `codec` is not kNone.
  static std::unique_ptr<Inflater> Make(Codec codec);
  // The most that one holds.
  static size_t MemoryOf(Codec codec);

  virtual ~Inflater() = default;

  // Takes from the front of `input` and returns how much of `output` it filled. If it does neither, it needs
  // more input.
  virtual absl::StatusOr<size_t> Inflate(std::string_view& input, std::span<char> output) = 0;

  // Whether a stream has just ended, and so the body may.
  virtual bool finished() const = 0;
};

}  // namespace headrace::http
