// How a table's columns lie in a Parquet file.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "lake/schema/column.h"

namespace parquet {
class SchemaDescriptor;
}  // namespace parquet

namespace headrace::lake {

// The form of a stored value, and so its order. Each has a row of kStoredForms, in file_schema.cc.
enum class Storage {
  kBoolean,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat,
  kDouble,
  kBytes,        // A 32-bit length, then the bytes.
  kWideDecimal,  // 16 bytes, big-endian.
  kUuid,
  kInterval,  // Months, days and milliseconds, in 32 unsigned bits each. Has no order.
};

// Bytes for each value, or zero if that varies. A boolean has a whole byte until its page is written.
int WidthOf(Storage storage);

// One array on the way from a top-level column down to a leaf.
struct PathStep {
  enum class Kind { kStruct, kList, kLeaf };
  Kind kind = Kind::kLeaf;
  int child = 0;
  bool optional = true;  // Has a definition level. Like DuckDB, we give NOT NULL columns one too.
  bool nullable = true;
};

// A column or field without children. Each leaf is one column of the Parquet file.
struct Leaf {
  int64_t column_id = 0;
  int top_column = 0;
  std::shared_ptr<arrow::DataType> type;
  Storage storage = Storage::kBytes;
  std::vector<PathStep> path;
  int max_definition = 0;
  int max_repetition = 0;
};

struct FileSchema {
  static absl::StatusOr<FileSchema> For(const Columns& columns);

  std::shared_ptr<parquet::SchemaDescriptor> descriptor;
  std::vector<Leaf> leaves;  // In the file's order.
};

}  // namespace headrace::lake
