#include "lake/ingest/replace_where.h"

#include "base/status.h"
#include "lake/edit/apply.h"
#include "lake/edit/row_removal.h"
#include "lake/keys/commit_publish.h"
#include "lake/keys/publication.h"

namespace headrace::lake {
namespace {

// A version could not refuse to erase another load's rows, since its publish must not fail. So this publishes
// as it commits.
absl::Status TryToReplaceKeyed(OpenLake& store, const WritePlan& plan, const RewriteOptions& options,
                               int64_t since, const LoadedRows& rows, std::span<PendingLoad> loads) {
  Publisher& publisher = store.publisher;
  const int64_t table_id = *plan.table_id;
  HEADRACE_RETURN_IF_ERROR(publisher.Drain(table_id));
  const std::shared_ptr<void> turn = publisher.TakeTurn(table_id);
  const auto read = [&](Connection& db) { return KeyState::Newest(db, store, publisher.cache(), table_id); };
  HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<KeyState> cached, store.catalog.Get(read));
  if (!cached) return TableChanged(plan.name, "was dropped while the load ran");
  HEADRACE_ASSIGN_OR_RETURN(const bool has_new_indexes, publisher.StoreMissingIndexes(*cached));
  if (has_new_indexes) return RowsChanged();
  HEADRACE_RETURN_IF_ERROR(plan.CheckCanFollow(table_id, cached->table.columns, /*has_key=*/true));

  const auto state = std::make_shared<KeyState>(*cached);
  state->table.columns = plan.columns;  // With those that the load adds.
  Publication publication(store, publisher.cache(), state, publisher.memory_bytes(), options.stop);
  RowRemoval removal(publication.staging(), table_id, *plan.replaced, options, since);
  HEADRACE_RETURN_IF_ERROR(publication.PrepareReplacing(rows.version, removal));
  LoadedRows published = {.began = rows.began, .parts = rows.parts, .staging = &publication.staging()};
  published.edit_rows = [&](TableEdit& edit, Connection& db, int64_t snapshot) -> absl::Status {
    if (plan.adds_columns) HEADRACE_RETURN_IF_ERROR(CheckNoVersionWaits(db, table_id));
    edit.publishes_at_commit = true;
    return publication.AddTo(edit, db, snapshot);
  };
  return EndLoads(store, {{&plan, &published}}, loads, std::nullopt).status();
}

}  // namespace

absl::Status EndReplacingLoad(OpenLake& store, const WritePlan& plan, const InsertContext& context,
                              int64_t since, LoadedRows& rows, std::span<PendingLoad> loads) {
  const RewriteOptions options = {.threads = context.max_writers, .stop = context.stop};
  if (plan.key)
    return RetryOnConflict([&] { return TryToReplaceKeyed(store, plan, options, since, rows, loads); });
  RowRemoval removal(*rows.staging, *plan.table_id, *plan.replaced, options, since);
  rows.edit_rows = std::bind_front(&RowRemoval::AddTo, &removal);
  absl::Status status =
      removal.SurveyAnd([&] { return EndLoads(store, {{&plan, &rows}}, loads, std::nullopt).status(); });
  if (IsConflict(status)) removal.Abandon();
  return status;
}

}  // namespace headrace::lake
