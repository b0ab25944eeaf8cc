#include "lake/upkeep/reindex.h"

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/inlined.h"
#include "lake/compact/repair.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/keys/duplicates.h"
#include "lake/keys/key_state.h"
#include "lake/keys/publisher.h"

namespace headrace::lake {
namespace {

// Returns how many.
absl::StatusOr<uint64_t> DeleteOlderRows(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                                         const DuplicateKeys& duplicates) {
  if (duplicates.count == 0) return 0;
  snapshot.NoteDeletes(table_id);
  uint64_t rows = duplicates.older_inlined.size();
  for (const auto& [file_id, positions] : duplicates.older_in_files) {
    rows += positions.cardinality();
    HEADRACE_RETURN_IF_ERROR(
        InlineDeletes(db, table_id, file_id, DeleteHistory::Of(positions, snapshot.id()).AsInlined()));
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, table_id));
  for (const InlinedTable& part : parts) {
    for (const auto& [row_id, added_at] : duplicates.older_inlined) {
      HEADRACE_RETURN_IF_ERROR(db.Run("UPDATE " + part.sql_name +
                                          " SET end_snapshot = ? WHERE row_id = ? AND begin_snapshot = ? "
                                          "AND end_snapshot IS NULL",
                                      {snapshot.id(), row_id, added_at}));
    }
  }
  HEADRACE_RETURN_IF_ERROR(HideOrShowSortOrder(db, &snapshot, table_id));
  return rows;
}

absl::Status TryToReindex(Store& store, const Table& table, const ReindexOptions& options,
                          ReindexResult& result) {
  Publisher& publisher = *store.publisher;
  const std::shared_ptr<void> turn = publisher.TakeTurn(table.id);
  // Before the keys are read, so that the transaction notices any change since.
  std::shared_ptr<KeyState> state;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state, KeyState::Newest(db, store, publisher.cache(), table.id));
    return state ? absl::OkStatus() : absl::NotFoundError("the table has been dropped");
  }));
  HEADRACE_ASSIGN_OR_RETURN(const DuplicateKeys duplicates,
                            DuplicateKeys::Find(store, table.name, options.memory_bytes, options.stop));
  result = {.keys = duplicates.keys, .duplicate_keys = duplicates.count, .examples = duplicates.examples};
  if (duplicates.count > 0 && !options.keep_newest) return absl::OkStatus();

  HEADRACE_RETURN_IF_ERROR(publisher.StoreMissingIndexes(*state).status());
  return store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const bool is_current, state->IsCurrent(db));
    if (!is_current) return Overtaken();
    HEADRACE_ASSIGN_OR_RETURN(result.rows_deleted, DeleteOlderRows(db, snapshot, table.id, duplicates));
    HEADRACE_ASSIGN_OR_RETURN(const int64_t newest, snapshot.Store(db));
    HEADRACE_RETURN_IF_ERROR(NoteOwnSnapshot(db, table.id, newest));
    return ForgetForeignRows(db, table.id);
  });
}

}  // namespace

absl::StatusOr<ReindexResult> ReindexTable(Store& store, const TableName& name,
                                           const ReindexOptions& options) {
  Table table;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(table, GetTable(db, name));
    return absl::OkStatus();
  }));
  if (!table.key)
    return absl::FailedPreconditionError("table " + Quoted(name.ToString()) + " has no primary key");
  HEADRACE_RETURN_IF_ERROR(store.publisher->Drain(table.id));
  const RewriteOptions flush = {.memory_bytes = options.memory_bytes, .stop = options.stop};
  HEADRACE_RETURN_IF_ERROR(FlushMisplacedKeys({store, flush}, name));
  ReindexResult result;
  HEADRACE_RETURN_IF_ERROR(RetryIfOvertaken([&] { return TryToReindex(store, table, options, result); }));
  return result;
}

}  // namespace headrace::lake
