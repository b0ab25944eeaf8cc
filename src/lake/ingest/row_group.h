// Encoding the pieces of one row group.
#pragma once

#include <cstdint>
#include <stop_token>
#include <vector>

#include "lake/ingest/write_plan.h"
#include "lake/parquet/footer.h"

namespace headrace::lake {

struct RowGroup {
  uint64_t number = 0;  // 0, 1, 2... in source order.
  std::vector<Piece> pieces;
  int64_t rows = 0;
  int64_t weight = 0;
};

// Casts a column at a time, and gives `output` the row group's bytes from first to last.
absl::StatusOr<RowGroupSummary> EncodeRowGroup(const WritePlan& plan, const RowGroup& group,
                                               BlockOutput output, const std::stop_token& stop);

}  // namespace headrace::lake
