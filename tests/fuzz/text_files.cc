// The detector and the parsers of CSV and JSON.
#include <sys/mman.h>
#include <unistd.h>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/extension/json.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "columnar/keyed_table.h"
#include "formats/json/decoder.h"
#include "formats/json/splitter.h"
#include "fuzz/fuzz.h"
#include "io/listing.h"
#include "sources/file_blocks.h"
#include "types/json_syntax.h"
#include "types/value_text.h"

namespace headrace::test {
namespace {

void AppendValidRows(const arrow::RecordBatch& batch, std::string& out) {
  Require(batch.ValidateFull().ok(), "a batch is valid");
  for (int64_t row = 0; row < batch.num_rows(); ++row) {
    for (const auto& column : batch.columns()) AppendJson(*column, row, out += '|');
  }
}

std::shared_ptr<arrow::Schema> ManyTypes() {
  const auto inner =
      arrow::struct_({arrow::field("x", arrow::decimal128(9, 2)), arrow::field("y", arrow::binary())});
  return arrow::schema({arrow::field("id", arrow::int32(), false), arrow::field("name", arrow::utf8()),
                        arrow::field("price", arrow::float64()), arrow::field("day", arrow::date32()),
                        arrow::field("at", arrow::timestamp(arrow::TimeUnit::NANO, "UTC")),
                        arrow::field("span", arrow::month_day_nano_interval()),
                        arrow::field("l", arrow::list(inner)),
                        arrow::field("m", arrow::map(arrow::int8(), arrow::extension::json()))});
}

// The rows and the bad rows, or that the file is refused.
std::string ReadInBlocks(const std::string& path, const formats::ReadOptions& options) {
  const auto files = *io::ListFiles({path});
  sources::FileBlocks blocks(std::make_shared<io::FileSeries>(files, /*digests=*/false, std::stop_token()),
                             options, {options, files});
  std::vector<std::string> notices;
  if (!blocks.Open().value_or(false) || !blocks.ChooseTypes(nullptr, /*can_read_again=*/true, notices).ok())
    return "refused";
  std::string rows;
  std::string bad_rows;
  for (auto block = blocks.Next(); !block.ok() || *block; block = blocks.Next()) {
    if (!block.ok()) return "refused";
    do {
      const absl::StatusOr<formats::ParsedRows> parsed = (*block)->Next();
      if (!parsed.ok()) return "refused";
      AppendValidRows(*parsed->batch, rows);
      for (const formats::RowFault& bad : parsed->bad_rows)
        absl::StrAppend(&bad_rows, "\n", bad.line, bad.cause, bad.text);
    } while (!(*block)->done());
  }
  return rows + bad_rows;
}

void FuzzTextFile(std::string_view input) {
  // These go to Arrow's parsers, and the compressed ones can be any size.
  for (const std::string_view magic : {"PAR1", "ARROW1", "\xff\xff\xff\xff", "\x1f\x8b", "\x28\xb5",
                                       "\x50\x2a", "\x04\x22", "BZh", "PK", "\xfd\x37"}) {
    if (input.starts_with(magic)) return;
  }
  const int fd = memfd_create("fuzz", MFD_CLOEXEC);
  const absl::Cleanup close_file = [fd] { close(fd); };
  Require(write(fd, input.data(), input.size()) == std::ssize(input), "the file can be written");
  const std::string path = absl::StrCat("/proc/self/fd/", fd);
  formats::ReadOptions options{.max_bad_rows = formats::kAnyNumber,
                               .table = input.size() % 2 == 0 ? ManyTypes() : nullptr};
  if (input.size() % 5 == 0) options.csv.syntax.escape = '\\';
  if (input.size() % 7 == 0) options.csv.syntax.row_end = "\r\n";
  // A hash picks the further options, since the size has few digits to spare.
  const size_t dice = std::hash<std::string_view>()(input);
  const auto one_in_eight = [&](int place) { return (dice >> 3 * place & 7) == 0; };
  options.csv.syntax.control_escapes = options.csv.syntax.escape.has_value();
  if (one_in_eight(0)) options.csv.syntax.comment = '#';
  if (one_in_eight(1)) options.csv.syntax = {.delimiter = " ", .padded = true, .space_runs = true};
  if (one_in_eight(2)) options.csv.skip_footer = 1;
  if (one_in_eight(3)) options.csv.skip_after_header = 1;
  if (one_in_eight(4)) options.csv.nulls = {"", "1", "NULL"};
  if (one_in_eight(5)) options.encoding = "shift_jis";
  if (one_in_eight(6)) options.on_new_column = OnNewColumn::kAdd;
  options.truncate_times = one_in_eight(7);
  if (input.starts_with("{\"data")) options.json_root = *formats::ParseJsonPath("$.data");
  if (absl::StrContains(input, "\"op\"")) {
    options.debezium = true;
    options.table = ManyTypes()->WithMetadata(arrow::key_value_metadata({kPrimaryKeyKey}, {"id"}));
  }
  const std::string whole = ReadInBlocks(path, options);
  options.block_bytes = 1 + input.size() % 97;
  Require(ReadInBlocks(path, options) == whole, absl::StrCat("the size of blocks changes nothing: ", input));
}

void FuzzJsonRows(std::string_view input) {
  using enum formats::JsonOptions::Unknown;
  const formats::JsonOptions by_name{.unknown_columns = kSkipped, .unknown_fields = kSkipped};
  formats::JsonOptions by_path{.root = *formats::ParseJsonPath(input.size() % 2 == 0 ? "$.data" : "")};
  for (const char* path : {"$.id", "$", "$.l[0].x", "$.day", "$.at", "$.span", "$.l", "$.m"}) {
    by_path.paths.emplace_back(*formats::ParseJsonPath(path));
  }
  const auto mapping = std::make_shared<formats::Mapping>(formats::Mapping{
      .schema = ManyTypes(), .bad_rows = {.strict = input.size() % 3 > 0}, .styles = {TextStyle()}});
  for (const formats::JsonOptions& options : {by_name, by_path}) {
    const auto decoder = formats::MakeJsonDecoder("", options, {});
    decoder->Push(input);
    decoder->Finish();
    const auto block = decoder->Next(mapping);
    if (!block.ok() || !*block) continue;
    const absl::StatusOr<formats::ParsedRows> parsed = (*block)->Next();
    if (!parsed.ok()) continue;
    std::string rows;
    AppendValidRows(*parsed->batch, rows);
    if (!options.root.empty() || !(*block)->done()) continue;
    formats::JsonSplitter splitter(input.size());
    splitter.Push(input);
    const formats::JsonText text = *splitter.Take(/*at_end=*/true);
    Require(parsed->batch->num_rows() + parsed->bad_rows.size() == text.rows.size(),
            "each row is loaded or bad");
    std::vector<bool> bad(text.rows.size());
    for (const formats::RowFault& row : parsed->bad_rows) bad[row.row] = true;
    for (size_t i = 0; i < bad.size(); ++i) {
      const std::string_view row = text.Text(text.rows[i]);
      Require(bad[i] || IsJson(row) || row.find("NaN") < row.size() || row.find("Infinity") < row.size(),
              absl::StrCat("a row that is loaded is JSON: ", row));
    }
  }
}

std::vector<std::string> JsonSamples() {
  const std::string row = R"({"id":1,"name":"a\"\u00e9\ud83d\ude00","price":-1.5e3,"day":"25/12/2026",)"
                          R"("at":"2026-12-25T09:30:00.25+01:00","span":"1 year 2 days 03:04:05",)"
                          R"("l":[{"x":1.25,"y":"\\xFF"},null],"m":{"1":[true,{"k":null}]}})";
  return {row + "\n" + row + "\n{\"id\":2,\"other\":[[]]}\n", "[\n " + row + ",\n {\n  \"id\": 2\n }\n]",
          "{\"data\":[" + row + ",{\"id\":3}]}"};
}

std::vector<std::string> TextFileSamples() {
  std::vector<std::string> samples = JsonSamples();
  samples.insert(
      samples.end(),
      {"id,name,price,day\r\n1,\"a,\"\"b\"\"\r\n\",1.5,2026-12-25\r\n2,é,,\"Dec 25, 2026\"\r\n",
       "\xef\xbb\xbfsep=;\nTitle;;\n;;\nID;Price;Day;\n1;1.234,5;25.12.2026;\n2;NULL;01.02.2026;\n",
       "id | at | span | l\n1 | 12/25/2026 9:30:00 PM GMT | 2 mons -01:00:00 | \"[{\"\"x\"\": 1}]\"\n",
       "# a \"note\nid,l,m\n1,\"{\"\"a,b\"\",NULL,{1}}\",{}\nid,l,m\n--,--,--\n2,a\\nb,\\xff00\n(2 rows)\n",
       "  id  price \n 1 \"a b\"\n 2   $1,234.5  \n",
       R"({"schema":{},"payload":{"op":"u","before":null,"after":{"id":1,"day":20454,"l":[{"y":"3q0="}]}}} null {"id":1,"__deleted":"true"})",
       R"({"e":1,"E":"2026-01-01T00:00:00.123456789Z","n":{"a":1,"A":[]}})", "1\tcaf\xe9\t7\r2\t\\N\t8\r",
       std::string("\xff\xfei\0d\0\n\0\x31\0\n\0", 12)});
  return samples;
}

const RegisterFuzzTarget kTextFile("text_file", FuzzTextFile, TextFileSamples, 4000);
const RegisterFuzzTarget kJsonRows("json_rows", FuzzJsonRows, JsonSamples, 10'000);

}  // namespace
}  // namespace headrace::test
