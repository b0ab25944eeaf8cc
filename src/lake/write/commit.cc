#include "lake/write/commit.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/alter.h"
#include "lake/catalog/files.h"
#include "lake/catalog/format.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/loads.h"
#include "lake/compact/rewrite_commit.h"
#include "lake/keys/changes.h"
#include "lake/keys/publication.h"
#include "lake/keys/publisher.h"
#include "sink/admission.h"

namespace headrace::lake {
namespace {

using Phase = LoadState::Phase;

std::string FirstDifference(const Columns& before, const Columns& now) {
  const auto [was, is] = std::ranges::mismatch(
      before, now, [](const Column& a, const Column& b) { return SignatureOf(a) == SignatureOf(b); });
  return Quoted(was != before.end() ? was->name : is->name);
}

// Leaves alone a table that has changed, perhaps because another load has added the same columns.
absl::Status AddNewColumns(Connection& db, NewSnapshot& snapshot, const WritePlan& plan, Table& table) {
  const auto first_new = plan.columns.end() - static_cast<ptrdiff_t>(plan.new_columns);
  HEADRACE_ASSIGN_OR_RETURN(const int64_t last_id, LastColumnId(db, table.id));
  if (plan.table_id != table.id || last_id >= first_new->id ||
      SignatureOf(table.columns) != SignatureOf(Columns(plan.columns.begin(), first_new))) {
    return absl::OkStatus();
  }
  return AddColumns(db, snapshot, table, Columns(first_new, plan.columns.end()));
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
  if (!plan.table_id && table->key)
    return TableChanged(plan.name, "was created with a primary key while the load ran");
  if (SignatureOf(table->columns) == SignatureOf(plan.columns)) return absl::OkStatus();
  return TableChanged(
      plan.name,
      absl::StrCat(plan.table_id ? "had its columns changed" : "was created with other columns",
                   " while the load ran, from ", FirstDifference(plan.columns, table->columns), " on"));
}

class Ending {
 public:
  Ending(Store& store, const WritePlan& plan, LoadedRows& rows, std::span<PendingLoad> loads,
         std::optional<absl::Time> expires)
      : store_(store), plan_(plan), rows_(rows), loads_(loads), expires_(expires) {}

  bool stored_any() const { return left_out_.size() < loads_.size(); }
  // The table's, if the loads have become a version that waits for its publish.
  const std::optional<KeyProgress>& progress() const { return progress_; }

  absl::Status Transact(Connection& db) {
    left_out_.clear();
    visible_at_.reset();
    progress_.reset();
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    const int64_t version = snapshot.schema_version();
    std::shared_ptr<const Binding> binding = plan_.binding;
    if (binding && binding->schema_version != version) binding.reset();
    std::optional<Table> found;
    if (!binding) {
      HEADRACE_ASSIGN_OR_RETURN(found, FindTable(db, plan_.name, snapshot.id()));
    }
    sink::Admission admission;
    if (binding || found)
      HEADRACE_RETURN_IF_ERROR(FindStored(db, binding ? binding->table.id : found->id, admission));
    for (size_t i = 0; i < loads_.size(); ++i) {
      if (auto answer = admission.Admit(loads_[i], expires_.has_value()))
        left_out_.emplace(i, *std::move(answer));
    }
    // A load that is alone fails as its transaction.
    if (!stored_any()) return loads_.size() == 1 ? left_out_.at(0).status() : absl::OkStatus();
    if (!binding || (rows_.inlined && binding->inlined_insert.empty())) {
      HEADRACE_ASSIGN_OR_RETURN(binding, Bind(db, snapshot, binding ? binding->table : found));
      // What this transaction has itself changed may yet be rolled back.
      if (binding->schema_version == version) plan_.binding = binding;
    }
    const Table& table = binding->table;
    if (!left_out_.empty() && (!rows_.files.empty() || rows_.publication != nullptr)) {
      return RefusedError("some of the merged loads cannot commit, and their rows are in the same file");
    }
    if (rows_.source != nullptr) HEADRACE_RETURN_IF_ERROR(rows_.source->CheckLease(db));
    if (rows_.staging != nullptr) {
      HEADRACE_RETURN_IF_ERROR(
          rows_.staging->NoteTableFolder(db, table.folder, /*durable=*/expires_ || rows_.waits_in_staging()));
    }
    if (expires_) return Prepare(db, snapshot, table);
    for (const auto& [name, value] : admission.positions)
      HEADRACE_RETURN_IF_ERROR(StorePosition(db, table.id, name, value));
    if (!table.key) return MakeVisible(db, snapshot, *binding);
    return rows_.publication == nullptr ? CommitVersion(db, snapshot, table)
                                        : PublishVersion(db, snapshot, table);
  }

