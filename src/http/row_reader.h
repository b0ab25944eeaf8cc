// CSV or JSON text as record batches, while it arrives.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "formats/text_columns.h"
#include "http/load_options.h"
#include "http/shape.h"

namespace headrace::http {

// What a value takes while it is parsed, beside its text: its place, and the widest fixed type.
inline constexpr size_t kCellBytes = 24;

struct ReadLimits {
  size_t row_bytes = size_t{8} << 20;
  // Of one batch. A few bytes of JSON can stand for a row of many NULLs, and a bad row is described at
  // length.
  size_t batch_cells = size_t{64} << 10;
  size_t batch_rows = size_t{16} << 10;
  // Asked for the memory of a batch that cannot be kept within those. May be empty.
  std::function<absl::Status(size_t bytes)> reserve;
};

// The rows do not depend on where the text is cut, and a small body takes one call.
class RowReader {
 public:
  // `options` must outlive the reader.
  static absl::StatusOr<std::unique_ptr<RowReader>> Make(const LoadOptions& options,
                                                         std::shared_ptr<const Shape> shape,
                                                         ReadLimits limits);
  virtual ~RowReader() = default;

  // Takes from the front of `text`, which is the rest of the body if `last`. The batch may be null. Each bad
  // row has its `text`, and as `line` its row of CSV or its line of JSON. An error ends the body.
  virtual absl::StatusOr<formats::ParsedRows> Read(std::string& text, bool last) = 0;

  // Whether Read has more to do before it needs more text.
  virtual bool has_more() const = 0;
  // Of what was taken from the text and has not come out.
  virtual size_t held_bytes() const { return 0; }
};

}  // namespace headrace::http
