#include "lake/upkeep/erase.h"

#include "base/clock.h"
#include "base/status.h"
#include "lake/catalog/purges.h"
#include "lake/edit/apply.h"
#include "lake/files/inline_rows.h"
#include "lake/read/file_rows.h"
#include "lake/read/inlined_rows.h"

namespace headrace::lake {
namespace {

absl::StatusOr<StatsSum> InlinedStats(Connection& db, const Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(const auto plan,
                            ReadPlan::Make(table.columns, kNewestSnapshot, kNarrowBatchBytes));
  HEADRACE_ASSIGN_OR_RETURN(const FileSchema schema, FileSchema::For(table.columns));
  StatsSum sum(table.columns);
  const auto add = [&](const InlinedTable&, const Columns&, const BatchPtr& stored) {
    const absl::StatusOr<BatchPtr> rows = FitInlined(*plan, stored, 0, stored->num_rows());
    const auto inlined =
        rows.ok() ? InlineRows::Build(table.columns, schema, nullptr, {*rows}).value_or(nullptr) : nullptr;
    if (inlined) {
      for (const ColumnStats& stats : inlined->cells().stats) sum.Add(stats);
    } else {
      // Nothing is known of rows that another program, or an earlier type, has left in a form of its own.
      for (const Leaf& leaf : schema.leaves) sum.Add({.column_id = leaf.column_id, .values = 1});
    }
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(ForEachInlinedBatch(db, table.id, std::nullopt, add));
  return sum;
}

absl::Status NarrowTable(Store& store, int64_t table_id) {
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> table, FindTableById(db, table_id, kNewestSnapshot));
    if (!table) return LakeEdit();
    TableEdit edit(*table);
    HEADRACE_ASSIGN_OR_RETURN(edit.narrows_bounds, InlinedStats(db, *table));
    return LakeEdit::Of(std::move(edit), "maintenance, which changes no row");
  };
  return Apply(store, plan).status();
}

}  // namespace

absl::Status MarkPurged(Store& store, const TableName& name) {
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(Table table, GetTable(db, name));
    TableEdit edit(std::move(table));
    edit.is_purged = true;
    return LakeEdit::Of(std::move(edit));
  };
  return Apply(store, plan).status();
}

absl::Status NarrowPurgedTables(Store& store) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<Purge> purges, store.catalog.Get(ListPurges));
  for (const Purge& purge : purges) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t oldest, store.catalog.Get(OldestSnapshot));
    if (purge.expired || purge.snapshot > oldest) continue;
    HEADRACE_RETURN_IF_ERROR(NarrowTable(store, purge.table_id));
    HEADRACE_RETURN_IF_ERROR(
        store.catalog.Write([&](Connection& db) { return NotePurgeExpired(db, purge, WallNow()); }));
  }
  return absl::OkStatus();
}

absl::Status FinishPurges(Store& store, absl::Time cutoff) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<Purge> due, store.catalog.Get(ListPurges));
  std::erase_if(due, [&](const Purge& purge) { return !purge.expired || *purge.expired > cutoff; });
  if (due.empty()) return absl::OkStatus();
  if (store.catalog.dialect() == Dialect::kSqlite) {
    HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Connection> db, store.catalog.Connect());
    HEADRACE_RETURN_IF_ERROR(ScrubSqlite(*db));
  }
  return store.catalog.Write([&](Connection& db) {
    for (const Purge& purge : due) HEADRACE_RETURN_IF_ERROR(ForgetPurge(db, purge));
    return absl::OkStatus();
  });
}

}  // namespace headrace::lake
