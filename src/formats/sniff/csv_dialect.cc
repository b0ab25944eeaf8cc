#include "formats/sniff/csv_dialect.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/csv/decoder.h"
#include "formats/sniff/csv_header.h"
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
  size_t width = 1;    // The number of fields that most lines have.
  size_t misfits = 0;  // The number of other lines.

  std::string name() const { return Quoted(syntax.delimiter); }
};

Head MakeHead(const CsvText& text, const CsvSyntax& syntax) {
  Head head{syntax, FirstLines(text, syntax, kHeadLines, kMaxColumns + 1)};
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
size_t CountTextsWith(const Head& head, std::string_view mark) {
  size_t count = 0;
  for (const CsvLine& line : head.lines) {
    count += std::ranges::count_if(line.fields, [=](const std::string& field) {
      return absl::StrContains(field, mark) && KindOfValue(field) == ValueKind::kText;
    });
  }
  return count;
}

// If the same mark stands on both sides of every delimiter, as in a~|~b, the three together. Otherwise empty.
std::string LongerDelimiter(const Head& head) {
  if (head.width == 1 || head.lines.empty() || head.lines[0].fields[0].empty()) return "";
  const char mark = head.lines[0].fields[0].back();
  if (!absl::ascii_ispunct(mark) || head.lines[0].fields[0].starts_with(mark)) return "";
  for (const CsvLine& line : head.lines) {
    for (size_t i = 1; i < line.fields.size(); ++i) {
      if (!line.fields[i - 1].ends_with(mark) || !line.fields[i].starts_with(mark)) return "";
    }
  }
  return mark + head.syntax.delimiter + mark;
}

// Whether the one column of the rows is as many numbers in each, with spaces between them.
bool IsSpacedNumbers(const Head& head) {
  if (head.width > 1 || head.lines.size() < 2) return false;
  std::set<size_t> counts;
  for (const CsvLine& line : std::span(head.lines).subspan(1)) {
    const std::vector<std::string_view> words = absl::StrSplit(line.fields[0], ' ', absl::SkipEmpty());
    const auto is_number = [](std::string_view word) { return KindOfValue(word) == ValueKind::kNumber; };
    // A telephone number has whole numbers and single spaces.
    const bool may_be_phone =
        !absl::StrContains(line.fields[0], '.') && !absl::StrContains(line.fields[0], "  ");
    if (may_be_phone || is_number(line.fields[0]) || !std::ranges::all_of(words, is_number)) return false;
    counts.insert(words.size());
  }
  return counts.size() == 1;
}

// Reads the start of a file. Peeks leave the stream where it is; Skip and its like move it, and count lines.
class HeadReader {
 public:
  HeadReader(const io::Input& input, const ReadOptions& options)
      : input_(input), options_(options), given_(options.csv.syntax) {}

  absl::StatusOr<CsvHead> Read() {
    const CsvOptions& csv = options_.csv;
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, Look());
    if (start.starts_with(kByteOrderMark)) HEADRACE_RETURN_IF_ERROR(Skip(kByteOrderMark.size()));
    HEADRACE_RETURN_IF_ERROR(SkipLines(csv.skip.value_or(0)));
    HEADRACE_ASSIGN_OR_RETURN(const std::string declared, TakeSepLine());
    const std::string& delimiter = given_.delimiter.empty() ? declared : given_.delimiter;
    if (csv.header.value_or(options_.columns.empty()) || given_.comment)
      HEADRACE_RETURN_IF_ERROR(SkipBlankLines());
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view rest, Look());
    if (rest.empty()) return CsvHead();

    HEADRACE_ASSIGN_OR_RETURN(Head head, delimiter.empty() ? ChooseDelimiter() : PeekHead(delimiter));
    if (head.lines.empty()) {
      if (csv.header.value_or(options_.columns.empty()))
        return Refuse("there is no header, only blank lines");
      head.lines.push_back(
          {.fields = std::vector<std::string>(std::max<size_t>(1, options_.columns.size()))});
    }
    HEADRACE_RETURN_IF_ERROR(CheckFirstLine(head.lines[0]));
    if (delimiter.empty()) HEADRACE_RETURN_IF_ERROR(CheckGuessedDelimiter(head));
    HEADRACE_ASSIGN_OR_RETURN(const size_t titles, csv.header || csv.skip ? 0 : CountTitles(head));
    std::vector<CsvLine>& lines = head.lines;
    lines.erase(lines.begin(), lines.begin() + titles);
    HEADRACE_RETURN_IF_ERROR(CheckFirstLine(lines[0]));
    HEADRACE_ASSIGN_OR_RETURN(const bool header, csv.header || csv.skip_after_header > 0
                                                     ? csv.header.value_or(true)
                                                     : Placed(IsHeader(lines, options_)));

    CsvDialect dialect{.syntax = head.syntax};
    if (!csv.nulls.empty()) {
      dialect.null = csv.nulls[0];
      dialect.more_nulls.assign(csv.nulls.begin() + 1, csv.nulls.end());
    }
    // Text with commas may have as many on each of its lines by chance. With tabs, that is no chance.
    dialect.doubts_quotes = !csv.quote_is_given && head.width > 1 &&
                            head.syntax.delimiter.find_first_of(",; ") == std::string::npos;
    if (header || titles > 0) HEADRACE_RETURN_IF_ERROR(Skip(lines[0].begin));
    const uint64_t header_line = header ? line_ : 0;
    if (header) {
      if (!lines[0].well_quoted)
        return Refuse(
            "a quote in the header is never closed, or text follows its closing quote (if the file has no "
            "quoted fields, pass -o quote=none)");
      HEADRACE_ASSIGN_OR_RETURN(dialect.header, input_.Named(input_.stream().Peek(lines[0].text_size)));
      HEADRACE_RETURN_IF_ERROR(Skip(lines[0].end - lines[0].begin));
      HEADRACE_RETURN_IF_ERROR(SkipLines(csv.skip_after_header));
      lines.erase(lines.begin() + 1,
                  lines.begin() + 1 + std::min<size_t>(csv.skip_after_header, lines.size() - 1));
    }
    dialect.first_line = line_;
    ChooseColumns(lines, header, head.width, dialect);
    return CsvHead{std::move(dialect), header_line};
  }

 private:
  absl::Status Refuse(std::string_view why) const {
    return RefusedError(absl::StrCat(input_.file().name, " line ", line_, ": ", why));
  }

  template <typename T>
  absl::StatusOr<T> Placed(absl::StatusOr<T> result) const {
    if (!result.ok()) return Refuse(result.status().message());
    return result;
  }

  absl::StatusOr<size_t> CountTitles(const Head& head) const {
    const absl::StatusOr<size_t> titles = CountTitleLines(head.lines, head.width, options_);
    if (StartsWithComments(head.lines, head.width, titles.value_or(0))) {
      return Refuse(
          "this may be a comment; pass -o 'comment=#' if it is, or else -o header=true or -o header=false");
    }
    return Placed(titles);
  }

  absl::Status CheckGuessedDelimiter(const Head& head) const {
    if (const std::string longer = LongerDelimiter(head); !longer.empty()) {
      return Refuse(absl::StrCat("the delimiter could be ", head.name(), " or ", Quoted(longer),
                                 "; say which with -o delimiter="));
    }
    const bool has_one_column =
        options_.columns.size() == 1 || (options_.table && options_.table->num_fields() == 1);
    if (has_one_column || !IsSpacedNumbers(head)) return absl::OkStatus();
    return Refuse(
        "spaces may separate the columns; pass -o delimiter=spaces if they do, or -o delimiter=tab for a "
        "single column");
  }

  absl::StatusOr<std::string_view> Look() const { return input_.Named(input_.stream().Peek(kLookBytes)); }

  // How far a row end that starts in `look` is sure to lie in it whole.
  static size_t SafeSize(std::string_view look) {
    return std::min(look.size(), kLookBytes - kMaxDelimiterBytes);
  }

  // The offset of the first row end in `look`, or else its SafeSize.
  size_t FindRowEnd(std::string_view look) const {
    size_t at = 0;
    while (at < SafeSize(look) && given_.RowEndSize(look.substr(at)) == 0) ++at;
    return at;
  }

  absl::Status Skip(size_t bytes) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string_view skipped, input_.Named(input_.stream().Peek(bytes)));
    line_ += given_.CountLines(skipped);
    return input_.Named(input_.stream().Advance(bytes));
  }

  // Ignores quotes, since a title may have an odd one.
  absl::Status SkipLines(uint64_t count) {
    for (const uint64_t first = line_; line_ - first < count;) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view text, Look());
      if (text.empty()) break;
      const size_t end = FindRowEnd(text);
      HEADRACE_RETURN_IF_ERROR(Skip(end + given_.RowEndSize(text.substr(end))));
    }
    return absl::OkStatus();
  }

  // And comments.
  absl::Status SkipBlankLines() {
    while (true) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view text, Look());
      if (!text.empty() && text[0] == given_.comment) {
        HEADRACE_RETURN_IF_ERROR(SkipLines(1));
        continue;
      }
      size_t blank = 0;
      while (blank < SafeSize(text) && FindRowEnd(text.substr(blank)) == 0)
        blank += given_.RowEndSize(text.substr(blank));
      if (blank == 0) return absl::OkStatus();
      HEADRACE_RETURN_IF_ERROR(Skip(blank));
    }
  }

  // Returns the delimiter that a line such as Excel's `sep=;` names, or an empty string if there is none.
  absl::StatusOr<std::string> TakeSepLine() {
    HEADRACE_ASSIGN_OR_RETURN(std::string_view text, Look());
    text = absl::StripSuffix(text.substr(0, FindRowEnd(text)), "\r");
    if (absl::ConsumePrefix(&text, "\"") && !absl::ConsumeSuffix(&text, "\"")) return "";
    if (text.size() != 5 || !absl::StartsWithIgnoreCase(text, "sep=")) return "";
    const char delimiter = text[4];
    if (delimiter != '\t' && (!absl::ascii_ispunct(delimiter) || delimiter == '"')) return "";
    HEADRACE_RETURN_IF_ERROR(SkipLines(1));
    return std::string(1, delimiter);
  }

  CsvSyntax SyntaxWith(std::string_view delimiter) const {
    CsvSyntax syntax = given_;
    syntax.delimiter = delimiter;
    return syntax;
  }

  // Reads the whole rows among the first kHeadBytes, or more bytes if one row needs them.
  absl::StatusOr<Head> PeekHeadIn(const CsvSyntax& syntax) const {
    for (size_t size = kHeadBytes;; size *= 2) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string_view start, input_.Named(input_.stream().Peek(size)));
      CsvDecoder decoder(input_.file().name, {.syntax = syntax, .first_line = line_}, {});
      decoder.Push(start);
      if (start.size() < size) decoder.Finish();
      HEADRACE_ASSIGN_OR_RETURN(const CsvText text, decoder.TakeText());
      if (text.size > 0 || start.size() < size) return MakeHead(text, syntax);
    }
  }

  // Also decides whether spaces around fields are padding. They are if the header has some and so do most
  // rows.
  absl::StatusOr<Head> PeekHead(std::string_view delimiter) const {
    CsvSyntax syntax = SyntaxWith(delimiter);
    HEADRACE_RETURN_IF_ERROR(Annotate(syntax.Check(), input_.file().name));
    if (syntax.space_runs) return PeekHeadIn(syntax);
    syntax.padded = delimiter != " ";
    HEADRACE_ASSIGN_OR_RETURN(Head padded, PeekHeadIn(syntax));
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
    return PeekHeadIn(SyntaxWith(delimiter));
  }

  absl::StatusOr<Head> ChooseDelimiter() const {
    std::vector<Head> heads;
    absl::Status too_long;  // With the wrong delimiter, a quote may seem never to close.
    for (const std::string_view delimiter : {",", ";", "\t", "|", "\x01"}) {
      if (!SyntaxWith(delimiter).Check().ok()) continue;  // The user has given it another job.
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
      // The file has one column. Choose the delimiter that the fewest lines contain.
      return *std::ranges::min_element(heads, {}, &Head::misfits);
    }
    std::erase_if(heads, std::not_fn(splits));
    std::ranges::stable_sort(heads, {}, &Head::misfits);
    if (heads.size() == 1 || heads[0].misfits < heads[1].misfits) return heads[0];
    // Two delimiters split the lines evenly, as in 1,5;2,5. The wrong one leaves the right one inside fields
    // that are then neither numbers nor dates.
    const size_t first = CountTextsWith(heads[0], heads[1].syntax.delimiter);
    const size_t second = CountTextsWith(heads[1], heads[0].syntax.delimiter);
    const bool only_two = heads.size() == 2 || heads[1].misfits < heads[2].misfits;
    if (only_two && (2 * first < second || 2 * second < first)) return heads[second < first];
    return Refuse(absl::StrCat("the delimiter could be ", heads[0].name(), " or ", heads[1].name(),
                               "; say which with -o delimiter="));
  }

  absl::Status CheckFirstLine(const CsvLine& line) const {
    const auto has_nul = [](const std::string& field) { return absl::StrContains(field, '\0'); };
    if (std::ranges::any_of(line.fields, has_nul)) return Refuse(kNulInFile);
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

  const io::Input& input_;
  const ReadOptions& options_;
  const CsvSyntax& given_;
  uint64_t line_ = 1;
};

}  // namespace

absl::StatusOr<CsvHead> ReadCsvHead(const io::Input& input, const ReadOptions& options) {
  return HeadReader(input, options).Read();
}

}  // namespace headrace::formats
