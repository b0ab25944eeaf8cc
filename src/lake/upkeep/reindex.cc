// Letting a table with a primary key go on after another program has written to it.

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/inlined.h"
#include "lake/keys/duplicates.h"
#include "lake/keys/key_state.h"
#include "lake/upkeep/repair.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

absl::StatusOr<TableEdit> DeleteOlderRows(Connection& db, int64_t snapshot, const Table& table,
                                          const DuplicateKeys& duplicates) {
  TableEdit edit(table);
  edit.has_unique_keys_again = true;
  for (const auto& [file_id, positions] : duplicates.older_in_files)
    edit.deletes[file_id].inlined = DeleteHistory::Of(positions, snapshot).AsInlined();
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, table.id));
  for (const InlinedTable& part : parts) {
    for (const auto& [row_id, added_at] : duplicates.older_inlined)
      edit.ended_rows.push_back({part.sql_name, row_id, added_at});
  }
  return edit;
}

absl::Status TryToReindex(OpenLake& store, const Table& table, const ReindexOptions& options,
                          ReindexResult& result) {
  Publisher& publisher = store.publisher;
  const std::shared_ptr<void> turn = publisher.TakeTurn(table.id);
  // Read the state before the keys, so that the transaction notices any change after this point.
  const auto read = [&](Connection& db) { return KeyState::Newest(db, store, publisher.cache(), table.id); };
  HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<KeyState> state, store.catalog.Get(read));
  if (!state) return absl::NotFoundError("the table has been dropped");
  HEADRACE_ASSIGN_OR_RETURN(const DuplicateKeys duplicates,
                            DuplicateKeys::Find(store, table.name, options.memory_bytes, options.stop));
  result = {.keys = duplicates.keys, .duplicate_keys = duplicates.count, .examples = duplicates.examples};
  if (duplicates.count > 0 && !options.keep_newest) return absl::OkStatus();

  HEADRACE_RETURN_IF_ERROR(publisher.StoreMissingIndexes(*state).status());
  const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(const bool is_current, state->IsCurrent(db));
    if (!is_current) return RowsChanged();
    HEADRACE_ASSIGN_OR_RETURN(TableEdit edit, DeleteOlderRows(db, snapshot.id(), table, duplicates));
    return LakeEdit::Of(std::move(edit));
  };
  result.rows_deleted = duplicates.older_inlined.size();
  for (const auto& [file_id, positions] : duplicates.older_in_files)
    result.rows_deleted += positions.cardinality();
  return Apply(store, plan).status();
}

}  // namespace

absl::StatusOr<ReindexResult> ReindexTable(OpenLake& store, const TableName& name,
                                           const ReindexOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const Table table,
                            store.catalog.Get([&](Connection& db) { return GetTable(db, name); }));
  if (!table.key)
    return absl::FailedPreconditionError("table " + Quoted(name.ToString()) + " has no primary key");
  HEADRACE_RETURN_IF_ERROR(store.publisher.Drain(table.id));
  const RewriteOptions flush = {.memory_bytes = options.memory_bytes, .stop = options.stop};
  HEADRACE_RETURN_IF_ERROR(FlushMisplacedRows({store, flush}, name));
  ReindexResult result;
  HEADRACE_RETURN_IF_ERROR(RetryOnConflict([&] { return TryToReindex(store, table, options, result); }));
  return result;
}

}  // namespace headrace::lake
