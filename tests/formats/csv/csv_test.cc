#include <charconv>
#include <random>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "formats/read_files.h"
#include "support/expect.h"
#include "types/text_numbers.h"
#include "types/text_times.h"

namespace headrace::formats {
namespace {

using arrow::TimeUnit;

class Csv : public FilesTest {
 protected:
  Rows RowsIn(std::string_view text, const ReadOptions& options = {}) const {
    const absl::StatusOr<Content> content = ReadCsv(text, options);
    return content.ok() ? content->rows() : Rows{{MessageOf(content.status())}};
  }

  // The type of a new column that holds these lines.
  std::string TypeOf(const std::string& lines) const {
    const absl::StatusOr<Content> content = ReadCsv("v\n" + lines + "\n");
    return content.ok() ? content->schema->field(0)->type()->ToString() : MessageOf(content.status());
  }

  // The value as a column of this type holds it, or "refused".
  std::string As(const std::shared_ptr<arrow::DataType>& type, const std::string& value) const {
    const auto content = ReadCsv("v\n" + value + "\n", {.table = arrow::schema({arrow::field("v", type)})});
    if (content.ok()) return content->rows().at(0).at(0);
    EXPECT_ERROR(content, "line 2, column \"v\": \"" + value + "\" is not a");
    return "refused";
  }
};

ReadOptions TextTable(int columns) {
  arrow::FieldVector fields;
  for (int i = 0; i < columns; ++i) fields.push_back(arrow::field(absl::StrCat("c", i), arrow::utf8()));
  return {.table = arrow::schema(fields)};
}

struct Sample {
  std::string text;
  Rows rows;
};

Sample RandomCsv(std::mt19937& random, int columns, char delimiter) {
  const std::string pieces[] = {"a", "bc", "\"",   "\"\"", ",",
                                ";", "\t", "\n",   "\r\n", "\r",
                                " ", "é",  "日本", "😀",   std::string(70, 'x')};
  const std::string line_end = std::array{"\n", "\r\n", "\r"}[random() % 3];
  Sample sample;
  for (int i = 0; i < columns; ++i) sample.text += absl::StrCat(std::string(i > 0, delimiter), "c", i);
  for (size_t row = 0, rows = random() % 40; row < rows; ++row) {
    sample.text += line_end;
    if (columns > 1 && random() % 10 == 0) sample.text += line_end;
    sample.rows.emplace_back();
    const size_t start = sample.text.size();
    for (int i = 0; i < columns; ++i) {
      std::string value;
      for (size_t count = random() % 5; count > 0; --count) value += pieces[random() % std::size(pieces)];
      const bool quote = random() % 4 == 0 || value.starts_with('"') ||
                         value.find_first_of(std::string("\r\n") + delimiter) != std::string::npos;
      sample.text.append(i > 0, delimiter);
      sample.text += quote ? '"' + absl::StrReplaceAll(value, {{"\"", "\"\""}}) + '"' : value;
      sample.rows.back().push_back(value.empty() && !quote ? kNull : value);
    }
    if (columns > 1 &&
        sample.text.find_first_not_of(std::string(" \t") + delimiter, start) == std::string::npos) {
      sample.rows.pop_back();
    }
  }
  if (random() % 2 == 0 || sample.text.ends_with(line_end)) sample.text += line_end;
  return sample;
}

TEST_F(Csv, GivesTheSameRowsForEveryBlockSizeAndThreadCount) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    const int columns = 1 + random() % 4;
    ReadOptions options = TextTable(columns);
    options.csv.syntax.delimiter = ",;\t"[random() % 3];
    options.csv.header = true;
    options.csv.quote_is_given = true;
    const Sample sample = RandomCsv(random, columns, options.csv.syntax.delimiter[0]);
    for (const size_t block_bytes : {1U, 7U, 63U, 64U, 65U, 1 + seed, 100 + 3 * seed, 1U << 16}) {
      options.block_bytes = block_bytes;
      ASSERT_OK_AND_ASSIGN(const Content content, ReadCsv(sample.text, options, 1 + random() % 4));
      ASSERT_EQ(content.rows(), sample.rows) << "seed " << seed << ", blocks of " << block_bytes;
    }
  }
}

