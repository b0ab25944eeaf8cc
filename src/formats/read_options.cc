#include "formats/read_options.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/status.h"
#include "base/text.h"
#include "types/text_dates.h"
#include "types/time_zone.h"

namespace headrace::formats {
namespace {

using std::string_view_literals::operator""sv;

constexpr int kMaxReaderThreads = 1024;

std::optional<Encoding> EncodingNamed(std::string_view name) {
  constexpr std::pair<std::string_view, Encoding> kNames[] = {{"utf8", Encoding::kUtf8},
                                                              {"utf16", Encoding::kUtf16},
                                                              {"utf16le", Encoding::kUtf16Little},
                                                              {"utf16be", Encoding::kUtf16Big},
                                                              {"windows1252", Encoding::kWindows1252},
                                                              {"cp1252", Encoding::kWindows1252},
                                                              {"latin1", Encoding::kLatin1},
                                                              {"iso88591", Encoding::kLatin1}};
  const std::string bare = absl::StrReplaceAll(absl::AsciiStrToLower(name), {{"-", ""}, {"_", ""}});
  for (const auto& [known, encoding] : kNames) {
    if (known == bare) return encoding;
  }
  return std::nullopt;
}

absl::Status SetReaderOption(const std::string& name, const std::string& value, ReadOptions& read) {
  const auto check = [&](bool good, std::string_view wanted) {
    return good ? absl::OkStatus()
                : RefusedError(absl::StrCat("option ", name, ": ", Quoted(value), " is not ", wanted));
  };
  if (name == "delimiter") {
    const std::string_view text = value == "tab" || value == "\\t" ? "\t"sv : value;
    if (!text.empty()) read.csv.delimiter = text[0];
    return check(text.size() == 1 && absl::ascii_isascii(text[0]) && text.find_first_of("\"\r\n\0"sv) != 0,
                 "\"tab\" or one ASCII character other than a quote or a line end");
  }
  if (name == "header") return check(absl::SimpleAtob(value, &read.csv.header.emplace()), "true or false");
  if (name == "skip") return check(absl::SimpleAtoi(value, &read.csv.skip.emplace()), "a number of lines");
  if (name == "null") {
    read.csv.null = value;
    return absl::OkStatus();
  }
  if (name == "decimal") {
    read.csv.decimal = value[0];
    return check(value == "." || value == ",", "a point or a comma");
  }
  if (name == "date_format") {
    read.date_format = ParseDateFormat(value).value_or("");
    return check(!read.date_format.empty(), "a pattern with a day, a month and a year, such as %d/%m/%Y");
  }
  if (name == "timezone") {
    read.zone = ZoneNamed(value);
    return check(read.zone.has_value(), "a zone that this system knows, such as UTC, +01:00 or Europe/Paris");
  }
  if (name == "encoding") {
    read.encoding = EncodingNamed(value).value_or(Encoding::kUnknown);
    return check(read.encoding != Encoding::kUnknown,
                 "utf-8, utf-16, utf-16le, utf-16be, windows-1252 or latin1; convert any other with iconv");
  }
  return RefusedError(
      "there is no reader option " + Quoted(name) +
      "; there are delimiter, header, skip, null, decimal, date_format, timezone and encoding");
}

}  // namespace

std::string_view NameOf(Format format) {
  constexpr std::string_view kNames[] = {"CSV", "JSON", "Parquet", "Arrow IPC"};
  return kNames[static_cast<int>(format)];
}

std::string_view NameOf(Encoding encoding) {
  constexpr std::string_view kNames[] = {"UTF-8",    "UTF-8",        "UTF-16", "UTF-16LE",
                                         "UTF-16BE", "Windows-1252", "Latin-1"};
  return kNames[static_cast<int>(encoding)];
}

absl::StatusOr<ReadOptions> ToReadOptions(const FileOptions& options) {
  ReadOptions read{.columns = options.columns, .max_bad_rows = options.max_bad_rows};
  if (options.format == "csv") read.format = Format::kCsv;
  if (options.format == "json" || options.format == "jsonl") read.format = Format::kJson;
  if (options.format == "parquet") read.format = Format::kParquet;
  if (options.format == "arrow") read.format = Format::kArrow;
  if (!read.format && !options.format.empty()) {
    return RefusedError("there is no format " + Quoted(options.format) +
                        "; there are csv, json, parquet and arrow");
  }
  if (options.threads < 0 || options.threads > kMaxReaderThreads) {
    return RefusedError(
        absl::StrCat("there can be at most ", kMaxReaderThreads, " threads, not ", options.threads));
  }
  if (std::ranges::count(options.columns, "") > 0) return RefusedError("a name among the columns is empty");
  for (const auto& [name, value] : options.reader_options) {
    HEADRACE_RETURN_IF_ERROR(SetReaderOption(name, value, read));
  }
  return read;
}

absl::Status CheckOptionsApply(const ReadOptions& options, Format format, std::string_view file) {
  const CsvOptions& csv = options.csv;
  const bool not_csv = format != Format::kCsv;
  const bool typed = not_csv && format != Format::kJson;
  for (const auto& [useless, name] : {std::pair(not_csv && csv.delimiter, "-o delimiter"),
                                      {not_csv && csv.header, "-o header"},
                                      {not_csv && csv.skip, "-o skip"},
                                      {not_csv && csv.null, "-o null"},
                                      {not_csv && csv.decimal, "-o decimal"},
                                      {typed && !options.date_format.empty(), "-o date_format"},
                                      {typed && options.zone, "-o timezone"},
                                      {typed && options.encoding != Encoding::kUnknown, "-o encoding"},
                                      {format == Format::kJson && !options.columns.empty(), "--columns"}}) {
    if (useless)
      return RefusedError(absl::StrCat(file, " is ", NameOf(format), ", so ", name, " does not apply"));
  }
  return absl::OkStatus();
}

}  // namespace headrace::formats
