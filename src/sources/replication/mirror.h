// Bringing the lake's tables to a state of the source: by the first copy, and then by one backlog at a time.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>

#include "headrace/replicate.h"
#include "sources/replication/backlog.h"
#include "sources/replication/catalog.h"
#include "sources/replication/copier.h"
#include "sources/replication/destination.h"
#include "sources/replication/monitor.h"

namespace headrace::replication {

// What lasts for all of one call to Replicate, through its reconnections.
struct Job {
  Ingest& ingest;
  const ReplicationOptions& options;
  const Source& source;
  Monitor& monitor;
  std::vector<QualifiedName> chosen;
  bool must_recopy = false;
  bool has_started = false;  // Some session has passed its checks.
  uint64_t commits = 0;
  Lsn goal = kEndOfTime;                      // For until_caught_up. It is set when following first begins.
  std::map<Oid, std::set<int>> text_columns;  // Those that have turned out unfit, by their tables.
};

// The stream says nothing of most changes to a table's definition. So every commit reads the source's catalog
// first, and compares each table with its position. If one needs rows from the source, the commit takes a
// snapshot, and grows to hold all other changes up to that snapshot. The lake so goes from one state of the
// source straight to another. For one thread at a time.
class Mirror {
 public:
  // Extends a backlog to exactly the transactions before an LSN.
  using GatherUpTo = absl::FunctionRef<absl::Status(Lsn)>;

  Mirror(Job& job, const Names& names, Connection& db)
      : job_(job), names_(names), db_(db), destination_(job.ingest, names.position, job.source.stop) {}

  // Call it first. Returns false if the lake has no state, which is then all zeros.
  absl::StatusOr<bool> ReadState();
  const State& state() const { return state_; }
  absl::Status StoreState(const State& state);

  // Checks the tables on both sides, and publishes them.
  absl::Status SetUp();

  // Of the new slot `name`, or of a temporary one. It says what it waits for.
  absl::StatusOr<Snapshot> TakeSnapshot(const std::string& name = "");

  // Copies each table that lacks a valid copy, in a load of its own. It takes a snapshot if it needs one and
  // is given none. Returns the LSN that the next commit must reach, for the tables to agree with each other.
  absl::StatusOr<Lsn> MakeFirstCopy(std::optional<Snapshot> snapshot);

  // The backlog must be between transactions.
  absl::Status Commit(const Backlog& backlog, GatherUpTo gather);

  // How long the last reading of the catalog took.
  absl::Duration catalog_time() const { return catalog_time_; }

 private:
  absl::StatusOr<Catalog> ReadCatalog();
  // Both plan every table: as it is now, once it is published, or as the copier's snapshot has it.
  absl::StatusOr<std::vector<TablePlan>> PlanNow();
  absl::StatusOr<std::vector<TablePlan>> PlanAtSnapshot(Copier& copier);
  absl::StatusOr<std::vector<TablePlan>> Plan(Catalog catalog);
  absl::StatusOr<TablePlan> PlanTable(SourceTable table);
  void WarnOfOmissions(const Catalog& catalog);

  absl::Status CopyAll(Copier& copier);
  absl::Status CopyAlone(TablePlan plan, Copier& copier);
  absl::Status TryToCommit(const Backlog& backlog, GatherUpTo gather);
  absl::Status CommitPlans(const Backlog& backlog, std::vector<TablePlan> plans, Copier* copier);
  absl::Status SendFromSource(const TablePlan& plan, Copier& copier, Stream& stream, uint32_t place,
                              uint64_t& next_batch);
  // Whether `failure` is of a column that does not fit its type. The next plan makes that column text.
  bool TurnsToText(const absl::Status& failure);
  Copier CopierFor(Snapshot snapshot) const;

  Job& job_;
  const Names& names_;
  Connection& db_;
  Destination destination_;
  State state_;
  std::set<std::string> tables_;  // Those that were last planned.
  absl::Duration catalog_time_;
};

}  // namespace headrace::replication