// Writes a text with the dialect of `csv`, as a database's dump or a report has it.
Sample RandomDump(std::mt19937& random, const CsvOptions& csv) {
  const std::string pieces[] = {"a", "#", "\"", "\\", "\n", "\t", "é", "~|", std::string(70, 'x')};
  const std::string line_end = random() % 2 == 0 ? "\n" : "\r\n";
  const std::string& delimiter = csv.syntax.delimiter;
  const std::string header = "c0" + delimiter + "c1" + line_end;
  const std::string comment = csv.syntax.comment ? "# an \"open quote" + line_end : "";
  const auto written = [&](std::string value) {
    if (csv.syntax.escape) value = absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"\n", "\\n"}, {"\t", "\\t"}});
    return csv.syntax.quote ? '"' + absl::StrReplaceAll(value, {{"\"", "\"\""}}) + '"' : value;
  };

  Sample sample{comment + header};
  for (uint64_t i = 0; i < csv.skip_after_header; ++i) sample.text += "-----" + line_end;
  for (size_t row = 0, rows = 1 + random() % 40; row < rows; ++row) {
    std::string value = "v";
    for (size_t count = random() % 5; count > 0; --count) value += pieces[random() % std::size(pieces)];
    const bool is_null = random() % 5 == 0;
    absl::StrAppend(&sample.text, row, delimiter, is_null ? csv.nulls[random() % 2] : written(value),
                    line_end, std::array{header, comment, std::string()}[std::min<size_t>(random() % 10, 2)]);
    sample.rows.push_back({absl::StrCat(row), is_null ? kNull : value});
  }
  if (csv.skip_footer > 0) sample.text += line_end + "(some rows)" + line_end + line_end;
  return sample;
}

TEST_F(Csv, TheOptionsOfDumpsAndReportsWorkInAnyCombination) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    ReadOptions options = TextTable(2);
    CsvOptions& csv = options.csv;
    csv = {.header = true,
           .quote_is_given = true,
           .skip_after_header = random() % 3,
           .skip_footer = random() % 2,
           .nulls = {"nil", "0000-00-00"}};
    csv.syntax.delimiter = std::array{"\t", "\x01", "<|>"}[random() % 3];
    if (random() % 2 == 0) csv.syntax.comment = '#';
    if (random() % 2 == 0) {
      csv.syntax.escape = '\\';
      csv.syntax.control_escapes = true;
      if (random() % 2 == 0) csv.syntax.quote.reset();
    }
    Sample sample = RandomDump(random, csv);
    if (random() % 2 == 0) {
      options.encoding = "cp850";
      sample.text = absl::StrReplaceAll(sample.text, {{"é", "\x82"}});
    }
    for (const size_t block_bytes : {1U, 7U, 64U, 1 + seed, 1U << 16}) {
      options.block_bytes = block_bytes;
      ASSERT_EQ(RowsIn(sample.text, options), sample.rows)
          << "seed " << seed << ", blocks of " << block_bytes;
    }
  }
}

TEST_F(Csv, GivesTheSameResultForDamagedTextWhateverTheBlockSize) {
  int refused = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string text = RandomCsv(random, 3, ',').text;
    for (int i = 0; i < 2; ++i) text[random() % text.size()] = "\",\n\r\xff"[random() % 5];
    ReadOptions options = TextTable(3);
    options.csv.syntax.delimiter = ",";
    const Rows whole = RowsIn(text, options);
    options.block_bytes = 1 + random() % 200;
    ASSERT_EQ(RowsIn(text, options), whole) << "seed " << seed;
    refused += whole.size() == 1 && whole[0].size() == 1;
  }
  EXPECT_GT(refused, 100);
}

