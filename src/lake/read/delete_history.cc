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
#include "columnar/arrow_status.h"
#include "lake/read/parquet_file.h"

namespace headrace::lake {
namespace {

// Calls `visit` with the position and the snapshot of each row of the delete file.
template <typename Visit>
absl::Status VisitDeleteFile(parquet::arrow::FileReader& reader, const ListedDeletes& deletes, Visit& visit) {
  const auto metadata = reader.parquet_reader()->metadata();
  if (metadata->num_rows() != deletes.count) {
    return absl::DataLossError(
        absl::StrCat("it has ", metadata->num_rows(), " rows, and the catalog says ", deletes.count));
  }
  std::vector<int> columns = {1};
  if (metadata->num_columns() == 3 && metadata->schema()->Column(2)->name() == SnapshotColumn().name)
    columns.push_back(2);
  for (int group = 0; group < metadata->num_row_groups(); ++group) {
    HEADRACE_ASSIGN_OR_RETURN(const auto batches, FromArrow(reader.GetRecordBatchReader({group}, columns)));
    for (const auto& result : *batches) {
      HEADRACE_ASSIGN_OR_RETURN(const auto batch, FromArrow(result));
      const arrow::ArrayDataVector& data = batch->column_data();
      for (const auto& column : data) {
        if (column->type->id() != arrow::Type::INT64 || column->GetNullCount() > 0)
          return absl::DataLossError("it is not a delete file");
      }
      const auto* positions = data[0]->GetValues<int64_t>(1);
      const auto* snapshots = data.size() > 1 ? data[1]->GetValues<int64_t>(1) : nullptr;
      for (int64_t row = 0, count = batch->num_rows(); row < count; ++row)
        visit(positions[row], std::max(deletes.begin_snapshot, snapshots != nullptr ? snapshots[row] : 0));
    }
  }
  return absl::OkStatus();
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
    HEADRACE_RETURN_IF_ERROR(WithParquet(file.storage.get(), file.deletes.path, [&](auto& reader) {
      return VisitDeleteFile(reader, file.deletes, checked_visit);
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

absl::StatusOr<DeleteHistory> DeleteHistory::Read(const ListedFile& file) {
  if (file.has_deletes() && file.rows > UINT32_MAX)
    return absl::UnimplementedError(Printable(file.path) + " has more rows than its deletes can number");
  DeleteHistory history;
  history.rows_.reserve(std::clamp<int64_t>(file.deletes.count, 0, file.rows));
  std::vector<InlinedDelete> out_of_order;
  HEADRACE_RETURN_IF_ERROR(VisitDeletes(file, [&](int64_t position, int64_t snapshot) {
    if (history.empty() || position > history.rows_.back().position) {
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
  history.rows_.reserve(positions.cardinality());
  for (const uint32_t position : positions) history.Append(position, snapshot);
  return history;
}

DeleteHistory DeleteHistory::Of(std::vector<InlinedDelete> deletes) {
  std::ranges::sort(deletes, {},
                    [](const InlinedDelete& each) { return std::pair(each.position, each.snapshot); });
  DeleteHistory history;
  for (const InlinedDelete& each : deletes) {
    if (history.empty() || each.position > history.rows_.back().position)
      history.Append(static_cast<uint32_t>(each.position), each.snapshot);
  }
  return history;
}

uint32_t DeleteHistory::IndexOfSnapshot(int64_t snapshot) {
  uint32_t& index = recent_[static_cast<uint64_t>(snapshot) % kRecentSnapshots];
  if (index >= snapshots_.size() || snapshots_[index] != snapshot) {
    index = static_cast<uint32_t>(snapshots_.size());
    snapshots_.push_back(snapshot);
  }
  return index;
}

void DeleteHistory::Append(uint32_t position, int64_t snapshot) {
  rows_.push_back({position, IndexOfSnapshot(snapshot)});
}

void DeleteHistory::Merge(const DeleteHistory& other) {
  if (other.empty()) return;
  std::vector<DeletedRow> merged;
  merged.reserve(size() + other.size());
  size_t own = 0;
  for (size_t i = 0; i < other.size(); ++i) {
    while (own < size() && position(own) < other.position(i)) merged.push_back(rows_[own++]);
    int64_t earliest = other.snapshot(i);
    if (own < size() && position(own) == other.position(i)) earliest = std::min(earliest, snapshot(own++));
    merged.push_back({other.position(i), IndexOfSnapshot(earliest)});
  }
  merged.insert(merged.end(), rows_.begin() + static_cast<ptrdiff_t>(own), rows_.end());
  rows_ = std::move(merged);
}

Positions DeleteHistory::AllPositions() const {
  Positions positions;
  roaring::BulkContext context;
  for (const DeletedRow& row : rows_) positions.addBulk(context, row.position);
  return positions;
}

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
