// How the columns of a load become those of its table.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "adbc/dialect.h"
#include "adbc/upserts.h"
#include "columnar/conversion.h"
#include "headrace/load.h"

namespace headrace::adbc {

// The definitions, as SQL, of the columns that `source` has and `table` lacks.
absl::StatusOr<std::vector<std::string>> NewColumns(const Dialect& dialect, const arrow::Schema& source,
                                                    const TableDefinition& table, bool upserts);

class LoadPlan {
 public:
  // `dialect` must outlive it. `key` is the table's, for a spec that upserts. The error is a RefusedError.
  static absl::StatusOr<LoadPlan> Make(const Dialect& dialect, const arrow::Schema& source,
                                       TableDefinition table, const LoadSpec& spec, const Rows& key);

  // About how many bytes the driver makes of the rows. Counting stops somewhere above `limit`.
  int64_t Weigh(const arrow::RecordBatch& batch, int64_t offset, int64_t count, int64_t limit) const;

  // The rows as the driver takes them. An error names the column and the row, with `rows_before` rows of the
  // load ahead of `offset`.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Encode(const arrow::RecordBatch& batch, int64_t offset,
                                                             int64_t count, uint64_t rows_before);

  // Stores all that Encode has returned since the last call.
  absl::Status Send(Connection& db, const arrow::RecordBatchVector& rows);

 private:
  absl::StatusOr<ArrayPtr> EncodeColumn(const Column& column, const ArrayPtr& values) const;

  const Dialect* dialect_ = nullptr;
  TableDefinition table_;  // With just the columns that the driver is given.
  // Gives those columns. For upserts it then gives the operation, and the names of what each row keeps.
  Conversion conversion_;
  std::optional<Upserts> upserts_;
  std::shared_ptr<arrow::Schema> encoded_;  // Known from the first batch on.
};

}  // namespace headrace::adbc
