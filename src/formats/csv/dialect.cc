#include "formats/csv/dialect.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"

namespace headrace::formats {

absl::Status CsvSyntax::Check() const {
  if (std::max(delimiter.size(), row_end.size()) > kMaxDelimiterBytes) {
    return RefusedError(
        absl::StrCat("a delimiter of fields or rows takes 1 to ", kMaxDelimiterBytes, " bytes"));
  }
  if (CountLines(delimiter) > 0) return RefusedError("the delimiter of fields contains that of rows");
  for (const std::optional<char> byte : {quote, escape, comment}) {
    if (byte && (absl::StrContains(delimiter, *byte) || absl::StrContains(row_end, *byte) ||
                 RowEndSize({&*byte, 1}) > 0)) {
      return RefusedError(
          "the quote, the escape and the comment mark cannot be part of the delimiter of fields or rows");
    }
  }
  return absl::OkStatus();
}

size_t CsvSyntax::EscapedSize(std::string_view text) const {
  if (text.size() < 2 || text[0] != escape || escape == quote) return 0;
  text.remove_prefix(1);
  if (text[0] == escape || text[0] == quote) return 1;
  if (const size_t size = RowEndSize(text); size > 0) return size;
  return text.starts_with(delimiter) ? delimiter.size() : 0;
}

uint64_t CsvSyntax::CountLines(std::string_view text) const {
  uint64_t count = 0;
  while (!text.empty()) {
    const size_t size = RowEndSize(text);
    count += size > 0;
    text.remove_prefix(std::max<size_t>(size, 1));
  }
  return count;
}

bool CsvSyntax::IsSimple() const {
  const auto is_simple = [&](char byte) {
    return absl::ascii_isascii(byte) && byte != '\0' && byte != '\r' && !(byte == ' ' && padded);
  };
  return delimiter.size() == 1 && is_simple(delimiter[0]) && is_simple(quote.value_or('"')) &&
         (row_end.empty() || row_end == "\n") && (!escape || escape == quote) && !comment;
}

absl::Status ParseDelimiterOption(std::string_view value, std::string& bytes) {
  if (value.empty()) return RefusedError("it is empty; write a tab as \\t and a space as \\x20");
  // Scripts often double the backslash, for a shell that then does not halve it.
  if (absl::StartsWithIgnoreCase(value, "\\\\x")) value.remove_prefix(1);
  bytes.clear();
  while (!value.empty()) {
    if (value.starts_with("\\t") || value.starts_with("\\n") || value.starts_with("\\r")) {
      bytes += "\t\n\r"[std::string_view("tnr").find(value[1])];
      value.remove_prefix(2);
    } else if (absl::ConsumePrefix(&value, "\\x") || absl::ConsumePrefix(&value, "\\X")) {
      const size_t digits = std::ranges::find_if_not(value, absl::ascii_isxdigit) - value.begin();
      std::string decoded;
      if (digits == 0 || !absl::HexStringToBytes(value.substr(0, digits), &decoded)) {
        return RefusedError("\\x must be followed by pairs of hexadecimal digits");
      }
      bytes += decoded;
      value.remove_prefix(digits);
    } else {
      bytes += value[0];
      value.remove_prefix(1);
    }
  }
  return absl::OkStatus();
}

absl::Status ParseByteOption(std::string_view value, std::optional<char>& byte) {
  std::string bytes;
  HEADRACE_RETURN_IF_ERROR(ParseDelimiterOption(value == "\\\\" ? "\\" : value, bytes));
  byte = bytes[0];
  return bytes.size() == 1 ? absl::OkStatus() : RefusedError(Quoted(value) + " is not a single byte");
}

}  // namespace headrace::formats
