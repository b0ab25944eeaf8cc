// A small body, read in one call, against the same body streamed in pieces and read as a file.
#include <random>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <arrow/type.h>

#include "formats/read_files.h"
#include "http/read_body.h"
#include "support/expect.h"

namespace headrace::http {
namespace {

using formats::CsvSyntax;
using formats::Rows;
using formats::RowsOf;

class HttpRows : public formats::FilesTest {
 protected:
  size_t Below(size_t count) { return random_() % count; }

  std::string RandomText() {
    constexpr std::string_view kPieces[] = {"a", "\xc3\xa9", " ",  ",",   "\"", "\n", "\r\n",
                                            "|", "#",        "\\", "\\N", "\t", "7"};
    std::string text;
    for (size_t count = Below(6); count > 0; --count) text += kPieces[Below(std::size(kPieces))];
    return text;
  }

  // A field that stands for `text`.
  std::string Spell(const std::string& text, const CsvSyntax& dialect) {
    const bool plain = text.find_first_of(",\"\r\n|#\\\t ") == std::string::npos;
    if (plain && Below(2) == 0) return text;
    if (!dialect.escape) return '"' + absl::StrReplaceAll(text, {{"\"", "\"\""}}) + '"';
    return '"' + absl::StrReplaceAll(text, {{"\"", "\\\""}, {"\\", "\\\\"}}) + '"';
  }

  // Returns a body of random rows, and adds them to `rows`.
  std::string RandomBody(const CsvSyntax& dialect, Rows& rows) {
    std::string body;
    const std::string row_end = dialect.row_end == "\n" && Below(2) == 0 ? "\r\n" : dialect.row_end;
    const std::string padding = dialect.padded ? "  " : "";
    for (size_t count = 1 + Below(12); count > 0; --count) {
      std::vector<std::string> values = {absl::StrCat(static_cast<int64_t>(random_())), RandomText(),
                                         absl::StrCat(Below(1000), ".5"),
                                         absl::StrCat("2026-0", 1 + Below(9), "-1", Below(10)), RandomText()};
      std::vector<std::string> fields;
      for (std::string& value : values) {
        const bool null = Below(8) == 0;
        fields.push_back(absl::StrCat(padding, null ? "\\N" : Spell(value, dialect), padding));
        if (null) value = formats::kNull;
      }
      absl::StrAppend(&body, absl::StrJoin(fields, dialect.delimiter),
                      count > 1 || Below(2) == 0 ? row_end : "");
      rows.push_back(std::move(values));
    }
    return body;
  }

  void ExpectRowsHoweverCut(const std::string& body, const LoadOptions& options, const Rows& rows) {
    ASSERT_OK_AND_ASSIGN(const BodyContent light, ReadInPieces(body, options, *columns_, body.size()));
    ASSERT_EQ(light.batches.size(), 1) << body;
    ASSERT_EQ(RowsOf(light.batches), rows) << body;
    for (const size_t piece : {size_t{1}, 2 + Below(60)}) {
      ASSERT_OK_AND_ASSIGN(const BodyContent streamed,
                           ReadInPieces(body, options, *columns_, piece, {.batch_rows = 1 + Below(3)}));
      ASSERT_EQ(RowsOf(streamed.batches), rows) << body;
    }
  }

  void ExpectRowsInAFile(const std::string& body, const CsvSyntax& syntax, const Rows& rows) {
    const formats::ReadOptions file{.format = formats::Format::kCsv,
                                    .columns = columns_->field_names(),
                                    .csv = {.syntax = syntax, .header = false, .nulls = {"\\N"}},
                                    .block_bytes = 1 + Below(200),
                                    .table = columns_};
    ASSERT_OK_AND_ASSIGN(const formats::Content content, ReadCsv(body, file, 1));
    ASSERT_EQ(content.rows(), rows) << body;
  }

  const std::shared_ptr<arrow::Schema> columns_ =  // NOLINT(readability-identifier-naming)
      arrow::schema({arrow::field("id", arrow::int64()), arrow::field("a", arrow::utf8()),
                     arrow::field("x", arrow::float64()), arrow::field("day", arrow::date32()),
                     arrow::field("b", arrow::utf8())});

