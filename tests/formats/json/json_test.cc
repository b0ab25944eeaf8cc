#include <random>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/extension/json.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <gmock/gmock.h>

#include "columnar/conversion.h"
#include "formats/json/decoder.h"
#include "formats/json/splitter.h"
#include "formats/read_files.h"
#include "support/expect.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::formats {
namespace {

using arrow::field;
using Lines = std::vector<std::string>;

// The rows as JSON values between bars, then the bad ones.
Lines Spell(const absl::StatusOr<ParsedRows>& parsed) {
  if (!parsed.ok()) return {MessageOf(parsed.status())};
  Lines lines;
  if (parsed->batch) {
    EXPECT_EQ(parsed->batch->ValidateFull().ToString(), "OK");
  }
  for (int64_t row = 0; parsed->batch && row < parsed->batch->num_rows(); ++row) {
    std::string& line = lines.emplace_back();
    for (const auto& column : parsed->batch->columns())
      AppendJson(*column, row, line += line.empty() ? "" : "|");
  }
  for (const RowFault& bad : parsed->bad_rows) lines.push_back(absl::StrCat(bad.line, ": ", bad.Describe()));
  return lines;
}

struct Reading {
  JsonOptions json;
  TextStyle style;
  BadRowPolicy policy;
  DecodeLimits limits;
};

// For a body that is one batch.
Lines ParseJson(std::string_view body, const arrow::FieldVector& fields, const Reading& how = {}) {
  const auto mapping = std::make_shared<Mapping>(
      Mapping{.schema = arrow::schema(fields), .bad_rows = how.policy, .styles = {how.style}});
  const std::unique_ptr<TextDecoder> decoder = MakeJsonDecoder("", how.json, how.limits);
  decoder->Push(body);
  decoder->Finish();
  Lines lines;
  while (!decoder->exhausted()) {
    const auto block = decoder->Next(mapping);
    if (!block.ok()) return {MessageOf(block.status())};
    if (*block) lines = Spell((*block)->Next());
  }
  return lines;
}

arrow::FieldVector IdAndName() { return {field("id", arrow::int64()), field("name", arrow::utf8())}; }

TEST(JsonRows, ReadsLinesConcatenatedObjectsAndArraysAlike) {
  for (const char* body :
       {"{\"id\":1,\"name\":\"a\\n\\u00e9\"}\r\n\r\n{\"ID\":\"2\"}",
        "\xef\xbb\xbf{\"n\\u0061me\" : \"a\\né\" , \"id\" : 1 } {\"id\":2,\"name\":null}\n",
        "[\n {\n  \"id\": 1,\n  \"name\": \"a\\né\"\n },\n {\"id\": 2}\n]\n[]"}) {
    EXPECT_EQ(ParseJson(body, IdAndName()), (Lines{"1|\"a\\né\"", "2|null"})) << body;
  }
  EXPECT_EQ(ParseJson(" ", IdAndName()), Lines{});
}

TEST(JsonRows, FillsNestedTypesAndKeepsEveryDigit) {
  const arrow::FieldVector fields = {
      field("l", arrow::list(arrow::struct_({field("x", arrow::int8()), field("d", arrow::date32())}))),
      field("m", arrow::map(arrow::int32(), arrow::utf8())), field("j", arrow::extension::json()),
      field("n", arrow::decimal128(38, 2))};
  EXPECT_EQ(
      ParseJson(R"({"l":[{"x":1},null,{"d":"2026-01-02"}],"m":{"1":[1, 2]},"j":{ "a": "b c" }}
{"l":[{"x":1},{"x":300}]}
{"l":[],"j":"s","n":123456789012345678901234567890.12}
{"l":{"x":1}})",
                fields),
      (Lines{R"([{"x":1,"d":null},null,{"x":null,"d":"2026-01-02"}]|{"1":"[1,2]"}|{"a":"b c"}|null)",
             R"([]|null|"s"|123456789012345678901234567890.12)", R"(2: column "l.x": "300" is not a TINYINT)",
             R"(4: column "l": "{"x":1}" is not a STRUCT(x TINYINT, d DATE)[])"}));
}

TEST(JsonRows, GoesOnPastEachBadLineAndLosesNoGoodOne) {
  for (const char* bad : {R"({"id":)",
                          R"({"id":1,)",
                          R"({"name":"cut)",
                          R"({"id":1},"name":"x"})",
                          R"({"id":01})",
                          R"({"id":1,})",
                          R"({"id":1 "name":"x"})",
                          R"({"name":tru})",
                          R"({"name":"\x"})",
                          R"({"name":[1,]})",
                          R"({"name":[1}})",
                          R"({"id":1,"id":2})",
                          R"({"other":1})",
                          R"({"id":1.5})",
                          R"({"id":})",
                          R"({"name":"a"b})",
                          "{\"name\":\"\xff\"}",
                          "{\"name\":\"\t\"}",
                          R"({"name":"a":"b"})",
                          R"({"name":"a" : {}})",
                          "{\"id\":2\v}",
                          "{1:2}",
                          "12",
                          "junk"}) {
    const Lines lines =
        ParseJson(absl::StrCat("{\"id\":1}\n", bad, "\n{\"id\":3}\n{\"id\":4}\n"), IdAndName());
    EXPECT_THAT(lines, testing::ElementsAre("1|null", "3|null", "4|null", testing::StartsWith("2: "))) << bad;
  }
  EXPECT_EQ(ParseJson("{\"id\":\"x\"}\n{\"id\":\n", IdAndName(), {.policy = {.max_bad_rows = 0}}),
            Lines{"1: column \"id\": \"x\" is not a BIGINT"});
}

