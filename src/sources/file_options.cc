#include "sources/file_options.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "io/text_encoding.h"
#include "types/text_dates.h"
#include "types/time_zone.h"

namespace headrace::sources {

using formats::Format;
using formats::ReadOptions;

namespace {

constexpr int kMaxReaderThreads = 1024;

absl::Status SetSyntaxOption(const std::string& name, const std::string& value, formats::CsvSyntax& syntax) {
  if (name == "quote" || name == "escape") {
    std::optional<char>& byte = name == "quote" ? syntax.quote : syntax.escape;
    byte.reset();
    return value == "none" ? absl::OkStatus() : formats::ParseByteOption(value, byte);
  }
  std::string& bytes = name == "delimiter" ? syntax.delimiter : syntax.row_end;
  HEADRACE_RETURN_IF_ERROR(formats::ParseDelimiterOption(value == "tab" ? "\t" : value, bytes));
  // Whoever writes "comma" or "crlf" does not mean those letters.
  if (bytes == value && value.size() > 1 && std::ranges::all_of(value, absl::ascii_isalpha)) {
    return RefusedError(Quoted(value) +
                        " is not the name of a delimiter; give the characters themselves, or \\x and their "
                        "bytes in hexadecimal");
  }
  return absl::OkStatus();
}

absl::Status SetReaderOption(const std::string& name, const std::string& value, ReadOptions& read) {
  const auto check = [&](bool good, std::string_view wanted) {
    return good ? absl::OkStatus()
                : RefusedError(absl::StrCat("option ", name, ": ", Quoted(value), " is not ", wanted));
  };
  if (name == "delimiter" || name == "row_delimiter" || name == "quote" || name == "escape") {
    return Annotate(SetSyntaxOption(name, value, read.csv.syntax), "option " + name);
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
    read.encoding = value;
    return check(io::IsEncoding(value),
                 "an encoding such as windows-1252, latin1, shift_jis or utf-16; `iconv -l` lists them");
  }
  return RefusedError("there is no reader option " + Quoted(name) +
                      "; there are delimiter, row_delimiter, quote, escape, header, skip, null, decimal, "
                      "date_format, timezone and encoding");
}

}  // namespace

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
  HEADRACE_RETURN_IF_ERROR(read.csv.syntax.Check());
  return read;
}

absl::Status CheckOptionsApply(const ReadOptions& options, Format format, std::string_view file) {
  const formats::CsvOptions& csv = options.csv;
  const bool not_csv = format != Format::kCsv;
  const bool typed = not_csv && format != Format::kJson;
  for (const auto& [useless, name] : {std::pair(not_csv && !csv.syntax.delimiter.empty(), "-o delimiter"),
                                      {not_csv && !csv.syntax.row_end.empty(), "-o row_delimiter"},
                                      {not_csv && csv.syntax.quote != '"', "-o quote"},
                                      {not_csv && csv.syntax.escape, "-o escape"},
                                      {not_csv && csv.header, "-o header"},
                                      {not_csv && csv.skip, "-o skip"},
                                      {not_csv && csv.null, "-o null"},
                                      {not_csv && csv.decimal, "-o decimal"},
                                      {typed && !options.date_format.empty(), "-o date_format"},
                                      {typed && options.zone, "-o timezone"},
                                      {typed && !options.encoding.empty(), "-o encoding"},
                                      {format == Format::kJson && !options.columns.empty(), "--columns"}}) {
    if (useless)
      return RefusedError(absl::StrCat(file, " is ", NameOf(format), ", so ", name, " does not apply"));
  }
  return absl::OkStatus();
}

}  // namespace headrace::sources
