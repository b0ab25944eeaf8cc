#include "http/read_body.h"

#include "base/status.h"
#include "headrace/columnar.h"

namespace headrace::http {

absl::StatusOr<BodyContent> ReadInPieces(std::string_view body, const LoadOptions& options,
                                         const arrow::Schema& columns, size_t piece_bytes,
                                         const formats::DecodeLimits& limits) {
  HEADRACE_ASSIGN_OR_RETURN(std::string encoded, EncodeSchema(columns));
  HEADRACE_ASSIGN_OR_RETURN(const TableInfoPtr table,
                            TableInfo::Make("t", {std::string(kArrowFormat), std::move(encoded)}));
  HEADRACE_RETURN_IF_ERROR(table->CheckKeyOptions(options));
  HEADRACE_ASSIGN_OR_RETURN(const auto decoder, BodyDecoder::ForText(options, *table, limits));
  BodyContent content;
  do {
    if (decoder->needs_text()) {
      decoder->Push(body.substr(0, piece_bytes), /*last=*/body.size() <= piece_bytes);
      body.remove_prefix(std::min(piece_bytes, body.size()));
    }
    HEADRACE_ASSIGN_OR_RETURN(const formats::ParsedRows parsed, decoder->Next());
    if (parsed.batch) content.batches.push_back(parsed.batch);
    for (const formats::RowFault& bad : parsed.bad_rows) {
      content.faults.push_back(std::to_string(bad.line) + ": " + bad.Describe());
    }
  } while (!decoder->exhausted());
  return content;
}

}  // namespace headrace::http
