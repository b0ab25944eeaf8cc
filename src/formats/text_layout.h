// The types and styles in which a load of CSV or JSON is parsed.
#pragma once

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/reader.h"

namespace headrace::formats {

// What the table and the options say, before a look at any value: enough for Block::Survey. For CSV,
// `columns` are the first file's, fitted to the table's names.
Layout SurveyLayout(Format format, const arrow::FieldVector& columns, const ReadOptions& options);

struct Surveyed {
  const TypeGuess& rows;
  bool complete = false;  // These were all the rows.
  char delimiter = ',';
};

// Completes that layout. An error names a value that can be read in two ways.
absl::Status SettleLayout(Format format, const Surveyed& surveyed, const ReadOptions& options,
                          Layout& layout);

}  // namespace headrace::formats
