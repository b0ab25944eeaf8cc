// Reading a body without a server.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "http/body_decoder.h"

namespace headrace::http {

struct BodyContent {
  arrow::RecordBatchVector batches;
  std::vector<std::string> faults;  // "LINE: cause" for each bad row.
};

// Hands the decoder `piece_bytes` more whenever it wants text, as an upload does.
absl::StatusOr<BodyContent> ReadInPieces(std::string_view body, const LoadOptions& options,
                                         const arrow::Schema& columns, size_t piece_bytes,
                                         const formats::DecodeLimits& limits = {});

}  // namespace headrace::http
