// Reading inlined rows from the catalog.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <arrow/type_fwd.h>

#include "lake/catalog/inlined.h"
#include "types/logical_type.h"

namespace headrace::lake {

inline Column EndSnapshotColumn() { return {.id = 0, .name = "end_snapshot", .type = TypeId::kInt64}; }

struct InlinedRows {
  // `columns` with their field ids, then the row id, the snapshot that added the row, and the one that ended
  // it.
  std::shared_ptr<arrow::RecordBatch> batch;
  int64_t last_place = 0;  // Of the last row.
};

// The next rows after `after_place`, in the order of their places: about `max_rows`, and about
// `max_bytes`. With `live_at`, only those of that snapshot. The batch is empty at the end.
absl::StatusOr<InlinedRows> ReadInlined(Connection& db, const InlinedTable& table, const Columns& columns,
                                        std::optional<int64_t> live_at, int64_t after_place, int64_t max_rows,
                                        int64_t max_bytes);

// Reads to the end, and passes on each batch. None is empty.
absl::Status ForEachInlinedBatch(
    Connection& db, const InlinedTable& table, const Columns& columns, std::optional<int64_t> live_at,
    const std::function<absl::Status(const std::shared_ptr<arrow::RecordBatch>&)>& visit);

// All the table's inlined rows at a snapshot, in batches as from ReadInlined.
absl::StatusOr<std::vector<std::shared_ptr<arrow::RecordBatch>>> ReadAllInlined(Connection& db,
                                                                                int64_t table_id,
                                                                                int64_t snapshot);

}  // namespace headrace::lake
