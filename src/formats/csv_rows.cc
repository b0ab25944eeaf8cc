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

bool OnlySpaces(std::string_view text) { return text.find_first_not_of(" \t") == std::string_view::npos; }

bool IsUtf8(std::string_view text) {
  arrow::util::InitializeUTF8();
  return arrow::util::ValidateUTF8(text);
}

std::string Count(size_t count, std::string_view noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace

CsvRows::CsvRows(CsvText& text, size_t columns)
    : text_(text),
      columns_(columns),
      // A row takes a line, and a byte for each column. One more may be begun and found too short.
      capacity_(std::min<size_t>(text.line_ends, text.size / columns) + 2),
      fields_(std::make_unique_for_overwrite<TextField[]>(capacity_ * columns)) {
  Split(text);
  if (!text.ascii && !IsUtf8({text.data, text.size})) CheckEncoding();
}

void CsvRows::Split(CsvText& text) {
  char* const data = text.data;
  const char delimiter = text.delimiter;
  const size_t columns = columns_;
  const size_t capacity = capacity_;
  FieldEnds ends(text);
  size_t begin = 0;
  size_t row_begin = 0;
  size_t column = 0;
  TextField* row = fields_.get();
  for (size_t end = 0; ends.Next(end);) {
    TextField field{static_cast<uint32_t>(begin), static_cast<uint32_t>(end - begin), 0};
    if (data[begin] == '"') {
      const std::optional<size_t> size = Unquote(data + begin, end - begin);
      if (!size) {
        fault_ = {LineOf(begin), column,
                  Quoted({data + begin, end - begin}) +
                      " goes on after its closing quote (inside quotes, a quote is written twice)"};
        break;
      }
      field = {static_cast<uint32_t>(begin + 1), static_cast<uint32_t>(*size), 1};
    }
    row[column++ * capacity] = field;
    const bool row_ends = data[end] != delimiter;
    if (!row_ends && column < columns) {
      begin = end + 1;
      continue;
    }
    if (row_ends && column == columns) {
      ++row;
    } else if (!row_ends || column > 1 || !OnlySpaces({data + row_begin, end - row_begin})) {
      while (data[end] == delimiter && ends.Next(end)) ++column;
      fault_ = {LineOf(row_begin), std::nullopt,
                absl::StrCat("the row has ", Count(column + (data[end] == delimiter), "field"), ", not ",
                             columns, " (the delimiter is ", Quoted({&text.delimiter, 1}), ")")};
      break;
    }
    row_begin = begin = AfterLineEnd(data, end);
    column = 0;
  }
  rows_ = row - fields_.get();
  if (!fault_ && row_begin < text.size) {
    fault_ = {LineOf(begin), column,
              "the quote before " + Quoted({data + begin + 1, text.size - begin - 1}, 40) +
                  " is never closed; is the file cut short?"};
  }
}

void CsvRows::CheckEncoding() {
  for (size_t row = 0; row < rows_; ++row) {
    for (size_t column = 0; column < columns_; ++column) {
      const TextField& field = fields_[column * capacity_ + row];
      const std::string_view value(text_.data + field.begin, field.size);
      if (IsUtf8(value)) continue;
      rows_ = row;
      fault_ = {LineOf(field.begin), column, Quoted(value) + " is not UTF-8 (convert the file with iconv)"};
      return;
    }
  }
}

TextColumn CsvRows::Column(size_t index, std::string_view null) const {
  return {.text = text_.data, .fields = {&fields_[index * capacity_], rows_}, .null = null};
}

uint64_t CsvRows::LineOf(size_t offset) const {
  return text_.first_line + CountLineEnds({text_.data, offset});
}

std::vector<CsvLine> FirstLines(const CsvText& text, size_t count, size_t max_fields) {
  std::vector<CsvLine> lines;
  FieldEnds ends(text);
  CsvLine line;
  size_t begin = 0;
  for (size_t end = 0; lines.size() < count && ends.Next(end);) {
    std::string field(text.data + begin, end - begin);
    if (field.starts_with('"')) {
      const std::optional<size_t> size = Unquote(field.data(), field.size());
      if (size) field = field.substr(1, *size);
      line.well_quoted &= size.has_value();
    }
    if (line.fields.size() < max_fields) line.fields.push_back(std::move(field));
    begin = AfterLineEnd(text.data, end);
    if (text.data[end] == text.delimiter) continue;
    line.end = std::min(begin, text.size);
    if (line.fields.size() > 1 || !OnlySpaces({text.data + line.begin, end - line.begin})) {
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
