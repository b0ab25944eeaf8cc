// Works out how the columns of an input become those of a load. The caller has already named the input's
// columns as the table spells them, and chosen those to load: a file loads all, and Stream Load skips some.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

#include "formats/decoder.h"

namespace headrace::pipeline {

// A column of an input under the name that it has in the load.
std::shared_ptr<arrow::Field> InputColumn(const arrow::Field& column, const std::string& name);

// The schema of a load of these columns. They take the table's types where a decoder can produce those, so
// that a value which does not fit makes a bad row. The rest is left to the sink. `table` may be null.
std::shared_ptr<arrow::Schema> LoadSchema(formats::Format format, arrow::FieldVector columns,
                                          const arrow::Schema* table);

struct MapOptions {
  std::string_view input;            // The input's name, for messages.
  std::string_view first_input;      // That of the input from which the load got its schema.
  bool ignore_extra_fields = false;  // Of structs.
};

// Finds each column of `mapping.schema` among the input's `columns`, and sets `mapping.source_columns` and
// `mapping.conversion`.
absl::Status MapColumns(formats::Format format, const arrow::FieldVector& columns, const MapOptions& options,
                        formats::Mapping& mapping);

}  // namespace headrace::pipeline
