#include "io/text_encoding.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

namespace headrace::io {
namespace {

constexpr size_t kPieceBytes = 64 << 10;

// The characters of Windows-1252's bytes 0x80 to 0x9f. The five that have none stand for themselves, as on
// Windows.
constexpr std::u16string_view kWindowsCodes = u"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
static_assert(kWindowsCodes.size() == 32);

size_t AsciiPrefix(std::string_view text) {
  size_t size = 0;
  // All of a plain file passes through here, so test 64 bytes at a time.
  for (uint64_t words[8]; size + sizeof words <= text.size(); size += sizeof words) {
    std::memcpy(words, &text[size], sizeof words);
    const uint64_t all =
        words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] | words[7];
    if ((all & 0x8080808080808080) != 0) break;
  }
  while (size < text.size() && static_cast<unsigned char>(text[size]) < 0x80) ++size;
  return size;
}

// What the bytes beyond ASCII in a text look like.
struct ByteCensus {
  size_t characters = 0;  // Sequences that are shaped like UTF-8.
  size_t strays = 0;      // Bytes outside such sequences.
  bool western = true;    // They come in short runs, and Windows-1252 has a character for each.
};

ByteCensus TakeCensus(std::string_view text) {
  ByteCensus census;
  for (text.remove_prefix(AsciiPrefix(text)); !text.empty(); text.remove_prefix(AsciiPrefix(text))) {
    size_t run = 0;
    for (size_t next = 0; run < text.size() && static_cast<unsigned char>(text[run]) >= 0x80; ++run) {
      const auto byte = static_cast<unsigned char>(text[run]);
      census.western &= run < 4 && (byte >= 0xa0 || kWindowsCodes[byte - 0x80] != byte);
      if (run < next) continue;
      const size_t length = std::countl_one(byte);
      const std::string_view rest = text.substr(run + 1, length - 1);
      const bool whole = byte >= 0xc2 && byte <= 0xf4 && rest.size() == length - 1 &&
                         std::ranges::all_of(rest, [](char more) { return (more & 0xc0) == 0x80; });
      ++(whole ? census.characters : census.strays);
      if (whole) next = run + length;
    }
    text.remove_prefix(run);
  }
  return census;
}

void AppendUtf8(uint32_t code, std::string& out) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);  // Continuation bytes.
  out += static_cast<char>(more == 0 ? code : (0xff80 >> more) | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

// Returns the bytes that it used. Unless `last`, half of a pair is left for the next piece.
size_t FromUtf16(std::string_view bytes, bool big, bool last, std::string& out) {
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<unsigned char>(bytes[at + !big]) << 8 | static_cast<unsigned char>(bytes[at + big]);
  };
  size_t at = 0;
  for (; at + (last ? 2 : 4) <= bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >> 10 == 0x36 && at + 4 <= bytes.size() && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit(at) & 0x3ff));
    }
    AppendUtf8(code, out);
  }
  return at;
}

}  // namespace

std::string_view NameOf(Encoding encoding) {
  constexpr std::string_view kNames[] = {"UTF-8",    "UTF-8",        "UTF-16", "UTF-16LE",
                                         "UTF-16BE", "Windows-1252", "Latin-1"};
  return kNames[static_cast<int>(encoding)];
}

std::optional<Encoding> EncodingNamed(std::string_view name) {
  const auto bare = [](std::string_view text) {
    return absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"-", ""}, {"_", ""}});
  };
  using enum Encoding;
  for (const Encoding known : {kUtf8, kUtf16, kUtf16Little, kUtf16Big, kWindows1252, kLatin1}) {
    if (bare(NameOf(known)) == bare(name)) return known;
  }
  if (bare(name) == "cp1252") return kWindows1252;
  return bare(name) == "iso88591" ? std::optional(kLatin1) : std::nullopt;
}

arrow::Status DecodingStream::Start() {
  started_ = true;
  if (encoding_ != Encoding::kUnknown && encoding_ != Encoding::kUtf16) return arrow::Status::OK();
  ARROW_ASSIGN_OR_RAISE(const std::string_view start, encoded_->Peek(4));
  const auto zero_at = [&](size_t first) {
    return start.size() == 4 && start[first] == 0 && start[first + 2] == 0 && start[1 - first] != 0;
  };
  if (start.starts_with("\xfe\xff") || zero_at(0)) {
    encoding_ = Encoding::kUtf16Big;
  } else if (start.starts_with("\xff\xfe") || zero_at(1) || encoding_ == Encoding::kUtf16) {
    encoding_ = Encoding::kUtf16Little;
  } else if (start.starts_with("\xef\xbb\xbf")) {
    encoding_ = Encoding::kUtf8;
  }
  return arrow::Status::OK();
}

arrow::Status DecodingStream::DecodePiece() {
  decoded_.clear();
  used_ = 0;
  ARROW_ASSIGN_OR_RAISE(std::string_view piece, encoded_->Peek(kPieceBytes));
  size_t size = piece.size();
  if (encoding_ == Encoding::kUtf16Little || encoding_ == Encoding::kUtf16Big) {
    if (size % 2 != 0) return arrow::Status::Invalid("it ends in half a UTF-16 character; is it cut short?");
    size = FromUtf16(piece, encoding_ == Encoding::kUtf16Big, size < kPieceBytes, decoded_);
    return encoded_->Advance(size);
  }
  if (const ByteCensus census = guessed_ ? TakeCensus(piece) : ByteCensus();
      census.characters > census.strays) {
    return arrow::Status::Invalid("it starts as Windows-1252 but holds UTF-8 after byte ", *encoded_->Tell(),
                                  "; say which it is with -o encoding=");
  }
  while (!piece.empty()) {
    const size_t ascii = AsciiPrefix(piece);
    decoded_ += piece.substr(0, ascii);
    if (ascii == piece.size()) break;
    const auto byte = static_cast<unsigned char>(piece[ascii]);
    AppendUtf8(byte < 0xa0 && encoding_ == Encoding::kWindows1252 ? kWindowsCodes[byte - 0x80] : byte,
               decoded_);
    piece.remove_prefix(ascii + 1);
  }
  return encoded_->Advance(size);
}

arrow::Result<int64_t> DecodingStream::ReadSome(int64_t size, char* out) {
  if (!started_) ARROW_RETURN_NOT_OK(Start());
  if (encoding_ == Encoding::kUnknown) {
    ARROW_ASSIGN_OR_RAISE(const size_t count, encoded_->Read(size, out));
    const size_t ascii = AsciiPrefix({out, count});
    encoded_->Unread({out + ascii, count - ascii});
    if (ascii > 0 || count == 0) return ascii;
    ARROW_ASSIGN_OR_RAISE(const std::string_view piece, encoded_->Peek(kPieceBytes));
    const ByteCensus census = TakeCensus(piece);
    // A few pairs, such as a sharp s before a closing quote, are UTF-8 by chance.
    guessed_ = census.western && census.strays > 10 * census.characters;
    encoding_ = guessed_ ? Encoding::kWindows1252 : Encoding::kUtf8;
  }
  if (encoding_ == Encoding::kUtf8) return encoded_->Read(size, out);
  if (used_ == decoded_.size()) ARROW_RETURN_NOT_OK(DecodePiece());
  const size_t count = decoded_.copy(out, size, used_);
  used_ += count;
  return count;
}

}  // namespace headrace::io
