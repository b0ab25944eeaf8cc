#include "io/decompressor.h"

#include <zstd.h>
#include <zstd_errors.h>

#include <new>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/util/compression.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "headrace/load.h"

namespace headrace::io {
namespace {

// Enough for zstd's levels up to 19, and the limit that RFC 9659 sets for HTTP.
constexpr int kBoundedWindowLog = 23;
constexpr int kDefaultWindowLog = 27;  // zstd's own limit.

absl::Status CannotDecompress(std::string_view cause) {
  return RefusedError(absl::StrCat("the data cannot be decompressed: ", absl::StripAsciiWhitespace(cause)));
}

// Calls zstd directly, because Arrow offers no way to limit the window.
class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(int window_log) : window_log_(window_log) {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, window_log);
  }

 private:
  absl::StatusOr<size_t> Step(std::string_view& input, std::span<char> output) override {
    // zstd fails after a few calls that make no progress, so don't make them.
    if (input.empty() && !may_have_output_) return 0;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      return CannotDecompress("its zstd window is over the limit of " + ByteSize(size_t{1} << window_log_));
    }
    if (ZSTD_isError(result) != 0) return CannotDecompress(ZSTD_getErrorName(result));
    between_streams_ = result == 0;
    may_have_output_ = out.pos == out.size;
    input.remove_prefix(in.pos);
    return out.pos;
  }

  const int window_log_;
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool may_have_output_ = false;  // The last call filled its output.
};

class ArrowDecompressor final : public Decompressor {
 public:
  explicit ArrowDecompressor(Codec codec) : codec_(codec) {}

 private:
  absl::StatusOr<size_t> Step(std::string_view& input, std::span<char> output) override {
    if (between_streams_) HEADRACE_RETURN_IF_ERROR(stream_ ? FromArrow(stream_->Reset()) : Begin(input[0]));
    const auto result = stream_->Decompress(std::ssize(input), reinterpret_cast<const uint8_t*>(input.data()),
                                            std::ssize(output), reinterpret_cast<uint8_t*>(output.data()));
    if (!result.ok()) return CannotDecompress(result.status().message());
    between_streams_ = stream_->IsFinished();
    input.remove_prefix(result->bytes_read);
    return result->bytes_written;
  }

  absl::Status Begin(char first_byte) {
    arrow::Compression::type type = arrow::Compression::GZIP;
    if (codec_ == Codec::kLz4) type = arrow::Compression::LZ4_FRAME;
    if (codec_ == Codec::kBzip2) type = arrow::Compression::BZ2;
    arrow::util::GZipCodecOptions zlib;
    // "deflate" should have zlib's wrapper, whose first byte names method 8, but some senders leave it out.
    if (codec_ == Codec::kDeflate && (first_byte & 0x0f) != 8)
      zlib.gzip_format = arrow::util::GZipFormat::DEFLATE;
    HEADRACE_ASSIGN_OR_RETURN(library_, FromArrow(arrow::util::Codec::Create(type, zlib)));
    HEADRACE_ASSIGN_OR_RETURN(stream_, FromArrow(library_->MakeDecompressor()));
    return absl::OkStatus();
  }

  const Codec codec_;
  std::unique_ptr<arrow::util::Codec> library_;
  std::shared_ptr<arrow::util::Decompressor> stream_;
};

}  // namespace

Codec DetectCodec(std::string_view start) {
  if (start.starts_with("\x1f\x8b")) return Codec::kGzip;
  // The second magic number is that of a skippable frame, with which pzstd begins.
  if (start.starts_with("\x28\xb5\x2f\xfd") || start.starts_with("\x50\x2a\x4d\x18")) return Codec::kZstd;
  if (start.starts_with("\x04\x22\x4d\x18")) return Codec::kLz4;
  // Text may start with "BZh" too, so also require the mark of a first block, or of an empty stream's end.
  if (start.starts_with("BZh") && (start.ends_with("1AY&SY") || start.ends_with("\x17rE8P\x90")))
    return Codec::kBzip2;
  return Codec::kNone;
}

std::unique_ptr<Decompressor> Decompressor::Make(Codec codec, bool bounded) {
  if (codec != Codec::kZstd) return std::make_unique<ArrowDecompressor>(codec);
  return std::make_unique<ZstdDecompressor>(bounded ? kBoundedWindowLog : kDefaultWindowLog);
}

size_t Decompressor::MemoryBound(Codec codec) {
  if (codec == Codec::kNone) return 0;
  if (codec == Codec::kGzip || codec == Codec::kDeflate) return size_t{384} << 10;
  if (codec == Codec::kBzip2) return size_t{4} << 20;
  return size_t{17} << 19;  // The window of zstd, or two of the largest blocks of LZ4.
}

absl::StatusOr<size_t> Decompressor::Decompress(std::string_view& input, std::span<char> output) {
  size_t filled = 0;
  while (filled < output.size() && !(input.empty() && between_streams_)) {
    const size_t input_before = input.size();
    HEADRACE_ASSIGN_OR_RETURN(const size_t count, Step(input, output.subspan(filled)));
    filled += count;
    if (count > 0 || input.size() < input_before) continue;
    if (input.empty()) break;
    return CannotDecompress("it is damaged");
  }
  return filled;
}

absl::Status Decompressor::Finish() const {
  if (between_streams_) return absl::OkStatus();
  return RefusedError("the data is cut short: it ends in the middle of its compressed stream");
}

}  // namespace headrace::io
