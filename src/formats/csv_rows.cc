#include "formats/csv_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include <absl/strings/str_cat.h>
#include <arrow/util/utf8.h>

#include "base/text.h"

namespace headrace::formats {
namespace {

// Visits the offsets of the bytes that end fields.
class FieldEnds {
 public:
  explicit FieldEnds(const CsvText& text)
      : word_(text.field_ends.data()), last_(&text.field_ends.back()), bits_(*word_) {}

  bool Next(size_t& offset) {
    while (bits_ == 0) {
      if (word_ == last_) return false;
      bits_ = *++word_;
      base_ += 64;
    }
    offset = base_ + std::countr_zero(bits_);
    bits_ &= bits_ - 1;
    return true;
  }

 private:
  const uint64_t* word_;
  const uint64_t* last_;
  uint64_t bits_;
  size_t base_ = 0;
};

size_t AfterLineEnd(const char* data, size_t end) {
  return end + 1 + (data[end] == '\r' && data[end + 1] == '\n');
}

// For a field that starts with a quote: moves its value to just after that quote and returns the value's
// size. If text follows the closing quote, returns nothing and changes nothing.
std::optional<size_t> Unquote(char* field, size_t size) {
  if (size < 2 || field[size - 1] != '"') return std::nullopt;
  char* const value = field + 1;
  char* const end = field + size - 1;
  auto* const first = static_cast<char*>(std::memchr(value, '"', end - value));
  if (first == nullptr) return end - value;
  for (const char* at = first; at < end; at += *at == '"' ? 2 : 1) {
    if (*at == '"' && (at + 1 == end || at[1] != '"')) return std::nullopt;
  }
  char* out = first;
  for (const char* at = first; at < end; at += *at == '"' ? 2 : 1) *out++ = *at;
  // What is left over must not count as lines, nor as broken characters.
  std::fill(out, end, '"');
  return out - value;
}

bool IsEmptyRow(std::string_view row, char delimiter) {
  return std::ranges::all_of(row,
                             [=](char byte) { return byte == ' ' || byte == '\t' || byte == delimiter; });
}

void TrimPadding(const char* data, size_t& begin, size_t& end) {
  while (begin < end && data[begin] == ' ') ++begin;
  while (begin < end && data[end - 1] == ' ') --end;
}

bool IsUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::string Count(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

CsvRows::CsvRows(CsvText& text, size_t columns, size_t max_faults)
    : text_(text),
      columns_(columns),
      // A row takes a line, and a byte for each column. One more may be begun and found too short.
      capacity_(std::min<size_t>(text.line_ends, text.size / columns) + 2),
      fields_(std::make_unique_for_overwrite<TextField[]>(capacity_ * columns)) {
  text.syntax.padded ? Split<true>(text, max_faults) : Split<false>(text, max_faults);
  if (text.ascii || IsUtf8({text.data, text.size})) return;
  for (size_t column = 0; column < columns; ++column) {
    Refuse(column, std::not_fn(IsUtf8),
           "is not UTF-8 (name the encoding with -o encoding=, or convert the file with iconv)");
  }
}

template <bool kPadded>
void CsvRows::Split(CsvText& text, size_t max_faults) {
  char* const data = text.data;
  const char delimiter = text.syntax.delimiter;
  const size_t columns = columns_;
  const size_t capacity = capacity_;
  FieldEnds ends(text);
  size_t begin = 0;
  size_t row_begin = 0;
  size_t column = 0;
  TextField* row = fields_.get();
  for (size_t end = 0; ends.Next(end);) {
    size_t last = end;
    if (kPadded) TrimPadding(data, begin, last);
    TextField field{static_cast<uint32_t>(begin), static_cast<uint32_t>(last - begin), 0};
    bool well_quoted = true;
    if (data[begin] == '"') {
      const std::optional<size_t> size = Unquote(data + begin, last - begin);
      well_quoted = size.has_value();
      field = {static_cast<uint32_t>(begin + 1), static_cast<uint32_t>(size.value_or(0)), 1};
    }
    row[column++ * capacity] = field;
    const bool row_ends = data[end] != delimiter;
    if (!row_ends && column < columns && well_quoted) [[likely]] {
      begin = end + 1;
      continue;
    }
    if (row_ends && column == columns && well_quoted) [[likely]] {
      row += (row->size > 0 && data[row_begin] > ' ') || columns == 1 ||
             !IsEmptyRow({data + row_begin, end - row_begin}, delimiter);
    } else {
      CsvFault fault{.offset = row_begin, .row_begin = row_begin};
      if (!well_quoted) {
        fault = {begin, column - 1, std::string(data + begin, last - begin), "", row_begin};
        fault.what = Quoted(fault.value) +
                     " goes on after its closing quote (inside quotes, a quote is written twice)";
      }
      while (data[end] == delimiter && ends.Next(end)) ++column;
      fault.row_end = end;
      const std::string_view whole(data + row_begin, end - row_begin);
      const bool open = data[end] == delimiter;  // The row's last quote is never closed.
      fault.fatal = open || CountLineEnds(whole) > 0;
      if (well_quoted) {
        fault.what = absl::StrCat("the row has ", Count(column + open, "field"), ", not ", columns,
                                  " (the delimiter is ", Quoted({&text.syntax.delimiter, 1}), ")");
      }
      if (open || columns == 1 || !IsEmptyRow(whole, delimiter)) {
        faults_.push_back(std::move(fault));
        if (faults_.back().fatal || faults_.size() > max_faults) {
          row_begin = text.size;
          break;
        }
      }
    }
    row_begin = begin = AfterLineEnd(data, end);
    column = 0;
  }
  rows_ = row - fields_.get();
  if (row_begin >= text.size) return;
  while (data[begin] == ' ') ++begin;
  faults_.push_back({.offset = begin,
                     .column = column,
                     .what = "the quote before " + Quoted({data + begin + 1, text.size - begin - 1}, 40) +
                             " is never closed; is the file cut short?",
                     .row_begin = row_begin,
                     .row_end = text.size,
                     .fatal = true});
}

void CsvRows::Refuse(size_t column, const std::function<bool(std::string_view)>& is_bad,
                     std::string_view why) {
  size_t kept = 0;
  for (size_t row = 0; row < rows_; ++row) {
    const TextField field = fields_[column * capacity_ + row];
    const std::string_view value(text_.data + field.begin, field.size);
    if (is_bad(value)) {
      const auto [begin, end] = Extent(row);
      faults_.push_back(
          {field.begin, column, std::string(value), absl::StrCat(Quoted(value), " ", why), begin, end});
      continue;
    }
    for (size_t i = 0; kept < row && i < columns_; ++i)
      fields_[i * capacity_ + kept] = fields_[i * capacity_ + row];
    ++kept;
  }
  rows_ = kept;
}

TextColumn CsvRows::Column(size_t index, std::string_view null, const TextStyle* style) const {
  return {.text = text_.data, .fields = {&fields_[index * capacity_], rows_}, .null = null, .style = style};
}

std::pair<size_t, size_t> CsvRows::Extent(size_t row) const {
  size_t begin = fields_[row].begin;
  while (begin > 0 && text_.data[begin - 1] != '\n' && text_.data[begin - 1] != '\r') --begin;
  size_t end = fields_[(columns_ - 1) * capacity_ + row].begin;
  while ((text_.field_ends[end / 64] >> end % 64 & 1) == 0) ++end;
  return {begin, end};
}

uint64_t CsvRows::LineOf(size_t offset) {
  if (offset < counted_) counted_lines_ = counted_ = 0;
  counted_lines_ += CountLineEnds({text_.data + counted_, offset - counted_});
  counted_ = offset;
  return text_.first_line + counted_lines_;
}

std::vector<CsvLine> FirstLines(const CsvText& text, size_t count, size_t max_fields) {
  std::vector<CsvLine> lines;
  FieldEnds ends(text);
  CsvLine line;
  size_t begin = 0;
  for (size_t end = 0; lines.size() < count && ends.Next(end);) {
    size_t first = begin;
    size_t last = end;
    if (text.syntax.padded) TrimPadding(text.data, first, last);
    line.has_padding |= last - first < end - begin;
    std::string field(text.data + first, last - first);
    if (field.starts_with('"')) {
      const std::optional<size_t> size = Unquote(field.data(), field.size());
      if (size) field = field.substr(1, *size);
      line.well_quoted &= size.has_value();
    }
    if (line.fields.size() < max_fields) line.fields.push_back(std::move(field));
    begin = AfterLineEnd(text.data, end);
    if (text.data[end] == text.syntax.delimiter) continue;
    line.end = std::min(begin, text.size);
    if (line.fields.size() == max_fields ||
        !IsEmptyRow({text.data + line.begin, end - line.begin}, text.syntax.delimiter)) {
      lines.push_back(std::move(line));
    }
    line = {.begin = begin};
  }
  if (lines.size() < count && line.begin < text.size) {
    line.fields.emplace_back(text.data + begin, text.size - begin);
    line.end = text.size;
    line.well_quoted = false;
    lines.push_back(std::move(line));
  }
  return lines;
}

}  // namespace headrace::formats
