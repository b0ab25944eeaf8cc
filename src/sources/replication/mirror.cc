#include "sources/replication/mirror.h"

#include <algorithm>
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "sources/replication/changes.h"
#include "sources/replication/row_sender.h"
#include "sources/replication/setup.h"

namespace headrace::replication {
namespace {

constexpr int kMostThreadsByDefault = 4;  // More would load the source more than its owner expects.

void Stamp(TablePlan& plan, Lsn lsn) {
  plan.mark.lsn = lsn;
  ++plan.mark.commits;
}

}  // namespace

absl::StatusOr<bool> Mirror::ReadState() {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<State> stored, destination_.ReadState());
  state_ = stored.value_or(State());
  job_.monitor.NoteStored(state_.lsn);
  return stored.has_value();
}

absl::Status Mirror::StoreState(const State& state) {
  HEADRACE_RETURN_IF_ERROR(
      destination_.Commit(state, {}, [](Stream&, uint32_t) { return absl::OkStatus(); }));
  state_ = state;
  job_.monitor.NoteStored(state_.lsn);
  return absl::OkStatus();
}

absl::Status Mirror::SetUp() {
  HEADRACE_ASSIGN_OR_RETURN(const Catalog catalog, ReadCatalog());
  if (!names_.owns_publication()) {
    HEADRACE_ASSIGN_OR_RETURN(const std::string lacking, CheckUsersPublication(db_, names_, catalog));
    if (!lacking.empty())
      job_.monitor.WarnOnce("the publication has no " + lacking + ", so the lake will not get those");
  }
  if (!job_.has_started && !job_.chosen.empty() && !catalog.skipped.empty())
    return absl::FailedPreconditionError(catalog.skipped[0]);
  WarnOfOmissions(catalog);
  // Once it runs, a table may be dropped and created again.
  const std::string owner = names_.owns_publication() ? "the source" : "the publication";
  if (!job_.has_started && !catalog.missing.empty())
    return absl::NotFoundError(owner + " has no table " + Quoted(catalog.missing[0]));
  if (!job_.has_started && std::ranges::none_of(catalog.tables, &SourceTable::is_chosen))
    return absl::NotFoundError(owner + " has no table to replicate");
  HEADRACE_RETURN_IF_ERROR(CheckTables(db_, catalog));
  for (const SourceTable& table : catalog.tables) {
    if (table.is_chosen) HEADRACE_RETURN_IF_ERROR(destination_.ReadMark(table.lake_name).status());
  }
  return names_.owns_publication() ? Publish(db_, names_, catalog) : absl::OkStatus();
}

absl::StatusOr<Catalog> Mirror::ReadCatalog() {
  const absl::Time start = SteadyNow();
  HEADRACE_RETURN_IF_ERROR(db_.Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
  HEADRACE_ASSIGN_OR_RETURN(Catalog catalog, Catalog::Read(db_, names_, job_.chosen));
  HEADRACE_RETURN_IF_ERROR(db_.Run("COMMIT"));
  catalog_time_ = SteadyNow() - start;
  return catalog;
}

absl::StatusOr<std::vector<TablePlan>> Mirror::PlanNow() {
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(Catalog catalog, ReadCatalog());
    HEADRACE_RETURN_IF_ERROR(CheckTables(db_, catalog));
    if (!names_.owns_publication())
      HEADRACE_RETURN_IF_ERROR(CheckUsersPublication(db_, names_, catalog).status());
    if (IsPublished(names_, catalog)) return Plan(std::move(catalog));
    HEADRACE_RETURN_IF_ERROR(Publish(db_, names_, catalog));
  }
}

absl::StatusOr<std::vector<TablePlan>> Mirror::PlanAtSnapshot(Copier& copier) {
  HEADRACE_ASSIGN_OR_RETURN(Connection* const db, copier.Begin());
  HEADRACE_ASSIGN_OR_RETURN(Catalog catalog, Catalog::Read(*db, names_, job_.chosen));
  // The stream would lack the changes to such a table from the snapshot on.
  if (!IsPublished(names_, catalog)) return ConflictError("a table was not published at the snapshot");
  HEADRACE_RETURN_IF_ERROR(CheckTables(db_, catalog));
  return Plan(std::move(catalog));
}

absl::StatusOr<std::vector<TablePlan>> Mirror::Plan(Catalog catalog) {
  WarnOfOmissions(catalog);
  std::vector<TablePlan> plans;
  std::set<std::string> tables;
  for (SourceTable& table : catalog.tables) {
    tables.insert(table.lake_name);
    HEADRACE_ASSIGN_OR_RETURN(plans.emplace_back(), PlanTable(std::move(table)));
  }
  for (const std::string& table : tables_) {
    if (!tables.contains(table))
      job_.monitor.Say(LogLevel::kWarning,
                       "table " + Quoted(table) + " is gone from the source, and stays in the lake as it is");
  }
  tables_ = std::move(tables);
  job_.monitor.Update([&](ReplicationProgress& progress) { progress.tables = plans.size(); });
  return plans;
}