// A tab after the brace keeps a row from the shortcut for flat rows.
TEST(JsonRows, ReadsFlatRowsAsItReadsOthersWhateverIsWrongWithThem) {
  const arrow::FieldVector fields = {field("id", arrow::int64()), field("a long name", arrow::utf8()),
                                     field("x", arrow::float64()), field("j", arrow::extension::json())};
  const std::string rows[] = {R"("id":-12,"a long name":"plain text","x":1.5e3,"j":true})",
                              R"("id": null, "a long name": "é\"\u00e9\\", "x": "2", "j": "s"})"};
  const std::string_view bytes = "\"\\,:{}[] \t0-.etn\x01\x7f\xc3\xff";
  const auto good_rows = [&](const std::string& body) {
    Lines lines = ParseJson(body, fields);
    std::erase_if(lines,
                  [](std::string_view line) { return line.starts_with("1: ") || line.starts_with("line"); });
    return lines;
  };
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string row = rows[round % 2];
    row.replace(random() % row.size(), random() % 3, random() % 2, bytes[random() % bytes.size()]);
    const Lines flat = good_rows("{" + row + "\n");
    ASSERT_EQ(flat, good_rows("{\t" + row + "\n")) << row;
    accepted += flat.empty() ? 0 : 1;
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(1000), testing::Lt(4000)));
}

TEST(JsonRows, RefusesWhatHidesTheNextRow) {
  const auto error = [](std::string_view body) {
    return ParseJson(body, IdAndName(), {.limits = {.row_bytes = 100}}).at(0);
  };
  EXPECT_EQ(error("[{\"id\":1},\n{\"id\":2}"), "line 2: the array is never closed; is the text cut short?");
  EXPECT_EQ(error("[{} {}]"), "line 1: a comma or the end of the array should come before \"{\"");
  EXPECT_EQ(error("{}\n{\"name\":" + std::string(64, '[')),
            "line 2: the row is nested deeper than the limit of 64");
  EXPECT_EQ(error("{\"name\":\"" + std::string(200, 'x')),
            "line 1: the row is longer than the limit of 100 bytes");
  EXPECT_THAT(error("{\n \"name\": \"a,\n \"b\":\n {}\n}"), testing::HasSubstr("never closed"));
}

TEST(JsonRows, FollowsPathsAndARoot) {
  const Reading options{{.paths = {*ParseJsonPath("$.a.b[1]"), *ParseJsonPath("$[\"é.x\"]")},
                         .root = *ParseJsonPath("$.data")}};
  EXPECT_EQ(ParseJson(R"({"n":2,"data":[{"\u00e9.x":"p\"q","a":{"b":[0,7]}},
{"a":3,"é.x":{"k":1}},{"a":{"b":[0,"x"]}}]} {"data":{"a":{"b":[1,2]}}} {})",
                      IdAndName(), options),
            (Lines{R"(7|"p\"q")", R"(null|"{\"k\":1}")", "2|null", R"(2: column "id": "x" is not a BIGINT)",
                   R"(2: the row "{}" has no object or array at the JSON root)"}));
  EXPECT_ERROR(ParseJsonPath("$.a[*]"), "not a JSON path");
}

TEST(JsonRows, FailAtAForbiddenKeyOfTheRowItself) {
  Reading how{{.unknown_columns = JsonOptions::Unknown::kSkipped,
               .unknown_fields = JsonOptions::Unknown::kSkipped,
               .forbidden_keys = {"__op"},
               .why_forbidden = "is forbidden"}};
  for (const bool by_paths : {false, true}) {
    if (by_paths) how.json.paths = {*ParseJsonPath("id"), std::nullopt};
    EXPECT_EQ(ParseJson(R"({"x":{"__op":1},"__op":null,"id":1})", IdAndName(), how), Lines{"1|null"});
    EXPECT_EQ(ParseJson("{}\n{\"x\":[1],\"__OP\":1}", IdAndName(), how),
              Lines{"line 2: the key \"__op\" is forbidden"});
  }
}

