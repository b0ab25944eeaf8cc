#include "lake/ingest/arrange.h"

#include <algorithm>

#include "base/status.h"
#include "lake/edit/apply.h"
#include "lake/files/sorted_files.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {
namespace {

// A load sorts in this much even if the budget is full, rather than wait for other loads.
constexpr size_t kLeastSortBytes = size_t{8} << 20;
constexpr size_t kSortBytesWithoutBudget = size_t{256} << 20;

absl::StatusOr<AddedRun> WriteArranged(const Arrangement& arrangement, const InsertContext& context,
                                       Staging& staging, std::optional<AddedRun::OwnRowIds> row_ids) {
  size_t memory = context.budget ? context.budget->capacity() / 4 * 3 : kSortBytesWithoutBudget;
  absl::StatusOr<Reservation> reservation;
  for (; context.budget && memory >= kLeastSortBytes; memory /= 2) {
    reservation = context.budget->TryReserve(memory, nullptr);
    if (reservation.ok()) break;
  }
  SortedWrite write = {.columns = arrangement.columns,
                       .kept = FirstColumns(arrangement.columns.size() + (row_ids ? 1 : 0)),
                       .sort = arrangement.sort,
                       .options = arrangement.options,
                       .limits = SortLimits::For(std::max(memory, kLeastSortBytes), context.max_writers),
                       .stop = context.stop};
  HEADRACE_RETURN_IF_ERROR(
      write.PartitionFor({.columns = arrangement.columns, .partitioning = arrangement.partitioning},
                         arrangement.only_partition.value_or(Partition())));
  write.columns.push_back(RowIdColumn());
  HEADRACE_ASSIGN_OR_RETURN(const auto read, ReadPlan::Make(write.columns, 0, write.limits.batch_bytes));
  const int stripes = write.limits.ForWidth(CountLeaves(write.columns)).threads;
  std::vector<SortInput> inputs;
  int64_t rows = 0;
  for (ListedFile file : arrangement.files) {
    file.placement.row_id_start = (row_ids ? row_ids->first : 0) + rows;
    rows += file.rows;
    for (int i = 0; i < stripes; ++i) inputs.push_back({ReadFile(read, file, {i, stripes})});
  }
  HEADRACE_ASSIGN_OR_RETURN(const SortedFiles sorted, WriteSorted(write, std::move(inputs), staging));
  if (CountRows(sorted.files) != rows)
    return absl::InternalError("sorting the load changed the number of its rows");
  AddedRun run = AddedRun::Of(sorted.files);
  run.own_row_ids = row_ids;
  return run;
}

absl::StatusOr<AddedRun::OwnRowIds> ReserveFor(const Arrangement& arrangement, Store& store) {
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table,
                              FindTableById(db, *arrangement.table_id, kNewestSnapshot));
    if (!table)
      return absl::FailedPreconditionError("the table was dropped while the load ran; nothing was loaded");
    TableEdit edit(*std::move(table));
    for (const ListedFile& file : arrangement.files) edit.reserves_row_ids += file.rows;
    return LakeEdit::Of(std::move(edit), "row ids for a load, which adds no row yet");
  };
  const absl::StatusOr<AppliedEdit> applied = Apply(store, plan);
  // Whatever became of the ids, the load itself has not committed.
  if (IsUnknownOutcome(applied.status())) return absl::UnavailableError(applied.status().message());
  HEADRACE_RETURN_IF_ERROR(applied.status());
  return AddedRun::OwnRowIds{applied->tables[0].first_reserved_row_id, /*are_reserved=*/true};
}

}  // namespace

absl::Status ArrangeAndCommit(const Arrangement& arrangement, const InsertContext& context, Staging& staging,
                              const std::function<absl::Status(AddedRun)>& commit) {
  if (!arrangement.sort.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(AddedRun run, WriteArranged(arrangement, context, staging, std::nullopt));
    return commit(std::move(run));
  }
  const auto others_have_loaded = [&]() -> absl::StatusOr<bool> {
    if (!arrangement.table_id) return false;
    HEADRACE_ASSIGN_OR_RETURN(const int64_t next, staging.store().catalog.Get([&](Connection& db) {
      return NextRowId(db, *arrangement.table_id);
    }));
    return next != arrangement.next_row_id;
  };
  HEADRACE_ASSIGN_OR_RETURN(
      bool must_reserve, arrangement.reserves_row_ids&& arrangement.table_id ? true : others_have_loaded());
  if (!must_reserve) {
    HEADRACE_ASSIGN_OR_RETURN(
        const AddedRun run,
        WriteArranged(arrangement, context, staging, AddedRun::OwnRowIds{arrangement.next_row_id}));
    absl::Status status = commit(run);
    HEADRACE_ASSIGN_OR_RETURN(must_reserve, IsConflict(status) ? others_have_loaded() : false);
    if (!must_reserve) return status;
    for (const AddedFile& added : run.files) {
      staging.Abandon(added.file.name);
      HEADRACE_RETURN_IF_ERROR(staging.RemoveFile(added.file.name));
    }
  }
  HEADRACE_ASSIGN_OR_RETURN(const AddedRun::OwnRowIds reserved, ReserveFor(arrangement, staging.store()));
  HEADRACE_ASSIGN_OR_RETURN(AddedRun run, WriteArranged(arrangement, context, staging, reserved));
  return commit(std::move(run));
}

}  // namespace headrace::lake
