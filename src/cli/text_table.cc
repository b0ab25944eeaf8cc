#include "cli/text_table.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "base/text.h"

namespace headrace::cli {
namespace {

// The cells of a terminal that the character at the start of `text` takes. `text` is well-formed UTF-8.
size_t WidthOfFirst(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xc0) return lead < 0x80 ? 1 : 0;
  if (lead >= 0xf0) return 2;  // Mostly emoji and rare ideographs.
  uint32_t code = (lead & (lead < 0xe0 ? 0x1f : 0x0f)) << 6 | (text[1] & 0x3f);
  if (lead >= 0xe0) code = code << 6 | (text[2] & 0x3f);
  const auto within = [code](uint32_t first, uint32_t last) { return code >= first && code <= last; };
  if (within(0x300, 0x36f) || within(0x200b, 0x200f) || within(0xfe00, 0xfe0f)) return 0;
  return within(0x2e80, 0xa4cf) || within(0xac00, 0xd7a3) || within(0xf900, 0xfaff) || within(0xff00, 0xff60)
             ? 2
             : 1;
}

struct Cell {
  std::string text;
  size_t width = 0;
};

Cell MakeCell(std::string_view value, size_t max_width) {
  Cell cell = {Printable(value)};
  Cell cut;
  for (size_t at = 0; at < cell.text.size(); ++at) {
    const size_t width = WidthOfFirst(std::string_view(cell.text).substr(at));
    if (width > 0 && cell.width + width + 3 > max_width && cut.text.empty()) {
      cut = {cell.text.substr(0, at) + "...", cell.width + 3};
    }
    cell.width += width;
    if (cell.width > max_width) return cut;
  }
  return cell;
}

}  // namespace

std::string TextTable::Render() const {
  std::vector<std::vector<Cell>> lines;
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const std::vector<std::string>& row : rows) {
    std::vector<Cell>& line = lines.emplace_back();
    for (size_t i = 0; i < widths.size(); ++i) {
      line.push_back(MakeCell(row[i], max_width));
      widths[i] = std::max(widths[i], line.back().width);
    }
  }
  if (header_rows > 0) {
    std::vector<Cell>& rule = *lines.emplace(lines.begin() + header_rows);
    for (const size_t width : widths) rule.push_back({std::string(width, '-'), width});
    // A last column of messages may be wider than the terminal.
    constexpr size_t kLongestLastRule = 60;
    if (!rule.empty()) rule.back().text.resize(std::min(widths.back(), kLongestLastRule));
  }
  std::string text;
  for (const std::vector<Cell>& line : lines) {
    std::string out;
    for (size_t i = 0; i < widths.size(); ++i) {
      const std::string padding(widths[i] - line[i].width, ' ');
      out += i < right_aligned.size() && right_aligned[i] ? padding + line[i].text : line[i].text + padding;
      out += "  ";
    }
    text += absl::StripTrailingAsciiWhitespace(out);
    text += '\n';
  }
  return text;
}

}  // namespace headrace::cli
