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
#include "expr/syntax.h"
#include "types/time_zone.h"

namespace headrace::http {
namespace {

using formats::ParseDelimiterOption;
using Value = std::string_view;
using Mode = MergeOptions::Mode;
using Update = LoadOptions::Update;

constexpr int64_t kMaxSeconds = 259'200;

// The options while their headers are read. The extra fields mean something only in combination.
struct Draft : LoadOptions {
  bool merged = true;   // By enable_merge_commit.
  bool grouped = true;  // By group_commit.
  bool async = false;
  bool sets_operation = false;
  bool partial = false;  // By partial_update.
  enum class MergeType { kAppend, kDelete, kMerge } merge_type = MergeType::kAppend;
  std::string delete_condition;
  uint64_t header_rows = 0;  // That the format has.
  bool unused = false;       // For flags that change nothing.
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

absl::Status Read(Value value, bool& flag) { return Choose(value, {{"true", true}, {"false", false}}, flag); }

absl::Status Read(Value value, uint64_t& number, uint64_t min = 0, uint64_t max = INT32_MAX) {
  if (absl::SimpleAtoi(value, &number) && number >= min && number <= max) return absl::OkStatus();
  return RefusedError(absl::StrCat(Quoted(value), " is not a whole number from ", min, " to ", max));
}

absl::Status Read(Value value, absl::Duration& time, absl::Duration unit = absl::Seconds(1),
                  int64_t max = kMaxSeconds) {
  uint64_t count = 0;
  HEADRACE_RETURN_IF_ERROR(Read(value, count, 1, max));
  time = static_cast<int64_t>(count) * unit;
  return absl::OkStatus();
}

absl::Status Read(Value value, double& ratio) {
  if (absl::SimpleAtod(value, &ratio) && ratio >= 0 && ratio <= 1) return absl::OkStatus();
  return RefusedError(Quoted(value) + " is not a number from 0 to 1");
}

absl::Status Read(Value value, std::string& text) {
  text = value;
  return absl::OkStatus();
}

absl::Status ReadByte(Value value, std::optional<char>& byte) {
  return value.empty() ? absl::OkStatus() : formats::ParseByteOption(value, byte);
}

// Takes what follows `NAME=`.
absl::Status TakeDerivedColumn(Value name, Value& value, Draft& draft) {
  absl::StatusOr<std::string> text = expr::TakeExpression(value, expr::Dialect::kStreamLoad);
  if (!text.ok()) return Annotate(text.status(), "column " + Quoted(name));
  if (!NamesOperation(name)) {
    draft.transform.derive.emplace_back(name, *std::move(text));
    return absl::OkStatus();
  }
  if (std::exchange(draft.sets_operation, true)) return RefusedError("it sets __op twice");
  HEADRACE_ASSIGN_OR_RETURN(const expr::Syntax operation, expr::Parse(*text, expr::Dialect::kStreamLoad));
  // A bare `upsert` or `delete` is no column.
  draft.all_deletes = IsDeleteOperation(operation.arguments.empty() ? operation.name : *text);
  if (draft.all_deletes) return absl::OkStatus();
  if (expr::ColumnsIn(operation).empty())
    return RefusedError("__op can be set to 'upsert' or 'delete', but not to " + Quoted(operation.name));
  draft.transform.derive.emplace_back(kOperationColumn, *std::move(text));
  return absl::OkStatus();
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
    if (name.empty()) return RefusedError("a name is empty");
    if (absl::ConsumePrefix(&value, "=")) {
      HEADRACE_RETURN_IF_ERROR(TakeDerivedColumn(name, value, draft));
    } else {
      draft.columns.emplace_back(name);
    }
    if (!value.empty() && value[0] != ',')
      return RefusedError("expected a comma at " + Quoted(value, 40) + "; an expression follows NAME=");
  } while (absl::ConsumePrefix(&value, ","));
  return absl::OkStatus();
}

absl::Status ReadCodec(Value value, Draft& draft) {
  using enum io::Codec;
  io::Codec codec = kNone;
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

absl::Status ReadFormat(Value value, Draft& draft) {
  if (absl::EqualsIgnoreCase(value, "orc")) return RefusedError(Quoted(value) + " is not supported");
  // StarRocks names compressed CSV by its compression.
  for (const Value codec : {"gzip", "bzip2", "lz4", "deflate", "zstd"}) {
    if (absl::EqualsIgnoreCase(value, codec)) return ReadCodec(value, draft);
  }
  if (absl::EqualsIgnoreCase(value, "csv_with_names")) draft.header_rows = 1;
  if (absl::EqualsIgnoreCase(value, "csv_with_names_and_types")) draft.header_rows = 2;
  using enum formats::Format;
  return Choose(value,
                {{"csv", kCsv},
                 {"csv_with_names", kCsv},
                 {"csv_with_names_and_types", kCsv},
                 {"json", kJson},
                 {"parquet", kParquet},
                 {"arrow", kArrow}},
                draft.format);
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

absl::Status ReadZone(Value value, Draft& draft) {
  const std::optional<absl::TimeZone> zone = ZoneNamed(value);
  if (!zone)
    return RefusedError(Quoted(value) +
                        " is neither a zone such as Europe/Berlin nor an offset such as +08:00");
  draft.zone = *zone;
  return absl::OkStatus();
}

absl::Status ReadOnNewColumn(Value value, Draft& draft) {
  using enum OnNewColumn;
  return Choose(value, {{"fail", kFail}, {"ignore", kIgnore}, {"add", kAdd}}, draft.on_new_column.emplace());
}

absl::Status ReadGroupCommit(Value value, Draft& draft) {
  return Choose(value, {{"sync_mode", true}, {"async_mode", true}, {"off_mode", false}}, draft.grouped);
}

absl::Status ReadCondition(Value value, std::string& condition) {
  condition = value;
  return value.empty() ? absl::OkStatus() : expr::Parse(condition, expr::Dialect::kStreamLoad).status();
}

absl::Status ReadMergeType(Value value, Draft& draft) {
  using enum Draft::MergeType;
  if (value.empty()) return absl::OkStatus();
  return Choose(value, {{"APPEND", kAppend}, {"DELETE", kDelete}, {"MERGE", kMerge}}, draft.merge_type);
}

absl::Status ReadUpdateMode(Value value, Draft& draft) {
  if (value.empty()) return absl::OkStatus();
  return Choose(value,
                {{"UPSERT", Update::kWholeRows},
                 {"UPDATE_FIXED_COLUMNS", Update::kFixedColumns},
                 {"UPDATE_FLEXIBLE_COLUMNS", Update::kFlexibleColumns}},
                draft.update);
}

absl::Status ReadSequence(Value value, Draft& draft) {
  const bool quoted = value.size() > 2 && value.starts_with('`') && value.ends_with('`');
  return Read(quoted ? value.substr(1, value.size() - 2) : value, draft.sequence);
}

absl::Status Unsupported(Value value, Value harmless) {
  if (value.empty() || absl::EqualsIgnoreCase(value, harmless)) return absl::OkStatus();
  return RefusedError("this option is not supported");
}

absl::Status RefuseIfSet(Value value, Draft&) { return Unsupported(value, ""); }
absl::Status RefuseIfTrue(Value value, Draft&) { return Unsupported(value, "false"); }

template <auto kField>
absl::Status ReadInto(Value value, Draft& draft) {
  return Read(value, draft.*kField);
}

struct HeaderRule {
  Value name;
  Value other_name;  // Doris's, where it differs.
  absl::Status (*read)(Value, Draft&);
  bool affects_parsing = false;
};

constexpr HeaderRule kHeaderRules[] = {
    {"label", "", [](Value v, Draft& d) { return (d.label = v).empty() ? absl::OkStatus() : CheckLabel(v); }},
    {"format", "", ReadFormat, true},
    {"columns", "", ReadColumns, true},
    {"column_separator", "", [](Value v, Draft& d) { return ParseDelimiterOption(v, d.csv.delimiter); },
     true},
    {"row_delimiter", "line_delimiter",
     [](Value v, Draft& d) { return ParseDelimiterOption(v, d.csv.row_end); }, true},
    {"skip_header", "skip_lines", ReadInto<&Draft::skip_rows>, true},
    {"enclose", "", [](Value v, Draft& d) { return ReadByte(v, d.csv.quote); }, true},
    {"escape", "", [](Value v, Draft& d) { return ReadByte(v, d.csv.escape); }, true},
    {"trim_space", "", [](Value v, Draft& d) { return Read(v, d.csv.padded); }, true},
    // The body itself shows whether its rows are in an array.
    {"strip_outer_array", "", ReadInto<&Draft::unused>},
    {"read_json_by_line", "", ReadInto<&Draft::unused>},
    {"jsonpaths", "", ReadPaths, true},
    {"json_root", "", ReadInto<&Draft::json_root>, true},
    {"envelope", "",
     [](Value v, Draft& d) {
       return Choose(v, {{"debezium", true}, {"none", false}, {"", false}}, d.debezium);
     },
     true},
    {"on_new_column", "", ReadOnNewColumn, true},
    {"create_if_missing", "", ReadInto<&Draft::create_if_missing>},
    {"time_precision", "",
     [](Value v, Draft& d) {
       return Choose(v, {{"truncate", true}, {"exact", false}}, d.truncate_times.emplace());
     },
     true},
    {"compression", "compress_type", ReadCodec},
    {"content-encoding", "", ReadCodec},
    {"max_filter_ratio", "", ReadInto<&Draft::max_filter_ratio>},
    {"strict_mode", "", ReadInto<&Draft::strict>},
    {"timezone", "time_zone", ReadZone, true},
    {"timeout", "", ReadInto<&Draft::timeout>},
    {"prepared_timeout", "", [](Value v, Draft& d) { return Read(v, d.prepared_timeout.emplace()); }},
    {"idle_transaction_timeout", "", ReadInto<&Draft::idle_transaction_timeout>},
    {"enable_merge_commit", "", ReadInto<&Draft::merged>},
    {"merge_commit_async", "", ReadInto<&Draft::async>},
    {"merge_commit_interval_ms", "",
     [](Value v, Draft& d) { return Read(v, d.merge.interval, absl::Milliseconds(1), 3'600'000); }},
    {"group_commit", "", ReadGroupCommit},
    {"merge_condition", "function_column.sequence_col", ReadSequence},
    {"hidden_columns", "", ReadHiddenColumn, true},
    {"where", "", [](Value v, Draft& d) { return ReadCondition(v, d.transform.where); }, true},
    {"merge_type", "", ReadMergeType, true},
    {"delete", "", [](Value v, Draft& d) { return ReadCondition(v, d.delete_condition); }, true},
    {"partial_update", "partial_columns", ReadInto<&Draft::partial>, true},
    {"unique_key_update_mode", "", ReadUpdateMode, true},
    {"upsert", "", ReadInto<&Draft::upsert>, true},
    {"trim_double_quotes", "", ReadInto<&Draft::trims_quotes>, true},
    {"empty_field_as_null", "", ReadInto<&Draft::empty_is_null>, true},
    {"two_phase_commit", "", ReadInto<&Draft::two_phase>},
    {"transaction_type", "",
     [](Value v, Draft& d) { return Choose(v, {{"multi", true}, {"single", false}}, d.many_tables); }},
    {"partitions", "", RefuseIfSet},
    {"temporary_partitions", "", RefuseIfSet},
    {"negative", "", RefuseIfTrue},
};

const HeaderRule* RuleFor(Value name) {
  const HeaderRule* const rule = std::ranges::find_if(
      kHeaderRules, [&](const HeaderRule& known) { return known.name == name || known.other_name == name; });
  return rule == std::end(kHeaderRules) ? nullptr : rule;
}

// Turns merge_type and delete into the operation that they stand for.
absl::Status SettleMergeType(Draft& draft) {
  using enum Draft::MergeType;
  if ((draft.merge_type == kMerge) == draft.delete_condition.empty())
    return RefusedError(R"("merge_type: MERGE" and the header "delete" need each other)");
  if (draft.merge_type == kAppend) return absl::OkStatus();
  if (draft.sets_operation || draft.debezium || !draft.hidden_column.empty() ||
      std::ranges::any_of(draft.columns, NamesOperation)) {
    return RefusedError(R"(the header "merge_type" sets the operation, and so does another header)");
  }

  if (draft.merge_type == kDelete) {
    draft.all_deletes = true;
  } else {
    draft.transform.derive.emplace_back(
        kOperationColumn, absl::StrCat("CASE WHEN (", draft.delete_condition, "\n) THEN '1' ELSE '0' END"));
  }
  return absl::OkStatus();
}

absl::Status SettleUpdate(Draft& draft) {
  const bool rows_name_columns =
      draft.format == formats::Format::kJson && draft.columns.empty() && draft.jsonpaths.empty();
  if (draft.partial && draft.update == Update::kWholeRows) draft.update = Update::kFixedColumns;
  if (draft.update == Update::kFixedColumns && rows_name_columns) draft.update = Update::kFlexibleColumns;
  if (draft.update != Update::kFlexibleColumns || (rows_name_columns && draft.transform.empty()))
    return absl::OkStatus();
  return RefusedError(
      R"(a partial update in which each row has its own columns needs "format: json", and goes )"
      R"(with none of "columns", "jsonpaths", "where" and "delete")");
}

}  // namespace

std::vector<std::string_view> ParsingHeadersOf(const Request& request) {
  std::vector<std::string_view> names;
  for (const auto& [name, value] : request.headers) {
    if (const HeaderRule* const rule = RuleFor(name); rule != nullptr && rule->affects_parsing)
      names.push_back(rule->name);
  }
  return names;
}

absl::StatusOr<LoadOptions> LoadOptions::Parse(const Request& request) {
  Draft draft;
  // Such a request may last from one checkpoint of a stream processor to the next.
  if (request.chunked) draft.timeout = absl::Seconds(kMaxSeconds);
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
  draft.names_first = draft.header_rows > 0;
  if (draft.names_first && draft.skip_rows > draft.header_rows)
    return RefusedError(R"(a format with names skips its own rows; for the header "skip_header", use csv)");
  if (draft.names_first) draft.skip_rows = draft.header_rows;
  HEADRACE_RETURN_IF_ERROR(SettleMergeType(draft));
  HEADRACE_RETURN_IF_ERROR(SettleUpdate(draft));
  if (draft.debezium &&
      (draft.format != formats::Format::kJson || !draft.jsonpaths.empty() || draft.all_deletes ||
       !draft.hidden_column.empty() || std::ranges::any_of(draft.columns, NamesOperation))) {
    return RefusedError(
        R"(the header "envelope" needs "format: json", and goes with neither "jsonpaths" nor another operation)");
  }
  draft.merge.mode = draft.async ? Mode::kAsync : Mode::kSync;
  if (!draft.merged || !draft.grouped) draft.merge.mode = Mode::kOff;
  if (draft.format == formats::Format::kCsv) {
    HEADRACE_RETURN_IF_ERROR(
        Annotate(draft.csv.Check(), "column_separator, row_delimiter, enclose and escape"));
  }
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
  return RefusedError(absl::StrCat(what, " ", kNeedsKeyTable));
}

}  // namespace headrace::http
