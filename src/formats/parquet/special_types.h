// The two types of Parquet that Arrow's reader does not give whole: INTERVAL, which it takes for bytes, and
// the INT96 timestamp, which has more digits and a wider range than any one type of Arrow's.
#pragma once

#include <memory>

#include <arrow/result.h>
#include <arrow/type_fwd.h>
#include <parquet/arrow/schema.h>

namespace headrace::formats {

// The column with its intervals as such, at any depth, and its INT96 timestamps in microseconds. A column
// that is itself INT96 also gets kMixedTimesKey.
std::shared_ptr<arrow::Field> WithSpecialTypes(const parquet::arrow::SchemaField& column,
                                               const parquet::SchemaDescriptor& leaves);

// Gives a column that Arrow has read the type from WithSpecialTypes. `read` has its INT96 timestamps in
// milliseconds, which always fit. `nanos` is the same column in nanoseconds, which may have wrapped around,
// or null if it has no INT96.
//
// An INT96 column whose values do not all fit microseconds comes out in nanoseconds or, failing that, as
// text. Within a list or a struct, such a value is an error, unless it is only its last digits and
// `truncate_times` drops those.
arrow::Result<std::shared_ptr<arrow::Array>> RestoreSpecialTypes(const std::shared_ptr<arrow::Array>& read,
                                                                 const std::shared_ptr<arrow::Array>& nanos,
                                                                 const std::shared_ptr<arrow::DataType>& type,
                                                                 bool truncate_times);

}  // namespace headrace::formats
