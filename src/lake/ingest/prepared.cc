#include "lake/ingest/prepared.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/format.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/positions.h"
#include "lake/edit/apply.h"
#include "lake/ingest/arrange.h"
#include "lake/ingest/commit.h"
#include "lake/keys/commit_publish.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

constexpr size_t kBytesToArrange = size_t{64} << 20;

// The loads that one table gets from a CommitPrepared, in their order.
struct PreparedTable {
  // Whether its rows have yet to go to their partitions.
  bool needs_arranging() const { return !table.key && !table.partitioning.empty() && version.rows > 0; }

  bool HasSameLoadsAs(const PreparedTable& other) const {
    return std::ranges::equal(loads, other.loads, {}, &StagedLoad::staging_id, &StagedLoad::staging_id);
  }

  absl::Status Add(StagedLoad load) {
    if (load.table_columns != SignatureOf(table.columns))
      return TableChanged(table.name,
                          "had its columns changed after " + Quoted(load.receipt.label) + " was prepared");
    ++version.loads;
    version.replace |= load.replace;
    version.is_partial |= load.is_partial;
    version.rows += CountRows(load.files);
    for (const DataFile& file : load.files) version.files.push_back({load.staging_id, file.name, file.rows});
    loads.push_back(std::move(load));
    return absl::OkStatus();
  }

  // With all but the rows of a table with a primary key.
  absl::StatusOr<TableEdit> Edit(Connection& db) const {
    HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
    TableEdit edit(table);
    sink::Admission admission;
    for (const StagedLoad& load : loads) {
      if (load.position) HEADRACE_RETURN_IF_ERROR(NotePosition(db, table.id, load.position->name, admission));
      if (const auto refusal = admission.Admit({.position = load.position})) return refusal->status();
      edit.ended_prepared.push_back(load.receipt.label);
      edit.labels.push_back(LabelEntryOf(load.receipt, load.fingerprint, load.keep_label));
      AddLoadNote({.action = LoadAction(version.replace, table.key.has_value()),
                   .rows = static_cast<uint64_t>(CountRows(load.files)),
                   .user = load.user,
                   .source = load.source,
                   .label = load.receipt.label},
                  edit.load_notes);
      if (!table.key) edit.added_runs.emplace_back(AddedRun::Of(load.files)).staging_id = load.staging_id;
    }
    edit.positions = std::move(admission.positions);
    edit.deletes_all_rows = !table.key && version.replace;
    return edit;
  }

  absl::StatusOr<Arrangement> ToArrange(Connection& db, const Store& store) const {
    Arrangement arrangement = {
        .table_id = table.id, .columns = table.columns, .partitioning = table.partitioning};
    HEADRACE_ASSIGN_OR_RETURN(arrangement.options, FileOptions::From(table.options));
    if (arrangement.options.sort_on_insert)
      arrangement.sort = ResolveSort(table.sort, table.columns).value_or(SortColumns());
    HEADRACE_ASSIGN_OR_RETURN(arrangement.next_row_id, NextRowId(db, table.id));
    for (const StagedLoad& load : loads) {
      for (const DataFile& file : load.files)
        arrangement.files.push_back(StagedFile(store, load.staging_id, file));
    }
    return arrangement;
  }

  Table table;
  std::vector<StagedLoad> loads;
  // Their files. For a table with a primary key, those stay in their stagings until they are published.
  Version version;
};

