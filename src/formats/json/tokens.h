// Checks of single JSON values, as simdjson cuts them out. They are inline, since they run for every value.
#pragma once

#include <string_view>

#include "types/json_syntax.h"

namespace headrace::formats {

inline bool IsJsonSpace(char byte) {
  return byte <= ' ' && (byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t');
}

inline std::string_view TrimToken(std::string_view token) {
  while (!token.empty() && IsJsonSpace(token.back())) token.remove_suffix(1);
  return token;
}

// With NaN and the infinities, which Python writes.
[[gnu::always_inline]] inline bool IsNumberToken(std::string_view token) {
  return IsJsonNumber(token) || token == "NaN" || token == "Infinity" || token == "-Infinity";
}

// `token` lies in an object or an array, so something other than white space follows it.
inline bool IsBeforeColon(std::string_view token) {
  const char* next = token.data() + token.size();
  while (IsJsonSpace(*next)) ++next;
  return *next == ':';
}

}  // namespace headrace::formats
