// Decompresses a file or an HTTP body, a piece at a time.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include <absl/status/statusor.h>

namespace headrace::io {

enum class Codec { kNone, kGzip, kDeflate, kZstd, kLz4, kBzip2 };

// Recognizes a codec by the first kCodecMagicBytes of its output. Deflate has no magic number.
inline constexpr size_t kCodecMagicBytes = 10;
Codec DetectCodec(std::string_view start);

// Compressed streams may follow one another, as `cat` joins them. For one thread at a time.
class Decompressor {
 public:
  // `codec` is not kNone. If `bounded`, it refuses a stream that would need more than MemoryBound(codec).
  static std::unique_ptr<Decompressor> Make(Codec codec, bool bounded);
  static size_t MemoryBound(Codec codec);

  virtual ~Decompressor() = default;

  // Consumes the front of `input`, and returns how much of `output` it filled. If that is not all of
  // `output`, then `input` is used up.
  absl::StatusOr<size_t> Decompress(std::string_view& input, std::span<char> output);

  // Call at the end of the input. Fails if that is in the middle of a stream.
  absl::Status Finish() const;

 protected:
  bool between_streams_ = true;

 private:
  // One call of the library, which may consume input, produce output, both or neither.
  virtual absl::StatusOr<size_t> Step(std::string_view& input, std::span<char> output) = 0;
};

}  // namespace headrace::io
