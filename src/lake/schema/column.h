// A table's columns, and their Arrow types.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "columnar/names.h"
#include "columnar/sql_parser.h"
#include "types/logical_type.h"

namespace headrace::lake {

inline constexpr int kMaxColumns = 16384;  // Nested ones count too.

// A row of ducklake_column, with those below it.
struct Column {
  int64_t id = 0;  // Also its Parquet field id.
  std::string name;
  LogicalType type;
  bool nullable = true;
  std::optional<std::string> initial_default;  // For files that are older than the column.
  std::optional<std::string> default_value;    // For loads that lack it.
  bool default_is_computed = false;
  std::vector<Column> children;
  bool type_is_guessed = false;  // See catalog/guessed_columns.h.
};
using Columns = std::vector<Column>;

// The columns with which a file gives each row its id, and the snapshot that added it.
inline constexpr int64_t kRowIdField = 2147483540;
inline constexpr int64_t kSnapshotField = 2147483539;
inline Column RowIdColumn() {
  return {.id = kRowIdField, .name = "_ducklake_internal_row_id", .type = TypeId::kInt64};
}
inline Column SnapshotColumn() {
  return {.id = kSnapshotField, .name = "_ducklake_internal_snapshot_id", .type = TypeId::kInt64};
}

// These two are never stored. A reader makes them from the file that a row is in, and its position there.
inline constexpr int64_t kFileIdField = 2147483002;
inline Column FileIdColumn() { return {.id = kFileIdField, .name = "file_id", .type = TypeId::kInt64}; }
inline constexpr int64_t kPositionField = 2147483001;
inline Column PositionColumn() { return {.id = kPositionField, .name = "position", .type = TypeId::kInt64}; }

// The first two columns of a delete file.
inline Columns DeleteFileColumns() {
  return {{2147483646, "file_path", TypeId::kVarchar}, {2147483645, "pos", TypeId::kInt64}};
}

// The columns that can hold the schema's, numbered after `last_id`. Refuses a type that DuckLake lacks.
// Columns that a user has `declared` keep their NOT NULL and their default. Those of a load keep neither, but
// may be marked as guessed.
absl::StatusOr<Columns> ColumnsFor(const arrow::Schema& schema, bool declared, int64_t last_id = 0);

// The same for fields of a load that are to lie at `depth`, where 1 is the top. Advances `last_id`.
absl::StatusOr<Columns> ColumnsForFields(const arrow::FieldVector& fields, int depth, int64_t& last_id);

// The children of a list, struct or map, under the names that DuckLake gives them.
arrow::FieldVector ChildrenOf(const arrow::DataType& type, TypeId id);

// The index of the column with this name, whatever its case, or with this id; or -1.
int IndexOf(const Columns& columns, std::string_view name);
int IndexOfId(const Columns& columns, int64_t id);
// The same, but refuses a name that is not there.
absl::StatusOr<int> FindColumn(const Columns& columns, std::string_view name);

int CountLeaves(const Columns& columns);

// Which metadata ArrowSchemaOf gives each field. A Conversion uses it to match and to fill columns.
enum class FieldUse {
  kPublic,      // Nothing.
  kDescribing,  // The default, and the mark of a guessed type.
  kLoading,     // Those and the id.
  kReading,     // The id and the initial default.
};

// Unimplemented for a DuckLake type that Arrow lacks.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ArrowSchemaOf(const Columns& columns, FieldUse use);
absl::StatusOr<std::shared_ptr<arrow::DataType>> ArrowTypeOf(const Column& column);

// Equal for two columns exactly when a file written for one fits the other.
std::string SignatureOf(const Column& column);
std::string SignatureOf(const Columns& columns);

}  // namespace headrace::lake
