#include "http/csv_fields.h"

#include <algorithm>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "headrace/load.h"

namespace headrace::http {

absl::Status Dialect::Check() const {
  constexpr size_t kMaxBytes = 50;
  if (separator.empty() || row_end.empty() || std::max(separator.size(), row_end.size()) > kMaxBytes) {
    return RefusedError(absl::StrCat("column_separator and row_delimiter take 1 to ", kMaxBytes, " bytes"));
  }
  if (absl::StrContains(separator, row_end)) return RefusedError("column_separator contains row_delimiter");
  for (const std::optional<char> byte : {enclose, escape}) {
    if (byte && (absl::StrContains(separator, *byte) || absl::StrContains(row_end, *byte))) {
      return RefusedError("enclose and escape cannot be part of column_separator or row_delimiter");
    }
  }
  return absl::OkStatus();
}

CsvFields::CsvFields(const Dialect& dialect, std::string_view text, bool last)
    : dialect_(dialect),
      text_(text),
      last_(last),
      crlf_(dialect.row_end == "\n" && !absl::StrContains(dialect.separator, '\r')),
      values_(std::make_unique_for_overwrite<char[]>(text.size() + kTextPadding)),
      row_(text.data()),
      in_(row_),
      end_(row_ + text.size()),
      out_(values_.get()) {
  special_['\r'] = crlf_;
  for (const char byte :
       {dialect.separator[0], dialect.row_end[0], dialect.escape.value_or(dialect.row_end[0])}) {
    special_[static_cast<unsigned char>(byte)] = true;
  }
}

bool CsvFields::Sees(const char* at, std::string_view word) const {
  return at != end_ && *at == word[0] && (word.size() == 1 || std::string_view(at, end_).starts_with(word));
}

size_t CsvFields::RowEndAt(const char* at) const {
  if (Sees(at, dialect_.row_end)) return dialect_.row_end.size();
  return crlf_ && Sees(at, "\r\n") ? 2 : 0;
}

bool CsvFields::CopyEscaped() {
  if (*in_ != dialect_.escape || dialect_.escape == dialect_.enclose || in_ + 1 == end_) return false;
  const char* const next = in_ + 1;
  size_t size = *next == dialect_.escape || *next == dialect_.enclose ? 1 : 0;
  if (size == 0 && Sees(next, dialect_.row_end)) size = dialect_.row_end.size();
  if (size == 0 && Sees(next, dialect_.separator)) size = dialect_.separator.size();
  if (size == 0) return false;
  escaped_end_ = out_ = std::copy_n(next, size, out_);
  in_ = next + size;
  return true;
}

// From the opening quote to just after the closing one. False if the text ends first.
bool CsvFields::CopyEnclosed() {
  const char quote = *in_++;
  const char escape = dialect_.escape.value_or(quote);
  while (in_ != end_) {
    if (*in_ == quote) {
      ++in_;
      if (in_ == end_ || *in_ != quote) return true;
    } else if (*in_ == escape && CopyEscaped()) {
      continue;
    }
    *out_++ = *in_++;
  }
  return false;
}

// Up to the end of the field, and past what ends it.
CsvFields::Stop CsvFields::CopyPlain() {
  while (true) {
    // In locals, since the compiler must assume that a write through a char* changes any member.
    const char* in = in_;
    const char* const end = end_;
    char* out = out_;
    while (in != end && !special_[static_cast<unsigned char>(*in)]) *out++ = *in++;
    stop_ = in_ = in;
    out_ = out;
    if (in == end) return Stop::kTextEnd;
    // The row end goes first, since it may start with the separator, as in "|\n".
    if (const size_t size = RowEndAt(in)) {
      in_ += size;
      return Stop::kRowEnd;
    }
    if (Sees(in, dialect_.separator)) {
      in_ += dialect_.separator.size();
      return Stop::kSeparator;
    }
    if (!CopyEscaped()) *out_++ = *in_++;
  }
}

CsvFields::Row CsvFields::Next(size_t max_fields) {
  char* const row_out = out_;
  const auto give_up = [&](Row why) {
    in_ = row_;
    out_ = row_out;
    return why;
  };
  fields_.clear();
  field_count_ = 0;
  Row row = Row::kWhole;
  Stop stop = Stop::kSeparator;
  while (stop == Stop::kSeparator) {
    while (dialect_.trim_space && Sees(in_, " ") && !Sees(in_, dialect_.separator) && RowEndAt(in_) == 0)
      ++in_;
    char* const value = escaped_end_ = out_;
    const bool enclosed = in_ != end_ && *in_ == dialect_.enclose;
    if (enclosed && !CopyEnclosed()) return give_up(last_ ? Row::kUnclosedQuote : Row::kIncomplete);
    char* const plain = out_;
    stop = CopyPlain();
    while (dialect_.trim_space && out_ > std::max(plain, escaped_end_) && out_[-1] == ' ') --out_;
    if (enclosed && out_ != plain) row = Row::kTextAfterQuote;
    if (++field_count_ > max_fields) continue;
    // An escape, like quotes, keeps a value from meaning NULL.
    fields_.push_back({static_cast<uint32_t>(value - values_.get()), static_cast<uint32_t>(out_ - value),
                       enclosed || escaped_end_ != value});
  }
  if (stop == Stop::kTextEnd && !last_) return give_up(Row::kIncomplete);
  raw_ = {row_, stop_};
  row_ = in_;
  std::memset(out_, 0, kTextPadding);
  return row;
}

}  // namespace headrace::http
