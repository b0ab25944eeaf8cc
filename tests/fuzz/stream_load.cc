// What an HTTP client sends: the request with its options, and a body in any dialect or compression.
#include <absl/strings/escaping.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "fuzz/fuzz.h"
#include "http/read_body.h"

namespace headrace::test {
namespace {

struct ParsedRequest {
  absl::Status status;
  bool done = false;
  http::Request request;
  std::string body;
};

ParsedRequest ParseInPieces(std::string_view input, size_t piece_bytes) {
  ParsedRequest parsed;
  http::RequestParser parser;
  for (std::string_view unread = input.substr(0, 0); parsed.status.ok() && !parser.done();) {
    const size_t before = unread.size();
    const absl::StatusOr<std::string_view> piece = parser.Take(unread);
    parsed.status = piece.status();
    parsed.body += piece.value_or("");
    if (unread.size() < before) continue;
    if (input.empty()) break;
    const size_t more = std::min(piece_bytes, input.size());
    unread = {unread.data(), unread.size() + more};
    input.remove_prefix(more);
  }
  parsed.done = parsed.status.ok() && parser.done();
  parsed.request = parser.request();
  return parsed;
}

// Up to a limit, and nothing if the stream is damaged or cut short.
std::optional<std::string> DecompressInPieces(std::string_view input, io::Codec codec, size_t piece_bytes) {
  const auto decompressor = io::Decompressor::Make(codec, /*bounded=*/true);
  std::string text;
  std::string room(piece_bytes, '\0');
  for (std::string_view piece; text.size() < 1 << 14;) {
    const absl::StatusOr<size_t> count = decompressor->Decompress(piece, room);
    if (!count.ok()) break;
    text.append(room, 0, *count);
    if (*count == room.size()) continue;
    if (input.empty()) return decompressor->Finish().ok() ? std::optional(text) : std::nullopt;
    piece = input.substr(0, piece_bytes);
    input.remove_prefix(piece.size());
  }
  return std::nullopt;
}

std::vector<std::string> RowTexts(const http::BodyContent& content) {
  std::vector<std::string> rows = content.faults;
  for (const auto& batch : content.batches) {
    Require(batch->ValidateFull().ok(), "a batch is valid");
    for (int64_t row = 0; row < batch->num_rows(); ++row) rows.push_back(batch->Slice(row, 1)->ToString());
  }
  return rows;
}

void FuzzStreamLoad(std::string_view input) {
  const ParsedRequest whole = ParseInPieces(input, input.size());
  const ParsedRequest cut = ParseInPieces(input, 7);
  Require(whole.done == cut.done, "whether a request is whole does not depend on its pieces");
  if (!whole.done) return;
  Require(whole.body == cut.body && whole.request.headers == cut.request.headers, "nor does what it holds");
  http::Target::Parse(whole.request.target).IgnoreError();
  http::BasicCredentials::Parse(whole.request.Header("authorization").value_or(""));
  const absl::StatusOr<http::LoadOptions> options = http::LoadOptions::Parse(whole.request);
  Require(options.ok() || absl::IsInvalidArgument(options.status()), "bad options are refused");
  if (!options.ok() || !IsText(options->format)) return;

  std::optional<std::string> text = whole.body;
  if (options->codec != io::Codec::kNone) {
    text = DecompressInPieces(whole.body, options->codec, 4096);
    const std::optional<std::string> slowly = DecompressInPieces(whole.body, options->codec, 3);
    if (!text || !slowly) return;
    Require(text == slowly, "what a body inflates to does not depend on its pieces");
  }
  const arrow::Schema columns(
      {arrow::field("id", arrow::int32(), false), arrow::field("name", arrow::utf8())});
  const auto light = http::ReadInPieces(*text, *options, columns, text->size(), {.row_bytes = 200});
  const auto streamed = http::ReadInPieces(*text, *options, columns, 3, {.row_bytes = 200, .batch_cells = 4});
  Require(light.ok() == streamed.ok(), "whether a body can be read does not depend on its pieces");
  if (light.ok()) Require(RowTexts(*light) == RowTexts(*streamed), "nor do its rows");
}

std::vector<std::string> StreamLoadSamples() {
  const auto put = [](const std::string& headers, const std::string& body) {
    // With bytes to spare, so that a body from which a mutation takes some is still whole.
    return "PUT /api/a%20b/t/_stream_load?x=%41+ HTTP/1.1\r\n" + headers +
           "Content-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body + std::string(8, '\n');
  };
  const auto bytes = [](std::string_view hex) {
    std::string decoded;
    Require(absl::HexStringToBytes(hex, &decoded), "a sample is hexadecimal");
    return decoded;
  };
  return {
      put("Authorization: Basic YTpi\r\nlabel: a\r\ntimezone: +08:00\r\n",
          "\ufeff1\ta\r\n\n2\t\\N\nx\ty\n3\t\xc3\xa9"),
      put("column_separator: \\x7c7c\r\nrow_delimiter: |\\n\r\nenclose: '\r\nescape: \\\r\ntrim_space: "
          "true\r\n",
          " 1 || 'a''||\\'' |\n2||b\\||c\\\\|\n3||'|\n'x|\n4||\\|\n|\n5||'e'"),
      put("columns: `name`, x, id\r\nskip_header: 1\r\ncolumn_separator: ,\r\nenclose: \"\r\n",
          "a,b,c\n\"d\n\",e,1\n,,2\nf,3\n"),
      put("format: json\r\n", R"([{"id": 1, "name": "__op"}, {"id": "x"}, {"id": 2, "name": [{}]}])"),
      put("format: json\r\njsonpaths: [\"$.a[0]\", \"$.b\"]\r\njson_root: $.r\r\n",
          R"({"r": [{"a": [1], "b": "\n"}]})"),
      put("format: json\r\nenvelope: debezium\r\non_new_column: ignore\r\ntime_precision: truncate\r\n",
          R"({"op": "d", "before": {"id": 1}, "after": null})"),
      put("compression: gzip\r\n", bytes("1f8b080000000000020333e44ce43224800142931fcf24000000")),
      put("compression: zstd\r\n", bytes("28b52ffd2024550000203109610a0100e38e08")),
      "PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\n1\t\r\n1\r\na\r\n0\r\nx: y\r\n\r\n",
  };
}

const RegisterFuzzTarget kStreamLoad("stream_load", FuzzStreamLoad, StreamLoadSamples, 20000);

}  // namespace
}  // namespace headrace::test
