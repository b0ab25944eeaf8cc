#include "lake/read/delete_history.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/read/parquet_file.h"

namespace headrace::lake {
namespace {

// Calls `visit` with the position and the snapshot of each row of the delete file.
template <typename Visit>
absl::Status VisitDeleteFile(const pages::ParquetFile& file, const ListedDeletes& deletes, Visit& visit) {
  constexpr int64_t kBatchRows = 8192;
  const auto metadata = file.reader->parquet_reader()->metadata();
  if (metadata->num_rows() != deletes.count) {
    return absl::DataLossError(
        absl::StrCat("it has ", metadata->num_rows(), " rows, and the catalog says ", deletes.count));
  }
  std::vector<int> columns = {1};
  if (metadata->num_columns() == 3 && metadata->schema()->Column(2)->name() == SnapshotColumn().name)
    columns.push_back(2);
  if (metadata->num_columns() < 2) return absl::DataLossError("it is not a delete file");
  return ForEachBatch(file, columns, kBatchRows, [&](const arrow::RecordBatch& batch) {
    const arrow::ArrayDataVector& data = batch.column_data();
    for (const auto& column : data) {
      if (column->type->id() != arrow::Type::INT64 || column->GetNullCount() > 0)
        return absl::DataLossError("it is not a delete file");
    }
    const auto* positions = data[0]->GetValues<int64_t>(1);
    const auto* snapshots = data.size() > 1 ? data[1]->GetValues<int64_t>(1) : nullptr;
    for (int64_t row = 0, count = batch.num_rows(); row < count; ++row)
      visit(positions[row], std::max(deletes.begin_snapshot, snapshots != nullptr ? snapshots[row] : 0));
    return absl::OkStatus();
  });
}

// The same for all of a data file's deletes, the inlined ones last.
template <typename Visit>
absl::Status VisitDeletes(const ListedFile& file, Visit visit) {
  bool all_inside = true;
  auto checked_visit = [&](int64_t position, int64_t snapshot) {
    all_inside &= position >= 0 && position < file.rows;
    visit(position, snapshot);
  };
  if (!file.deletes.path.empty()) {
    HEADRACE_RETURN_IF_ERROR(
        WithParquet(file.storage.get(), file.deletes.path, [&](const pages::ParquetFile& opened) {
          return VisitDeleteFile(opened, file.deletes, checked_visit);
        }));
  }
  for (const InlinedDelete& inlined : file.deletes.inlined) checked_visit(inlined.position, inlined.snapshot);
  if (all_inside) return absl::OkStatus();
  return CannotRead(file.path, absl::DataLossError("a row that it does not have is deleted from it"));
}

}  // namespace

Positions PositionsOf(const std::vector<int64_t>& rising) {
  Positions positions;
  roaring::BulkContext context;
  for (const int64_t position : rising) positions.addBulk(context, static_cast<uint32_t>(position));
  return positions;
}

absl::StatusOr<DeleteHistory> DeleteHistory::Read(const ListedFile& file, size_t room) {
  if (file.has_deletes() && file.rows > UINT32_MAX)
    return absl::UnimplementedError(Printable(file.path) + " has more rows than its deletes can number");
  DeleteHistory history;
  history.Reserve(std::clamp<int64_t>(file.deletes.count, 0, file.rows) + room);
  std::vector<InlinedDelete> out_of_order;
  HEADRACE_RETURN_IF_ERROR(VisitDeletes(file, [&](int64_t position, int64_t snapshot) {
    if (history.empty() || position > history.positions_.back()) {
      history.Append(static_cast<uint32_t>(position), snapshot);
    } else {
      out_of_order.push_back({position, snapshot});
    }
  }));
  history.Merge(Of(std::move(out_of_order)));
  return history;
}

DeleteHistory DeleteHistory::Of(const Positions& positions, int64_t snapshot) {
  DeleteHistory history;
  history.positions_.resize(positions.cardinality());
  positions.toUint32Array(history.positions_.data());
  history.snapshots_.assign(history.size(), snapshot);
  return history;
}

DeleteHistory DeleteHistory::Of(std::vector<InlinedDelete> deletes) {
  std::ranges::sort(deletes, {},
                    [](const InlinedDelete& each) { return std::pair(each.position, each.snapshot); });
  DeleteHistory history;
  for (const InlinedDelete& each : deletes) {
    if (history.empty() || each.position > history.positions_.back())
      history.Append(static_cast<uint32_t>(each.position), each.snapshot);
  }
  return history;
}

void DeleteHistory::Reserve(size_t count) {
  positions_.reserve(count);
  snapshots_.reserve(count);
}

void DeleteHistory::Merge(const DeleteHistory& other) {
  // Merge in place and from the back. `other` is usually far smaller, so this saves a copy of the whole.
  size_t own = size();
  size_t out = own + other.size();
  positions_.resize(out);
  snapshots_.resize(out);
  for (size_t i = other.size(); i-- > 0;) {
    const uint32_t position = other.position(i);
    while (own > 0 && positions_[own - 1] > position) {
      positions_[--out] = positions_[--own];
      snapshots_[out] = snapshots_[own];
    }
    int64_t earliest = other.snapshot(i);
    if (own > 0 && positions_[own - 1] == position) earliest = std::min(earliest, snapshots_[--own]);
    positions_[--out] = position;
    snapshots_[out] = earliest;
  }
  // Each row that both had has left a gap.
  positions_.erase(positions_.begin() + static_cast<ptrdiff_t>(own),
                   positions_.begin() + static_cast<ptrdiff_t>(out));
  snapshots_.erase(snapshots_.begin() + static_cast<ptrdiff_t>(own),
                   snapshots_.begin() + static_cast<ptrdiff_t>(out));
}

Positions DeleteHistory::AllPositions() const { return {positions_.size(), positions_.data()}; }

std::vector<InlinedDelete> DeleteHistory::AsInlined() const {
  std::vector<InlinedDelete> deletes;
  deletes.reserve(size());
  for (size_t i = 0; i < size(); ++i) deletes.push_back({position(i), snapshot(i)});
  return deletes;
}

absl::StatusOr<std::vector<int64_t>> ReadDeletes(const ListedFile& file, int64_t snapshot) {
  std::vector<int64_t> positions;
  HEADRACE_RETURN_IF_ERROR(VisitDeletes(file, [&](int64_t position, int64_t deleted_at) {
    if (deleted_at <= snapshot) positions.push_back(position);
  }));
  // Those of the delete file are in order already.
  const auto rest = std::ranges::is_sorted_until(positions);
  std::sort(rest, positions.end());
  std::inplace_merge(positions.begin(), rest, positions.end());
  positions.erase(std::unique(positions.begin(), positions.end()), positions.end());
  return positions;
}

}  // namespace headrace::lake