// What the catalog has under some labels of a table.
struct PreparedLoads {
  static absl::StatusOr<PreparedLoads> Find(Connection& db, Store& store, const TableName& name,
                                            const std::vector<std::string>& labels) {
    PreparedLoads found;
    HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
    found.named = table.id;
    found.tables[table.id].table = table;
    for (const std::string& label : labels) {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<StagedLoad> load, FindPrepared(db, table.id, label));
      if (load) {
        HEADRACE_RETURN_IF_ERROR(found.AddOtherTables(db, *load));
        HEADRACE_RETURN_IF_ERROR(found.tables[table.id].Add(*std::move(load)));
        continue;
      }
      HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, store.labels, table.id, label));
      if (state.phase < Phase::kCommitted)
        return absl::NotFoundError("no load is prepared with the label " + Quoted(label) +
                                   "; it may have expired");
      state.receipt.duplicate = true;
      found.duplicates.push_back(state.receipt);
    }

    // Refuse a list that has partly committed. Committing the rest would not make one transaction, and might
    // break the order that was asked for.
    if (found.loads().empty() || found.duplicates.empty()) return found;
    return RefusedError(absl::StrCat("the label ", Quoted(found.duplicates[0].label),
                                     " has committed already, but ", Quoted(found.loads()[0].receipt.label),
                                     " has not; leave the first out of the list"));
  }

  absl::Status AddOtherTables(Connection& db, const StagedLoad& load) {
    if (load.transaction_id.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, TablesOfTransaction(db, load.transaction_id));
    for (const int64_t id : ids) {
      if (id == named) continue;
      HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> table, FindTableById(db, id, kNewestSnapshot));
      HEADRACE_ASSIGN_OR_RETURN(std::optional<StagedLoad> other, FindPrepared(db, id, load.receipt.label));
      if (!table || !other) {
        return absl::FailedPreconditionError(
            "the transaction " + Quoted(load.receipt.label) +
            " has expired, or one of its tables was dropped; nothing was loaded");
      }
      tables[id].table = *std::move(table);
      HEADRACE_RETURN_IF_ERROR(tables[id].Add(*std::move(other)));
    }
    return absl::OkStatus();
  }

  // Those of the named table that are still prepared.
  const std::vector<StagedLoad>& loads() const { return tables.at(named).loads; }
  // With several tables, those with a primary key are published as they commit.
  bool Publishes(const PreparedTable& table) const { return table.table.key && tables.size() > 1; }

  int64_t named = 0;                        // The id of the table that the call names.
  std::map<int64_t, PreparedTable> tables;  // By id.
  std::vector<Receipt> duplicates;
};

// One call of CommitPrepared. Usually its first transaction does it all. But if rows must first be arranged
// or published, that one only finds them, and the second checks that it still has the same.
class PreparedCommit {
 public:
  PreparedCommit(OpenLake& store, const TableName& name, const std::vector<std::string>& labels)
      : store_(store), name_(name), labels_(labels), began_(store.watchdog.Mark()) {}

  absl::StatusOr<std::vector<Receipt>> Run() {
    HEADRACE_ASSIGN_OR_RETURN(Handle hold, HoldOffSweeps(store_));
    absl::Status status = ApplyEdit(nullptr).status();
    if (status.ok() && needs_work_) {
      worked_on_ = found_;
      status = ArrangeAndApply();
      // A staged file may be missing only because another process has committed these loads.
      if (absl::IsDataLoss(status)) {
        worked_on_.reset();
        if (ApplyEdit(nullptr).ok() && !needs_work_) status = absl::OkStatus();
      }
    }
    stagings_.clear();
    hold = {};

    const bool has_loads = !found_.tables.empty() && !found_.loads().empty();
    const bool awaits_publish =
        has_loads && found_.tables.size() == 1 && found_.tables.at(found_.named).table.key;
    if (awaits_publish)
      store_.publisher.Schedule(found_.named, status.ok() ? *applied_.tables[0].progress : KeyProgress());
    if (!status.ok()) {
      if (has_loads) SweepStaging(store_).IgnoreError();  // Takes back any files that had moved.
      return status;
    }
    if (!has_loads) return found_.duplicates;

    std::vector<Receipt> receipts;
    for (const StagedLoad& load : found_.loads()) {
      Receipt& receipt = receipts.emplace_back(load.receipt);
      receipt.visible = !awaits_publish;
      if (receipt.visible) receipt.snapshot = applied_.snapshot;
    }
    if (awaits_publish) return receipts;
    for (const auto& [id, table] : found_.tables) {
      for (const StagedLoad& load : table.loads) RemoveStaging(store_, load.staging_id);
    }
    return receipts;
  }

 private:
  absl::Status ArrangeAndApply() {
    const InsertContext context = {.budget = std::make_shared<Budget>(kBytesToArrange),
                                   .max_writers = CoreCount()};
    const bool is_alone = worked_on_->tables.size() == 1;
    std::vector<KeyedChange> changes;
    for (const auto& [id, table] : worked_on_->tables) {
      if (worked_on_->Publishes(table)) changes.push_back({id, table.table.name, &table.version});
      if (!table.needs_arranging()) continue;
      HEADRACE_ASSIGN_OR_RETURN(Arrangement arrangement, store_.catalog.Get([&](Connection& db) {
        return table.ToArrange(db, store_);
      }));
      arrangement.reserves_row_ids = !is_alone;
      Staging& staging = stagings_.try_emplace(id, store_).first->second;
      HEADRACE_RETURN_IF_ERROR(ArrangeAndCommit(arrangement, context, staging, [&](AddedRun run) {
        arranged_[id] = std::move(run);
        return is_alone ? ApplyEdit(nullptr).status() : absl::OkStatus();
      }));
    }
    if (is_alone) return absl::OkStatus();
    return CommitPublish::Run(store_, changes, {},
                              [&](CommitPublish& publish) { return ApplyEdit(&publish); });
  }

