// Sets up the decoder and the mapping that a request's headers ask for, and takes its rows in order.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "formats/csv/dialect.h"
#include "formats/decoder.h"
#include "formats/json/decoder.h"
#include "http/load_options.h"
#include "http/table_info.h"
#include "io/input.h"

namespace headrace::http {

// For a CSV body whose rows have `width` fields.
formats::CsvDialect CsvDialectOf(const LoadOptions& options, size_t width);
// Which rows a JSON body has, but not what becomes of their keys.
absl::StatusOr<formats::JsonOptions> JsonRowsOf(const LoadOptions& options);

// It never waits for the network. For one thread at a time.
class BodyDecoder {
 public:
  using Result = absl::StatusOr<std::shared_ptr<BodyDecoder>>;

  // For CSV or JSON, which is then given to Push as it arrives.
  static Result ForText(const LoadOptions& options, const TableInfo& table, formats::DecodeLimits limits);
  // For Parquet or Arrow, all of which has arrived. `limits` has a bounded pool.
  static Result ForSpooled(const LoadOptions& options, const TableInfo& table, const io::SpoolFile& body,
                           const formats::DecodeLimits& limits);

  BodyDecoder(const LoadOptions& options, const TableInfo& table, BodyColumnsPtr columns,
              std::unique_ptr<formats::Decoder> decoder);

  // As LoadSpec::schema.
  const std::string& schema() const { return columns_->encoded; }
  const formats::Origin& origin() const { return origin_; }

  // Whether Push must be called before Next can give more rows.
  bool needs_text() const { return text_ != nullptr && !block_; }
  // `last` says that the body ends with these bytes.
  void Push(std::string_view bytes, bool last);
  size_t held_bytes() const { return text_->held_bytes(); }

  // The batch may be null or empty. For a table with a primary key, it has the operation column.
  absl::StatusOr<formats::ParsedRows> Next();
  // Whether it is known that no rows are left. That of a small body is known after one call of Next.
  bool exhausted() const { return !block_ && decoder_->exhausted(); }

 private:
  BodyColumnsPtr columns_;
  std::shared_ptr<formats::Mapping> mapping_;
  formats::Origin origin_;
  std::optional<bool> deletes_;  // For a table with a primary key: the operation of rows that name none.
  std::unique_ptr<formats::Decoder> decoder_;
  formats::TextDecoder* const text_ = dynamic_cast<formats::TextDecoder*>(decoder_.get());  // Or null.
  std::unique_ptr<formats::Block> block_;  // Null unless it has rows left.
};

}  // namespace headrace::http
