#include "formats/csv_dialect.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/csv_header.h"
#include "formats/csv_rows.h"
#include "formats/spelling.h"

namespace headrace::formats {
namespace {

constexpr size_t kHeadBytes = 64 << 10;
constexpr size_t kHeadLines = 100;
constexpr size_t kLookBytes = 4096;

// The first lines that are not blank, as they read in one syntax.
struct Head {
  CsvSyntax syntax;
  std::vector<CsvLine> lines;
  size_t width = 1;    // That of most lines.
  size_t misfits = 0;  // The other lines.

  std::string name() const { return Quoted({&syntax.delimiter, 1}); }
};

Head MakeHead(const CsvText& text) {
  Head head{text.syntax, FirstLines(text, kHeadLines, kMaxColumns + 1)};
  if (head.lines.empty()) return head;
  std::map<size_t, size_t> counts;
  for (const CsvLine& line : head.lines) counts[line.fields.size()] += line.well_quoted;
  head.width = head.lines[0].fields.size();
  for (const auto& [width, count] : counts) {
    // Notes above a short table may outnumber its rows.
    const bool below_notes = head.width == 1 && count > 1 &&
                             std::ranges::all_of(std::span(head.lines).last(count), [&](const CsvLine& line) {
                               return line.fields.size() == width;
                             });
    if (width > 1 && (count > counts[head.width] || below_notes)) head.width = width;
  }
  head.misfits = head.lines.size() - counts[head.width];
  return head;
}

// The fields that hold `mark` and are neither numbers nor dates.
size_t CountTextsWith(const Head& head, char mark) {
  size_t count = 0;
  for (const CsvLine& line : head.lines) {
    count += std::ranges::count_if(line.fields, [=](const std::string& field) {
      return absl::StrContains(field, mark) && KindOfValue(field) == ValueKind::kText;
    });
  }
  return count;
}

class HeadReader {
 public:
  HeadReader(const Input& input, const ReadOptions& options) : input_(input), options_(options) {}

  absl::StatusOr<CsvDialect> Read() {
    const CsvOptions& csv = options_.csv;
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, Look());
    if (start.starts_with("\xef\xbb\xbf")) HEADRACE_RETURN_IF_ERROR(Skip(3));
    HEADRACE_RETURN_IF_ERROR(SkipLines(csv.skip.value_or(0)));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<char> declared, TakeSepLine());
    const std::optional<char> delimiter = csv.delimiter ? csv.delimiter : declared;
    if (csv.header.value_or(options_.columns.empty())) HEADRACE_RETURN_IF_ERROR(SkipBlankLines());
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view rest, Look());
    if (rest.empty()) return CsvDialect();