 private:
  std::mt19937_64 random_{5};  // NOLINT(bugprone-random-generator-seed)
};

TEST_F(HttpRows, TheLightPathTheStreamingPathAndTheFileReaderAgree) {
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    const char separator = ",\t|"[round % 3];
    const LoadOptions options{.csv = {.delimiter = {separator}, .row_end = "\n", .quote = '"'}};
    Rows rows;
    const std::string body = RandomBody(options.csv, rows);
    ExpectRowsHoweverCut(body, options, rows);
    ExpectRowsInAFile(body, options.csv, rows);
  }
}

TEST_F(HttpRows, EveryDialectGivesBackTheRowsThatWereWrittenInIt) {
  const CsvSyntax dialects[] = {
      {.delimiter = "||", .row_end = "##", .quote = '"'},
      {.delimiter = "|", .row_end = "|\n", .quote = '"', .escape = '\\'},
      {.delimiter = ",", .row_end = "\n", .quote = '"', .escape = '\\', .padded = true},
      {.delimiter = "#,#", .row_end = "\r\n", .quote = '"', .padded = true},
  };
  for (int round = 0; round < 400 && !HasFailure(); ++round) {
    const LoadOptions options{.csv = dialects[round % std::size(dialects)]};
    Rows rows;
    const std::string body = RandomBody(options.csv, rows);
    ExpectRowsHoweverCut(body, options, rows);
    ExpectRowsInAFile(body, options.csv, rows);
  }
}

TEST_F(HttpRows, ARowOfJustTheLimitLoadsHoweverItIsCut) {
  const LoadOptions options{.columns = {"a"}, .csv = {.row_end = "###"}};
  for (size_t piece = 1; piece < 20; ++piece) {
    EXPECT_OK(ReadInPieces("12345678###x", options, *columns_, piece, {.row_bytes = 8}));
    EXPECT_ERROR(ReadInPieces("x###123456789###", options, *columns_, piece, {.row_bytes = 8}),
                 "row 2: the row is longer than the limit of 8 bytes");
  }
}

TEST_F(HttpRows, KeepTheMeaningThatStreamLoadGivesThem) {
  LoadOptions options{.columns = {"a", "b"}, .skip_rows = 2};
  options.csv.quote = '"';
  const std::string body = "\"skipped\n\"x\n\n \t\na\rb\tc\r\n\n\"two\nlines\"\n\\N\td\r";
  for (size_t piece = 1; piece <= body.size(); ++piece) {
    ASSERT_OK_AND_ASSIGN(const BodyContent content, ReadInPieces(body, options, *columns_, piece));
    EXPECT_EQ(RowsOf(content.batches), (Rows{{" ", ""}, {"a\rb", "c"}, {formats::kNull, "d\r"}}));
    EXPECT_EQ(content.faults,
              std::vector<std::string>{"6: the row has 1 field, not 2 (column_separator is \"\\t\")"});
  }
}

TEST_F(HttpRows, JsonIsCutIntoBatchesOfBoundedSize) {
  const std::string body = R"([{"id": 1}, {}, {"id": "x"}, {"a": "\n"}, {"id": 5}])";
  const LoadOptions options{.format = formats::Format::kJson, .columns = {"id", "a"}};
  ASSERT_OK_AND_ASSIGN(const BodyContent content,
                       ReadInPieces(body, options, *columns_, body.size(), {.batch_cells = 4}));
  EXPECT_EQ(content.batches.size(), 3);
  EXPECT_EQ(content.faults.size(), 1);
  const char* const null = formats::kNull;
  EXPECT_EQ(RowsOf(content.batches), (Rows{{"1", null}, {null, null}, {null, "\n"}, {"5", null}}));

  const LoadOptions rooted{.format = formats::Format::kJson, .columns = {"id", "a"}, .json_root = "$.r"};
  ASSERT_OK_AND_ASSIGN(const BodyContent inner,
                       ReadInPieces("{\"r\":" + body + "}", rooted, *columns_, 9, {.batch_cells = 4}));
  EXPECT_EQ(inner.batches.size(), 3);
  EXPECT_EQ(RowsOf(inner.batches), RowsOf(content.batches));
}

}  // namespace
}  // namespace headrace::http
