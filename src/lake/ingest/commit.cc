#include "lake/ingest/commit.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "base/random.h"
#include "base/status.h"
#include "base/system_user.h"
#include "base/text.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/kept_labels.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/positions.h"
#include "lake/edit/apply.h"
#include "lake/ingest/changes.h"
#include "lake/keys/commit_publish.h"
#include "lake/keys/versions.h"
#include "sink/admission.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

// The answers of the loads that store nothing, by their places. Such a load is *left out*, because its label
// has committed before or its position is wrong.
using LeftOut = std::map<size_t, absl::StatusOr<Receipt>>;

// A load that no client has sent comes from this process.
const std::string& UserOf(const Requester& requester) {
  return requester.user.empty() && requester.address.empty() ? SystemUser() : requester.user;
}

// Plans the edit of one table, with the rows of the loads that are not left out.
class TableCommit {
 public:
  TableCommit(Store& store, TableRows table, std::span<const PendingLoad> loads, const LeftOut& left_out)
      : store_(store),
        plan_(*table.plan),
        rows_(*table.rows),
        position_(table.position),
        loads_(loads),
        left_out_(left_out) {}

  // Finds the table, and what it has under the labels of the loads and, `with_positions`, their positions.
  absl::StatusOr<sink::Admission> FindStored(Connection& db, const NewSnapshot& snapshot,
                                             bool with_positions) {
    is_bound_ = plan_.binding && plan_.binding->schema_version == snapshot.schema_version();
    table_ = is_bound_ ? plan_.binding->table : nullptr;
    if (!is_bound_) {
      HEADRACE_ASSIGN_OR_RETURN(std::optional<Table> found, FindTable(db, plan_.name, kNewestSnapshot));
      if (found) table_ = std::make_shared<const Table>(*std::move(found));
    }
    sink::Admission admission;
    if (!table_) return admission;

    std::vector<std::string_view> labels;
    labels.reserve(loads_.size());
    for (const PendingLoad& load : loads_) {
      labels.push_back(load.receipt.label);
      if (with_positions && load.position)
        HEADRACE_RETURN_IF_ERROR(NotePosition(db, table_->id, load.position->name, admission));
    }
    if (position_ != nullptr)
      HEADRACE_RETURN_IF_ERROR(NotePosition(db, table_->id, position_->name, admission));
    HEADRACE_ASSIGN_OR_RETURN(auto used, FindLabels(db, store_.labels, table_->id, labels));
    for (auto& [i, state] : used) admission.labels.emplace(labels[i], std::move(state));
    return admission;
  }

  // Moves the table's own position in `stored`, or refuses the commit.
  absl::Status MovePosition(sink::Admission& stored) const {
    if (position_ == nullptr) return absl::OkStatus();
    const auto refusal = stored.Admit({.position = *position_});
    return refusal ? Annotate(refusal->status(), "table " + Quoted(plan_.name.ToString())) : absl::OkStatus();
  }

  // Call FindStored first. The result creates the table or its new columns, and has no rows yet.
  absl::StatusOr<TableEdit> BeginEdit(Connection& db, const NewSnapshot& snapshot) const {
    if (table_ && !plan_.recreates) HEADRACE_RETURN_IF_ERROR(CheckPartsAreNew(db, table_->id));
    TableEdit edit(table_);
    if (!is_bound_) HEADRACE_RETURN_IF_ERROR(Bind(db, snapshot, edit));
    if (plan_.binding) edit.inlined_table = plan_.binding->inlined_table;
    return edit;
  }