    HEADRACE_ASSIGN_OR_RETURN(Head head, delimiter ? PeekHead(*delimiter) : ChooseDelimiter());
    if (head.lines.empty()) {
      if (csv.header.value_or(options_.columns.empty()))
        return Refuse("there is no header, only blank lines");
      head.lines.push_back(
          {.fields = std::vector<std::string>(std::max<size_t>(1, options_.columns.size()))});
    }
    HEADRACE_RETURN_IF_ERROR(CheckFirstLine(head.lines[0]));
    std::span<const CsvLine> lines = head.lines;
    if (!csv.header && !csv.skip) {
      HEADRACE_ASSIGN_OR_RETURN(const size_t titles, Placed(CountTitleLines(lines, head.width, options_)));
      lines = lines.subspan(titles);
      HEADRACE_RETURN_IF_ERROR(CheckFirstLine(lines[0]));
    }
    HEADRACE_ASSIGN_OR_RETURN(const bool header,
                              csv.header ? *csv.header : Placed(IsHeader(lines, options_)));
    CsvDialect dialect{.syntax = head.syntax, .null = csv.null.value_or("")};
    if (header) {
      HEADRACE_RETURN_IF_ERROR(Skip(lines[0].begin));
      dialect.header_line = line_;
      if (!lines[0].well_quoted)
        return Refuse("a quote in the header is never closed, or text follows its closing quote");
      HEADRACE_RETURN_IF_ERROR(Skip(lines[0].end - lines[0].begin));
    } else if (lines.size() < head.lines.size()) {
      HEADRACE_RETURN_IF_ERROR(Skip(lines[0].begin));
    }
    dialect.first_line = line_;
    ChooseColumns(lines, header, head.width, dialect);
    return dialect;
  }

 private:
  absl::Status Refuse(std::string_view why) const {
    return absl::InvalidArgumentError(absl::StrCat(input_.file().name, " line ", line_, ": ", why));
  }

  template <typename T>
  absl::StatusOr<T> Placed(absl::StatusOr<T> result) const {
    if (!result.ok()) return Refuse(result.status().message());
    return result;
  }

  // The next bytes, which never end in half of a CRLF.
  absl::StatusOr<std::string_view> Look() const {
    HEADRACE_ASSIGN_OR_RETURN(std::string_view text, input_.Named(input_.stream().Peek(kLookBytes)));
    if (text.size() == kLookBytes && text.back() == '\r') text.remove_suffix(1);
    return text;
  }

  absl::Status Skip(size_t bytes) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view skipped, input_.Named(input_.stream().Peek(bytes)));
    line_ += CountLineEnds(skipped);
    return input_.Named(input_.stream().Advance(bytes));
  }

  // Quotes mean nothing here.
  absl::Status SkipLines(uint64_t count) {
    for (const uint64_t first = line_; line_ - first < count;) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view text, Look());
      if (text.empty()) break;
      const size_t end = std::min(text.find_first_of("\r\n"), text.size() - 1);
      HEADRACE_RETURN_IF_ERROR(Skip(end + 1 + text.substr(end).starts_with("\r\n")));
    }
    return absl::OkStatus();
  }

  absl::Status SkipBlankLines() {
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view text, Look());
      const size_t blank = std::min(text.find_first_not_of("\r\n"), text.size());
      if (blank == 0) return absl::OkStatus();
      HEADRACE_RETURN_IF_ERROR(Skip(blank));
    }
  }

  // Excel's way to name the delimiter.
  absl::StatusOr<std::optional<char>> TakeSepLine() {
    HEADRACE_ASSIGN_OR_RETURN(std::string_view text, Look());
    text = text.substr(0, text.find_first_of("\r\n"));
    if (absl::ConsumePrefix(&text, "\"") && !absl::ConsumeSuffix(&text, "\"")) return std::nullopt;
    if (text.size() != 5 || !absl::StartsWithIgnoreCase(text, "sep=")) return std::nullopt;
    const char delimiter = text[4];
    if (delimiter != '\t' && (!absl::ascii_ispunct(delimiter) || delimiter == '"')) return std::nullopt;
    HEADRACE_RETURN_IF_ERROR(SkipLines(1));
    return delimiter;
  }

  absl::StatusOr<Head> PeekHead(char delimiter) const {
    HEADRACE_ASSIGN_OR_RETURN(CsvText text,
                              PeekRows(input_, {delimiter, delimiter != ' '}, kHeadBytes, line_));
    // Spaces are padding, and not text, if the header has some and so do most rows.
    Head padded = MakeHead(text);
    size_t with = 0;
    size_t without = 0;
    for (const CsvLine& line : padded.lines) {
      const size_t blank = std::ranges::count_if(line.fields, IsBlankField);
      if (line.fields.size() != padded.width || blank + 1 >= padded.width) continue;
      if (with == 0 && !line.has_padding) break;
      ++(line.has_padding ? with : without);
    }
    if (padded.width > 1 && with > 0 && with >= 3 * without) return padded;
    if (std::ranges::none_of(padded.lines, &CsvLine::has_padding)) {
      padded.syntax.padded = false;
      return padded;
    }
    HEADRACE_ASSIGN_OR_RETURN(text, PeekRows(input_, {delimiter}, kHeadBytes, line_));
    return MakeHead(text);
  }

  absl::StatusOr<Head> ChooseDelimiter() const {
    std::vector<Head> heads;
    absl::Status too_long;  // With the wrong delimiter, a quote may seem never to close.
    for (const char delimiter : {',', ';', '\t', '|'}) {
      absl::StatusOr<Head> head = PeekHead(delimiter);
      if (head.ok()) {
        heads.push_back(*std::move(head));
      } else if (absl::IsInvalidArgument(head.status())) {
        too_long = head.status();
      } else {
        return head.status();
      }
    }
    const auto splits = [](const Head& head) { return head.width > 1 && head.misfits < head.lines.size(); };
    if (std::ranges::none_of(heads, splits)) {
      HEADRACE_RETURN_IF_ERROR(too_long);
      // One column. Its values may hold any delimiter that no line of the head has.
      return *std::ranges::min_element(heads, {}, &Head::misfits);
    }
    std::erase_if(heads, std::not_fn(splits));
    std::ranges::stable_sort(heads, {}, &Head::misfits);
    if (heads.size() == 1 || heads[0].misfits < heads[1].misfits) return heads[0];
    // The wrong one leaves the right one inside its fields, as in 1,5;2,5.
    const size_t first = CountTextsWith(heads[0], heads[1].syntax.delimiter);
    const size_t second = CountTextsWith(heads[1], heads[0].syntax.delimiter);
    const bool only_two = heads.size() == 2 || heads[1].misfits < heads[2].misfits;
    if (only_two && (2 * first < second || 2 * second < first)) return heads[second < first];
    return Refuse(absl::StrCat("the delimiter could be ", heads[0].name(), " or ", heads[1].name(),
                               "; say which with -o delimiter="));
  }

  absl::Status CheckFirstLine(const CsvLine& line) const {
    const auto has_nul = [](const std::string& field) { return absl::StrContains(field, '\0'); };
    if (std::ranges::any_of(line.fields, has_nul)) {
      return Refuse("a NUL byte shows that this is not text in UTF-8, UTF-16 or Windows-1252");
    }
    if (line.fields.size() <= kMaxColumns) return absl::OkStatus();
    return Refuse(absl::StrCat("there are more columns than the limit of ", kMaxColumns));
  }

  // Leaves out the fields that have neither a name nor, so far, a value.
  void ChooseColumns(std::span<const CsvLine> lines, bool header, size_t usual_width,
                     CsvDialect& dialect) const {
    std::vector<std::string> names = lines[0].fields;
    const std::span<const CsvLine> rows = lines.subspan(header);
    const auto unused = [&](size_t field) {
      return (!header || field >= names.size() || IsBlankField(names[field])) &&
             std::ranges::all_of(rows, [&](const CsvLine& row) {
               return row.fields.size() != dialect.width || field >= dialect.width ||
                      IsBlankField(row.fields[field]);
             });
    };
    // The header and the rows may disagree on a delimiter at the end of the line.
    dialect.width = rows.size() == 1 ? rows[0].fields.size() : usual_width;
    const auto [narrow, wide] = std::minmax({names.size(), dialect.width});
    for (size_t field = narrow; field < wide; ++field) {
      if (!header || !unused(field) || wide > kMaxColumns) dialect.width = names.size();
    }
    names.resize(dialect.width);

    size_t wanted = options_.columns.size();
    if (!header && wanted == 0) {
      names.assign(dialect.width, "");
      wanted = options_.table ? options_.table->num_fields() : dialect.width;
    }
    for (size_t field = 0; field < dialect.width; ++field) {
      if (field >= std::max<size_t>(wanted, dialect.width == 1) && unused(field)) continue;
      dialect.fields.push_back(field);
      dialect.names.emplace_back(absl::StripAsciiWhitespace(names[field]));
    }
    if (!header && options_.columns.empty() && options_.table) {
      dialect.names = options_.table->field_names();
      // A row with more or fewer fields is then refused.
      if (dialect.fields.size() != wanted) dialect.width = wanted;
      dialect.fields.resize(wanted);
      std::iota(dialect.fields.begin(), dialect.fields.end(), 0);
    }
  }

  const Input& input_;
  const ReadOptions& options_;
  uint64_t line_ = 1;
};

}  // namespace

absl::StatusOr<CsvDialect> ReadCsvHead(const Input& input, const ReadOptions& options) {
  return HeadReader(input, options).Read();
}

}  // namespace headrace::formats
