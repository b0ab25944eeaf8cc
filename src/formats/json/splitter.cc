#include "formats/json/splitter.h"

#include <algorithm>
#include <bit>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"
#include "formats/byte_marks.h"
#include "formats/json/tokens.h"

namespace headrace::formats {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

struct Extent {
  enum { kClosed, kOpen, kBroken, kTooDeep } end = kOpen;
  size_t size = 0;  // If closed.
  uint64_t line_ends = 0;
};

// The bytes that follow a backslash which is not itself escaped.
uint64_t EscapedBytes(uint64_t backslashes, uint64_t& carry) {
  uint64_t escaped = std::exchange(carry, 0);
  for (backslashes &= ~escaped; backslashes != 0;) {
    const uint64_t first = backslashes & -backslashes;
    escaped |= first << 1;
    carry = first >> 63;
    backslashes &= ~(first | first << 1);
  }
  return escaped;
}

// Whether a value may come after `text`. If not, a brace that starts a line is the next row's.
bool ExpectsValue(std::string_view text) {
  const char last = absl::StripTrailingAsciiWhitespace(text).back();
  return last == ':' || last == ',' || last == '[';
}

// Finds the bracket that closes the one with which `text` starts. Reads up to a word past the text.
Extent MatchBrackets(std::string_view text) {
  Extent extent;
  int depth = 0;
  uint64_t escape_carry = 0;
  uint64_t was_quoted = 0;  // All bits or none.
  for (size_t base = 0; base < text.size(); base += kWordBytes) {
    const ByteMarks bytes(&text[base]);
    const uint64_t quotes = bytes.Equal('"') & ~EscapedBytes(bytes.Equal('\\'), escape_carry);
    const uint64_t quoted = RunningParity(quotes) ^ was_quoted;
    was_quoted = -(quoted >> 63);
    // Square and curly brackets differ in one bit.
    uint64_t events = ((bytes.Equal('{', 0x20) | bytes.Equal('}', 0x20)) & ~quoted) | bytes.Equal('\n');
    if (text.size() - base < kWordBytes) events &= (uint64_t{1} << (text.size() - base)) - 1;
    for (; events != 0; events &= events - 1) {
      const size_t at = base + std::countr_zero(events);
      if (text[at] == '\n') {
        const bool next_row = text.substr(at + 1).starts_with('{') && !ExpectsValue(text.substr(0, at));
        if (next_row || (quoted & events & -events) != 0) return {.end = Extent::kBroken};
        ++extent.line_ends;
      } else if ((text[at] | 0x20) == '{') {
        if (++depth > kMaxJsonDepth) return {.end = Extent::kTooDeep};
      } else if (--depth == 0) {
        return {.end = Extent::kClosed, .size = at + 1, .line_ends = extent.line_ends};
      }
    }
  }
  return extent;
}

// Where an array's element that is a string, a number or a word ends.
size_t ScalarEnd(std::string_view text) {
  if (text[0] != '"') return text.find_first_of(",]\n", 1);
  for (size_t at = 1; at < text.size(); at += text[at] == '\\' ? 2 : 1) {
    if (text[at] == '"') return at + 1;
    if (text[at] == '\n') return at;
  }
  return kNowhere;
}

}  // namespace

char* JsonSplitter::Reserve(size_t bytes) {
  reserved_at_ = held_.size();
  const size_t wanted = reserved_at_ + bytes + 2 * kTextPadding;
  if (wanted > held_.capacity()) held_.reserve(wanted + bytes / 8);
  held_.resize(reserved_at_ + bytes);
  return held_.data() + reserved_at_;
}

absl::Status JsonSplitter::Refuse(std::string_view why) const {
  return absl::InvalidArgumentError(absl::StrCat("line ", line_, ": ", why));
}