// An escape that never occurs changes nothing but the scanner, from that of words to that of bytes.
TEST_F(Csv, BothScannersGiveTheSameResultForDamagedText) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string text = RandomCsv(random, 3, ',').text;
    if (seed % 3 == 0) text = absl::StrReplaceAll(text, {{",", " , "}});
    for (unsigned i = 0; i < seed % 4; ++i) text[random() % text.size()] = "\",\n\r "[random() % 5];
    ReadOptions options = TextTable(3);
    options.csv.syntax = {.row_end = seed % 5 == 0 ? "\n" : ""};
    options.max_bad_rows = seed % 2 * 100;
    const Rows by_words = RowsIn(text, options);
    options.csv.syntax.escape = '~';
    options.block_bytes = 1 + random() % 200;
    ASSERT_EQ(RowsIn(text, options), by_words) << "seed " << seed;
  }
}

TEST_F(Csv, TakesDelimitersOfSeveralBytesAndOtherQuotesAndEscapes) {
  const auto in = [&](std::string_view text, const CsvSyntax& syntax) {
    return RowsIn(text, {.csv = {.syntax = syntax}});
  };
  EXPECT_EQ(in("a||b\r\n1||x|y\r\n|| \r\n2||\"||\"", {.delimiter = "||"}), (Rows{{"1", "x|y"}, {"2", "||"}}));
  EXPECT_EQ(in("a¦b\n1¦é\n", {.delimiter = "¦"}), (Rows{{"1", "é"}}));
  EXPECT_EQ(in("##a;b##1;x\ny##2;z##", {.delimiter = "", .row_end = "##"}),
            (Rows{{"1", "x\ny"}, {"2", "z"}}));
  EXPECT_EQ(in("a|b|\n1|x|\n2||\n", {.delimiter = "|", .row_end = "|\n"}), (Rows{{"1", "x"}, {"2", kNull}}));
  EXPECT_EQ(in("a,b\n1,x\\,y\\\nz\\w\n2,\\\\N\n3,\\N\n", {.escape = '\\'}),
            (Rows{{"1", "x,y\nz\\w"}, {"2", "\\N"}, {"3", kNull}}));
  EXPECT_EQ(in("a,b\n1,'x,''y'\n2,\"z\n", {.quote = '\''}), (Rows{{"1", "x,'y"}, {"2", "\"z"}}));
  EXPECT_EQ(in("a,b\n1,\"x\n2,y\"\n", {.quote = std::nullopt}), (Rows{{"1", "\"x"}, {"2", "y\""}}));
  EXPECT_ERROR(ReadCsv("title##a,b##1,2##3##", {.csv = {.syntax = {.row_end = "##"}, .skip = 1}}),
               "line 4: the row has 1 field, not 2");
}

TEST_F(Csv, KeepsAnEmptyStringApartFromNull) {
  EXPECT_EQ(RowsIn("a,b\r\n\"\",\r\n,\"say \"\"hi\"\"\"\r\n"), (Rows{{"", kNull}, {kNull, "say \"hi\""}}));
  EXPECT_EQ(RowsIn("a,b\nNA,NA\n\"NA\",\n,3\n", {.csv = {.nulls = {"NA"}}}),
            (Rows{{kNull, kNull}, {"NA", kNull}, {"", "3"}}));
}

TEST_F(Csv, PassesAByteOrderMarkAndBlankLines) {
  ASSERT_OK_AND_ASSIGN(const Content content, ReadCsv("\xef\xbb\xbf\r\n\"a\", b \r\n\r\n1,x\r\n  \r\n2,y"));
  EXPECT_EQ(content.columns(), "a int64, b string");
  EXPECT_EQ(content.rows(), (Rows{{"1", "x"}, {"2", "y"}}));
}

