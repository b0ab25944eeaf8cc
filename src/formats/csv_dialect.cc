#include "formats/csv_dialect.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/csv_rows.h"
#include "formats/reader.h"

namespace headrace::formats {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kHeadBytes = 64 << 10;
constexpr size_t kHeadLines = 20;

// The first lines, as they read with one delimiter. Never empty.
struct Head {
  char delimiter = ',';
  std::vector<CsvLine> lines;

  size_t width() const { return lines[0].fields.size(); }
  bool splits() const { return width() > 1 && lines[0].well_quoted; }
  bool even() const {
    return std::ranges::all_of(
        lines, [&](const CsvLine& line) { return line.well_quoted && line.fields.size() == width(); });
  }
  std::string name() const { return Quoted({&delimiter, 1}); }
};

absl::Status Refuse(const Input& input, uint64_t line, std::string_view why) {
  return absl::InvalidArgumentError(absl::StrCat(input.file().name, " line ", line, ": ", why));
}

absl::Status Skip(const Input& input, size_t bytes, uint64_t& line) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string_view skipped, input.Named(input.stream().Peek(bytes)));
  line += CountLineEnds(skipped);
  return input.Named(input.stream().Advance(bytes));
}

// Passes a byte order mark, and blank lines unless they are rows. Returns whether anything is left.
absl::StatusOr<bool> SkipToText(const Input& input, bool skip_blank_lines, uint64_t& line) {
  constexpr size_t kLookBytes = 256;
  HEADRACE_ASSIGN_OR_RETURN(std::string_view start, input.Named(input.stream().Peek(kLookBytes)));
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    return absl::InvalidArgumentError(input.file().name + " is UTF-16, not UTF-8 (convert it with iconv)");
  }
  if (start.starts_with("\xef\xbb\xbf")) HEADRACE_RETURN_IF_ERROR(Skip(input, 3, line));
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(start, input.Named(input.stream().Peek(kLookBytes)));
    size_t blank = std::min(start.find_first_not_of("\r\n"), start.size());
    if (blank == 0 || !skip_blank_lines) return !start.empty();
    if (blank == kLookBytes && start.back() == '\r') --blank;  // Perhaps half of a CRLF.
    HEADRACE_RETURN_IF_ERROR(Skip(input, blank, line));
  }
}

absl::StatusOr<Head> PeekHead(const Input& input, char delimiter, uint64_t line) {
  HEADRACE_ASSIGN_OR_RETURN(const CsvText text, PeekRows(input, delimiter, kHeadBytes, line));
  Head head{delimiter, FirstLines(text, kHeadLines, kMaxColumns + 1)};
  if (head.lines.empty()) head.lines.push_back({.fields = {""}});
  return head;
}

absl::StatusOr<Head> ChooseDelimiter(const Input& input, uint64_t line) {
  std::vector<Head> heads;
  absl::Status too_long;  // With the wrong delimiter, a quote may seem never to close.
  for (const char delimiter : {',', ';', '\t', '|'}) {
    absl::StatusOr<Head> head = PeekHead(input, delimiter, line);
    if (head.ok()) {
      heads.push_back(*std::move(head));
    } else if (absl::IsInvalidArgument(head.status())) {
      too_long = head.status();
    } else {
      return head.status();
    }
  }
  if (std::ranges::none_of(heads, &Head::splits)) {
    HEADRACE_RETURN_IF_ERROR(too_long);
    // One column, unless this line is a title and the table starts below it.
    for (const Head& head : heads) {
      const size_t split =
          std::ranges::count_if(head.lines, [](const CsvLine& row) { return row.fields.size() > 1; });
      if (head.delimiter == ',' || 2 * split < head.lines.size() || !head.lines[0].well_quoted) continue;
      return Refuse(input, line,
                    absl::StrCat("this line has no ", head.name(), " but most after it do; remove a title ",
                                 "above the header, or for a single column pass -o delimiter=,"));
    }
    return heads[0];
  }
  std::erase_if(heads, [](const Head& head) { return !head.splits(); });
  if (std::ranges::any_of(heads, &Head::even)) {
    std::erase_if(heads, [](const Head& head) { return !head.even(); });
  }
  if (heads.size() == 1) return heads[0];
  return Refuse(input, line,
                absl::StrCat("the delimiter could be ", heads[0].name(), " or ", heads[1].name(),
                             "; say which with -o delimiter="));
}

bool IsAmong(std::string_view name, const std::vector<std::string>& names) {
  name = absl::StripAsciiWhitespace(name);
  return std::ranges::any_of(names,
                             [&](const std::string& other) { return absl::EqualsIgnoreCase(name, other); });
}

