#include "cli/values.h"

#include <cmath>
#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "columnar/names.h"
#include "lake/schema/file_options.h"
#include "wire/address.h"

namespace headrace::cli {

absl::StatusOr<int64_t> ParseInteger(std::string_view option, std::string_view text, int64_t min,
                                     int64_t max) {
  int64_t value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= min && value <= max) return value;
  return WrongCall(
      absl::StrCat(option, ": ", Quoted(text), " is not a whole number from ", min, " to ", max));
}

absl::StatusOr<uint64_t> ParseSize(std::string_view option, std::string_view text, uint64_t min) {
  const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string unit = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text.substr(number.size())));
  int shift = unit.empty() || unit == "b" ? 0 : -1;
  int prefix_shift = 0;
  for (const std::string prefix : {"k", "m", "g", "t"}) {
    prefix_shift += 10;
    if (unit == prefix || unit == prefix + "b" || unit == prefix + "ib") shift = prefix_shift;
  }
  double value = 0;
  if (shift < 0 || !absl::SimpleAtod(number, &value) || std::ldexp(value, shift) >= 0x1p60) {
    return WrongCall(absl::StrCat(option, ": ", Quoted(text), " is not a size such as 512MB or 2GB"));
  }
  const auto bytes = static_cast<uint64_t>(std::ldexp(value, shift));
  if (bytes < min) {
    return WrongCall(
        absl::StrCat(option, ": ", Quoted(text), " is too little; the least is ", ByteSize(min)));
  }
  return bytes;
}

absl::StatusOr<absl::Duration> ParseAge(std::string_view option, std::string_view text) {
  if (const std::optional<absl::Duration> age = lake::ReadAge(text)) return *age;
  return WrongCall(absl::StrCat(option, ": ", Quoted(text), " is not a time such as 30s, 1h30m or 7d"));
}

absl::StatusOr<absl::Duration> ParseTime(std::string_view option, std::string_view text) {
  HEADRACE_ASSIGN_OR_RETURN(const absl::Duration time, ParseAge(option, text));
  if (time == absl::ZeroDuration()) return WrongCall(absl::StrCat(option, " must be more than 0"));
  return time;
}

std::vector<std::string> SplitNames(std::string_view text) {
  std::vector<std::string> names;
  do {
    text = absl::StripLeadingAsciiWhitespace(text);
    const std::string quoted = TakeQuotedName(text).value_or("");
    const std::string_view bare = text.substr(0, text.find(','));
    text.remove_prefix(bare.size());
    names.push_back(absl::StrCat(quoted, absl::StripAsciiWhitespace(bare)));
  } while (absl::ConsumePrefix(&text, ","));
  return names;
}

std::vector<std::string> SplitTableNames(std::string_view text) {
  std::vector<std::string> names(1);
  bool is_in_quotes = false;
  for (const char c : text) {
    is_in_quotes ^= c == '"';
    if (c == ',' && !is_in_quotes) {
      names.emplace_back();
    } else {
      names.back() += c;
    }
  }
  for (std::string& name : names) absl::StripAsciiWhitespace(&name);
  return names;
}

std::optional<std::string> EnvironmentValue(const char* name) {
  const char* const value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

absl::Status CheckAddress(std::string_view option, std::string_view text) {
  return AsWrongCall(option, wire::Address::Parse(std::string(text)).status());
}

}  // namespace headrace::cli
