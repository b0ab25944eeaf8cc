// One table, saved in the many ways in which people and programs save it.
#include <algorithm>
#include <array>
#include <random>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "formats/read_files.h"
#include "support/expect.h"

namespace headrace::formats {
namespace {

using Strings = std::vector<std::string>;

struct Purchase {
  int id;
  std::optional<int> cents;
  absl::Time placed;
  std::string note;
  bool paid;
};

std::vector<Purchase> RandomOrders(std::mt19937& random) {
  const std::string notes[] = {"plain", "Zürich", "a, b; c|d", "say \"hi\"", "two\nlines", "5 €", "NULL"};
  // The first settles the order of day and month, and the decimal mark.
  std::vector<Purchase> orders = {{1, -123'456'725, absl::FromUnixSeconds(1'766'700'000), "café", true}};
  for (int id = 2, count = 3 + random() % 30; id < count; ++id) {
    orders.push_back({id, random() % 5 == 0 ? std::nullopt : std::optional<int>(random() % 40'000 * 25),
                      absl::FromUnixSeconds(random() % 2'000'000'000), notes[random() % std::size(notes)],
                      random() % 2 == 0});
  }
  std::ranges::shuffle(orders, random);
  return orders;
}

std::string Time(const std::string& format, absl::Time time) {
  return absl::FormatTime(format, time, absl::UTCTimeZone());
}

std::string Money(int cents, std::string_view mark, std::string_view separator) {
  std::string whole = absl::StrCat(std::abs(cents) / 100);
  for (int at = std::ssize(whole) - 3; at > 0; at -= 3) whole.insert(at, separator);
  return absl::StrFormat("%s%s%s%02d", cents < 0 ? "-" : "", whole, mark, std::abs(cents) % 100);
}

// The table has no other characters beyond ASCII than these.
std::string Encode(const std::string& text, int encoding, std::string& option) {
  option = std::array{
      "", "", "windows-1252", "", "", "utf-16"}[encoding];  // Needed where there is no byte order mark.
  if (encoding < 2) return (encoding == 1 ? "\xef\xbb\xbf" : "") + text;
  std::string western =
      absl::StrReplaceAll(text, {{"ü", "\xfc"}, {"é", "\xe9"}, {"€", "\x80"}, {"\u00a0", "\xa0"}});
  if (encoding == 2) return western;
  const bool big = encoding == 3;
  std::string wide = big ? "\xfe\xff" : encoding == 4 ? "\xff\xfe" : "";
  for (const char byte : western) {
    const std::array<char, 2> unit = byte == '\x80' ? std::array{'\xac', '\x20'} : std::array{byte, '\0'};
    wide += {unit[big], unit[!big]};
  }
  return wide;
}

std::string SaveAsCsv(const std::vector<Purchase>& orders, std::mt19937& random, bool for_table) {
  const auto pick = [&](const Strings& choices) { return choices[random() % choices.size()]; };
  const std::string delimiter = pick({",", ";", "\t", "|"});
  const std::string line_end = pick({"\n", "\r\n", "\r"});
  const std::string mark = pick({".", ","});
  const std::string separator = pick({"", mark == "." ? "," : ".", "\u00a0", "'"});
  const std::string date = pick(
      {"%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%B %d, %Y", "%a, %d %b %Y"});
  const std::string clock = pick({" %H:%M:%S", "T%H:%M:%S.000", " %I:%M:%S %p"});
  const std::string null = pick({"", "NULL", "\\N", "NA"});
  const std::string padding = pick({"", "", " ", "   "});
  const std::string tail = pick({"", "", delimiter, delimiter + delimiter});
  const bool quote_all = random() % 4 == 0;
  const bool header = !for_table || random() % 4 != 0;
  std::array<int, 6> order = {0, 1, 2, 3, 4, 5};
  if (for_table && header) std::ranges::shuffle(order, random);
  const auto line = [&](const Strings& values) {
    Strings fields;
    for (const int i : order) {
      const bool quote = (quote_all && !values[i].empty()) ||
                         values[i].find_first_of(delimiter + "\"\n") != std::string::npos;
      fields.push_back(quote ? '"' + absl::StrReplaceAll(values[i], {{"\"", "\"\""}}) + '"' : values[i]);
    }
    return absl::StrJoin(fields, delimiter + padding) + tail + line_end;
  };

  std::string text = pick({"", "", "sep=" + delimiter + line_end});
  const std::string bare = absl::StrJoin(Strings(6, ""), delimiter) + tail + line_end;
  if (header) {
    text += pick({"", line_end, "Orders of 2025" + line_end + line_end, "Orders" + bare + bare});
    text +=
        line(for_table && random() % 2 == 0 ? Strings{"ID", "Unit Price", "DAY", "Placed ", "Note", "PAID"}
                                            : Strings{"id", "unit_price", "day", "placed", "note", "paid"});
  }
  for (const Purchase& row : orders) {
    text += line({absl::StrCat(row.id), row.cents ? Money(*row.cents, mark, separator) : null,
                  Time(date, row.placed), Time(date + clock, row.placed), row.note,
                  row.paid ? pick({"true", "TRUE"}) : pick({"false", "False"})});
    if (random() % 8 == 0) text += pick({line_end, bare});
  }
  if (random() % 2 == 0) text.resize(text.size() - line_end.size());
  return text;
}

std::string JsonString(const std::string& text, bool ascii) {
  const std::string escaped = absl::StrReplaceAll(text, {{"\"", "\\\""}, {"\n", "\\n"}});
  return '"' + (ascii ? absl::StrReplaceAll(escaped, {{"ü", "\\u00fc"}, {"€", "\\u20AC"}}) : escaped) + '"';
}

std::string SaveAsJson(const std::vector<Purchase>& orders, std::mt19937& random, bool for_table) {
  const std::string indent = std::array{"", " ", "\n    ", "\r\n"}[random() % 4];
  const bool array = random() % 2 == 0;
  Strings rows;
  for (const Purchase& row : orders) {
    Strings members = {absl::StrCat("\"id\":", row.id),
                       "\"unit_price\": " + (row.cents ? Money(*row.cents, ".", "") : "null"),
                       Time("\"day\":\"%d\\/%m\\/%Y\"", row.placed),
                       Time("\"placed\":\"%Y-%m-%dT%H:%M:%S\"", row.placed),
                       "\"note\":" + JsonString(row.note, random() % 2 == 0),
                       row.paid ? "\"paid\" :true" : "\"paid\":false"};
    if (for_table || !rows.empty()) {
      if (!row.cents) members.erase(members.begin() + 1);
      std::ranges::shuffle(members, random);
    }
    rows.push_back(absl::StrCat("{", indent, absl::StrJoin(members, "," + indent), indent, "}"));
  }
  return array ? "[" + absl::StrJoin(rows, "," + indent) + "]"
               : absl::StrJoin(rows, random() % 2 == 0 ? "\n" : "");
}

class Dialects : public FilesTest {
 protected:
  // The columns, then the rows; or the error.
  std::string Read(std::string_view text, const ReadOptions& options = {}) const {
    const absl::StatusOr<Content> content = ReadCsv(text, options);
    if (!content.ok()) return MessageOf(content.status());
    return absl::StrCat(content->columns(), ": ",
                        absl::StrReplaceAll(absl::StrJoin(content->json(), " "), {{"\"", ""}}));
  }
};

TEST_F(Dialects, EveryWayToSaveATableLoadsAsThatTable) {
  const auto table = arrow::schema(
      {arrow::field("id", arrow::int64()), arrow::field("unit_price", arrow::float64()),
       arrow::field("day", arrow::date32()), arrow::field("placed", arrow::timestamp(arrow::TimeUnit::MICRO)),
       arrow::field("note", arrow::utf8()), arrow::field("paid", arrow::boolean())});
  for (unsigned seed = 0; seed < 600; ++seed) {
    std::mt19937 random(seed);
    const std::vector<Purchase> orders = RandomOrders(random);
    Strings wanted;
    for (const Purchase& row : orders) {
      std::string price = row.cents ? Money(*row.cents, ".", "") : "null";
      if (price.ends_with('0')) price.pop_back();
      wanted.push_back(absl::StrCat(row.id, "|", price,
                                    Time("|\"%Y-%m-%d\"|\"%Y-%m-%d %H:%M:%S\"|", row.placed),
                                    JsonString(row.note, false), row.paid ? "|true" : "|false"));
    }
    const bool for_table = seed % 2 == 0;
    const std::string text = (seed % 5 == 0 ? SaveAsJson : SaveAsCsv)(orders, random, for_table);
    std::string encoding;
    const std::string bytes = Encode(text, random() % 6, encoding);
    for (const size_t block_bytes :
         {size_t{1 + random() % 64}, size_t{64 + random() % 500}, size_t{1} << 19}) {
      SCOPED_TRACE(absl::StrCat("seed ", seed, ", blocks of ", block_bytes, ":\n",
                                absl::StrReplaceAll(bytes, {{"\r", "\n"}}).substr(0, 600)));
      ASSERT_OK_AND_ASSIGN(Content content, ReadCsv(bytes, {.encoding = encoding,
                                                            .block_bytes = block_bytes,
                                                            .table = for_table ? table : nullptr}));
      std::vector<int> places;
      for (const std::string& name : table->field_names())
        places.push_back(content.schema->GetFieldIndex(name));
      ASSERT_EQ(content.schema->num_fields(), 6);
      for (auto& batch : content.batches) batch = batch->SelectColumns(places).ValueOrDie();
      ASSERT_EQ(ColumnsOf(*content.batches.at(0)->schema()), ColumnsOf(*table));
      ASSERT_EQ(content.json(), wanted);
    }
  }
}

TEST_F(Dialects, AHeaderIsToldFromATitleAndFromARow) {
  EXPECT_EQ(Read("1,x\n2,y\n"), "column1 int64, column2 string: 1|x 2|y");
  EXPECT_EQ(Read("Report\nMade: today\nBy: me\n\na;b\nx;1\n"), "a string, b int64: x|1");
  EXPECT_EQ(Read("Who,,What,\na,b,c,d\n1,2,3,4\n"), "a int64, b int64, c int64, d int64: 1|2|3|4");
  EXPECT_EQ(Read("land,2024,2025\nDE,7,8\n"), "land string, 2024 int64, 2025 int64: DE|7|8");
  EXPECT_EQ(Read(",a,A,,a_2\n0,1,2,3,4\n"),
            "column1 int64, a int64, A_3 int64, column4 int64, a_2 int64: 0|1|2|3|4");
  EXPECT_ERROR(ReadCsv("1,,\nx,y,z\nu,2,3\n"), "pass -o header=");
  EXPECT_EQ(Read("name\nSmith, J\nDoe\n"), "name string: Smith, J Doe");
  EXPECT_EQ(Read("a,b\n"), "a string, b string: ");
  EXPECT_EQ(Read("a,b\n x ,y\n"), "a string, b string:  x |y");

  EXPECT_ERROR(ReadCsv("Report,,\na,b,c\nx,y,z\n"), "line 1: this line may be a title; pass -o skip=1");
  EXPECT_ERROR(ReadCsv("id,7\n1,2\n"), "\"7\" may be a value or the name of a column; pass -o header=");
  EXPECT_ERROR(ReadCsv("0,1\n5,6\n"), "pass -o header=");
  EXPECT_ERROR(ReadCsv("a,b\n1,x\n", {.columns = {"n", "s"}}), "this looks like a header");
  EXPECT_EQ(Read("Report,,\na,b,c\nx,y,z\n", {.csv = {.skip = 1}}), "a string, b string, c string: x|y|z");
  EXPECT_EQ(Read("id,7\n1,2\n", {.csv = {.header = true}}), "id int64, 7 int64: 1|2");
  for (const char* text : {"1,x\n", "N,S\n1,x\n"})
    EXPECT_EQ(Read(text, {.columns = {"n", "s"}}), "n int64, s string: 1|x");
}

TEST_F(Dialects, AValueUnderNoNameIsNeverDropped) {
  std::string text = "a,b,\n";
  for (int i = 0; i < 200; ++i) text += "1,2,\n";
  EXPECT_ERROR(ReadCsv(text + "1,2,3\n"), "line 202: \"3\" is in field 3, which has no name");
  EXPECT_ERROR(ReadCsv("a,b,c\n1,x,\n2,Smith, J,\n3,y,\n"), "line 3: the row has 4 fields, not 3");
}

TEST_F(Dialects, AValueWithTwoReadingsNeedsItsColumnOrAnOption) {
  EXPECT_ERROR(ReadCsv("n,d\n1,03/03/2025\n2,03/04/2025\n"),
               "line 3, column \"d\": \"03/04/2025\" may have its day or its month first; pass -o "
               "date_format=%d/%m/%Y or");
  EXPECT_EQ(Read("d\n03/04/2025\n", {.date_format = "%m/%d/%Y"}), "d date32[day]: 2025-03-04");
  EXPECT_EQ(Read("d\n20250304\n", {.date_format = "%Y%m%d"}), "d date32[day]: 2025-03-04");
  EXPECT_EQ(Read("d\n03.04.2025\n"), "d date32[day]: 2025-04-03");
  EXPECT_EQ(Read("d\n13/04/2025\n04/13/2025\n"), "d string: 13/04/2025 04/13/2025");

  EXPECT_ERROR(ReadCsv("a,n\nx,\"1,234\"\n"),
               "\"1,234\" may have decimals or thousands; name the decimal mark");
  EXPECT_ERROR(ReadCsv("a;n\nx;1.234\n"), "-o decimal=");
  EXPECT_EQ(Read("a,n\nx,1.234\n"), "a string, n double: x|1.234");
  EXPECT_EQ(Read("a,n\n0.5,\"1,234\"\n"), "a double, n int64: 0.5|1234");
  EXPECT_EQ(Read("a;n\n0,5;1.234\n"), "a double, n int64: 0.5|1234");
  EXPECT_EQ(Read("a;n\nx;1,234\n", {.csv = {.decimal = ','}}), "a string, n double: x|1.234");
  EXPECT_EQ(Read("a,n\n0.5,\"1,2\"\n"), "a double, n string: 0.5|1,2");
}

TEST_F(Dialects, TheValueThatSettlesASpellingMayComeLast) {
  const auto table = arrow::schema({arrow::field("d", arrow::date32()), arrow::field("n", arrow::float64()),
                                    arrow::field("s", arrow::utf8())});
  for (const auto& [early, wanted] :
       {std::pair("03/04/2025|7|", "\"2025-03-04\"|7.0"), {"2025-03-04|1.234|", "\"2025-03-04\"|1234.0"}}) {
    std::string text = "d|n|s\n";
    for (int i = 0; i < 5000; ++i) absl::StrAppend(&text, early, std::string(250, 'x'), "\n");
    for (const bool known : {false, true}) {
      ASSERT_OK_AND_ASSIGN(const Content content,
                           ReadCsv(text + "12/25/2025|0,5|café\n", {.table = known ? table : nullptr}));
      const Strings rows = content.json();
      EXPECT_TRUE(rows.front().starts_with(wanted)) << rows.front();
      EXPECT_EQ(rows.back(), "\"2025-12-25\"|0.5|\"café\"");
    }
  }
}

TEST_F(Dialects, NoEncodingIsGuessed) {
  using std::string_view_literals::operator""sv;
  for (const std::string_view text :
       {"a,b\n1,caf\xe9\n"sv, "caf\xe9,b\n1,2\n"sv, "{\"a\":\"caf\xe9\"}"sv, "a\0\n\0"sv})
    EXPECT_ERROR(ReadCsv(text), "with -o encoding=");
  EXPECT_ERROR(ReadFiles({Write("a.json", "{\0}\0"sv)}), "with -o encoding=");
}

TEST_F(Dialects, TextIsInTheEncodingOfItsMarkOrOfTheOption) {
  using std::string_view_literals::operator""sv;
  EXPECT_EQ(Read("a\n\xcc\xee\xf1\xea\xe2\n", {.encoding = "latin1"}), "a string: Ìîñêâ");
  EXPECT_EQ(Read("a\n\xcc\xee\xf1\xea\xe2\n", {.encoding = "windows-1251"}), "a string: Москв");
  EXPECT_EQ(Read("a\n\xb1\xb1\xbe\xa9\n", {.encoding = "gbk"}), "a string: 北京");
  // The second byte of this character is that of a bar.
  EXPECT_EQ(Read("a|b\n\x83\x7c|x\n", {.encoding = "shift_jis"}), "a string, b string: ポ|x");
  EXPECT_EQ(Read("a\nta", {.encoding = "windows-1258"}), "a string: ta");
  EXPECT_EQ(Read("\xff\xfez\0\n\0\x3d\xd8\x00\xde"sv, {.encoding = "latin1"}), "z string: 😀");
  EXPECT_EQ(Read("\xff\xfe\0\0z\0\0\0\n\0\0\0\x00\xf6\x01\0"sv), "z string: 😀");
  EXPECT_ERROR(ReadCsv("a\nx\x81\n", {.encoding = "windows-1250"}), "byte 4 is not windows-1250");
}

TEST_F(Dialects, ACharacterMayLieAcrossTwoReads) {
  std::string bytes = "a\nx";
  std::string wanted = "a string: x";
  for (int i = 0; i < 100'000; ++i) {
    bytes += "\xb1\xb1";
    wanted += "北";
  }
  EXPECT_TRUE(Read(bytes, {.encoding = "gbk"}) == wanted);
}

}  // namespace
}  // namespace headrace::formats