  void Answer() {
    for (size_t i = 0; i < loads_.size(); ++i) {
      PendingLoad& load = loads_[i];
      if (const auto it = left_out_.find(i); it != left_out_.end()) {
        sink::SetAnswer(load, std::move(it->second));
      }
      if (!load.status.ok() || load.receipt.snapshot || !load.receipt.visible) continue;
      load.receipt.snapshot = visible_at_;
      load.receipt.visible = !progress_;
    }
  }

 private:
  // Finds what the table has under the labels and the names of positions of the loads.
  absl::Status FindStored(Connection& db, int64_t table_id, sink::Admission& admission) const {
    std::vector<std::string_view> labels;
    labels.reserve(loads_.size());
    for (const PendingLoad& load : loads_) {
      labels.push_back(load.receipt.label);
      if (load.position) HEADRACE_RETURN_IF_ERROR(NotePosition(db, table_id, load.position->name, admission));
    }
    HEADRACE_ASSIGN_OR_RETURN(auto used, FindLabels(db, store_.labels, table_id, labels));
    for (auto& [i, state] : used) admission.labels.emplace(labels[i], std::move(state));
    return absl::OkStatus();
  }

  absl::StatusOr<std::shared_ptr<const Binding>> Bind(Connection& db, NewSnapshot& snapshot,
                                                      std::optional<Table> table) const {
    if (table && plan_.new_columns > 0) HEADRACE_RETURN_IF_ERROR(AddNewColumns(db, snapshot, plan_, *table));
    HEADRACE_RETURN_IF_ERROR(CheckBinding(plan_, table));
    if (!table) {
      HEADRACE_ASSIGN_OR_RETURN(table, CreateTable(db, snapshot, plan_.name, plan_.columns, {}));
    }
    HEADRACE_RETURN_IF_ERROR(CheckWritable(db, *table, snapshot.id()));
    std::string insert;
    if (rows_.inlined) {
      HEADRACE_ASSIGN_OR_RETURN(insert, PrepareInlinedInsert(db, snapshot, *table));
    }
    return std::make_shared<const Binding>(Binding{snapshot.schema_version(), *std::move(table), insert});
  }

  absl::Status Prepare(Connection& db, const NewSnapshot& snapshot, const Table& table) const {
    const StagedLoad load = {.receipt = loads_[0].receipt,
                             .fingerprint = loads_[0].fingerprint,
                             .position = loads_[0].position,
                             .replace = rows_.replace,
                             .staging_id = rows_.staging != nullptr ? rows_.staging->id() : "",
                             .table_columns = SignatureOf(plan_.columns),
                             .files = rows_.files};
    HEADRACE_RETURN_IF_ERROR(StorePrepared(db, table.id, load, *expires_));
    return snapshot.Store(db).status();
  }

  absl::Status MakeVisible(Connection& db, NewSnapshot& snapshot, const Binding& binding) {
    const Table& table = binding.table;
    if (rows_.replace) HEADRACE_RETURN_IF_ERROR(DeleteAllRows(db, snapshot, table));
    HEADRACE_RETURN_IF_ERROR(AppendFiles(db, snapshot, table, rows_.files));
    if (rows_.inlined) HEADRACE_RETURN_IF_ERROR(Inline(db, snapshot, binding));
    HEADRACE_ASSIGN_OR_RETURN(visible_at_, snapshot.Store(db));
    HEADRACE_RETURN_IF_ERROR(StoreLabels(db, table, *visible_at_).status());
    if (rows_.staging == nullptr) return absl::OkStatus();
    return PublishFiles(store_, rows_.staging->id(), table.folder, rows_.files);
  }

