#include "types/json_syntax.h"

#include <simdjson.h>

#include <string>

namespace headrace {
namespace {

namespace ondemand = simdjson::ondemand;

constexpr int kMaxJsonDepth = 256;
// A parser takes about six times the size of its largest text, so a thread keeps one only for small texts.
constexpr size_t kMaxKeptJsonBytes = 64 << 10;

// simdjson's DOM parser would refuse numbers that fit no double or 64-bit integer, and lone surrogates. Its
// On-Demand parser lets us take them, but checks only the values that are visited. So this visits them all.
bool IsJsonValue(ondemand::value value, int depth) {
  std::string_view token = value.raw_json_token();
  if (token.empty()) return false;
  if (token[0] == '"') return !value.get_string(/*allow_replacement=*/true).error();
  if (token[0] == '[') {
    if (depth == kMaxJsonDepth) return false;
    for (auto element : value.get_array()) {
      if (element.error() || !IsJsonValue(element.value_unsafe(), depth + 1)) return false;
    }
    return true;
  }
  if (token[0] == '{') {
    if (depth == kMaxJsonDepth) return false;
    for (auto member : value.get_object()) {
      if (member.unescaped_key(/*allow_replacement=*/true).error()) return false;
      if (!IsJsonValue(member.value_unsafe().value(), depth + 1)) return false;
    }
    return true;
  }
  token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
  return IsJsonNumber(token) || token == "true" || token == "false" || token == "null";
}

struct JsonChecker {
  bool Check(std::string_view text) {
    // On-Demand has other calls for a scalar at the root. As the one element of an array, it needs none.
    padded.assign("[").append(text).append("]").append(simdjson::SIMDJSON_PADDING, ' ');
    ondemand::document document;
    if (parser.iterate(padded.data(), text.size() + 2, padded.size()).get(document)) return false;
    int count = 0;
    for (auto element : document.get_array()) {
      if (element.error() || ++count > 1 || !IsJsonValue(element.value_unsafe(), 0)) return false;
    }
    return count == 1 && document.at_end();
  }

  ondemand::parser parser;
  std::string padded;
};

}  // namespace

bool IsJson(std::string_view text) {
  if (text.size() > kMaxKeptJsonBytes) return JsonChecker().Check(text);
  thread_local JsonChecker checker;
  return checker.Check(text);
}

}  // namespace headrace
