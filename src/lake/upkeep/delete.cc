// Deleting the rows that meet a condition.
#include "base/status.h"
#include "lake/edit/apply.h"
#include "lake/edit/row_removal.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

absl::Status TryToDelete(OpenLake& store, const TableName& name, const std::string& condition,
                         const RewriteOptions& options, uint64_t& rows) {
  HEADRACE_ASSIGN_OR_RETURN(const Table table,
                            store.catalog.Get([&](Connection& db) { return GetTable(db, name); }));
  HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
  HEADRACE_ASSIGN_OR_RETURN(Filter filter, Filter::Make({.condition = condition}, table.columns));
  Staging staging(store);
  RowRemoval removal(staging, table.id, std::move(filter), options);
  const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) -> absl::StatusOr<LakeEdit> {
    TableEdit edit(table);
    HEADRACE_RETURN_IF_ERROR(removal.AddTo(edit, db, snapshot.id()));
    rows = removal.rows();
    return LakeEdit::Of(std::move(edit));
  };
  return removal.SurveyAnd([&] {
    const std::shared_ptr<void> turn = table.key ? store.publisher.TakeTurn(table.id) : nullptr;
    return Apply(store, plan, {.staging = &staging, .keeps_staging_on_conflict = true}).status();
  });
}

}  // namespace

absl::StatusOr<uint64_t> DeleteRows(OpenLake& store, const TableName& name, const std::string& condition,
                                    const RewriteOptions& options) {
  if (condition.empty()) return RefusedError("the condition is empty; TRUE deletes every row");
  uint64_t rows = 0;
  HEADRACE_RETURN_IF_ERROR(
      RetryOnConflict([&] { return TryToDelete(store, name, condition, options, rows); }));
  return rows;
}

}  // namespace headrace::lake
