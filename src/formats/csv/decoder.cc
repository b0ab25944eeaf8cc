#include "formats/csv/decoder.h"

#include <array>
#include <bit>
#include <cstring>
#include <new>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/type.h>

#include "base/status.h"
#include "formats/byte_marks.h"
#include "headrace/load.h"

namespace headrace::formats {
namespace {

// What a scan of the text finds, beside the bits of CsvText::field_ends.
struct Scan {
  size_t rows_end = 0;  // Just after the last row end. Zero if there is none.
  uint64_t lines = 0;   // Before `rows_end`.
  bool quote_open = false;
};

// Scans 64 bytes at a time, with a bit for each byte. The syntax is simple, and zeros follow the text.
Scan ScanWords(const CsvSyntax& syntax, CsvText& text) {
  const size_t words = text.field_ends.size();
  uint64_t* const field_ends = text.field_ends.data();
  const char* const data = text.data;
  const char delimiter = syntax.delimiter[0];
  const char quote = syntax.quote.value_or('"');
  const bool padded = syntax.padded;
  // These masks have all bits or none, which spares the loop a branch for each.
  const uint64_t has_quotes = syntax.quote ? ~uint64_t{0} : 0;
  const uint64_t any_line_end = syntax.row_end.empty() ? ~uint64_t{0} : 0;
  uint64_t lines = 0;
  bool ascii = true;
  size_t rows_end = 0;
  // These describe the last byte of the previous word.
  uint64_t was_quoted = 0;     // All bits or none.
  uint64_t was_boundary = 1;   // A separator or a quote.
  uint64_t was_separator = 1;  // A delimiter, a line end, or padding that follows one.
  uint64_t was_return = 0;
  for (size_t word = 0; word < words; ++word) {
    const ByteMarks bytes(data + word * kWordBytes);
    uint64_t quotes = bytes.Equal(quote) & has_quotes;
    const uint64_t delimiters = bytes.Equal(delimiter);
    const uint64_t feeds = bytes.Equal('\n');
    const uint64_t returns = bytes.Equal('\r') & any_line_end;
    uint64_t separators = delimiters | feeds | returns;
    if (padded) {
      // Adding the first bit of a run of spaces carries through the whole run.
      const uint64_t spaces = bytes.Equal(' ');
      separators |= spaces & ~(spaces + (spaces & (separators << 1 | was_separator)));
      was_separator = separators >> 63;
    }
    uint64_t quoted = 0;
    while (true) {  // Even without a quote, since a branch on that would often be mispredicted.
      // A quote may open after a separator, or after a closing quote, which is how a quote is doubled. One
      // that would open anywhere else is text, and makes the parity after it wrong. Drop it and try again.
      quoted = RunningParity(quotes) ^ was_quoted;
      const uint64_t stray = quotes & quoted & ~((separators | quotes) << 1 | was_boundary);
      if (stray == 0) break;
      quotes ^= stray & -stray;
    }
    const uint64_t line_ends = returns | (feeds & ~(returns << 1 | was_return));
    const uint64_t row_ends = line_ends & ~quoted;
    field_ends[word] = row_ends | (delimiters & ~quoted);
    rows_end = row_ends != 0 ? word * kWordBytes + std::bit_width(row_ends) : rows_end;
    // Without -mpopcnt, std::popcount is a call. Most words have one line end or none.
    const uint64_t counted = row_ends | (line_ends & any_line_end);
    lines += (counted & (counted - 1)) == 0 ? counted != 0 : std::popcount(counted);
    ascii &= bytes.ascii();
    was_quoted = -(quoted >> 63);
    was_boundary = (separators | quotes) >> 63;
    was_return = returns >> 63;
  }
  text.ascii = ascii;
  if (rows_end > 0 && data[rows_end - 1] == '\r' && data[rows_end] == '\n') ++rows_end;
  if (syntax.row_end.empty()) lines -= syntax.CountLines(text.view().substr(rows_end));
  return {rows_end, lines, was_quoted != 0};
}

// Moves `rest` from an opening quote to just after the closing one. Returns false if there is none.
bool SkipQuoted(const CsvSyntax& syntax, std::string_view& rest) {
  const char quote = rest[0];
  rest.remove_prefix(1);
  while (!rest.empty()) {
    const bool at_quote = rest[0] == quote;
    rest.remove_prefix(rest[0] == syntax.escape ? 1 + syntax.EscapedSize(rest) : 1);
    if (!at_quote) continue;
    if (!rest.starts_with(quote)) return true;
    rest.remove_prefix(1);
  }
  return false;
}

// Scans a byte at a time, in any syntax.
Scan ScanBytes(const CsvSyntax& syntax, CsvText& text) {
  std::array<bool, 256> may_end_text{};
  for (const char byte : {syntax.delimiter[0], syntax.row_end[0], syntax.escape.value_or('\n'), '\n', '\r'}) {
    may_end_text[static_cast<unsigned char>(byte)] = true;
  }
  Scan scan;
  std::string_view rest = text.view();
  const auto at_field_end = [&] { return syntax.RowEndSize(rest) > 0 || rest.starts_with(syntax.delimiter); };
  while (!rest.empty()) {
    if (text.size - rest.size() == scan.rows_end && rest[0] == syntax.comment) {
      while (!rest.empty() && syntax.RowEndSize(rest) == 0) rest.remove_prefix(1);
    }
    while (syntax.padded && rest.starts_with(' ') && (syntax.space_runs || !at_field_end()))
      rest.remove_prefix(1);
    scan.quote_open = syntax.quote && rest.starts_with(*syntax.quote) && !SkipQuoted(syntax, rest);
    while (!rest.empty()) {
      const bool special = may_end_text[static_cast<unsigned char>(rest[0])];
      if (special && at_field_end()) break;
      rest.remove_prefix(special ? 1 + syntax.EscapedSize(rest) : 1);
    }
    if (syntax.space_runs) {  // Spaces at the end of a row are padding.
      const std::string_view after = rest.substr(std::min(rest.find_first_not_of(' '), rest.size()));
      if (after.empty() || syntax.RowEndSize(after) > 0) rest = after;
    }
    if (rest.empty()) break;
    const size_t end = text.size - rest.size();
    text.field_ends[end / kWordBytes] |= uint64_t{1} << end % kWordBytes;
    const size_t row_end_size = syntax.RowEndSize(rest);
    rest.remove_prefix(row_end_size > 0 ? row_end_size : syntax.delimiter.size());
    if (row_end_size == 0) continue;
    scan.rows_end = end + row_end_size;
    ++scan.lines;
  }
  if (syntax.row_end.empty()) scan.lines = syntax.CountLines(text.view().substr(0, scan.rows_end));
  return scan;
}

}  // namespace

CsvDecoder::CsvDecoder(std::string name, CsvDialect dialect, DecodeLimits limits)
    : origin_{std::move(name), dialect.rules == CsvRules::kFile ? "line" : "row"},
      dialect_(std::make_shared<CsvDialect>(std::move(dialect))),
      limits_(std::move(limits)) {}

arrow::FieldVector CsvDecoder::columns() const {
  arrow::FieldVector fields;
  for (const std::string& name : dialect_->names) fields.push_back(arrow::field(name, arrow::utf8()));
  return fields;
}

char* CsvDecoder::Reserve(size_t bytes) {
  const auto needed = static_cast<int64_t>(2 * (held_ + bytes + 2 * kTextPadding));
  if (!buffer_ || buffer_->size() < needed) {
    std::shared_ptr<arrow::Buffer> larger = arrow::AllocateBuffer(needed).ValueOr(nullptr);
    if (!larger) throw std::bad_alloc();
    if (held_ > 0) std::memcpy(larger->mutable_data(), buffer_->data(), held_);
    buffer_ = std::move(larger);
  }
  return buffer_->mutable_data_as<char>() + held_;
}

absl::StatusOr<CsvText> CsvDecoder::TakeText() {
  const CsvSyntax& syntax = dialect_->syntax;
  if (held_ == 0 || (at_start_ && held_ < kByteOrderMark.size() && !finished_)) return CsvText();
  char* const data = buffer_->mutable_data_as<char>();
  if (std::exchange(at_start_, false) && dialect_->rules == CsvRules::kStreamLoad &&
      std::string_view(data, held_).starts_with(kByteOrderMark)) {
    held_ -= kByteOrderMark.size();
    std::memmove(data, data + kByteOrderMark.size(), held_);
  }

  // A CR at the end may be half of a CRLF, so it is not scanned until the next byte has come.
  const bool hide_return =
      !finished_ && syntax.row_end.empty() && std::string_view(data, held_).ends_with('\r');
  CsvText text{.data = data, .size = held_ - hide_return, .first_line = line_};
  std::memset(data + text.size, 0, 2 * kTextPadding);
  text.field_ends.resize(text.size / kWordBytes + 1);
  const Scan scan = syntax.IsSimple() ? ScanWords(syntax, text) : ScanBytes(syntax, text);
  if (hide_return) data[text.size] = '\r';

  // The unfinished row may include most of its row end. The block checks whole rows exactly.
  const bool too_long = held_ - scan.rows_end > limits_.row_bytes + syntax.row_end.size() + 1;
  if (too_long && scan.rows_end == 0) {
    return RefusedError(
        origin_.Describe({.cause = RowTooLong(limits_.row_bytes, scan.quote_open), .line = line_}));
  }
  if (too_long || !finished_) {
    if (scan.rows_end == 0) return CsvText();
    text.size = scan.rows_end;
    text.field_ends.resize(text.size / kWordBytes + 1);
    text.field_ends.back() &= (uint64_t{1} << text.size % kWordBytes) - 1;
  } else if (scan.rows_end < text.size && !scan.quote_open) {
    text.field_ends.back() |= uint64_t{1} << text.size % kWordBytes;
  }
  text.lines = scan.lines;
  line_ += scan.lines;
  text.buffer = std::move(buffer_);
  const std::string_view unfinished(data + text.size, std::exchange(held_, 0) - text.size);
  if (!unfinished.empty()) Push(unfinished);
  text.is_last = exhausted();
  return text;
}

absl::StatusOr<std::unique_ptr<Block>> CsvDecoder::Next(const std::shared_ptr<const Mapping>& mapping) {
  HEADRACE_ASSIGN_OR_RETURN(CsvText text, TakeText());
  if (text.size == 0) return nullptr;
  return MakeCsvBlock(origin_, mapping, dialect_, limits_, std::move(text));
}

}  // namespace headrace::formats
