#include "columnar/json_syntax.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

namespace headrace {
namespace {

constexpr int kMaxDepth = 256;

// Each Take function removes its piece from the front of `text`, and says whether it was there.

bool TakeOneOf(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text[0]) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

void SkipSpace(std::string_view& text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

bool TakeMark(std::string_view& text, char mark) {
  SkipSpace(text);
  return TakeOneOf(text, {&mark, 1});
}

bool TakeDigits(std::string_view& text) {
  const size_t count = std::ranges::find_if_not(text, absl::ascii_isdigit) - text.begin();
  text.remove_prefix(count);
  return count > 0;
}

bool TakeNumber(std::string_view& text) {
  TakeOneOf(text, "-");
  if (!TakeOneOf(text, "0") && !TakeDigits(text)) return false;
  if (TakeOneOf(text, ".") && !TakeDigits(text)) return false;
  if (!TakeOneOf(text, "eE")) return true;
  TakeOneOf(text, "+-");
  return TakeDigits(text);
}

bool TakeRestOfString(std::string_view& text) {
  while (!text.empty()) {
    const auto c = static_cast<unsigned char>(text[0]);
    text.remove_prefix(1);
    if (c == '"') return true;
    if (c < 0x20) return false;
    if (c != '\\' || TakeOneOf(text, "\"\\/bfnrt")) continue;
    if (!TakeOneOf(text, "u")) return false;
    for (int i = 0; i < 4; ++i) {
      if (!TakeOneOf(text, "0123456789abcdefABCDEF")) return false;
    }
  }
  return false;
}

bool TakeValue(std::string_view& text, int depth) {
  if (TakeMark(text, '"')) return TakeRestOfString(text);
  const bool object = TakeMark(text, '{');
  if (!object && !TakeMark(text, '[')) {
    return absl::ConsumePrefix(&text, "true") || absl::ConsumePrefix(&text, "false") ||
           absl::ConsumePrefix(&text, "null") || TakeNumber(text);
  }
  if (depth == kMaxDepth) return false;
  const char close = object ? '}' : ']';
  if (TakeMark(text, close)) return true;
  do {
    if (object && !(TakeMark(text, '"') && TakeRestOfString(text) && TakeMark(text, ':'))) return false;
    if (!TakeValue(text, depth + 1)) return false;
  } while (TakeMark(text, ','));
  return TakeMark(text, close);
}

}  // namespace

bool IsJson(std::string_view text) {
  if (!TakeValue(text, 0)) return false;
  SkipSpace(text);
  return text.empty();
}

}  // namespace headrace
