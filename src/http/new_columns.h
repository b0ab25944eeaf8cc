// What a body of text says of its own columns: their names in a first row of CSV, and the types of those that
// the table lacks.
#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "formats/decoder.h"
#include "formats/sniff/type_guess.h"
#include "http/load_options.h"
#include "http/table_info.h"

namespace headrace::http {

// For csv_with_names. Sets the options' columns from the first row of `start`, unless that names no column of
// the table, in which case the fields go by position. `whole` says that `start` is all of the body.
absl::Status TakeNamesFromFirstRow(std::string_view start, bool whole, const TableInfo& table,
                                   LoadOptions& options);

// Looks at all of a body, to give its new columns and fields the types that a new table would get. For one
// thread at a time.
class BodySurvey {
 public:
  // Null if the body cannot add anything to the table. `options` must outlive the result.
  static absl::StatusOr<std::unique_ptr<BodySurvey>> Make(const LoadOptions& options, TableInfoPtr table,
                                                          formats::DecodeLimits limits);

  // `last` says that the body ends with these bytes.
  absl::Status Push(std::string_view bytes, bool last);
  size_t held_bytes() const { return decoder_->held_bytes(); }

  // The table as it is to become.
  absl::StatusOr<TableInfoPtr> Finish();

 private:
  BodySurvey(const LoadOptions& options, TableInfoPtr table) : options_(options), table_(std::move(table)) {}

  const LoadOptions& options_;
  const TableInfoPtr table_;
  const std::shared_ptr<formats::Mapping> mapping_ = std::make_shared<formats::Mapping>();
  std::unique_ptr<formats::TextDecoder> decoder_;
  formats::TypeGuess rows_;
};

}  // namespace headrace::http
