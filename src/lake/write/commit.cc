#include "lake/write/commit.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/files.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

absl::Status TableChanged(const TableName& name, std::string_view how) {
  // Not Aborted, which tells a loader to start again: that would bring a dropped table back.
  return absl::FailedPreconditionError(
      absl::StrCat("table ", Quoted(name.ToString()), " ", how, "; nothing was loaded"));
}

std::string FirstDifference(const Columns& before, const Columns& now) {
  const auto [was, is] = std::ranges::mismatch(
      before, now, [](const Column& a, const Column& b) { return SignatureOf(a) == SignatureOf(b); });
  return Quoted(was != before.end() ? was->name : is->name);
}

// Refuses a table that is not the one which the load's files were written for.
absl::Status CheckBinding(const WritePlan& plan, const std::optional<Table>& table) {
  if (!table) {
    return plan.table_id ? TableChanged(plan.name, "was dropped or renamed while the load ran")
                         : absl::OkStatus();
  }
  if (plan.table_id && *plan.table_id != table->id) {
    return TableChanged(plan.name, "was dropped and created again while the load ran");
  }
  if (SignatureOf(table->columns) == SignatureOf(plan.columns)) return absl::OkStatus();
  return TableChanged(
      plan.name,
      absl::StrCat(plan.table_id ? "had its columns changed" : "was created with other columns",
                   " while the load ran, from ", FirstDifference(plan.columns, table->columns), " on"));
}

// The receipt to answer with, if the label has got as far before as this load wants to go.
absl::StatusOr<std::optional<Receipt>> EarlierReceipt(Connection& db, const Table& table,
                                                      const StagedLoad& load, bool preparing) {
  HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, table.id, load.receipt.label));
  if (state.phase == Phase::kAbsent) return std::nullopt;
  const std::string label = "the label " + Quoted(load.receipt.label);
  if (!state.fingerprint.empty() && !load.fingerprint.empty() && state.fingerprint != load.fingerprint) {
    return RefusedError(label +
                        " was already used for other data (its fingerprint differs); use a new label");
  }
  if (state.phase == Phase::kPrepared && !preparing) {
    return absl::FailedPreconditionError(label + " belongs to a prepared load; commit or abort that one");
  }
  state.receipt.duplicate = true;
  return state.receipt;
}

// Stores the snapshot with the loads' rows, in this order, and sets the snapshot of each receipt.
absl::Status MakeVisible(Connection& db, const Store& store, NewSnapshot& snapshot, const Table& table,
                         std::vector<StagedLoad>& loads) {
  if (std::ranges::any_of(loads, &StagedLoad::replace))
    HEADRACE_RETURN_IF_ERROR(DeleteAllRows(db, snapshot, table));
  for (const StagedLoad& load : loads) {
    if (load.position) HEADRACE_RETURN_IF_ERROR(MovePosition(db, table.id, *load.position));
    HEADRACE_RETURN_IF_ERROR(AppendFiles(db, snapshot, table, load.files));
  }
  HEADRACE_ASSIGN_OR_RETURN(const int64_t visible_at, snapshot.Store(db));
  for (StagedLoad& load : loads) {
    load.receipt.snapshot = visible_at;
    HEADRACE_RETURN_IF_ERROR(StoreLabel(db, table.id, load, absl::Now() + store.options.label_retention));
    HEADRACE_RETURN_IF_ERROR(PublishFiles(store, load.staging_id, table.folder, load.files));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Receipt> EndLoad(Store& store, const WritePlan& plan, Staging& staging, StagedLoad load,
                                std::optional<absl::Time> expires) {
  std::optional<Receipt> earlier;
  std::vector<StagedLoad> loads = {std::move(load)};
  const absl::Status status = store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table, FindTable(db, plan.name, snapshot.id()));
    if (table) {
      HEADRACE_ASSIGN_OR_RETURN(earlier, EarlierReceipt(db, *table, loads[0], expires.has_value()));
      if (earlier) return absl::OkStatus();
    }
    HEADRACE_RETURN_IF_ERROR(CheckBinding(plan, table));
    if (!table) {
      HEADRACE_ASSIGN_OR_RETURN(table, CreateTable(db, snapshot, plan.name, plan.columns, {}));
    }
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, *table, snapshot.id()));
    HEADRACE_RETURN_IF_ERROR(staging.NoteTableFolder(table->folder, /*durable=*/expires.has_value()));
    if (!expires) return MakeVisible(db, store, snapshot, *table, loads);
    if (loads[0].position) HEADRACE_RETURN_IF_ERROR(CheckPosition(db, table->id, *loads[0].position));
    HEADRACE_RETURN_IF_ERROR(StorePrepared(db, table->id, loads[0], *expires));
    return snapshot.Store(db).status();
  });

  if (earlier || (!status.ok() && !IsUnknownOutcome(status))) {
    staging.Discard();
  } else if (status.ok() && !expires) {
    staging.Finish();
  } else {
    staging.Leave();
  }
  // If the catalog can be written again, this settles the outcome for whoever asks for the label next.
  if (IsUnknownOutcome(status)) SweepStaging(store).IgnoreError();
  if (earlier) return *earlier;
  HEADRACE_RETURN_IF_ERROR(status);
  return loads[0].receipt;
}

absl::StatusOr<std::vector<Receipt>> CommitPrepared(Store& store, const TableName& name,
                                                    const std::vector<std::string>& labels) {
  std::set<std::string> seen;
  for (const std::string& label : labels) {
    if (!seen.insert(label).second) return RefusedError("the label " + Quoted(label) + " is listed twice");
  }
  std::vector<Receipt> receipts;
  std::vector<StagedLoad> loads;
  HEADRACE_ASSIGN_OR_RETURN(Handle hold, HoldOffSweeps(store));
  const absl::Status status = store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
    for (const std::string& label : labels) {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<StagedLoad> load, TakePrepared(db, table.id, label));
      if (load && load->table_columns != SignatureOf(table.columns)) {
        return TableChanged(name, "had its columns changed after " + Quoted(label) + " was prepared");
      }
      if (load) {
        loads.push_back(*std::move(load));
        continue;
      }
      HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, table.id, label));
      if (state.phase != Phase::kVisible) {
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
    return MakeVisible(db, store, snapshot, table, loads);
  });
  hold = {};
  if (!status.ok()) {
    if (!loads.empty()) SweepStaging(store).IgnoreError();  // Takes back any files that had moved.
    return status;
  }
  for (const StagedLoad& load : loads) {
    RemoveStaging(store, load.staging_id);
    receipts.push_back(load.receipt);
  }
  return receipts;
}

absl::Status AbortPrepared(Store& store, const TableName& name, const std::string& label) {
  HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> table, FindTable(db, name, snapshot));
    if (!table) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const LoadState state, FindLabel(db, table->id, label));
    if (state.phase == Phase::kVisible) {
      return absl::FailedPreconditionError("the label " + Quoted(label) +
                                           " has committed, and cannot be aborted");
    }
    return TakePrepared(db, table->id, label).status();
  }));
  SweepStaging(store).IgnoreError();  // The load is gone either way, and a later sweep tries again.
  return absl::OkStatus();
}

}  // namespace headrace::lake