TEST_F(Csv, NamesTheFirstBadValueWhateverTheThreadCount) {
  std::string text = "note,n,day\n";
  for (int i = 0; i < 3000; ++i) {
    absl::StrAppend(&text, "\"two\r\n\"\"lines\"\"\",", i > 1000 ? "x" : "1", ",2026-02-",
                    i >= 1000 ? 30 : 28, "\n");
  }
  ReadOptions options{
      .table = arrow::schema({arrow::field("DAY", arrow::date32()), arrow::field("n", arrow::int32()),
                              arrow::field("note", arrow::utf8())})};
  for (const int threads : {1, 2, 8}) {
    for (const size_t block_bytes : {40, 1000, 1 << 20}) {
      options.block_bytes = block_bytes;
      EXPECT_ERROR(ReadCsv(text, options, threads),
                   "in.csv line 2003, column \"DAY\": \"2026-02-30\" is not a DATE");
    }
  }
}

TEST_F(Csv, RefusesMalformedRowsByLine) {
  EXPECT_ERROR(ReadCsv("a,b\n1,2\n3\n"), "line 3: the row has 1 field, not 2");
  EXPECT_ERROR(ReadCsv("a,b\n1,2\n3,4,5,6\n"), "line 3: the row has 4 fields, not 2");
  EXPECT_ERROR(ReadCsv("a,b\n1,\"x\n2,y\n"),
               "line 2, column \"b\": the quote before \"x\\n2,y\\n\" is never");
  EXPECT_ERROR(ReadCsv("a,b\n1,\"x\"y\n"),
               "line 2, column \"b\": \"\"x\"y\" goes on after its closing quote");
  EXPECT_ERROR(ReadCsv("a,b\n1,é\n2,caf\xe9\n3\n"), "line 3, column \"b\": \"caf\\xe9\" is not UTF-8");
  EXPECT_ERROR(ReadCsv("\"a,b\n1,2\n"), "line 1: a quote in the header is never closed");
  EXPECT_ERROR(ReadCsv("a\n1\n\n", {.table = arrow::schema({arrow::field("a", arrow::int8(), false)})}),
               "line 3, column \"a\": \"\" is NULL, but the column is NOT NULL");
}

TEST_F(Csv, LeavesOutBadRowsInOrderUpToTheLimit) {
  const std::string text = "n,s\n1,é\nx,\"a \"\"b\"\"\nc\"\n2\n3,\"a\"b\n4,\xff\n5,ok\n6,a,b";
  ReadOptions options{
      .table = arrow::schema({arrow::field("n", arrow::int8()), arrow::field("s", arrow::utf8())})};
  for (const size_t block_bytes : {1, 20, 1000}) {
    options.block_bytes = block_bytes;
    options.max_bad_rows = 5;
    ASSERT_OK_AND_ASSIGN(const Content content, ReadCsv(text, options, 4));
    EXPECT_EQ(content.rows(), (Rows{{"1", "é"}, {"5", "ok"}}));
    Rows bad;
    for (const BadRow& row : content.rejected) bad.push_back({absl::StrCat(row.line), row.column, row.text});
    EXPECT_EQ(bad, (Rows{{"3", "n", "x,\"a \"\"b\"\"\nc\""},
                         {"5", "", "2"},
                         {"6", "s", "3,\"a\"b"},
                         {"7", "s", "4,\xff"},
                         {"9", "", "6,a,b"}}));
    options.max_bad_rows = 1;
    EXPECT_ERROR(ReadCsv(text, options, 4),
                 "line 5: the row has 1 field, not 2 (the delimiter is \",\"); that is more bad rows than "
                 "the limit of 1");
    options.max_bad_rows = 100;
    for (const char* swallowing : {"n,s\n1,\"a\n2,b\n", "n,s\n1,\"a\n2,b\n3,\"c\"\n4,d\n"}) {
      EXPECT_ERROR(ReadCsv(swallowing, options), "it may hide other rows");
    }
  }
}