  absl::Status AddCommitted(Connection& db, const NewSnapshot& snapshot, TableEdit& edit) {
    if (!left_out_.empty() && (!rows_.files.empty() || rows_.edit_rows))
      return RefusedError(
          "some of the merged loads cannot commit, and their rows have been written together");
    edit.labels.reserve(loads_.size());
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (!left_out_.contains(i))
        edit.labels.push_back(LabelEntryOf(loads_[i].receipt, loads_[i].fingerprint, loads_[i].keep_label));
    }
    edit.parts = rows_.parts;
    if (rows_.edit_rows) HEADRACE_RETURN_IF_ERROR(rows_.edit_rows(edit, db, snapshot.id()));
    if (!plan_.key) return AddVisibleRows(edit);
    return awaits_publish() ? AddVersion(edit) : absl::OkStatus();
  }

  // Notes the loads for the lake's history. In a transaction of several tables, their receipts count the rows
  // of all, so only this table's total is known.
  void NoteLoads(bool is_only_table, TableEdit& edit) const {
    const std::string action =
        LoadAction(rows_.replace || plan_.replaced || plan_.recreates, plan_.key.has_value());
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (left_out_.contains(i)) continue;
      const PendingLoad& load = loads_[i];
      const auto is_alike = [&](const LoadNote& note) {
        return note.source == load.source && note.user == UserOf(load.requester);
      };
      // Merged loads are mostly alike, and this spares them the copies.
      if (!edit.load_notes.empty() && is_alike(edit.load_notes[0])) {
        ++edit.load_notes[0].loads;
        edit.load_notes[0].rows += load.receipt.rows;
        continue;
      }
      AddLoadNote({.action = action,
                   .rows = load.receipt.rows,
                   .user = UserOf(load.requester),
                   .source = load.source,
                   .label = load.receipt.label},
                  edit.load_notes, is_only_table ? kMostLoadNotes : 1);
    }
    if (!is_only_table) edit.load_notes.at(0).rows = RowCount();
  }

  StagedLoad AsPrepared() const {
    return {.receipt = loads_[0].receipt,
            .fingerprint = loads_[0].fingerprint,
            .keep_label = loads_[0].keep_label,
            .replace = rows_.replace,
            .staging_id = rows_.staging != nullptr ? rows_.staging->id() : "",
            .table_columns = SignatureOf(plan_.columns),
            .files = rows_.files,
            .is_partial = plan_.is_partial()};
  }

  bool awaits_publish() const { return plan_.key && !rows_.edit_rows; }

 private:
  int64_t RowCount() const {
    if (plan_.key) return rows_.version.rows;
    if (!rows_.files.empty()) return CountRows(rows_.files);
    int64_t rows = 0;
    for (const BatchPtr& batch : rows_.batches) rows += batch->num_rows();
    return rows;
  }

  absl::Status CheckPartsAreNew(Connection& db, int64_t table_id) const {
    std::vector<std::string_view> names;
    for (const SourcePart& part : rows_.parts) names.push_back(part.name);
    std::map<size_t, LoadState> stored;
    HEADRACE_RETURN_IF_ERROR(FindKeptLabels(db, table_id, names, stored, Kept::kPart));
    if (stored.empty()) return absl::OkStatus();
    return absl::AlreadyExistsError(absl::StrCat("another load has stored ", stored.size(), " of the ",
                                                 names.size(), " parts of this one; nothing was loaded"));
  }

  // Checks that the plan fits the table, or adds what it takes to make it fit.
  absl::Status Bind(Connection& db, const NewSnapshot& snapshot, TableEdit& edit) const {
    plan_.binding.reset();
    if (!edit.table || plan_.recreates) {
      edit.takes_place_of = edit.table;
      HEADRACE_RETURN_IF_ERROR(plan_.CheckCanFollow(std::nullopt, {}, false));
      edit.creates = true;
      edit.table = std::make_shared<const Table>(plan_.new_table);
      return absl::OkStatus();
    }
    const Table& table = *edit.table;
    const bool has_planned_columns = SignatureOf(table.columns) == SignatureOf(plan_.columns);
    HEADRACE_RETURN_IF_ERROR(plan_.CheckCanFollow(table.id, table.columns, table.key.has_value()));
    HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
    if (!plan_.table_id && plan_.has_demands)
      return ConflictError("another writer has created the table meanwhile; nothing was loaded");
    if (!has_planned_columns) {
      // Whoever adds a column takes an id. So while the last id is the same, the planned ones are free.
      HEADRACE_ASSIGN_OR_RETURN(const int64_t last_id, LastColumnId(db, table.id));
      if (!plan_.adds_columns || last_id != plan_.last_column_id) {
        return ConflictError("other writers kept adding columns to table " + Quoted(plan_.name.ToString()) +
                             " while the load ran; nothing was loaded");
      }
      edit.grown_columns = plan_.columns;
      return absl::OkStatus();
    }
    HEADRACE_ASSIGN_OR_RETURN(std::string inlined_table, FindInlinedTable(db, table));
    plan_.binding = Binding{snapshot.schema_version(), edit.table, std::move(inlined_table)};
    return absl::OkStatus();
  }

  absl::Status AddVisibleRows(TableEdit& edit) {
    edit.deletes_all_rows = rows_.replace;
    if (!rows_.files.empty())
      edit.added_runs.emplace_back(AddedRun::Of(rows_.files)).own_row_ids = rows_.own_row_ids;
    if (!rows_.inlined) return absl::OkStatus();
    edit.inlined_rows = &rows_.inlined->cells();
    if (left_out_.empty()) return absl::OkStatus();
    // Encode the remaining rows again. The table's bounds must be exact, so they must not include the loads
    // that are left out.
    HEADRACE_ASSIGN_OR_RETURN(kept_rows_, InlineRows::Build(plan_.columns, plan_.schema, &plan_.conversion,
                                                            WithoutLeftOut(rows_.batches)));
    edit.inlined_rows = &kept_rows_->cells();
    return absl::OkStatus();
  }

  absl::Status AddVersion(TableEdit& edit) {
    if (left_out_.empty()) {
      edit.version = &rows_.version;
      edit.packed_file = rows_.packed_file;
      if (!edit.packed_file.empty())
        rows_.version.files = {{"", edit.table->folder + edit.packed_file, rows_.version.rows}};
      return absl::OkStatus();
    }
    kept_version_ = {.loads = std::ssize(loads_) - std::ssize(left_out_), .is_partial = plan_.is_partial()};
    edit.version = &kept_version_;
    const std::vector<BatchPtr> kept = WithoutLeftOut(rows_.batches);
    for (const BatchPtr& batch : kept) kept_version_.rows += batch->num_rows();
    return PackChanges(kept, kept_version_);
  }

  // `batches` has the rows of all the loads.
  std::vector<BatchPtr> WithoutLeftOut(std::span<const BatchPtr> batches) const {
    std::vector<BatchPtr> kept;
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (left_out_.contains(i)) continue;
      SliceChanges(batches, static_cast<int64_t>(loads_[i].first_row),
                   static_cast<int64_t>(loads_[i].receipt.rows), kept);
    }
    return kept;
  }

  Store& store_;
  const WritePlan& plan_;
  LoadedRows& rows_;
  const PositionMove* const position_;
  const std::span<const PendingLoad> loads_;
  const LeftOut& left_out_;

  std::shared_ptr<const Table> table_;  // Null if there is none yet.
  bool is_bound_ = false;
  // These replace the inlined rows and the version of `rows_`, if some loads are left out.
  std::unique_ptr<InlineRows> kept_rows_;
  Version kept_version_;
};