absl::StatusOr<TablePlan> Mirror::PlanTable(SourceTable table) {
  HEADRACE_ASSIGN_OR_RETURN(std::optional<TableMark> stored, destination_.ReadMark(table.lake_name));
  const std::set<int>& text_columns = job_.text_columns[table.oid];
  return TablePlan::Make(std::move(table), state_, std::move(stored), text_columns);
}

void Mirror::WarnOfOmissions(const Catalog& catalog) {
  for (const std::string& sentence : catalog.skipped) job_.monitor.WarnOnce(sentence);
  for (const SourceTable& table : catalog.tables) {
    if (!table.is_chosen) continue;
    if (!table.has_identity) {
      job_.monitor.WarnOnce(
          "table " + Quoted(table.lake_name) +
          " replicates inserts only, since it has no replica identity that can be relied on; to get its "
          "updates "
          "and deletes, give it a primary key that is not deferrable, with REPLICA IDENTITY DEFAULT");
    }
    for (const std::string& column : table.unsent_generated_columns) {
      job_.monitor.WarnOnce(absl::StrCat("table ", Quoted(table.lake_name),
                                         " is replicated without its generated column ", Quoted(column),
                                         ", which the source does not send"));
    }
  }
}

absl::StatusOr<Snapshot> Mirror::TakeSnapshot(const std::string& name) {
  const std::string what =
      name.empty() ? "taking a snapshot to read rows" : "creating the slot " + Quoted(name);
  job_.monitor.Say(LogLevel::kInfo, what + ", which waits for the source's open transactions");
  return Snapshot::OfNewSlot(job_.source, name);
}

Copier Mirror::CopierFor(Snapshot snapshot) const {
  const int threads =
      job_.options.threads > 0 ? job_.options.threads : std::min(CoreCount(), kMostThreadsByDefault);
  return {job_.source, std::move(snapshot), threads, job_.monitor};
}

bool Mirror::TurnsToText(const absl::Status& failure) {
  const std::optional<UnfitColumn> unfit = UnfitColumn::Of(failure);
  if (!unfit || !job_.text_columns[unfit->table].insert(unfit->number).second) return false;
  job_.monitor.Say(LogLevel::kWarning,
                   MessageOf(failure) + "; so the column becomes VARCHAR, with PostgreSQL's text");
  return true;
}

absl::StatusOr<Lsn> Mirror::MakeFirstCopy(std::optional<Snapshot> snapshot) {
  // Only one pass. A table that changes after its copy is copied again by the next commit.
  for (bool is_copied = false;;) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<TablePlan> plans, PlanNow());
    if (is_copied || std::ranges::none_of(plans, &TablePlan::copies)) {
      Lsn latest = state_.lsn;
      for (const TablePlan& plan : plans) latest = std::max(latest, plan.mark.lsn);
      return latest;
    }
    if (!snapshot) {
      HEADRACE_ASSIGN_OR_RETURN(snapshot, TakeSnapshot());
    }
    Copier copier = CopierFor(*std::move(snapshot));
    snapshot.reset();
    const absl::Status status = CopyAll(copier);
    if (!IsConflict(status)) HEADRACE_RETURN_IF_ERROR(status);
    is_copied = status.ok();
  }
}

