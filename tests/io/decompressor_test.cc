#include "io/decompressor.h"

#include <string>
#include <utility>

#include "base/status.h"
#include "io/compress.h"
#include "support/expect.h"

namespace headrace::io {
namespace {

absl::StatusOr<std::string> DecompressInPieces(std::string_view input, size_t in_bytes, size_t out_bytes,
                                               bool bounded = true) {
  const auto decompressor = Decompressor::Make(DetectCodec(input.substr(0, kCodecMagicBytes)), bounded);
  std::string text;
  std::string room(out_bytes, '\0');
  for (size_t at = 0; at < input.size(); at += in_bytes) {
    std::string_view piece = input.substr(at, in_bytes);
    for (size_t count = room.size(); count == room.size(); text.append(room, 0, count)) {
      HEADRACE_ASSIGN_OR_RETURN(count, decompressor->Decompress(piece, room));
    }
    EXPECT_EQ(piece, "");
  }
  HEADRACE_RETURN_IF_ERROR(decompressor->Finish());
  return text;
}

TEST(Decompressor, GivesJoinedStreamsBackHoweverTheyAreCut) {
  std::string text;
  for (int i = 0; i < 3000; ++i) text += std::to_string(i * i);
  using arrow::Compression;
  for (const auto type : {Compression::GZIP, Compression::ZSTD, Compression::LZ4_FRAME, Compression::BZ2}) {
    const std::string joined = test::Compress(type, text) + test::Compress(type, "end");
    for (const auto& [in_bytes, out_bytes] :
         {std::pair<size_t, size_t>(1, 1000), {1000, 1}, {7, 7}, {1 << 20, text.size()}}) {
      ASSERT_OK_AND_ASSIGN(const std::string got, DecompressInPieces(joined, in_bytes, out_bytes));
      EXPECT_EQ(got, text + "end") << type << " " << in_bytes;
      EXPECT_ERROR(DecompressInPieces(joined.substr(0, joined.size() - 1), in_bytes, out_bytes), "cut short");
      EXPECT_ERROR(DecompressInPieces(joined + "some text after the end", in_bytes, out_bytes),
                   "cannot be decompressed");
    }
  }
}

TEST(Decompressor, LimitsTheWindowOfZstdOnlyIfBounded) {
  // A frame with a window of 16 MiB and one raw block.
  const std::string frame("\x28\xb5\x2f\xfd\x00\x70\x09\x00\x00x", 10);
  EXPECT_ERROR(DecompressInPieces(frame, 100, 100), "window is over the limit of 8 MiB");
  EXPECT_EQ(DecompressInPieces(frame, 100, 100, /*bounded=*/false).value_or(""), "x");
}

}  // namespace
}  // namespace headrace::io
