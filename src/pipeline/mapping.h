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
// that a value which does not fit makes a bad row. The rest is left to the sink. `table` may be null. With
// `adds_fields`, a struct keeps the fields that the table's lacks.
std::shared_ptr<arrow::Schema> LoadSchema(formats::Format format, arrow::FieldVector columns,
                                          const arrow::Schema* table, bool adds_fields);

// A type that holds the values of both. Fails if one is nested and the other is not.
absl::StatusOr<std::shared_ptr<arrow::DataType>> CommonType(const std::shared_ptr<arrow::DataType>& a,
                                                            const std::shared_ptr<arrow::DataType>& b);

// Applies `mapping.widening`, if there is one.
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Widen(const formats::Mapping& mapping,
                                                          const std::shared_ptr<arrow::Schema>& schema,
                                                          std::shared_ptr<arrow::RecordBatch> batch);

struct MapOptions {
  std::string_view input;            // The input's name, for messages.
  bool ignore_extra_fields = false;  // Of structs.
};

// Finds each column of `mapping.schema` among the input's `columns`, of which those that are skipped may be
// null. Sets `mapping.source_columns` and `mapping.conversion`.
absl::Status MapColumns(formats::Format format, const arrow::FieldVector& columns, const MapOptions& options,
                        formats::Mapping& mapping);

}  // namespace headrace::pipeline