  absl::StatusOr<AppliedEdit> ApplyEdit(CommitPublish* publish) {
    std::vector<Staging*> stagings;
    if (worked_on_) {
      size_t change = 0;
      for (const auto& [id, table] : worked_on_->tables) {
        Staging*& staging = stagings.emplace_back(stagings_.contains(id) ? &stagings_.at(id) : nullptr);
        if (worked_on_->Publishes(table)) staging = publish->staging(change++);
      }
    }
    const Planner plan = [&](Connection& db, const NewSnapshot& snapshot) {
      return PlanEdit(db, snapshot, publish);
    };
    HEADRACE_ASSIGN_OR_RETURN(applied_,
                              Apply(store_, plan, {.keeps_staging_on_conflict = true, .stagings = stagings}));
    return applied_;
  }

  absl::StatusOr<LakeEdit> PlanEdit(Connection& db, const NewSnapshot& snapshot, CommitPublish* publish) {
    needs_work_ = false;
    HEADRACE_ASSIGN_OR_RETURN(found_, PreparedLoads::Find(db, store_, name_, labels_));
    if (found_.loads().empty()) return LakeEdit();
    const auto is_same = [](const auto& a, const auto& b) {
      return a.first == b.first && a.second.HasSameLoadsAs(b.second);
    };
    if (worked_on_ && !std::ranges::equal(found_.tables, worked_on_->tables, is_same)) return RowsChanged();

    LakeEdit edit = {.began = began_};
    size_t change = 0;
    for (const auto& [id, table] : found_.tables) {
      HEADRACE_ASSIGN_OR_RETURN(TableEdit rows, table.Edit(db));
      needs_work_ = !worked_on_ && (table.needs_arranging() || found_.Publishes(table));
      if (needs_work_) return LakeEdit();
      if (found_.Publishes(table)) {
        HEADRACE_RETURN_IF_ERROR(publish->AddTo(change++, rows, db, snapshot.id()));
      } else if (table.table.key) {
        rows.version = &table.version;
      } else if (arranged_.contains(id)) {
        rows.added_runs = {arranged_.at(id)};
      }
      edit.tables.push_back(std::move(rows));
    }
    return edit;
  }

  OpenLake& store_;
  const TableName& name_;
  const std::vector<std::string>& labels_;
  const Watchdog::Moment began_;

  PreparedLoads found_;  // By the latest transaction.
  bool needs_work_ = false;
  std::optional<PreparedLoads> worked_on_;
  std::map<int64_t, Staging> stagings_;  // This and the next are by the id of a table that needs arranging.
  std::map<int64_t, AddedRun> arranged_;
  AppliedEdit applied_;
};

}  // namespace

absl::StatusOr<std::vector<Receipt>> CommitPrepared(OpenLake& store, const TableName& name,
                                                    const std::vector<std::string>& labels) {
  std::set<std::string> seen;
  for (const std::string& label : labels) {
    if (!seen.insert(label).second) return RefusedError("the label " + Quoted(label) + " is listed twice");
  }
  return PreparedCommit(store, name, labels).Run();
}

absl::StatusOr<std::vector<std::string>> OtherTablesOfPrepared(Connection& db, int64_t table_id,
                                                               const std::string& label) {
  std::vector<std::string> names;
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return names;
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<StagedLoad> load, FindPrepared(db, table_id, label));
  if (!load || load->transaction_id.empty()) return names;

  HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> ids, TablesOfTransaction(db, load->transaction_id));
  for (const int64_t id : ids) {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> name, FindTableName(db, id));
    if (name && id != table_id) names.push_back(name->ToString());
  }
  return names;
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
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<StagedLoad> load, FindPrepared(db, table->id, label));
    std::vector<int64_t> ids = {table->id};
    if (load && !load->transaction_id.empty()) {
      HEADRACE_ASSIGN_OR_RETURN(ids, TablesOfTransaction(db, load->transaction_id));
    }
    LakeEdit edit;
    // The id is all that this needs of a table, which another program may even have dropped.
    for (const int64_t id : ids) edit.tables.emplace_back(Table{.id = id}).ended_prepared = {label};
    return edit;
  };
  HEADRACE_RETURN_IF_ERROR(Apply(store, plan).status());
  SweepStaging(store).IgnoreError();  // The load is gone either way, and a later sweep tries again.
  return absl::OkStatus();
}

}  // namespace headrace::lake
