#include "lake/ingest/prepared.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/positions.h"
#include "lake/edit/apply.h"
#include "lake/ingest/arrange.h"
#include "lake/ingest/commit.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

constexpr size_t kBytesToArrange = size_t{64} << 20;

// The edit that commits the loads, in this order. For a table with a primary key it fills `version`, whose
// files stay in their stagings until its publish.
absl::StatusOr<TableEdit> EditFor(Connection& db, const Table& table, const std::vector<StagedLoad>& loads,
                                  Version& version) {
  TableEdit edit(table);
  version = {.replace = std::ranges::any_of(loads, &StagedLoad::replace), .loads = std::ssize(loads)};
  sink::Admission admission;
  for (const StagedLoad& load : loads) {
    if (load.position) HEADRACE_RETURN_IF_ERROR(NotePosition(db, table.id, load.position->name, admission));
    if (const auto refusal = admission.Admit({.position = load.position})) return refusal->status();
    edit.ended_prepared.push_back(load.receipt.label);
    edit.labels.push_back(LabelEntryOf(load.receipt, load.fingerprint, load.keep_label));
    for (const DataFile& file : load.files) version.files.push_back({load.staging_id, file.name, file.rows});
    version.rows += CountRows(load.files);
    if (!table.key) edit.added_runs.emplace_back(AddedRun::Of(load.files)).staging_id = load.staging_id;
  }
  edit.positions = std::move(admission.positions);
  edit.version = table.key ? &version : nullptr;
  edit.deletes_all_rows = !table.key && version.replace;
  return edit;
}

// What ArrangeAndCommit needs for the loads, if the table has partitions and no key.
struct PreparedRows {
  Arrangement arrangement;
  std::vector<std::string> staging_ids;  // Of the loads.
};

absl::StatusOr<PreparedRows> RowsToArrange(Connection& db, const Store& store, const Table& table,
                                           const std::vector<StagedLoad>& loads) {
  PreparedRows rows = {{.table_id = table.id, .columns = table.columns, .partitioning = table.partitioning}};
  Arrangement& arrangement = rows.arrangement;
  HEADRACE_ASSIGN_OR_RETURN(arrangement.options, FileOptions::From(table.options));
  if (arrangement.options.sort_on_insert)
    arrangement.sort = ResolveSort(table.sort, table.columns).value_or(SortColumns());
  HEADRACE_ASSIGN_OR_RETURN(arrangement.next_row_id, NextRowId(db, table.id));
  for (const StagedLoad& load : loads) {
    rows.staging_ids.push_back(load.staging_id);
    for (const DataFile& file : load.files)
      arrangement.files.push_back(StagedFile(store, load.staging_id, file));
  }
  return rows;
}

}  // namespace

absl::StatusOr<std::vector<Receipt>> CommitPrepared(OpenLake& store, const TableName& name,
                                                    const std::vector<std::string>& labels) {
  const Watchdog::Moment began = store.watchdog.Mark();
  std::set<std::string> seen;
  for (const std::string& label : labels) {
    if (!seen.insert(label).second) return RefusedError("the label " + Quoted(label) + " is listed twice");
  }
  std::vector<Receipt> receipts;
  std::vector<StagedLoad> loads;
  Table table;
  Version version;
  std::optional<PreparedRows> to_arrange;
  std::optional<AddedRun> arranged;
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    receipts.clear();
    loads.clear();
    if (!arranged) to_arrange.reset();
    HEADRACE_ASSIGN_OR_RETURN(table, GetTable(db, name));
    for (const std::string& label : labels) {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<StagedLoad> load, FindPrepared(db, table.id, label));
      if (load && load->table_columns != SignatureOf(table.columns)) {
        return TableChanged(name, "had its columns changed after " + Quoted(label) + " was prepared");
      }
      if (load) {
        loads.push_back(*std::move(load));
        continue;
      }
      HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, store.labels, table.id, label));
      if (state.phase < Phase::kCommitted) {
        return absl::NotFoundError("no load is prepared with the label " + Quoted(label) +
                                   "; it may have expired");
      }
      state.receipt.duplicate = true;
      receipts.push_back(state.receipt);
    }
    if (loads.empty()) return LakeEdit();
    // Refuse a list that has partly committed. Committing the rest would not make one transaction, and might
    // break the order that was asked for.
    if (!receipts.empty()) {
      return RefusedError(absl::StrCat("the label ", Quoted(receipts[0].label),
                                       " has committed already, but ", Quoted(loads[0].receipt.label),
                                       " has not; leave the first out of the list"));
    }
    HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
    HEADRACE_ASSIGN_OR_RETURN(TableEdit edit, EditFor(db, table, loads, version));
    if (arranged) {
      if (!std::ranges::equal(loads, to_arrange->staging_ids, {}, &StagedLoad::staging_id))
        return RowsChanged();
      edit.added_runs = {*arranged};
    } else if (!table.key && !table.partitioning.empty() && version.rows > 0) {
      HEADRACE_ASSIGN_OR_RETURN(to_arrange, RowsToArrange(db, store, table, loads));
      return LakeEdit();
    }
    return LakeEdit::Of(std::move(edit), "", began);
  };
  HEADRACE_ASSIGN_OR_RETURN(Handle hold, HoldOffSweeps(store));
  absl::StatusOr<AppliedEdit> applied = Apply(store, plan);
  if (applied.ok() && to_arrange) {
    Staging staging(store);
    const InsertContext context = {.budget = std::make_shared<Budget>(kBytesToArrange),
                                   .max_writers = CoreCount()};
    const absl::Status status =
        ArrangeAndCommit(to_arrange->arrangement, context, staging, [&](AddedRun run) {
          arranged = std::move(run);
          applied = Apply(store, plan, {.staging = &staging, .keeps_staging_on_conflict = true});
          return applied.status();
        });
    // A staged file may be missing only because another process has committed these loads.
    if (absl::IsDataLoss(status) && !arranged) applied = Apply(store, plan);
    if (!status.ok() && to_arrange) applied = status;
  }
  hold = {};
  if (table.key && !loads.empty())
    store.publisher.Schedule(table.id, applied.ok() ? *applied->tables[0].progress : KeyProgress());
  if (!applied.ok()) {
    if (!loads.empty()) SweepStaging(store).IgnoreError();  // Takes back any files that had moved.
    return applied.status();
  }
  for (const StagedLoad& load : loads) {
    Receipt& receipt = receipts.emplace_back(load.receipt);
    receipt.visible = !table.key;
    if (table.key) continue;
    receipt.snapshot = applied->snapshot;
    RemoveStaging(store, load.staging_id);
  }
  return receipts;
}

absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label) {
  const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> table, FindTable(db, name, snapshot.id()));
    if (!table) return LakeEdit();
    HEADRACE_ASSIGN_OR_RETURN(const LoadState state, FindLabel(db, store.labels, table->id, label));
    if (state.phase >= Phase::kCommitted) {
      return absl::FailedPreconditionError("the label " + Quoted(label) +
                                           " has committed, and cannot be aborted");
    }
    TableEdit edit(*table);
    edit.ended_prepared = {label};
    return LakeEdit::Of(std::move(edit));
  };
  HEADRACE_RETURN_IF_ERROR(Apply(store, plan).status());
  SweepStaging(store).IgnoreError();  // The load is gone either way, and a later sweep tries again.
  return absl::OkStatus();
}

}  // namespace headrace::lake
