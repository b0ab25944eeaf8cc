#include "io/footer.h"

#include <utility>

#include <absl/strings/ascii.h>
#include <arrow/buffer.h>

#include "base/text.h"

namespace headrace::io {
namespace {

// Holds back the lines that would be the footer if the text ended now.
class FooterStream final : public SequentialStream {
 public:
  FooterStream(std::shared_ptr<SequentialStream> text, size_t count, std::string line_end)
      : text_(std::move(text)), count_(count), line_end_(std::move(line_end)) {}

 private:
  static constexpr size_t kPieceBytes = size_t{1} << 20;
  static constexpr size_t kMaxHeldBytes = size_t{32} << 20;

  arrow::Result<int64_t> ReadSome(int64_t size, char* out) override {
    while (free_.empty()) {
      held_.erase(0, footer_start_);
      footer_start_ = 0;
      if (held_.size() > kMaxHeldBytes)
        return arrow::Status::Invalid("the lines of skip_footer are longer than the limit of ",
                                      ByteSize(kMaxHeldBytes));
      ARROW_ASSIGN_OR_RAISE(const auto piece, text_->Read(kPieceBytes));
      if (piece->size() == 0) return 0;
      held_ += std::string_view(*piece);
      footer_start_ = FindFooter();
      free_ = std::string_view(held_).substr(0, footer_start_);
    }
    const size_t count = free_.copy(out, size);
    free_.remove_prefix(count);
    return count;
  }

  size_t FindFooter() const {
    std::string_view rest = held_;
    for (size_t lines = 0;;) {
      const size_t end = line_end_.empty() ? rest.find_last_of("\r\n") : rest.rfind(line_end_);
      if (end == std::string_view::npos) return 0;
      const size_t start = end + std::max<size_t>(line_end_.size(), 1);
      if (!absl::StripAsciiWhitespace(rest.substr(start)).empty() && ++lines == count_) return start;
      rest = rest.substr(0, end);
    }
  }

  const std::shared_ptr<SequentialStream> text_;
  const size_t count_;
  const std::string line_end_;
  std::string held_;
  size_t footer_start_ = 0;  // In `held_`.
  std::string_view free_;    // What lies before that, and has not been read.
};

}  // namespace

std::shared_ptr<SequentialStream> WithoutFooter(std::shared_ptr<SequentialStream> text, size_t count,
                                                std::string line_end) {
  return count == 0 ? text : std::make_shared<FooterStream>(std::move(text), count, std::move(line_end));
}

}  // namespace headrace::io