// Plans the edit for some loads, and afterwards gives them their answers.
class LoadCommit {
 public:
  LoadCommit(Store& store, const std::vector<TableRows>& tables, std::span<PendingLoad> loads,
             std::optional<absl::Time> expires)
      : began_(tables[0].rows->began), loads_(loads), expires_(expires) {
    tables_.reserve(tables.size());
    for (const TableRows& table : tables) tables_.emplace_back(store, table, loads, left_out_);
    if (tables.size() == 1) return;
    for (const TableRows& table : tables) names_.push_back(table.plan->name.ToString());
    if (expires) transaction_id_ = RandomId();
  }

  absl::StatusOr<LakeEdit> PlanEdit(Connection& db, const NewSnapshot& snapshot) {
    std::vector<sink::Admission> stored(tables_.size());
    for (size_t i = 0; i < tables_.size(); ++i) {
      HEADRACE_ASSIGN_OR_RETURN(stored[i], tables_[i].FindStored(db, snapshot, /*with_positions=*/i == 0));
    }
    HEADRACE_RETURN_IF_ERROR(Admit(stored));
    if (left_out_.size() == loads_.size()) return LakeEdit();

    LakeEdit edit = {.began = began_};
    for (size_t i = 0; i < tables_.size(); ++i) {
      HEADRACE_ASSIGN_OR_RETURN(TableEdit table, tables_[i].BeginEdit(db, snapshot));
      if (expires_) {
        table.prepared = tables_[i].AsPrepared();
        table.prepared->transaction_id = transaction_id_;
        table.prepared->user = loads_[0].requester.user;
        table.prepared->source = loads_[0].source;
        if (i == 0) table.prepared->position = loads_[0].position;
        table.prepared_until = *expires_;
      } else {
        table.positions = std::move(stored[i].positions);
        HEADRACE_RETURN_IF_ERROR(tables_[i].AddCommitted(db, snapshot, table));
        tables_[i].NoteLoads(tables_.size() == 1, table);
      }
      edit.tables.push_back(std::move(table));
    }
    return edit;
  }

  void Answer(const AppliedEdit& applied) {
    for (size_t i = 0; i < loads_.size(); ++i) {
      PendingLoad& load = loads_[i];
      if (const auto it = left_out_.find(i); it != left_out_.end())
        sink::SetAnswer(load, std::move(it->second));
      // A repeat of a label within this commit shares the fate of the first.
      const bool is_of_this_commit = load.status.ok() && !load.receipt.snapshot && load.receipt.visible;
      if (!is_of_this_commit || expires_) continue;
      load.receipt.visible = !tables_[0].awaits_publish();
      if (load.receipt.visible) load.receipt.snapshot = applied.snapshot;
    }
  }