absl::Status Mirror::CopyAll(Copier& copier) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<TablePlan> plans, PlanAtSnapshot(copier));
  std::erase_if(plans, std::not_fn(&TablePlan::copies));
  for (size_t i = 0; i < plans.size(); ++i) {
    job_.monitor.Update([&](ReplicationProgress& progress) { progress.tables_to_copy = plans.size() - i; });
    absl::Status status = CopyAlone(plans[i], copier);
    while (TurnsToText(status)) {
      HEADRACE_ASSIGN_OR_RETURN(TablePlan with_text, PlanTable(plans[i].table));
      status = CopyAlone(std::move(with_text), copier);
    }
    HEADRACE_RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Mirror::CopyAlone(TablePlan plan, Copier& copier) {
  HEADRACE_RETURN_IF_ERROR(copier.Lock(plan.table));
  Stamp(plan, copier.lsn());
  HEADRACE_RETURN_IF_ERROR(destination_.Commit(std::nullopt, {&plan, 1}, [&](Stream& stream, uint32_t place) {
    uint64_t next_batch = 0;
    HEADRACE_RETURN_IF_ERROR(SendFromSource(plan, copier, stream, place, next_batch));
    return copier.Unlock();
  }));
  ++job_.commits;
  job_.monitor.Say(LogLevel::kInfo, "copied table " + Quoted(plan.table.lake_name));
  return absl::OkStatus();
}

absl::Status Mirror::SendFromSource(const TablePlan& plan, Copier& copier, Stream& stream, uint32_t place,
                                    uint64_t& next_batch) {
  if (!plan.copies()) return copier.Send(plan, stream, place, next_batch);
  const std::string& name = plan.table.lake_name;
  job_.monitor.Say(LogLevel::kInfo,
                   absl::StrCat("copying table ", Quoted(name), ", since ", plan.copy_reason));
  job_.monitor.Update([&](ReplicationProgress& progress) {
    progress.copying = name;
    progress.copied_share = 0;
  });
  absl::Status status = copier.Send(plan, stream, place, next_batch);
  // The source's errors do not name the table.
  return absl::IsFailedPrecondition(status) ? Annotate(status, "copying table " + Quoted(name)) : status;
}

absl::Status Mirror::Commit(const Backlog& backlog, GatherUpTo gather) {
  while (true) {
    absl::Status status = TryToCommit(backlog, gather);
    if (!IsConflict(status) && !TurnsToText(status)) return status;
  }
}

absl::Status Mirror::TryToCommit(const Backlog& backlog, GatherUpTo gather) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<TablePlan> plans, PlanNow());
  HEADRACE_RETURN_IF_ERROR(SurveyChanges(backlog, plans));
  if (std::ranges::none_of(plans, &TablePlan::reads_source))
    return CommitPlans(backlog, std::move(plans), nullptr);

  HEADRACE_ASSIGN_OR_RETURN(Snapshot snapshot, TakeSnapshot());
  Copier copier = CopierFor(std::move(snapshot));
  HEADRACE_RETURN_IF_ERROR(gather(copier.lsn()));
  HEADRACE_ASSIGN_OR_RETURN(plans, PlanAtSnapshot(copier));
  HEADRACE_RETURN_IF_ERROR(SurveyChanges(backlog, plans));
  for (const TablePlan& plan : plans) {
    if (plan.reads_source()) HEADRACE_RETURN_IF_ERROR(copier.Lock(plan.table));
  }
  return CommitPlans(backlog, std::move(plans), &copier);
}

// `copier` may be null if no plan reads the source.
absl::Status Mirror::CommitPlans(const Backlog& backlog, std::vector<TablePlan> plans, Copier* copier) {
  State next = {.id = state_.id,
                .system_id = state_.system_id,
                .lsn = backlog.reached().lsn,
                .last_transaction = backlog.last_transaction(),
                .is_following = true};
  std::vector<TablePlan> changed;
  uint64_t changes = 0;
  for (TablePlan& plan : plans) {
    // The commit that ends the first copy names every table, and so makes all of them visible.
    const bool is_changed =
        !state_.is_following || plan.copies() || plan.changes > 0 || plan.mark != plan.stored;
    if (is_changed) Stamp(plan, next.lsn);
    next.tables[State::KeyOf(plan.table.lake_name)] = plan.mark.commits;
    changes += plan.changes;
    if (is_changed) changed.push_back(std::move(plan));
  }
  if (next == state_) return absl::OkStatus();

  HEADRACE_RETURN_IF_ERROR(destination_.Commit(next, changed, [&](Stream& stream, uint32_t first_place) {
    const std::unique_ptr<Producer> producer = stream.NewProducer();
    HEADRACE_RETURN_IF_ERROR(producer->BeginBatch(0));
    HEADRACE_RETURN_IF_ERROR(
        SendChanges(backlog, changed, first_place, job_.options.memory_bytes / 8, *producer));
    HEADRACE_RETURN_IF_ERROR(producer->EndBatch());
    // The rows that are read from the source come last, and so win over the changes to their keys.
    uint64_t next_batch = 1;
    uint64_t tables_to_copy = std::ranges::count_if(changed, &TablePlan::copies);
    for (uint32_t i = 0; i < changed.size(); ++i) {
      if (!changed[i].reads_source()) continue;
      job_.monitor.Update([&](ReplicationProgress& progress) { progress.tables_to_copy = tables_to_copy; });
      HEADRACE_RETURN_IF_ERROR(SendFromSource(changed[i], *copier, stream, first_place + i, next_batch));
      if (changed[i].copies()) --tables_to_copy;
    }
    return copier != nullptr ? copier->Unlock() : absl::OkStatus();
  }));

  ++job_.commits;
  state_ = std::move(next);
  job_.monitor.NoteStored(state_.lsn);
  job_.monitor.Update([&](ReplicationProgress& progress) {
    progress.changes += changes;
    progress.transactions += backlog.transactions();
    progress.tables_to_copy = 0;
    progress.copying.clear();
  });
  return absl::OkStatus();
}

}  // namespace headrace::replication
