#include "formats/sniff/format.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

namespace headrace::formats {

using std::string_view_literals::operator""sv;

Format GuessFormat(std::string_view start, const std::string& path) {
  // A CSV header may start with these letters too, but Parquet goes on with a control character.
  if (start.starts_with("PAR1") && start.size() > 4 && start[4] < ' ' && !absl::ascii_isspace(start[4])) {
    return Format::kParquet;
  }
  if (start.starts_with("ARROW1\0\0"sv) || start.starts_with("\xff\xff\xff\xff")) return Format::kArrow;

  const std::string lower = absl::AsciiStrToLower(path);
  std::string_view name = lower;
  for (const std::string_view extension : {".gz", ".zst", ".lz4", ".bz2", ".xz"})
    absl::ConsumeSuffix(&name, extension);
  if (name.ends_with(".parquet")) return Format::kParquet;
  for (const std::string_view extension : {".arrow", ".arrows", ".feather", ".ipc"}) {
    if (name.ends_with(extension)) return Format::kArrow;
  }
  for (const std::string_view extension : {".json", ".jsonl", ".ndjson"}) {
    if (name.ends_with(extension)) return Format::kJson;
  }
  return Format::kCsv;
}

bool StartsAsJson(std::string_view start) {
  absl::ConsumePrefix(&start, "\xef\xbb\xbf");
  start = absl::StripLeadingAsciiWhitespace(start);
  const std::string_view rest = absl::StripLeadingAsciiWhitespace(start.substr(start.empty() ? 0 : 1));
  return (start.starts_with('{') && rest.find_first_of("\"}") == 0) ||
         (start.starts_with('[') && rest.find_first_of("\"{[]-0123456789") == 0);
}

std::string_view ForeignFormat(std::string_view start) {
  if (start.starts_with("PK\3\4")) return "an archive inside an archive";
  if (start.starts_with("\xd0\xcf\x11\xe0"))
    return "an Excel workbook, whose sheets must first be saved as CSV";
  if (start.starts_with("Obj\1")) return "an Avro file";
  if (start.starts_with("SQLite format 3\0"sv)) return "an SQLite database";
  return "";
}

}  // namespace headrace::formats