 private:
  absl::Status Admit(std::span<sink::Admission> stored) {
    left_out_.clear();
    if (stored.size() > 1) {
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<Receipt> first,
                                sink::AdmitToAll(stored, names_, loads_, expires_.has_value()));
      if (first) left_out_.emplace(0, *first);
      for (size_t i = 1; !first && i < stored.size(); ++i)
        HEADRACE_RETURN_IF_ERROR(tables_[i].MovePosition(stored[i]));
      return absl::OkStatus();
    }
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (auto answer = stored[0].Admit(loads_[i], expires_.has_value()))
        left_out_.emplace(i, *std::move(answer));
    }
    // If the only load is refused, fail the whole transaction with its error.
    return loads_.size() == 1 && !left_out_.empty() ? left_out_.at(0).status() : absl::OkStatus();
  }

  const Watchdog::Moment began_;
  const std::span<PendingLoad> loads_;
  const std::optional<absl::Time> expires_;
  LeftOut left_out_;
  std::vector<TableCommit> tables_;
  // Only with several tables.
  std::vector<std::string> names_;
  std::string transaction_id_;
};

}  // namespace

LabelEntry LabelEntryOf(const Receipt& receipt, const std::string& fingerprint, bool keep) {
  return {receipt.label, fingerprint, receipt.rows, receipt.bytes, receipt.attempt, keep};
}

absl::StatusOr<AppliedEdit> EndLoads(OpenLake& store, const std::vector<TableRows>& tables,
                                     std::span<PendingLoad> loads, std::optional<absl::Time> expires) {
  std::vector<Staging*> stagings;
  std::string routine = "commit";
  for (const auto& [plan, rows, position] : tables) {
    if (rows->replace && loads.size() > 1)
      return RefusedError("loads that replace cannot share a transaction");
    stagings.push_back(rows->staging);
    if (!plan->table_id) routine.clear();
    if (!routine.empty()) absl::StrAppend(&routine, " ", *plan->table_id);
  }

  LoadCommit commit(store, tables, loads, expires);
  absl::StatusOr<AppliedEdit> applied =
      Apply(store, std::bind_front(&LoadCommit::PlanEdit, &commit),
            {.keeps_staging_on_conflict = true, .routine = routine, .stagings = stagings});
  const WritePlan& plan = *tables[0].plan;
  if (plan.key && plan.table_id && IsUnknownOutcome(applied.status()))
    store.publisher.Schedule(*plan.table_id);
  HEADRACE_RETURN_IF_ERROR(applied.status());

  for (const AppliedTable& table : applied->tables) {
    if (table.progress) store.publisher.Schedule(table.id, *table.progress, std::ssize(loads));
  }
  commit.Answer(*applied);
  return applied;
}

absl::Status EndLoadsAndPublish(OpenLake& store, std::vector<TableRows> tables, std::span<PendingLoad> loads,
                                const std::stop_token& stop) {
  std::vector<KeyedChange> changes;
  std::deque<LoadedRows> published;  // For each change, what commits in place of its version.
  for (auto& [plan, rows, position] : tables) {
    if (!plan->key || rows->edit_rows) continue;
    changes.push_back({plan->table_id, plan->name, &rows->version,
                       plan->adds_columns ? &plan->columns : nullptr, &plan->new_table});
    rows = &published.emplace_back(LoadedRows{.began = rows->began,
                                              .replace = rows->replace,
                                              .parts = rows->parts,
                                              .version = {.rows = rows->version.rows}});
  }
  return CommitPublish::Run(store, changes, stop, [&](CommitPublish& publish) {
    for (size_t i = 0; i < changes.size(); ++i) {
      published[i].staging = publish.staging(i);
      published[i].edit_rows = std::bind_front(&CommitPublish::AddTo, &publish, i);
    }
    return EndLoads(store, tables, loads, std::nullopt);
  });
}

bool AnswerIfCommitted(Store& store, const TableName& name, PendingLoad& load) {
  return store.catalog
      .Read([&](Connection& db) -> absl::Status {
        HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
        HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, store.labels, table.id, load.receipt.label));
        if (state.phase < Phase::kCommitted) return absl::NotFoundError("the label has not committed");
        sink::Admission admission = {.labels = {{load.receipt.label, std::move(state)}}};
        HEADRACE_ASSIGN_OR_RETURN(load.receipt, admission.Admit(load).value());
        return absl::OkStatus();
      })
      .ok();
}

}  // namespace headrace::lake