absl::StatusOr<bool> JsonSplitter::TakeRow(std::string_view text, bool at_end, size_t& at,
                                           std::vector<JsonText::Row>& rows) {
  // What follows a row can show that it is broken, so a little more than the limit is looked at.
  const std::string_view rest = text.substr(at, max_row_bytes_ + kWordBytes);
  const bool in_array = state_ != State::kTop;
  const bool cut = at + rest.size() < text.size();
  const auto too_long = [&] {
    return Refuse("the row is longer than the limit of " + ByteSize(max_row_bytes_));
  };
  const auto wait = [&]() -> absl::StatusOr<bool> {
    if (cut) return too_long();
    return false;
  };
  const auto take = [&](size_t size, uint64_t line_ends, const char* fault) -> absl::StatusOr<bool> {
    if (size > max_row_bytes_) return too_long();
    rows.push_back({static_cast<uint32_t>(at), static_cast<uint32_t>(size), line_, fault});
    at += size;
    line_ += line_ends;
    if (in_array) state_ = State::kAfterElement;
    return true;
  };
  at_end &= !cut;

  const char* fault = "is not a JSON object";
  if (rest[0] == '{' || rest[0] == '[') {
    const Extent extent = MatchBrackets(rest);
    if (extent.end == Extent::kTooDeep) {
      return Refuse(absl::StrCat("the row is nested deeper than the limit of ", kMaxJsonDepth));
    }
    if (extent.end == Extent::kOpen && !at_end) return wait();
    fault = extent.end == Extent::kOpen ? "is never closed; is the text cut short?"
                                        : "has a quote or a bracket that is never closed";
    if (extent.end == Extent::kClosed) {
      size_t next = extent.size;
      while (next < rest.size() && (rest[next] == ' ' || rest[next] == '\t')) ++next;
      if (next == rest.size() && !at_end && !in_array) return wait();
      if (in_array || next == rest.size() || IsJsonSpace(rest[next]) || (rest[next] | 0x20) == '{') {
        return take(extent.size, extent.line_ends, nullptr);
      }
      fault = "goes on after its closing brace";
    }
  } else if (in_array) {
    const size_t size = ScalarEnd(rest);
    if (size == kNowhere && !at_end) return wait();
    return take(std::min(size, rest.size()), 0, fault);
  }

  // The row is broken, so take its line as a bad row. But refuse the input if the row goes on below that
  // line, because its inner objects would then pass for rows.
  const size_t size = std::min(rest.find('\n'), rest.size());
  if (size + 1 >= rest.size() && !at_end) return wait();
  const std::string_view line = absl::StripTrailingAsciiWhitespace(rest.substr(0, size));
  const bool goes_on =
      line == "{" || (size + 1 < rest.size() && rest.find_first_of(" \t\"", size) == size + 1);
  if (in_array || (rest[0] == '{' && goes_on)) {
    return Refuse(absl::StrCat("the row ", Quoted(line, 60), " ", fault));
  }
  return take(std::max<size_t>(line.size(), 1), 0, fault);
}

absl::StatusOr<bool> JsonSplitter::Step(std::string_view text, bool at_end, size_t& at,
                                        std::vector<JsonText::Row>& rows) {
  const char byte = text[at];
  if (state_ == State::kStart) {
    if (text.size() < 3 && !at_end) return false;
    if (text.starts_with("\xef\xbb\xbf")) at += 3;
    state_ = State::kTop;
    return true;
  }
  if (IsJsonSpace(byte)) {
    line_ += byte == '\n';
  } else if (state_ == State::kTop && byte == '[') {
    state_ = State::kArrayStart;
  } else if (state_ != State::kTop && byte == ']') {
    if (state_ == State::kAfterComma) return Refuse("a comma comes before the end of the array");
    state_ = State::kTop;
  } else if (state_ == State::kAfterElement) {
    if (byte != ',')
      return Refuse("a comma or the end of the array should come before " + Quoted({&byte, 1}));
    state_ = State::kAfterComma;
  } else {
    return TakeRow(text, at_end, at, rows);
  }
  ++at;
  return true;
}

absl::StatusOr<JsonText> JsonSplitter::Take(bool at_end) {
  JsonText taken;
  if (held_.size() < wait_for_ && !at_end) return taken;
  const size_t size = held_.size();
  if (size >= size_t{1} << 30) return Refuse("more than 1 GiB of JSON came at once");
  held_.append(kTextPadding, '\0');
  const std::string_view text(held_.data(), size);
  size_t at = 0;
  absl::StatusOr<bool> more = true;
  while (at < size && more.value_or(false)) more = Step(text, at_end, at, taken.rows);
  if (more.ok() && at_end && state_ > State::kTop)
    more = Refuse("the array is never closed; is the text cut short?");

  std::string rest(text.substr(at));
  wait_for_ = more.ok() && rest.size() > 4096 ? std::min(2 * rest.size(), max_row_bytes_ + kWordBytes) : 0;
  taken.bytes = std::exchange(held_, std::move(rest));
  // An error leaves the state as it was, so the next call meets it again.
  if (!more.ok() && taken.rows.empty()) return more.status();
  return taken;
}

}  // namespace headrace::formats
