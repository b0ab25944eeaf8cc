#include "http/load_options.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "base/label.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/keyed_table.h"
#include "types/time_zone.h"

namespace headrace::http {
namespace {

using Value = std::string_view;
using Mode = MergeOptions::Mode;

constexpr int64_t kMaxSeconds = 259'200;

// Options, with those that only count in combination.
struct Draft : LoadOptions {
  bool names_first = false;
  bool merged = true;
  bool async = false;
};

template <typename T>
absl::Status Choose(Value value, std::initializer_list<std::pair<Value, T>> choices, T& result) {
  for (const auto& [name, choice] : choices) {
    if (!absl::EqualsIgnoreCase(value, name)) continue;
    result = choice;
    return absl::OkStatus();
  }
  std::string names;
  for (const auto& [name, choice] : choices) absl::StrAppend(&names, names.empty() ? "" : ", ", name);
  return RefusedError(absl::StrCat(Quoted(value), " is none of ", names));
}

absl::Status ReadFlag(Value value, bool& flag) {
  return Choose(value, {{"true", true}, {"false", false}}, flag);
}

absl::StatusOr<int64_t> ReadNumber(Value value, int64_t min, int64_t max) {
  int64_t number = 0;
  if (absl::SimpleAtoi(value, &number) && number >= min && number <= max) return number;
  return RefusedError(absl::StrCat(Quoted(value), " is not a whole number from ", min, " to ", max));
}

absl::Status ReadSeconds(Value value, absl::Duration& time) {
  HEADRACE_ASSIGN_OR_RETURN(const int64_t seconds, ReadNumber(value, 1, kMaxSeconds));
  time = absl::Seconds(seconds);
  return absl::OkStatus();
}

// As it stands, but for \t, \n, \r, and \x before pairs of hexadecimal digits.
absl::Status ReadBytes(Value value, std::string& bytes) {
  if (value.empty()) return RefusedError("it is empty; write a tab as \\t and a space as \\x20");
  bytes.clear();
  // Scripts often double the backslash, for a shell that then does not halve it.
  if (absl::StartsWithIgnoreCase(value, "\\\\x")) value.remove_prefix(1);
  while (!value.empty()) {
    const size_t letter = value.size() > 1 && value[0] == '\\' ? Value("tnrxX").find(value[1]) : Value::npos;
    if (letter == Value::npos) {
      bytes += value[0];
      value.remove_prefix(1);
      continue;
    }
    value.remove_prefix(2);
    if (letter < 3) {
      bytes += "\t\n\r"[letter];
      continue;
    }
    const size_t digits = std::ranges::find_if_not(value, absl::ascii_isxdigit) - value.begin();
    std::string decoded;
    if (digits == 0 || !absl::HexStringToBytes(value.substr(0, digits), &decoded)) {
      return RefusedError("\\x must be followed by pairs of hexadecimal digits");
    }
    bytes += decoded;
    value.remove_prefix(digits);
  }
  return absl::OkStatus();
}

absl::Status ReadByte(Value value, std::optional<char>& byte) {
  if (value.empty()) return absl::OkStatus();
  std::string bytes;
  HEADRACE_RETURN_IF_ERROR(ReadBytes(value == "\\\\" ? "\\" : value, bytes));
  if (bytes.size() != 1) return RefusedError(Quoted(value) + " is not a single byte");
  byte = bytes[0];
  return absl::OkStatus();
}

// Takes what follows `__op=`.
absl::Status TakeOperation(Value& value, Draft& draft) {
  const size_t end = std::min(value.find(','), value.size());
  Value word = absl::StripAsciiWhitespace(value.substr(0, end));
  value.remove_prefix(end);
  if (word.size() >= 2 && (word[0] == '\'' || word[0] == '"') && word.back() == word[0])
    word = word.substr(1, word.size() - 2);
  if (draft.all_deletes) return RefusedError("it sets __op twice");
  draft.all_deletes = IsDeleteOperation(word);
  if (draft.all_deletes) return absl::OkStatus();
  return RefusedError("__op can be set to 'upsert' or 'delete', but not to " + Quoted(word));
}

absl::Status ReadHiddenColumn(Value value, Draft& draft) {
  draft.hidden_column = value;
  if (value.empty() || NamesOperation(value)) return absl::OkStatus();
  return RefusedError("only __DORIS_DELETE_SIGN__ is supported, not " + Quoted(value));
}

absl::Status ReadColumns(Value value, Draft& draft) {
  if (value.empty()) return absl::OkStatus();
  do {
    value = absl::StripLeadingAsciiWhitespace(value);
    const bool quoted = absl::ConsumePrefix(&value, "`");
    const size_t end = std::min(value.find_first_of(quoted ? "`" : ",=("), value.size());
    const Value name = quoted ? value.substr(0, end) : absl::StripAsciiWhitespace(value.substr(0, end));
    value.remove_prefix(end);
    if (quoted && !absl::ConsumePrefix(&value, "`")) return RefusedError("a backquote is never closed");
    value = absl::StripLeadingAsciiWhitespace(value);
    if (NamesOperation(name) && absl::ConsumePrefix(&value, "=")) {
      HEADRACE_RETURN_IF_ERROR(TakeOperation(value, draft));
      continue;
    }
    if (!value.empty() && value[0] != ',') {
      return RefusedError("expressions are not supported, and one starts at " + Quoted(name));
    }
    if (name.empty()) return RefusedError("a name is empty");
    draft.columns.emplace_back(name);
  } while (absl::ConsumePrefix(&value, ","));
  return absl::OkStatus();
}

absl::Status ReadFormat(Value value, Draft& draft) {
  if (absl::EqualsIgnoreCase(value, "orc") || absl::EqualsIgnoreCase(value, "csv_with_names_and_types")) {
    return RefusedError(Quoted(value) + " is not supported");
  }
  draft.names_first = absl::EqualsIgnoreCase(value, "csv_with_names");
  using enum BodyFormat;
  return Choose(
      value,
      {{"csv", kCsv}, {"csv_with_names", kCsv}, {"json", kJson}, {"parquet", kParquet}, {"arrow", kArrow}},
      draft.format);
}

absl::Status ReadCodec(Value value, Draft& draft) {
  using enum Codec;
  Codec codec = kNone;
  if (value.empty()) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(Choose(value,
                                  {{"gzip", kGzip},
                                   {"gz", kGzip},
                                   {"zstd", kZstd},
                                   {"lz4_frame", kLz4},
                                   {"lz4", kLz4},
                                   {"bzip2", kBzip2},
                                   {"bz2", kBzip2},
                                   {"deflate", kDeflate},
                                   {"identity", kNone},
                                   {"none", kNone},
                                   {"plain", kNone}},
                                  codec));
  if (codec == kNone) return absl::OkStatus();
  if (draft.codec != kNone && draft.codec != codec)
    return RefusedError("another header names another compression");
  draft.codec = codec;
  return absl::OkStatus();
}

// A JSON array of strings.
absl::Status ReadPaths(Value value, Draft& draft) {
  const auto take = [&](Value word) {
    return absl::ConsumePrefix(&(value = absl::StripAsciiWhitespace(value)), word);
  };
  if (value.empty()) return absl::OkStatus();
  bool valid = take("[");
  do {
    valid = valid && take("\"");
    size_t end = 0;
    while (end < value.size() && value[end] != '"') end += value[end] == '\\' ? 2 : 1;
    valid =
        valid && end < value.size() && absl::CUnescape(value.substr(0, end), &draft.jsonpaths.emplace_back());
    if (valid) value.remove_prefix(end + 1);
  } while (valid && take(","));
  if (valid && take("]") && value.empty()) return absl::OkStatus();
  return RefusedError(R"(it is not a list of paths such as ["$.id", "$.user.name"])");
}

// The body itself shows whether its rows are in an array, and the two cannot be confused.
absl::Status CheckJsonLayout(Value value, Draft&) {
  bool flag = false;
  return ReadFlag(value, flag);
}

absl::Status ReadZone(Value value, Draft& draft) {
  const std::optional<absl::TimeZone> zone = ZoneNamed(value);
  if (!zone)
    return RefusedError(Quoted(value) +
                        " is neither a zone such as Europe/Berlin nor an offset such as +08:00");
  draft.zone = *zone;
  return absl::OkStatus();
}

absl::Status ReadGroupCommit(Value value, Draft& draft) {
  bool merged = true;
  HEADRACE_RETURN_IF_ERROR(
      Choose(value, {{"sync_mode", true}, {"async_mode", true}, {"off_mode", false}}, merged));
  draft.merged &= merged;
  return absl::OkStatus();
}

absl::Status Unsupported(Value value, Value harmless) {
  if (value.empty() || absl::EqualsIgnoreCase(value, harmless)) return absl::OkStatus();
  return RefusedError("this option is not supported");
}

absl::Status RefuseIfSet(Value value, Draft&) { return Unsupported(value, ""); }
absl::Status RefuseIfTrue(Value value, Draft&) { return Unsupported(value, "false"); }

struct HeaderRule {
  Value name;
  Value other_name;  // Doris's, where it differs.
  absl::Status (*read)(Value, Draft&);
  bool shaping = false;
};

constexpr HeaderRule kHeaderRules[] = {
    {"label", "", [](Value v, Draft& d) { return (d.label = v).empty() ? absl::OkStatus() : CheckLabel(v); }},
    {"format", "", ReadFormat, true},
    {"columns", "", ReadColumns, true},
    {"column_separator", "", [](Value v, Draft& d) { return ReadBytes(v, d.dialect.separator); }, true},
    {"row_delimiter", "line_delimiter", [](Value v, Draft& d) { return ReadBytes(v, d.dialect.row_end); },
     true},
    {"skip_header", "skip_lines",
     [](Value v, Draft& d) -> absl::Status {
       HEADRACE_ASSIGN_OR_RETURN(d.skip_rows, ReadNumber(v, 0, INT32_MAX));
       return absl::OkStatus();
     },
     true},
    {"enclose", "", [](Value v, Draft& d) { return ReadByte(v, d.dialect.enclose); }, true},
    {"escape", "", [](Value v, Draft& d) { return ReadByte(v, d.dialect.escape); }, true},
    {"trim_space", "", [](Value v, Draft& d) { return ReadFlag(v, d.dialect.trim_space); }, true},
    {"strip_outer_array", "", CheckJsonLayout},
    {"read_json_by_line", "", CheckJsonLayout},
    {"jsonpaths", "", ReadPaths, true},
    {"json_root", "",
     [](Value v, Draft& d) {
       d.json_root = v;
       return absl::OkStatus();
     },
     true},
    {"compression", "compress_type", ReadCodec},
    {"content-encoding", "", ReadCodec},
    {"max_filter_ratio", "",
     [](Value v, Draft& d) {
       const bool valid =
           absl::SimpleAtod(v, &d.max_filter_ratio) && d.max_filter_ratio >= 0 && d.max_filter_ratio <= 1;
       return valid ? absl::OkStatus() : RefusedError(Quoted(v) + " is not a number from 0 to 1");
     }},
    {"strict_mode", "", [](Value v, Draft& d) { return ReadFlag(v, d.strict); }},
    {"timezone", "time_zone", ReadZone, true},
    {"timeout", "", [](Value v, Draft& d) { return ReadSeconds(v, d.timeout); }},
    {"prepared_timeout", "", [](Value v, Draft& d) { return ReadSeconds(v, d.prepared_timeout.emplace()); }},
    {"idle_transaction_timeout", "",
     [](Value v, Draft& d) { return ReadSeconds(v, d.idle_transaction_timeout); }},
    {"enable_merge_commit", "",
     [](Value v, Draft& d) {
       bool merged = true;
       const absl::Status status = ReadFlag(v, merged);
       d.merged &= merged;
       return status;
     }},
    {"merge_commit_async", "", [](Value v, Draft& d) { return ReadFlag(v, d.async); }},
    {"merge_commit_interval_ms", "",
     [](Value v, Draft& d) -> absl::Status {
       HEADRACE_ASSIGN_OR_RETURN(const int64_t milliseconds, ReadNumber(v, 1, 3'600'000));
       d.merge.interval = absl::Milliseconds(milliseconds);
       return absl::OkStatus();
     }},
    {"group_commit", "", ReadGroupCommit},
    {"merge_condition", "function_column.sequence_col",
     [](Value v, Draft& d) {
       d.sequence = v.size() > 2 && v.starts_with('`') && v.ends_with('`') ? v.substr(1, v.size() - 2) : v;
       return absl::OkStatus();
     }},
    {"hidden_columns", "", ReadHiddenColumn, true},
    {"where", "", RefuseIfSet},
    {"delete", "", RefuseIfSet},
    {"partitions", "", RefuseIfSet},
    {"temporary_partitions", "", RefuseIfSet},
    {"partial_update", "", RefuseIfTrue},
    {"partial_columns", "", RefuseIfTrue},
    {"two_phase_commit", "", RefuseIfTrue},
    {"trim_double_quotes", "", RefuseIfTrue},
    {"empty_field_as_null", "", RefuseIfTrue},
    {"negative", "", RefuseIfTrue},
    {"merge_type", "", [](Value v, Draft&) { return Unsupported(v, "append"); }},
    {"unique_key_update_mode", "", [](Value v, Draft&) { return Unsupported(v, "upsert"); }},
    {"envelope", "", [](Value v, Draft&) { return Unsupported(v, "none"); }},
};

const HeaderRule* RuleFor(Value name) {
  const HeaderRule* const rule = std::ranges::find_if(
      kHeaderRules, [&](const HeaderRule& known) { return known.name == name || known.other_name == name; });
  return rule == std::end(kHeaderRules) ? nullptr : rule;
}

}  // namespace

std::vector<std::string_view> ShapingHeadersOf(const Request& request) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : request.headers) {
    if (const HeaderRule* const rule = RuleFor(name); rule != nullptr && rule->shaping)
      names.push_back(rule->name);
  }
  return names;
}

