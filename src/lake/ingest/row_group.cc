#include "lake/ingest/row_group.h"

#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "lake/ingest/changes.h"

namespace headrace::lake {
namespace {

absl::StatusOr<ColumnSlice> SliceOf(const WritePlan& plan, const Piece& piece, int column) {
  const Conversion& conversion = plan.conversion;
  if (column == std::ssize(plan.columns)) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr flags, DeleteFlags(plan, piece));
    return ColumnSlice{flags->data(), 0, piece.count, piece.rows_before};
  }
  if (conversion.is_identity(column)) {
    return ColumnSlice{piece.batch->column_data()[conversion.source_of(column)], piece.offset, piece.count,
                       piece.rows_before};
  }
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr array, conversion.Apply(*piece.batch, column, piece.offset,
                                                                   piece.count, piece.rows_before));
  return ColumnSlice{array->data(), 0, piece.count, piece.rows_before};
}

}  // namespace

absl::StatusOr<RowGroupSummary> EncodeRowGroup(const WritePlan& plan, const RowGroup& group,
                                               BlockOutput output, const std::stop_token& stop) {
  HEADRACE_ASSIGN_OR_RETURN(const auto codec, plan.options.MakeCodec());
  ColumnEncoder encoder(codec.get(), plan.options.parquet_version, std::move(output));
  RowGroupSummary summary = {.rows = group.rows};
  const std::vector<Leaf>& leaves = plan.schema.leaves;
  summary.chunks.reserve(leaves.size());
  for (auto leaf = leaves.begin(); leaf != leaves.end();) {
    const int column = leaf->top_column;
    const auto end =
        std::find_if(leaf, leaves.end(), [&](const Leaf& next) { return next.top_column != column; });
    // Casting a piece at a time takes the least memory, but would repeat the cast for every leaf of a struct.
    std::vector<ColumnSlice> kept(end - leaf > 1 ? group.pieces.size() : 0);
    const auto slice = [&](size_t i) -> absl::StatusOr<ColumnSlice> {
      if (stop.stop_requested()) return absl::CancelledError("the load was stopped");
      if (kept.empty()) return SliceOf(plan, group.pieces[i], column);
      if (!kept[i].data) {
        HEADRACE_ASSIGN_OR_RETURN(kept[i], SliceOf(plan, group.pieces[i], column));
      }
      return kept[i];
    };
    const ColumnSource source = {
        plan.key ? plan.change_schema->field(column)->name() : plan.columns[column].name, group.rows,
        group.pieces.size(), slice};
    for (; leaf != end; ++leaf) {
      HEADRACE_ASSIGN_OR_RETURN(summary.chunks.emplace_back(), encoder.Encode(*leaf, source));
    }
  }
  HEADRACE_RETURN_IF_ERROR(encoder.Flush());
  return summary;
}

}  // namespace headrace::lake
