#include "lake/keys/commit_publish.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "lake/catalog/positions.h"

namespace headrace::lake {

absl::Status CheckNoVersionWaits(Connection& db, int64_t table_id) {
  HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, table_id));
  return progress.waiting() > 0 ? RowsChanged() : absl::OkStatus();
}

absl::Status CommitPublish::Run(OpenLake& store, std::span<const KeyedChange> changes,
                                const std::stop_token& stop, const Commit& commit) {
  std::set<int64_t> ids;
  for (const KeyedChange& change : changes) {
    if (change.table_id) ids.insert(*change.table_id);
  }
  std::vector<std::shared_ptr<void>> turns;
  turns.reserve(ids.size());
  for (const int64_t id : ids) turns.push_back(store.publisher.TakeTurn(id));

  for (int attempt = 1;; ++attempt) {
    const bool is_last = attempt == kMaxConflictsInARow;
    CommitPublish publish(store, changes);
    const absl::Status prepared = publish.Prepare(stop);
    if (IsConflict(prepared) && !is_last) continue;
    // It may be a publish of earlier versions that is in doubt, but this commit has not begun.
    if (IsUnknownOutcome(prepared)) return absl::UnavailableError(prepared.message());
    HEADRACE_RETURN_IF_ERROR(prepared);

    const absl::StatusOr<AppliedEdit> applied = commit(publish);
    if (IsConflict(applied.status()) && publish.is_out_of_date_ && !is_last) continue;
    HEADRACE_RETURN_IF_ERROR(applied.status());
    publish.Finish(*applied);
    return absl::OkStatus();
  }
}

absl::StatusOr<std::vector<std::shared_ptr<KeyState>>> CommitPublish::CatchUp() const {
  std::vector<std::shared_ptr<KeyState>> states(changes_.size());
  std::vector<int64_t> behind;
  const auto read = [&](Connection& db) -> absl::Status {
    behind.clear();
    for (size_t i = 0; i < changes_.size(); ++i) {
      const KeyedChange& change = changes_[i];
      if (!change.table_id) {
        states[i] = std::make_shared<KeyState>(KeyState{.table = *change.new_table});
        HEADRACE_ASSIGN_OR_RETURN(states[i]->snapshot, ResolveSnapshot(db));
        HEADRACE_ASSIGN_OR_RETURN(const TableOptions inherited,
                                  InheritedOptions(db, change.name, kNewestSnapshot));
        states[i]->table.options.insert(inherited.begin(), inherited.end());
        continue;
      }
      HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, *change.table_id));
      if (progress.waiting() > 0) behind.push_back(*change.table_id);
      HEADRACE_ASSIGN_OR_RETURN(states[i], KeyState::Recent(db, store_, store_.publisher.cache(),
                                                            *change.table_id, change.version->replace));
    }
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(store_.catalog.Read(read));
  if (behind.empty()) return states;

  for (const int64_t id : behind) HEADRACE_RETURN_IF_ERROR(store_.publisher.DrainInTurn(id));
  // Versions that have come since are of loads that run beside this commit, and may as well follow it.
  HEADRACE_RETURN_IF_ERROR(store_.catalog.Read(read));
  return states;
}

absl::Status CommitPublish::Prepare(const std::stop_token& stop) {
  if (changes_.empty()) return absl::OkStatus();
  Publisher& publisher = store_.publisher;
  HEADRACE_ASSIGN_OR_RETURN(std::vector<std::shared_ptr<KeyState>> states, CatchUp());
  publications_.resize(changes_.size());
  for (size_t i = 0; i < changes_.size(); ++i) {
    const KeyedChange& change = changes_[i];
    std::shared_ptr<KeyState>& state = states[i];
    if (!state) {
      return absl::FailedPreconditionError("table " + Quoted(change.name.ToString()) +
                                           " was dropped while the load ran; nothing was loaded");
    }
    if (change.version->rows == 0 && !change.version->replace) continue;
    if (change.grown_columns != nullptr) {
      state = std::make_shared<KeyState>(*state);  // A copy, since the cached one must stay true.
      state->table.columns = *change.grown_columns;
    }
    publications_[i] =
        std::make_unique<Publication>(store_, publisher.cache(), state, publisher.memory_bytes(), stop);
    const std::span<const Version> version(change.version, 1);
    HEADRACE_RETURN_IF_ERROR(change.table_id ? publisher.Prepare(*publications_[i], *state, version)
                                             : publications_[i]->Prepare(version));
  }
  return absl::OkStatus();
}

Staging* CommitPublish::staging(size_t change) const {
  return publications_[change] ? &publications_[change]->staging() : nullptr;
}

absl::Status CommitPublish::AddTo(size_t change, TableEdit& edit, Connection& db, int64_t snapshot) {
  // A load that has moved the position just now is not beside this commit but before it.
  HEADRACE_ASSIGN_OR_RETURN(const bool must_follow, edit.positions.empty() || edit.creates
                                                        ? false
                                                        : HasWaitingPosition(db, edit.table->id));
  absl::Status status = must_follow ? RowsChanged() : absl::OkStatus();
  if (status.ok() && changes_[change].grown_columns != nullptr)
    status = CheckNoVersionWaits(db, edit.table->id);
  if (status.ok() && publications_[change]) {
    edit.publishes_at_commit = true;
    status = publications_[change]->AddTo(edit, db, snapshot);
  }
  is_out_of_date_ = IsConflict(status);
  return status;
}

void CommitPublish::Finish(const AppliedEdit& applied) {
  for (size_t i = 0; i < changes_.size(); ++i) {
    if (!changes_[i].table_id) continue;
    const auto table = std::ranges::find(applied.tables, *changes_[i].table_id, &AppliedTable::id);
    if (publications_[i] && table != applied.tables.end() && changes_[i].grown_columns == nullptr)
      publications_[i]->Finish(*table, applied.snapshot);
  }
}

}  // namespace headrace::lake