// To take a row for the header loses it, and to take the header for a row invents one. So this errs towards
// asking.
absl::StatusOr<bool> HasHeader(const Input& input, const Head& head, const ReadOptions& options,
                               uint64_t line) {
  const std::vector<std::string>& first = head.lines[0].fields;
  const auto in_doubt = [&](std::string_view why) {
    return Refuse(input, line,
                  absl::StrCat(why, "; pass -o header=true if this line names the columns, ",
                               "or -o header=false if it is a row"));
  };
  if (!options.columns.empty()) {
    const auto same = [](std::string_view a, std::string_view b) {
      return absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(a), b);
    };
    if (std::ranges::equal(first, options.columns, same)) return true;
    if (std::ranges::any_of(first, LooksLikeValue)) return false;
    if (std::ranges::any_of(first, [&](const std::string& name) { return IsAmong(name, options.columns); }) ||
        (head.lines.size() > 1 && std::ranges::any_of(head.lines[1].fields, LooksLikeValue))) {
      return in_doubt("this looks like a header, but with other names than --columns gives");
    }
    return false;
  }
  const std::vector<std::string> known =
      options.table ? options.table->field_names() : std::vector<std::string>();
  for (size_t i = 0; i < first.size(); ++i) {
    if (LooksLikeValue(first[i]) && !IsAmong(first[i], known)) {
      return in_doubt(Quoted(first[i]) + " looks like a value, not the name of a column");
    }
    // pandas and R leave the first column unnamed.
    if (i > 0 && absl::StripAsciiWhitespace(first[i]).empty()) {
      return in_doubt(absl::StrCat("column ", i + 1, " has no name, so this may be a title or a row"));
    }
  }
  return true;
}

absl::Status CheckFirstLine(const Input& input, const Head& head, uint64_t line) {
  const std::vector<std::string>& first = head.lines[0].fields;
  if (std::ranges::any_of(first, [](const std::string& field) { return absl::StrContains(field, '\0'); })) {
    return Refuse(input, line, "a NUL byte shows that this is not UTF-8 text; is it UTF-16, or not CSV?");
  }
  if (absl::StartsWithIgnoreCase(first[0], "sep=") && first[0].size() <= 5) {
    return Refuse(input, line, "Excel's \"sep=\" line is not understood; remove it");
  }
  if (first.size() > kMaxColumns) {
    return Refuse(input, line, absl::StrCat("there are more columns than the limit of ", kMaxColumns));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CsvOptions> ParseCsvOptions(const std::map<std::string, std::string>& options) {
  CsvOptions csv;
  for (const auto& [name, value] : options) {
    const auto refuse = [&](std::string_view wanted) {
      return absl::InvalidArgumentError(
          absl::StrCat("option ", name, ": ", Quoted(value), " is not ", wanted));
    };
    if (name == "delimiter") {
      const std::string_view text = value == "tab" || value == "\\t" ? "\t"sv : value;
      if (text.size() != 1 || !absl::ascii_isascii(text[0]) || text.find_first_of("\"\r\n\0"sv) == 0) {
        return refuse("\"tab\" or one ASCII character other than a quote or a line end");
      }
      csv.delimiter = text[0];
    } else if (name == "header") {
      if (!absl::SimpleAtob(value, &csv.header.emplace())) return refuse("true or false");
    } else if (name == "null") {
      csv.null = value;
    } else {
      return absl::InvalidArgumentError("there is no reader option " + Quoted(name) +
                                        "; there are delimiter, header and null");
    }
  }
  return csv;
}

absl::StatusOr<CsvDialect> ReadCsvHead(const Input& input, const ReadOptions& options) {
  CsvDialect dialect{.null = options.csv.null.value_or("")};
  uint64_t& line = dialect.first_line;
  const bool may_have_header = options.csv.header.value_or(options.columns.empty());
  HEADRACE_ASSIGN_OR_RETURN(const bool has_text, SkipToText(input, may_have_header, line));
  if (!has_text) return dialect;

  std::optional<char> delimiter = options.csv.delimiter;
  HEADRACE_ASSIGN_OR_RETURN(const Head head,
                            delimiter ? PeekHead(input, *delimiter, line) : ChooseDelimiter(input, line));
  HEADRACE_RETURN_IF_ERROR(CheckFirstLine(input, head, line));
  dialect.delimiter = head.delimiter;
  HEADRACE_ASSIGN_OR_RETURN(const bool header,
                            options.csv.header ? *options.csv.header : HasHeader(input, head, options, line));

  dialect.names.resize(head.width());
  if (header) {
    if (!head.lines[0].well_quoted) {
      return Refuse(input, line, "a quote in the header is never closed, or text follows its closing quote");
    }
    for (size_t i = 0; i < head.width(); ++i) {
      dialect.names[i] = absl::StripAsciiWhitespace(head.lines[0].fields[i]);
    }
    if (head.lines[0].end == 0) return Refuse(input, line, "there is no header, only blank lines");
    HEADRACE_RETURN_IF_ERROR(Skip(input, head.lines[0].end, line));
  } else if (options.table && options.columns.empty()) {
    dialect.names = options.table->field_names();
  }
  for (size_t i = 0; i < dialect.names.size(); ++i) {
    if (dialect.names[i].empty()) dialect.names[i] = absl::StrCat("column", i + 1);
  }
  return dialect;
}

}  // namespace headrace::formats
