// Checks of single JSON values, as simdjson cuts them out. They are inline, since they run for every value.
#pragma once

#include <cstddef>
#include <string_view>

namespace headrace::formats {

inline bool IsJsonSpace(char byte) {
  return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t');
}

inline std::string_view TrimToken(std::string_view token) {
  while (!token.empty() && IsJsonSpace(token.back())) token.remove_suffix(1);
  return token;
}

// With NaN and the infinities, which Python writes.
inline bool IsNumberToken(std::string_view token) {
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
  if (whole == 0) return token == "NaN" || token.substr(at) == "Infinity";
  if ((whole > 1 && token[at - whole] == '0') || (take('.', '.') && digits() == 0)) return false;
  if (take('e', 'E')) {
    take('+', '-');
    if (digits() == 0) return false;
  }
  return at == token.size();
}

// `token` lies in an object or an array, so something other than white space follows it.
inline bool IsBeforeColon(std::string_view token) {
  const char* next = token.data() + token.size();
  while (IsJsonSpace(*next)) ++next;
  return *next == ':';
}

}  // namespace headrace::formats
