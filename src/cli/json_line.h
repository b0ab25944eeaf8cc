// One object of the output of --json.
#pragma once

#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <absl/strings/str_join.h>
#include <absl/time/time.h>

#include "types/value_text.h"

namespace headrace::cli {

// As listings show it: in UTC, to the millisecond.
inline std::string TimeText(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

class JsonLine {
 public:
  // Takes text, a whole number, a bool, a JsonLine, or an optional or a vector of those.
  template <typename Value>
  JsonLine& Add(std::string_view name, const Value& value) {
    members_.push_back(Spell(name) + ": " + Spell(value));
    return *this;
  }

  // With its line feed.
  std::string Finish() const { return Spell(*this) + "\n"; }

 private:
  static std::string Spell(const JsonLine& object) {
    return "{" + absl::StrJoin(object.members_, ", ") + "}";
  }

  static std::string Spell(std::string_view text) {
    std::string json;
    AppendJsonBytes(text, json);
    return json;
  }

  template <std::integral Number>
  static std::string Spell(Number number) {
    if constexpr (std::is_same_v<Number, bool>) {
      return number ? "true" : "false";
    } else {
      return std::to_string(number);
    }
  }

  template <typename Value>
  static std::string Spell(const std::optional<Value>& value) {
    return value ? Spell(*value) : "null";
  }

  template <typename Value>
  static std::string Spell(const std::vector<Value>& values) {
    return "[" +
           absl::StrJoin(values, ", ", [](std::string* out, const Value& value) { *out += Spell(value); }) +
           "]";
  }

  std::vector<std::string> members_;
};

}  // namespace headrace::cli