TEST(JsonRows, CanBeLenientAndUsesDefaultsAndAZone) {
  const arrow::FieldVector fields = {
      field("id", arrow::int32(), false), field("at", arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")),
      field("n", arrow::int32(), true, arrow::key_value_metadata({kDefaultKey}, {"5"}))};
  const Reading options{.json = {.unknown_columns = JsonOptions::Unknown::kSkipped,
                                 .unknown_fields = JsonOptions::Unknown::kSkipped},
                        .style = {.zone = absl::FixedTimeZone(3600)},
                        .policy = {.strict = false}};
  EXPECT_EQ(
      ParseJson(R"({"id":1,"at":"2026-01-01 01:00:00","x":[{}]} {"id":2,"at":"soon","n":[]} {"id":"x"})",
                fields, options),
      (Lines{"1|\"2026-01-01 00:00:00+00\"|5", "2|null|null", "1: column \"id\": \"x\" is not an INTEGER"}));
}

TEST(JsonSplitter, FindsTheSameRowsWhereverTheBytesAreCut) {
  const std::string body =
      absl::StrCat(R"({"a":")", std::string(55, 'x'), R"(\\\"}\\"})", "\n{\"cut\":\n{}\n",
                   R"([{"b":[{},"]"]}, 1,"s" ] {"c":{}} x)", "\n{}");
  const auto split = [&](size_t piece) {
    JsonSplitter splitter(1000);
    Lines rows;
    for (size_t at = 0; at < body.size(); at += piece) {
      splitter.Push(body.substr(at, piece));
      const JsonText text = *splitter.Take(at + piece >= body.size());
      for (const JsonText::Row& row : text.rows) rows.push_back(absl::StrCat(row.line, text.Text(row)));
    }
    return rows;
  };
  const Lines whole = split(body.size());
  EXPECT_EQ(whole.size(), 8);
  for (size_t piece = 1; piece < body.size(); ++piece) ASSERT_EQ(split(piece), whole) << piece;
}

class JsonFiles : public FilesTest {
 protected:
  // The columns, then the rows.
  Lines Read(std::string_view text, const ReadOptions& options = {}) const {
    const absl::StatusOr<Content> content = ReadFiles({Write("data", text)}, options);
    if (!content.ok()) return {MessageOf(content.status())};
    Lines lines = content->json();
    lines.insert(lines.begin(), SqlTypeName(*arrow::struct_(content->schema->fields())));
    return lines;
  }
};

TEST_F(JsonFiles, GetTypesThatLoseNothing) {
  EXPECT_EQ(
      Read(R"({"n":1,"big":18446744073709551616,"code":"007","day":"24.12.2025","mixed":1,"e":{}}
{"mixed":"1","n":1.5,"o":{"l":[1,null],"t":"2026-01-01T00:00:00Z"},"N2":0.12345678901234567890,"none":null})"),
      (Lines{
          "STRUCT(n DOUBLE, big DECIMAL(38,0), code VARCHAR, day DATE, mixed JSON, e JSON, "
          "o STRUCT(l BIGINT[], t TIMESTAMPTZ), N2 JSON, none VARCHAR)",
          R"(1.0|18446744073709551616|"007"|"2025-12-24"|1|{}|null|null|null)",
          R"(1.5|null|null|null|"1"|null|{"l":[1,null],"t":"2026-01-01 00:00:00+00"}|0.12345678901234567890|null)"}));
  EXPECT_THAT(Read(R"({"o":{"d":"03/04/2025"}})")[0],
              testing::HasSubstr(R"(line 1, column "o.d": "03/04/2025" may have)"));
  EXPECT_THAT(Read("[1,2]")[0], testing::HasSubstr("line 1: the row \"1\" is not a JSON object"));
}

TEST_F(JsonFiles, TakeLateKeysAndTypesInTheOrderOfTheRows) {
  std::string text;
  for (int i = 0; i < 30'000; ++i)
    absl::StrAppend(&text, R"({"n":)", i, R"(,"ids":{"k)", i < 29'000 ? 0 : i, R"(":1},"s":null})", "\n");
  text += R"({"z":true,"s":2})" + std::string(5000, '\n') + R"({"a":[],"n":0.5})";
  for (const size_t block_bytes : {3000, 1 << 19}) {
    const Lines lines = Read(text, {.block_bytes = block_bytes});
    ASSERT_EQ(lines.size(), 30'003);
    EXPECT_EQ(lines[0], "STRUCT(n DOUBLE, ids JSON, s BIGINT, z BOOLEAN, a VARCHAR[])");
    EXPECT_EQ(lines[30'000], R"(29999.0|{"k29999":1}|null|null|null)");
  }
}

TEST(TextRows, LeaveOutBadRowsOrMakeTheirValuesNull) {
  const std::string text = "1x[1,2][1,\"y\"]" + std::string(kTextPadding, '\0');
  const TextField numbers[] = {{0, 1, 0}, {1, 1, 0}, {0, 1, 0}};
  const TextField lists[] = {{2, 5, 0}, {0, 0, 0}, {7, 7, 0}};
  const TextColumn columns[] = {{text.data(), numbers}, {text.data(), lists}};
  const auto schema = arrow::schema({field("n", arrow::int8()), field("l", arrow::list(arrow::int8()))});
  EXPECT_EQ(Spell(ParseRows(columns, schema)), (Lines{"1|[1,2]", "0: column \"n\": \"x\" is not a TINYINT",
                                                      "0: column \"l\": \"[1,\"y\"]\" is not a TINYINT[]"}));
  EXPECT_EQ(Spell(ParseRows(columns, schema, {.strict = false})), (Lines{"1|[1,2]", "null|null", "1|null"}));
}

}  // namespace
}  // namespace headrace::formats
