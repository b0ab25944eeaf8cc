// Reading inlined rows from the catalog.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "lake/catalog/inlined.h"
#include "lake/sort/gather.h"
#include "types/logical_type.h"

namespace headrace::lake {

inline Column EndSnapshotColumn() { return {.id = 0, .name = "end_snapshot", .type = TypeId::kInt64}; }

struct InlinedRows {
  // `columns` with their field ids, then the row id, the snapshot that added the row, and the one that ended
  // it.
  BatchPtr batch;
  int64_t last_place = 0;  // Of the last row.
};

// The next rows after `after_place`, in the order of their places: about `max_rows`, and about
// `max_bytes`. With `live_at`, only those of that snapshot, and with `row_ids` only those. The batch is empty
// at the end.
absl::StatusOr<InlinedRows> ReadInlined(Connection& db, const InlinedTable& table, const Columns& columns,
                                        std::optional<int64_t> live_at, int64_t after_place, int64_t max_rows,
                                        int64_t max_bytes, std::span<const int64_t> row_ids = {});

// Reads all the table's inlined rows or, with `live_at`, those of that snapshot. Gives `visit` each batch, as
// from ReadInlined, with the SQL table that it is from and that table's columns. No batch is empty.
using InlinedVisitor = std::function<absl::Status(const InlinedTable&, const Columns&, const BatchPtr&)>;
absl::Status ForEachInlinedBatch(Connection& db, int64_t table_id, std::optional<int64_t> live_at,
                                 const InlinedVisitor& visit);

// All the table's inlined rows at a snapshot, in batches as from ReadInlined.
absl::StatusOr<std::vector<BatchPtr>> ReadAllInlined(Connection& db, int64_t table_id, int64_t snapshot);

}  // namespace headrace::lake
