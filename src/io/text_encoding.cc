#include "io/text_encoding.h"

#include <iconv.h>

#include <cerrno>

#include <absl/strings/match.h>

namespace headrace::io {
namespace {

class IconvStream : public SequentialStream {
 public:
  IconvStream(std::shared_ptr<SequentialStream> encoded, const std::string& encoding)
      : encoded_(std::move(encoded)),
        encoding_(encoding),
        converter_(iconv_open("UTF-8", encoding.c_str())) {}

  ~IconvStream() override {
    if (is_known()) iconv_close(converter_);
  }

  bool is_known() const { return reinterpret_cast<intptr_t>(converter_) != -1; }

 private:
  static constexpr size_t kPieceBytes = 64 << 10;

  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    while (rest_.empty() && !ended_) ARROW_RETURN_NOT_OK(ConvertPiece());
    const size_t count = rest_.copy(out, size);
    rest_.remove_prefix(count);
    return count;
  }

  arrow::Status ConvertPiece() {
    ARROW_ASSIGN_OR_RAISE(const std::string_view piece, encoded_->Peek(kPieceBytes));
    char* in = const_cast<char*>(piece.data());
    size_t unread = piece.size();
    char* out = converted_.data();
    size_t room = converted_.size();
    // Without input, iconv gives up a last letter that it has held back in case an accent would follow.
    ended_ = piece.empty();
    iconv(converter_, ended_ ? nullptr : &in, &unread, &out, &room);
    rest_ = {converted_.data(), out};
    // iconv stops before a character that is wrong or cut off. Unless the next piece completes it, it takes
    // nothing.
    if (ended_ || unread < piece.size()) return encoded_->Advance(piece.size() - unread);
    if (errno == EINVAL)
      return arrow::Status::Invalid("it ends in half a ", encoding_, " character; is it cut short?");
    return arrow::Status::Invalid("byte ", *encoded_->Tell() + 1, " is not ", encoding_,
                                  "; name the right one with -o encoding=");
  }

  const std::shared_ptr<SequentialStream> encoded_;
  const std::string encoding_;
  iconv_t converter_;
  std::string converted_ = std::string(kPieceBytes, '\0');
  std::string_view rest_;  // The part of `converted_` that has not been read.
  bool ended_ = false;
};

bool IsUtf8Name(std::string_view name) {
  return absl::EqualsIgnoreCase(name, "utf-8") || absl::EqualsIgnoreCase(name, "utf8");
}

}  // namespace

bool IsEncoding(const std::string& name) {
  // To iconv, an empty name means the locale's encoding, and a suffix such as //IGNORE drops what does not
  // convert.
  return IsUtf8Name(name) ||
         (!name.empty() && !absl::StrContains(name, '/') && IconvStream(nullptr, name).is_known());
}

arrow::Result<std::shared_ptr<SequentialStream>> InUtf8(std::shared_ptr<SequentialStream> text,
                                                        std::string& encoding) {
  using std::string_view_literals::operator""sv;
  ARROW_ASSIGN_OR_RAISE(const std::string_view start, text->Peek(4));
  if (start == "\xff\xfe\0\0"sv || start == "\0\0\xfe\xff"sv) {
    encoding = "UTF-32";
  } else if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    encoding = "UTF-16";
  } else if (start.starts_with("\xef\xbb\xbf") || encoding.empty() || IsUtf8Name(encoding)) {
    encoding = "UTF-8";
    return text;
  } else if (absl::EqualsIgnoreCase(encoding, "utf-16")) {
    encoding = start.starts_with('\0') ? "UTF-16BE"
                                       : "UTF-16LE";  // Without a mark, libraries disagree on the order.
  }
  return std::make_shared<IconvStream>(std::move(text), encoding);
}

}  // namespace headrace::io
