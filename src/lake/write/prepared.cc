#include "lake/write/prepared.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/files.h"
#include "lake/catalog/loads.h"
#include "lake/keys/publisher.h"
#include "lake/write/commit.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

// Stores the snapshot with the loads' rows, in this order, and sets the snapshot of each receipt.
absl::Status MakeVisible(Connection& db, Store& store, NewSnapshot& snapshot, const Table& table,
                         std::vector<StagedLoad>& loads) {
  if (std::ranges::any_of(loads, &StagedLoad::replace))
    HEADRACE_RETURN_IF_ERROR(DeleteAllRows(db, snapshot, table));
  for (const StagedLoad& load : loads) {
    if (load.position) HEADRACE_RETURN_IF_ERROR(MovePosition(db, table.id, *load.position));
    HEADRACE_RETURN_IF_ERROR(AppendFiles(db, snapshot, table, load.files));
  }
  HEADRACE_ASSIGN_OR_RETURN(const int64_t visible_at, snapshot.Store(db));
  std::vector<LabelEntry> labels;
  for (StagedLoad& load : loads) {
    load.receipt.snapshot = visible_at;
    labels.push_back(
        {load.receipt.label, load.fingerprint, load.receipt.rows, load.receipt.bytes, load.receipt.attempt});
    HEADRACE_RETURN_IF_ERROR(PublishFiles(store, load.staging_id, table.folder, load.files));
  }
  return store.labels.Append(db, table.id, visible_at, WallNow() + store.options.label_retention, labels)
      .status();
}

// For a table with a primary key: makes one version of them, whose files stay where they are. Returns the
// table's progress.
absl::StatusOr<KeyProgress> CommitAsVersion(Connection& db, Store& store, const Table& table,
                                            std::vector<StagedLoad>& loads) {
  Version version = {.replace = std::ranges::any_of(loads, &StagedLoad::replace), .loads = std::ssize(loads)};
  HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, TakeVersion(db, table, version.replace));
  version.number = progress.committed;
  std::vector<LabelEntry> labels;
  for (StagedLoad& load : loads) {
    if (load.position) HEADRACE_RETURN_IF_ERROR(MovePosition(db, table.id, *load.position));
    load.receipt.visible = false;
    labels.push_back(
        {load.receipt.label, load.fingerprint, load.receipt.rows, load.receipt.bytes, load.receipt.attempt});
    for (const DataFile& file : load.files) {
      version.files.push_back({load.staging_id, file.name, file.rows});
      version.rows += file.rows;
    }
  }
  HEADRACE_ASSIGN_OR_RETURN(
      version.label_row,
      store.labels.Append(db, table.id, -version.number, WallNow() + store.options.label_retention, labels));
  HEADRACE_RETURN_IF_ERROR(StoreVersion(db, table.id, version));
  return progress;
}

}  // namespace

absl::StatusOr<std::vector<Receipt>> CommitPrepared(Store& store, const TableName& name,
                                                    const std::vector<std::string>& labels,
                                                    const Watchdog::Moment& began) {
  std::set<std::string> seen;
  for (const std::string& label : labels) {
    if (!seen.insert(label).second) return RefusedError("the label " + Quoted(label) + " is listed twice");
  }
  std::vector<Receipt> receipts;
  std::vector<StagedLoad> loads;
  Table table;
  KeyProgress progress;
  HEADRACE_ASSIGN_OR_RETURN(Handle hold, HoldOffSweeps(store));
  absl::Status status = store.catalog.Write([&](Connection& db) -> absl::Status {
    receipts.clear();
    loads.clear();
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    progress = {};
    HEADRACE_ASSIGN_OR_RETURN(table, GetTable(db, name));
    for (const std::string& label : labels) {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<StagedLoad> load, TakePrepared(db, table.id, label));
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
    if (loads.empty()) return absl::OkStatus();
    // Committing the rest would give neither one transaction nor, perhaps, the order that was asked for.
    if (!receipts.empty()) {
      return RefusedError(absl::StrCat("the label ", Quoted(receipts[0].label),
                                       " has committed already, but ", Quoted(loads[0].receipt.label),
                                       " has not; leave the first out of the list"));
    }
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, table, snapshot.id()));
    if (table.key) {
      HEADRACE_ASSIGN_OR_RETURN(progress, CommitAsVersion(db, store, table, loads));
    } else {
      HEADRACE_RETURN_IF_ERROR(MakeVisible(db, store, snapshot, table, loads));
    }
    return began.CheckNotFrozenSince();
  });
  hold = {};
  if (progress.committed > 0) store.publisher->Schedule(table.id, status.ok() ? progress : KeyProgress());
  if (!status.ok()) {
    if (!loads.empty()) SweepStaging(store).IgnoreError();  // Takes back any files that had moved.
    return status;
  }
  for (const StagedLoad& load : loads) {
    if (!table.key) RemoveStaging(store, load.staging_id);
    receipts.push_back(load.receipt);
  }
  return receipts;
}

absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label) {
  HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> table, FindTable(db, name, snapshot));
    if (!table) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const LoadState state, FindLabel(db, store.labels, table->id, label));
    if (state.phase >= Phase::kCommitted) {
      return absl::FailedPreconditionError("the label " + Quoted(label) +
                                           " has committed, and cannot be aborted");
    }
    return TakePrepared(db, table->id, label).status();
  }));
  SweepStaging(store).IgnoreError();  // The load is gone either way, and a later sweep tries again.
  return absl::OkStatus();
}

}  // namespace headrace::lake
