#include "sources/file_options.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/sql_parser.h"
#include "io/text_encoding.h"
#include "types/text_dates.h"
#include "types/time_zone.h"

namespace headrace::sources {

using formats::Format;
using formats::ReadOptions;

namespace {

constexpr int kMaxReaderThreads = 1024;

absl::Status SetSyntaxOption(const std::string& name, const std::string& value, formats::CsvSyntax& syntax) {
  if (name == "comment") return formats::ParseByteOption(value, syntax.comment);
  if (name == "delimiter" && value == "spaces") {
    syntax.delimiter = " ";
    syntax.padded = syntax.space_runs = true;
    return absl::OkStatus();
  }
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
  if (name == "delimiter" || name == "row_delimiter" || name == "quote" || name == "escape" ||
      name == "comment") {
    return Annotate(SetSyntaxOption(name, value, read.csv.syntax), "option " + name);
  }
  if (name == "header") return check(absl::SimpleAtob(value, &read.csv.header.emplace()), "true or false");
  if (name == "skip") return check(absl::SimpleAtoi(value, &read.csv.skip.emplace()), "a number of lines");
  if (name == "null") {
    read.csv.nulls = absl::StrSplit(value, '\n');
    return absl::OkStatus();
  }
  if (name == "skip_after_header")
    return check(absl::SimpleAtoi(value, &read.csv.skip_after_header), "a number of lines");
  if (name == "skip_footer")
    return check(absl::SimpleAtoi(value, &read.csv.skip_footer), "a number of lines");
  if (name == "types") {
    absl::StatusOr<arrow::FieldVector> types = SqlParser(value).ReadColumns();
    read.types = types.value_or(arrow::FieldVector());
    return Annotate(types.status(), "option types");
  }
  if (name == "json_root") {
    absl::StatusOr<formats::JsonPath> root = formats::ParseJsonPath(value);
    read.json_root = root.value_or(formats::JsonPath());
    return Annotate(root.status(), "option json_root");
  }
  if (name == "envelope") {
    read.debezium = value == "debezium";
    return check(read.debezium || value == "none", "debezium or none");
  }
  if (name == "time_precision") {
    read.truncate_times = value == "truncate";
    return check(read.truncate_times || value == "exact", "truncate or exact");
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
                      "; there are delimiter, row_delimiter, quote, escape, comment, header, skip, "
                      "skip_after_header, skip_footer, null, decimal, date_format, timezone, encoding, "
                      "types, json_root, envelope and time_precision");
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
  read.csv.quote_is_given = options.reader_options.contains("quote");
  read.csv.syntax.control_escapes = read.csv.syntax.escape == '\\';
  if (read.csv.skip_after_header > 0 && read.csv.header == false)
    return RefusedError("skip_after_header needs a header; without one, pass -o skip=");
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
                                      {not_csv && csv.syntax.comment, "-o comment"},
                                      {not_csv && csv.skip_after_header > 0, "-o skip_after_header"},
                                      {not_csv && csv.skip_footer > 0, "-o skip_footer"},
                                      {format != Format::kJson && options.json_root, "-o json_root"},
                                      {format != Format::kJson && options.debezium, "-o envelope"},
                                      {not_csv && !csv.nulls.empty(), "-o null"},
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