TEST_F(Csv, RefusesWhatIsPastItsLimits) {
  EXPECT_ERROR(ReadCsv("a,b\n1,2\n3,\"" + std::string(DecodeLimits().row_bytes, 'x')),
               "line 3: the row is longer than the limit of 16 MiB; is a quote never closed?");
  EXPECT_ERROR(ReadCsv(std::string(kMaxColumns, ',') + "x\n"), "more columns than the limit of 10000");
}

TEST_F(Csv, PicksTheDelimiterOnlyWhenItIsPlain) {
  const Rows rows = {{"1", "x,y"}};
  EXPECT_EQ(RowsIn("a;b\n1;x,y\n"), rows);
  EXPECT_EQ(RowsIn("a\tb\n1\tx,y\n"), rows);
  EXPECT_EQ(RowsIn("\"a\"|\"b,c\"\n1|x,y\n"), rows);
  EXPECT_EQ(RowsIn("a;b, in words\n1;x\n"), (Rows{{"1", "x"}}));
  EXPECT_EQ(RowsIn("1,5;2,5\n3,5;4,5\n"), (Rows{{"1.5", "2.5"}, {"3.5", "4.5"}}));
  EXPECT_ERROR(ReadCsv("a;b,c\n1;x,y\n"), "the delimiter could be \",\" or \";\"");
  EXPECT_EQ(RowsIn("a;b,c\n1;x,y\n", {.csv = {.syntax = {.delimiter = ";"}}}), rows);
}

TEST_F(Csv, GuessesTheNarrowestTypeThatLosesNothing) {
  EXPECT_EQ(TypeOf("0\n-9223372036854775808\n\n\"7\""), "int64");
  EXPECT_EQ(TypeOf("1\n1.50\n-2e-7\nNaN\n0.30000000000000004\n0.10000000000000001"), "double");
  EXPECT_EQ(TypeOf("true\nFALSE"), "bool");
  EXPECT_EQ(TypeOf("2024-02-29"), "date32[day]");
  EXPECT_EQ(TypeOf("23:59:59.5"), "time64[us]");
  EXPECT_EQ(TypeOf("2024-02-29\n2024-02-29T01:02:03.456"), "timestamp[us]");
  EXPECT_EQ(TypeOf("2024-02-29 01:02:03.123456789"), "timestamp[ns]");
  EXPECT_EQ(TypeOf("2024-02-29 01:02:03Z\n2024-02-29 01:02+05:30"), "timestamp[us, tz=UTC]");
  for (const std::string lines : {"1\n00501",
                                  "01.5",
                                  "+4412345",
                                  "12345678901234567890",
                                  "10000000000000000000",
                                  "9007199254740993\n0.5",
                                  "99999999999999.99",
                                  "0.12345678901234567890123",
                                  "1e999",
                                  "1\nn/a",
                                  "1\ntrue",
                                  "12:30",
                                  "03/04/25",
                                  "192.168.100.200",
                                  "555 123 456",
                                  "NA",
                                  "2023-02-29",
                                  "2024-02-29 01:02:03\n2024-02-29 01:02:03Z",
                                  "0x10",
                                  "-",
                                  ".",
                                  ""}) {
    EXPECT_EQ(TypeOf(lines), "string") << lines;
  }
}