  absl::Status CommitVersion(Connection& db, const NewSnapshot& snapshot, const Table& table) {
    HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, TakeVersion(db, table, rows_.replace));
    Version without_some = {.loads = std::ssize(loads_) - std::ssize(left_out_)};
    if (!left_out_.empty()) {
      const std::vector<BatchPtr> kept = WithoutLeftOut(rows_.changes);
      for (const BatchPtr& batch : kept) without_some.rows += batch->num_rows();
      HEADRACE_RETURN_IF_ERROR(PackChanges(kept, without_some));
    }
    Version& version = left_out_.empty() ? rows_.version : without_some;
    progress_ = progress;
    version.number = progress.committed;
    HEADRACE_ASSIGN_OR_RETURN(version.label_row, StoreLabels(db, table, -version.number));
    if (left_out_.empty() && !rows_.packed_file.empty()) {
      version.files = {{"", table.folder + rows_.packed_file, version.rows}};
      HEADRACE_RETURN_IF_ERROR(
          PublishFiles(store_, rows_.staging->id(), table.folder, {{rows_.packed_file}}));
    }
    HEADRACE_RETURN_IF_ERROR(StoreVersion(db, table.id, version));
    return snapshot.Store(db).status();  // The load may have added columns.
  }

  absl::Status PublishVersion(Connection& db, NewSnapshot& snapshot, const Table& table) {
    HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, TakeVersion(db, table, rows_.replace));
    if (progress.waiting() > 1) return Overtaken();
    HEADRACE_ASSIGN_OR_RETURN(visible_at_, rows_.publication->Apply(db, snapshot, progress.committed));
    return StoreLabels(db, table, *visible_at_).status();
  }

  // As LabelLog::Append.
  absl::StatusOr<int64_t> StoreLabels(Connection& db, const Table& table, int64_t snapshot) const {
    std::vector<LabelEntry> labels;
    labels.reserve(loads_.size());
    for (size_t i = 0; i < loads_.size(); ++i) {
      const Receipt& receipt = loads_[i].receipt;
      if (!left_out_.contains(i))
        labels.push_back(
            {receipt.label, loads_[i].fingerprint, receipt.rows, receipt.bytes, receipt.attempt});
    }
    return store_.labels.Append(db, table.id, snapshot, WallNow() + store_.options.label_retention, labels);
  }

  absl::Status Inline(Connection& db, NewSnapshot& snapshot, const Binding& binding) const {
    // The table's bounds must be exact, and so cannot be those of all the loads.
    std::unique_ptr<InlineRows> without_some;
    if (!left_out_.empty()) {
      HEADRACE_ASSIGN_OR_RETURN(without_some,
                                InlineRows::Make(plan_, WithoutLeftOut(rows_.inlined->batches())));
    }
    InlineRows& rows = left_out_.empty() ? *rows_.inlined : *without_some;
    return rows.Insert(db, snapshot, binding.table, binding.inlined_insert).status();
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
  const std::span<PendingLoad> loads_;
  const std::optional<absl::Time> expires_;
  std::map<size_t, absl::StatusOr<Receipt>> left_out_;  // The answers of the loads that store nothing.
  std::optional<int64_t> visible_at_;
  std::optional<KeyProgress> progress_;
};

}  // namespace

absl::Status TableChanged(const TableName& name, std::string_view how) {
  // Not Aborted, which tells a loader to start again: that would bring a dropped table back.
  return absl::FailedPreconditionError(
      absl::StrCat("table ", Quoted(name.ToString()), " ", how, "; nothing was loaded"));
}

absl::Status EndLoads(Store& store, const WritePlan& plan, LoadedRows& rows, std::span<PendingLoad> loads,
                      std::optional<absl::Time> expires) {
  if (rows.replace && loads.size() > 1) return RefusedError("loads that replace cannot share a transaction");
  Ending ending(store, plan, rows, loads, expires);
  const Catalog::Body body = [&](Connection& db) {
    HEADRACE_RETURN_IF_ERROR(ending.Transact(db));
    return ending.stored_any() ? rows.began.CheckNotFrozenSince() : absl::OkStatus();
  };
  absl::Status status = rows.staging != nullptr ? rows.staging->Write(body) : store.catalog.Write(body);
  // If the catalog can be written again, this settles the outcome for whoever asks for the label next.
  if (IsUnknownOutcome(status)) store.catalog.Write(WriteFence).IgnoreError();
  if (rows.staging != nullptr) {
    if (!status.ok() || !ending.stored_any()) {
      rows.staging->Discard();
    } else if (expires || rows.waits_in_staging()) {
      rows.staging->Leave();
    } else {
      rows.staging->Finish();
    }
  }
  if (ending.progress() && (status.ok() || IsUnknownOutcome(status))) {
    store.publisher->Schedule(*plan.table_id, status.ok() ? *ending.progress() : KeyProgress(),
                              std::ssize(loads));
  }
  if (status.ok() && ending.stored_any() && rows.publication != nullptr) rows.publication->Finish();
  if (status.ok()) ending.Answer();
  return status;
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
