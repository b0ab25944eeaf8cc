#include "http/inflater.h"

#include <zstd.h>
#include <zstd_errors.h>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/util/compression.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "headrace/load.h"

namespace headrace::http {
namespace {

// What zstd's levels up to 19 use, and the limit that RFC 9659 sets for HTTP.
constexpr int kZstdWindowLog = 23;

absl::Status Undecodable(std::string_view cause) {
  return RefusedError(absl::StrCat("the body cannot be decompressed: ", absl::StripAsciiWhitespace(cause)));
}

// Not through Arrow, which would let a body choose a window of 128 MiB.
class ZstdInflater final : public Inflater {
 public:
  ZstdInflater() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, kZstdWindowLog);
  }

  absl::StatusOr<size_t> Inflate(std::string_view& input, std::span<char> output) override {
    // zstd counts calls that make no progress as a fault.
    if (input.empty() && (finished_ || !filled_)) return 0;
    ZSTD_inBuffer in{input.data(), input.size(), 0};
    ZSTD_outBuffer out{output.data(), output.size(), 0};
    const size_t result = ZSTD_decompressStream(context_.get(), &out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge) {
      return Undecodable("its zstd window is over the limit of " + ByteSize(size_t{1} << kZstdWindowLog));
    }
    if (ZSTD_isError(result) != 0) return Undecodable(ZSTD_getErrorName(result));
    finished_ = result == 0;
    filled_ = out.pos == out.size;
    input.remove_prefix(in.pos);
    return out.pos;
  }

  bool finished() const override { return finished_; }

 private:
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool finished_ = false;
  bool filled_ = false;  // The last output had no room to spare, so more may be waiting.
};

class ArrowInflater final : public Inflater {
 public:
  explicit ArrowInflater(Codec codec) : codec_(codec) {}

  absl::StatusOr<size_t> Inflate(std::string_view& input, std::span<char> output) override {
    if (input.empty() && (!stream_ || finished_)) return 0;
    if (!stream_) HEADRACE_RETURN_IF_ERROR(Begin(input[0]));
    if (finished_) HEADRACE_RETURN_IF_ERROR(FromArrow(stream_->Reset()));
    const auto result = stream_->Decompress(std::ssize(input), reinterpret_cast<const uint8_t*>(input.data()),
                                            std::ssize(output), reinterpret_cast<uint8_t*>(output.data()));
    if (!result.ok()) return Undecodable(result.status().message());
    finished_ = stream_->IsFinished();
    input.remove_prefix(result->bytes_read);
    return result->bytes_written;
  }

  bool finished() const override { return finished_; }

 private:
  absl::Status Begin(char first) {
    arrow::util::GZipCodecOptions zlib;
    // "deflate" should have zlib's wrapper, whose first byte names method 8, but some senders leave it out.
    if (codec_ == Codec::kDeflate && (first & 0x0f) != 8) zlib.gzip_format = arrow::util::GZipFormat::DEFLATE;
    const auto type = codec_ == Codec::kLz4     ? arrow::Compression::LZ4_FRAME
                      : codec_ == Codec::kBzip2 ? arrow::Compression::BZ2
                                                : arrow::Compression::GZIP;
    HEADRACE_ASSIGN_OR_RETURN(library_, FromArrow(arrow::util::Codec::Create(type, zlib)));
    HEADRACE_ASSIGN_OR_RETURN(stream_, FromArrow(library_->MakeDecompressor()));
    return absl::OkStatus();
  }

  const Codec codec_;
  std::unique_ptr<arrow::util::Codec> library_;
  std::shared_ptr<arrow::util::Decompressor> stream_;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Inflater> Inflater::Make(Codec codec) {
  if (codec == Codec::kZstd) return std::make_unique<ZstdInflater>();
  return std::make_unique<ArrowInflater>(codec);
}

size_t Inflater::MemoryOf(Codec codec) {
  switch (codec) {
    case Codec::kNone:
      return 0;
    case Codec::kGzip:
    case Codec::kDeflate:
      return size_t{384} << 10;
    case Codec::kBzip2:
      return size_t{4} << 20;
    default:  // The window of zstd, or two of the largest blocks of LZ4.
      return size_t{17} << 19;
  }
}

}  // namespace headrace::http
