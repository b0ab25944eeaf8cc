// Fitting the columns of record batches to those of a table.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"

namespace headrace {

// The keys of a field's metadata that hold its number and its default, as text.
inline constexpr char kFieldIdKey[] = "PARQUET:field_id";
inline constexpr char kDefaultKey[] = "headrace:default";
// Present if the default is an expression, which only the database that stored it can evaluate.
inline constexpr char kComputedDefaultKey[] = "headrace:computed_default";

// Present on a column whose type Headrace guessed from text, where later text must be read with that in mind.
// An integer column then refuses leading zeros, and a TIMESTAMP_NS stands for a TIMESTAMPTZ with nine
// decimals, which a lake lacks. A load sets it on a column that it would create, and a sink that keeps it
// gives it back in Describe.
inline constexpr char kGuessedTypeKey[] = "headrace:guessed";

// In the metadata of a table's description: its options of these names, if it has them.
inline constexpr char kOnNewColumnKey[] = "headrace:on_new_column";  // "fail", "ignore" or "add", for HTTP.
inline constexpr char kTimePrecisionKey[] = "headrace:time_precision";  // "exact" or "truncate".

// Empty if the table lacks the option, or is null.
std::string TableOption(const arrow::Schema* table, const char* key);

// Unset if the field's metadata lacks the key.
std::optional<std::string> MetadataOf(const arrow::Field& field, const char* key);
std::shared_ptr<arrow::Field> WithMetadata(const arrow::Field& field, const char* key,
                                           const std::string& value = "true");

struct ConversionOptions {
  bool match_by_id = false;       // Instead of by name, without case.
  bool ignore_extra = false;      // Instead of refusing a field that the target lacks.
  bool truncate_times = false;    // Instead of refusing a time with more digits than the target keeps.
  bool pass_equal_types = false;  // Leaves a column that has its target's type as it is, whatever that type.
};

// Matches fields at every depth, fills in the missing ones, undoes dictionaries, run ends, views and large
// offsets, and casts without loss. A list, struct or map can become JSON. Immutable, and so thread-safe.
class Conversion {
 public:
  // The error is a RefusedError that names the column.
  static absl::StatusOr<Conversion> Make(const arrow::Schema& source, const arrow::Schema& target,
                                         ConversionOptions options);

  // The source of a target column, or -1 if it is filled in.
  int source_of(int column) const { return columns_[column].source; }
  // Whether the source column can be used as it is.
  bool is_identity(int column) const { return columns_[column].identity; }
  // About how many bytes each row takes in a column that is filled in.
  int64_t fill_bytes(int column) const;

  // A target column for `count` rows of the batch from `offset`. An error gives the column, the value and the
  // row, counted from 1, with `rows_before` rows ahead of `offset`.
  absl::StatusOr<ArrayPtr> Apply(const arrow::RecordBatch& batch, int column, int64_t offset, int64_t count,
                                 uint64_t rows_before) const;

  // How one target field is made.
  struct Step {
    std::shared_ptr<arrow::Field> target;
    int source = -1;
    bool identity = false;
    bool truncate_times = false;
    std::shared_ptr<arrow::Scalar> fill;  // Null for NULL.
    std::vector<Step> children;
  };

 private:
  std::vector<Step> columns_;
};

// "row N, column "NAME"", where `rows_before` rows precede it.
std::string PlaceOfValue(uint64_t rows_before, std::string_view column);

}  // namespace headrace
