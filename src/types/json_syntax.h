// Telling JSON from other text.
#pragma once

#include <cstddef>
#include <string_view>

namespace headrace {

// Whether `text` is one value by RFC 8259, in UTF-8, and nested at most 256 deep. Only the syntax counts, so
// 1e999, an integer of 30 digits and the lone surrogate "\ud800" are all JSON.
bool IsJson(std::string_view text);

// Whether `token`, which is not empty, is a JSON number of any size. Inline, since it runs for every value.
inline bool IsJsonNumber(std::string_view token) {
  size_t at = token[0] == '-';
  const auto digits = [&] {
    const size_t first = at;
    while (at < token.size() && static_cast<unsigned char>(token[at] - '0') < 10) ++at;
    return at - first;
  };
  const auto take = [&](char one, char other) {
    const bool found = at < token.size() && (token[at] == one || token[at] == other);
    at += found;
    return found;
  };
  const size_t whole = digits();
  if (whole == 0 || (whole > 1 && token[at - whole] == '0') || (take('.', '.') && digits() == 0))
    return false;
  if (take('e', 'E')) {
    take('+', '-');
    if (digits() == 0) return false;
  }
  return at == token.size();
}

}  // namespace headrace