absl::StatusOr<LoadOptions> LoadOptions::Parse(const Request& request) {
  Draft draft;
  const std::string* seen[std::size(kHeaderRules)] = {};
  for (const auto& [name, value] : request.headers) {
    const HeaderRule* const rule = RuleFor(name);
    if (rule == nullptr) continue;
    const std::string* const earlier = std::exchange(seen[rule - kHeaderRules], &value);
    if (earlier != nullptr && *earlier == value) continue;
    const absl::Status status = earlier == nullptr ? rule->read(value, draft)
                                                   : RefusedError("it is given twice, with different values");
    if (!status.ok()) return Annotate(status, "the header " + Quoted(name));
  }
  if (draft.names_first && draft.skip_rows > 1)
    return RefusedError(R"(the format csv_with_names skips one row; for the header "skip_header", use csv)");
  if (draft.names_first) draft.skip_rows = 1;
  draft.merge.mode = !draft.merged ? Mode::kOff : draft.async ? Mode::kAsync : Mode::kSync;
  if (draft.format == BodyFormat::kCsv) HEADRACE_RETURN_IF_ERROR(draft.dialect.Check());
  return std::move(static_cast<LoadOptions&>(draft));
}

absl::Status CheckLabel(std::string_view label) {
  if (!IsPrintableLabel(label)) {
    return RefusedError(absl::StrCat("a label is 1 to ", kMaxLabelBytes, " bytes of printable UTF-8, and ",
                                     Quoted(label), " is not"));
  }
  return absl::OkStatus();
}

bool NamesOperation(std::string_view name) {
  return std::ranges::any_of(kOperationColumns,
                             [&](Value known) { return absl::EqualsIgnoreCase(name, known); });
}

absl::Status NeedsKeyTable(std::string_view what) {
  return RefusedError(absl::StrCat(what, " is for tables with a primary key, and this table has none"));
}

}  // namespace headrace::http