TEST_F(Csv, ParsesIntoATablesTypesOnlyWhatTheyHold) {
  EXPECT_EQ(As(arrow::int8(), "-128"), "-128");
  EXPECT_EQ(As(arrow::int8(), "128"), "refused");
  EXPECT_EQ(As(arrow::int32(), " +00501.0 "), "501");
  EXPECT_EQ(As(arrow::int32(), "1.5"), "refused");
  EXPECT_EQ(As(arrow::int64(), "1.23457E+17"), "refused");
  EXPECT_EQ(As(arrow::int64(), "9223372036854775808"), "refused");
  EXPECT_EQ(As(arrow::uint64(), "18446744073709551615"), "18446744073709551615");
  EXPECT_EQ(As(arrow::uint64(), "18446744073709551616"), "refused");
  EXPECT_EQ(As(arrow::uint8(), "-1"), "refused");
  EXPECT_EQ(As(arrow::float32(), "1e39"), "refused");
  EXPECT_EQ(As(arrow::float64(), "+.5"), "0.5");
  EXPECT_EQ(As(arrow::float64(), "1.2.3"), "refused");
  EXPECT_EQ(As(arrow::boolean(), "Yes"), "true");
  EXPECT_EQ(As(arrow::boolean(), "2"), "refused");
  EXPECT_EQ(As(arrow::decimal128(5, 2), "-100.0500"), "-100.05");
  EXPECT_EQ(As(arrow::decimal128(5, 2), "12e-2"), "0.12");
  EXPECT_EQ(As(arrow::decimal128(5, 2), "0.001"), "refused");
  EXPECT_EQ(As(arrow::decimal128(5, 2), "1000"), "refused");
  EXPECT_EQ(As(arrow::decimal128(38, 0), std::string(38, '9')), std::string(38, '9'));
  EXPECT_EQ(As(arrow::time64(TimeUnit::MICRO), "24:00:00"), "refused");
  EXPECT_EQ(As(arrow::timestamp(TimeUnit::MILLI), "1969-12-31 23:59:59.250000"), "1969-12-31 23:59:59.250");
  EXPECT_EQ(As(arrow::timestamp(TimeUnit::MILLI), "2026-01-01 00:00:00.0001"), "refused");
  EXPECT_EQ(As(arrow::timestamp(TimeUnit::MILLI), "2026-01-01 00:00:00Z"), "refused");
  EXPECT_EQ(As(arrow::timestamp(TimeUnit::NANO), "9999-01-01"), "refused");
  EXPECT_EQ(As(arrow::timestamp(TimeUnit::SECOND, "UTC"), "2026-01-01T00:00-0130"), "2026-01-01 01:30:00Z");
}

TEST(TextNumbers, AgreeWithTheStandardLibrary) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto junk = [&](size_t size) {
    std::string text;
    while (text.size() < size) text += random() % 8 == 0 ? "..-/:"[random() % 5] : '0' + random() % 10;
    return text;
  };
  for (int i = 0; i < 50'000; ++i) {
    const size_t size = 1 + random() % 21;
    const std::string padded = junk(size + 16);
    const std::string_view text(padded.data(), size);
    double real = 0;
    double wanted_real = 0;
    const bool is_real = std::from_chars(text.begin(), text.end(), wanted_real).ptr == text.end();
    ASSERT_EQ(ParseDouble(text, false, real), is_real) << text;
    ASSERT_TRUE(!is_real || real == wanted_real) << text;
    if (text.find('.') != std::string_view::npos) continue;
    int64_t whole = 0;
    int64_t wanted_whole = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), wanted_whole);
    const bool is_whole = end == text.end() && error == std::errc();
    ASSERT_EQ(ParseInteger(text, false, whole), is_whole) << text;
    ASSERT_TRUE(!is_whole || whole == wanted_whole) << text;
  }
}

TEST(TextTimes, AgreeWithAbseil) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int i = 0; i < 20'000; ++i) {
    const int64_t nanos = static_cast<int64_t>(random()) / 1000 * std::array{1, 100, 1000}[i % 3];
    const absl::TimeZone zone = absl::FixedTimeZone(900 * (i % 97 - 48));
    std::string text = absl::FormatTime("%Y-%m-%dT%H:%M:%E*S%Ez", absl::FromUnixNanos(nanos), zone);
    const size_t size = text.size();
    text.append(16, '1');
    int64_t value = 0;
    ASSERT_TRUE(ParseTimestamp({text.data(), size}, {}, 1'000'000'000, true, value)) << text;
    ASSERT_EQ(value, nanos) << text;
    text[random() % size] = "?;a\xff_"[random() % 5];
    ASSERT_FALSE(ParseTimestamp({text.data(), size}, {}, 1'000'000'000, true, value)) << text;
  }
}

}  // namespace
}  // namespace headrace::formats
