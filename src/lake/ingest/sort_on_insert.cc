#include "lake/ingest/sort_on_insert.h"

#include <algorithm>

#include "base/status.h"
#include "lake/files/sorted_files.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {
namespace {

// A load sorts in this much even if the budget is full, rather than wait for other loads.
constexpr size_t kLeastSortBytes = size_t{8} << 20;
constexpr size_t kSortBytesWithoutBudget = size_t{256} << 20;

}  // namespace

absl::StatusOr<std::vector<DataFile>> SortLoadedFiles(const WritePlan& plan, const InsertContext& context,
                                                      Staging& staging, const std::vector<DataFile>& files) {
  size_t memory = context.budget ? context.budget->capacity() / 4 * 3 : kSortBytesWithoutBudget;
  absl::StatusOr<Reservation> reservation;
  for (; context.budget && memory >= kLeastSortBytes; memory /= 2) {
    reservation = context.budget->TryReserve(memory, nullptr);
    if (reservation.ok()) break;
  }
  SortedWrite write = {plan.columns,
                       FirstColumns(plan.columns.size()),
                       plan.sort,
                       plan.options,
                       SortLimits::For(std::max(memory, kLeastSortBytes), context.max_writers),
                       context.stop};
  write.columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(const auto read, ReadPlan::Make(write.columns, 0, write.limits.batch_bytes));
  std::vector<SortInput> inputs;
  int64_t rows = 0;
  for (const DataFile& file : files) {
    ListedFile staged = StagedFile(staging.store(), staging.id(), file);
    staged.placement.row_id_start = rows;
    inputs.push_back({ReadFile(read, std::move(staged))});
    rows += file.rows;
  }
  HEADRACE_ASSIGN_OR_RETURN(SortedFiles sorted, WriteSorted(write, std::move(inputs), staging));
  if (CountRows(sorted.files) != rows)
    return absl::InternalError("sorting the load changed the number of its rows");
  for (const DataFile& file : files) HEADRACE_RETURN_IF_ERROR(staging.RemoveFile(file.name));
  return std::move(sorted.files);
}

}  // namespace headrace::lake
