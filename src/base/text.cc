#include "base/text.h"

#include <iterator>

#include <absl/strings/str_format.h>

namespace headrace {
namespace {

// The length of the well-formed, printable character that starts `text`, or zero.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
  if (text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // Two-byte characters start at U+00A0 here: below it lie the C1 controls.
  const uint32_t lowest = length == 2 ? 0xa0 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= lowest && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const size_t length = PrintableLength(text)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
      continue;
    }
    switch (text[0]) {
      case '\n':
        result += "\\n";
        break;
      case '\r':
        result += "\\r";
        break;
      case '\t':
        result += "\\t";
        break;
      default:
        absl::StrAppendFormat(&result, "\\x%02x", static_cast<unsigned char>(text[0]));
    }
    text.remove_prefix(1);
  }
  return result;
}

std::string Quoted(std::string_view text, size_t limit) {
  if (text.size() <= limit) return '"' + Printable(text) + '"';
  while (limit > 0 && (static_cast<unsigned char>(text[limit]) & 0xc0) == 0x80) --limit;
  return '"' + Printable(text.substr(0, limit)) + "...\"";
}

std::string CountOf(uint64_t count, std::string_view noun) {
  std::string text = std::to_string(count);
  for (size_t end = text.size(); end > 3; end -= 3) text.insert(end - 3, ",");
  return text.append(" ").append(noun).append(count == 1 ? "" : "s");
}

std::string ByteSize(uint64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d bytes", bytes);
  constexpr const char* kUnits[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < std::size(kUnits); ++unit) value /= 1024;
  return absl::StrFormat("%.4g %s", value, kUnits[unit]);
}

}  // namespace headrace
