// One transaction of the ADBC sink, and AdbcSink::Begin, which starts it.
#include <algorithm>
#include <functional>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "adbc/job_runner.h"
#include "adbc/row_sender.h"
#include "adbc/store.h"
#include "base/outcome.h"
#include "base/status.h"
#include "base/text.h"
#include "base/wait.h"
#include "headrace/adbc.h"
#include "sink/admission.h"
#include "sink/function_writer.h"

namespace headrace::adbc {
namespace {

// The answers of the loads that store nothing, by their index in the commit.
using Answers = std::map<size_t, absl::StatusOr<Receipt>>;

absl::Status LoadEnded() { return absl::CancelledError("the load was stopped"); }

TableUse UsualUseOf(const LoadSpec& spec) {
  return spec.replace || spec.upsert ? TableUse::kRewrite : TableUse::kAppend;
}

// What an insert has for one of its tables.
struct TableInUse {
  InsertContext context;  // With the spec of this table alone.
  TableName name;
  ChunkDecoder decoder;
  TableUse use = UsualUseOf(context.spec);
  std::unique_ptr<TableLocks::Lock> lock;

  // As the transaction has found it.
  TableDefinition definition;
  std::vector<std::string> new_columns;

  std::unique_ptr<RowSender> rows;
};

// One transaction on one connection. Begin takes the tables' locks, starts the transaction, and creates or
// alters the tables. Write gives rows to a RowSender. Commit stores the remaining rows, the labels and
// the positions, and then runs COMMIT. End rolls back whatever has not committed.
//
// It has no lock, since the server calls it from one thread at a time. But in a database where any statement
// can wait for another transaction (Traits::waits_for_others), those that write run as jobs on the thread of
// `runner_`, so that they hold no scan thread. A call starts a job, and PollJob answers Blocked() until the
// job has ended. Until then the members belong to the job, apart from `error_` and `runner_`.
//
// COMMIT never runs in a job, so a load that is aborted during one has surely not committed.
class AdbcInsert final : public Insert {
 public:
  AdbcInsert(std::shared_ptr<Store> store, std::vector<TableInUse> tables)
      : store_(std::move(store)), tables_(std::move(tables)) {
    for (TableInUse& table : tables_) in_lock_order_.push_back(&table);
    // All inserts lock in one order, so that no two wait for each other.
    std::ranges::sort(in_lock_order_, {}, [](const TableInUse* table) { return table->name.key; });
  }
  ~AdbcInsert() override { End(); }

  absl::Status Begin(const Waker& waker) {
    absl::Status status = SetUp(/*wait=*/false, waker);
    if (!absl::IsDeadlineExceeded(status) || !store_->dialect().traits.waits_for_others) return status;
    return StartJob([this] { return SetUpBlocking(); });
  }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(std::bind_front(&AdbcInsert::Write, this));
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
    HEADRACE_RETURN_IF_ERROR(PollJob(waker));
    if (!stored_) {
      HEADRACE_RETURN_IF_ERROR(StartJob([this, copy = std::vector(loads.begin(), loads.end())] {
        stored_ = StoreLoads(copy);
        return absl::OkStatus();
      }));
      HEADRACE_RETURN_IF_ERROR(PollJob(waker));
    }
    absl::StatusOr<Answers> answers = stored_.value_or(LoadEnded());
    absl::Status status = answers.status();
    if (status.ok() && answers->size() < loads.size()) status = CommitTransaction();
    if (!status.ok()) answers = AfterConflict(loads, status);
    HEADRACE_RETURN_IF_ERROR(answers.status());
    End();
    if (loads.size() == 1 && !answers->empty()) HEADRACE_RETURN_IF_ERROR(answers->begin()->second.status());
    for (auto& [place, answer] : *answers) sink::SetAnswer(loads[place], std::move(answer));
    return absl::OkStatus();
  }

  void Abort(const absl::Status&) override { End(); }

 private:
  absl::Status Write(Batch& batch, const Waker& waker) {
    HEADRACE_RETURN_IF_ERROR(PollJob(waker));
    TableInUse& table = tables_.at(batch.table);
    if (table.rows->Hold(batch.chunks)) return absl::OkStatus();
    return StartJob([this, &table, memory = batch.reservation] {
      // Its rows may refer to those of the tables that were named before it.
      for (TableInUse& earlier : std::span(tables_.data(), &table))
        HEADRACE_RETURN_IF_ERROR(Naming(earlier, earlier.rows->Finish()));
      return Naming(table, table.rows->Pass());
    });
  }

  // Starts `job` in the background if the database can make it wait, and otherwise runs it here.
  absl::Status StartJob(std::function<absl::Status()> job) {
    if (!store_->dialect().traits.waits_for_others) return error_ = job();
    runner_.Start(std::move(job));
    return absl::OkStatus();
  }

  // Returns Blocked() while a job runs. Afterwards it returns the insert's first error, or OK.
  absl::Status PollJob(const Waker& waker) {
    absl::Status status = runner_.Finish(waker);
    if (IsBlocked(status)) return status;
    error_.Update(status);
    return error_;
  }

  bool stopped() const { return tables_[0].context.stop.stop_requested() || runner_.cancelled(); }

  // A message about a row or a column does not tell its table by itself.
  absl::Status Naming(const TableInUse& table, const absl::Status& status) const {
    if (tables_.size() == 1 || !absl::IsInvalidArgument(status)) return status;
    return Annotate(status, "table " + Quoted(table.context.spec.table));
  }

  // Begins the transaction, and makes the tables fit the load.
  absl::Status SetUp(bool wait, const Waker& waker) {
    for (bool again = true; again;) {
      HEADRACE_RETURN_IF_ERROR(BeginTransaction(wait, waker));
      again = false;
      for (size_t i = 0; i < tables_.size() && !again; ++i) {
        const absl::StatusOr<bool> must_restart = Survey(tables_[i], waker);
        HEADRACE_RETURN_IF_ERROR(Naming(tables_[i], must_restart.status()));
        again = *must_restart;
      }
    }

    std::vector<std::string> deletes;
    for (TableInUse& table : tables_) {
      const bool exists = !table.definition.columns.empty();
      HEADRACE_RETURN_IF_ERROR(Naming(table, Fit(table, waker)));
      if (!table.context.spec.replace || !exists) continue;
      HEADRACE_RETURN_IF_ERROR(CheckNoCascade(table));
      deletes.insert(deletes.begin(), "DELETE FROM " + table.name.sql);  // Those that refer to others first.
    }
    if (deletes.empty()) return absl::OkStatus();
    const auto empty = [this, deletes] {
      for (const std::string& statement : deletes) HEADRACE_RETURN_IF_ERROR(db_->Run(statement));
      return absl::OkStatus();
    };
    return wait ? empty() : StartJob(empty);
  }

  // Finds the table and the columns that it must gain. Returns whether the transaction has to begin again.
  absl::StatusOr<bool> Survey(TableInUse& table, const Waker& waker) {
    const LoadSpec& spec = table.context.spec;
    const Dialect& dialect = store_->dialect();
    HEADRACE_ASSIGN_OR_RETURN(table.definition, dialect.Describe(*db_, table.name));
    const bool exists = !table.definition.columns.empty();
    if (!exists && (!spec.create_if_missing || spec.upsert)) {
      return absl::NotFoundError("there is no table " + Quoted(spec.table) +
                                 (spec.upsert ? "; for upserts, create it with its primary key" : ""));
    }
    table.new_columns.clear();
    if (!exists || spec.on_new_column == OnNewColumn::kAdd) {
      HEADRACE_ASSIGN_OR_RETURN(table.new_columns,
                                NewColumns(dialect, *table.decoder.schema(), table.definition, spec.upsert));
    }
    if (!exists) {
      if (table.new_columns.empty()) return RefusedError("a table needs a column");
      return dialect.MakeSchema(*db_, table.name);
    }
    HEADRACE_ASSIGN_OR_RETURN(const Standing standing, store_->records().StandingOf(*db_, table.name));
    if (standing != Standing::kRecorded) {
      HEADRACE_RETURN_IF_ERROR(RecordTable(table, waker));
      return true;
    }
    // If the table must be altered, begin again with the stronger lock. Upgrading the lock instead would
    // deadlock two servers that both did so. If another has added the columns meanwhile, go back to the
    // weaker.
    const TableUse needed = table.new_columns.empty() ? UsualUseOf(spec) : TableUse::kAlter;
    return std::exchange(table.use, needed) != needed;
  }

  // Records the identity of a table that the sink has not made, and commits that at once. In the load's own
  // transaction it would hold up the table's other loads.
  absl::Status RecordTable(TableInUse& table, const Waker& waker) {
    const Records& records = store_->records();
    HEADRACE_RETURN_IF_ERROR(table.lock->Take(/*exclusive=*/true, table.context.stop, waker));
    // Another server may be doing the same, so look again with the record locked.
    HEADRACE_ASSIGN_OR_RETURN(const Standing standing,
                              records.StandingOf(*db_, table.name, /*for_update=*/true));
    if (standing == Standing::kRecreated) HEADRACE_RETURN_IF_ERROR(records.Forget(*db_, table.name));
    if (standing != Standing::kRecorded) HEADRACE_RETURN_IF_ERROR(records.RecordIdentity(*db_, table.name));
    HEADRACE_RETURN_IF_ERROR(db_->Run("COMMIT"));
    runner_.Watch(nullptr);
    store_->Recycle(std::move(db_));
    table.lock.reset();
    return absl::OkStatus();
  }

  absl::Status Fit(TableInUse& table, const Waker& waker) {
    const Dialect& dialect = store_->dialect();
    if (!table.new_columns.empty()) {
      HEADRACE_RETURN_IF_ERROR(table.lock->Take(/*exclusive=*/true, table.context.stop, waker));
      HEADRACE_RETURN_IF_ERROR(table.definition.columns.empty() ? Create(table) : AddColumns(table));
      HEADRACE_ASSIGN_OR_RETURN(table.definition, dialect.Describe(*db_, table.name));
    }
    const LoadSpec& spec = table.context.spec;
    HEADRACE_ASSIGN_OR_RETURN(const Rows key, spec.upsert ? dialect.PrimaryKeyOf(*db_, table.name) : Rows());
    HEADRACE_ASSIGN_OR_RETURN(LoadPlan plan,
                              LoadPlan::Make(dialect, *table.decoder.schema(), table.definition, spec, key));
    table.rows = std::make_unique<RowSender>(*db_, table.context, table.decoder, std::move(plan));
    return absl::OkStatus();
  }

  absl::Status CheckNoCascade(const TableInUse& replaced) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows tables, store_->dialect().CascadesOf(*db_, replaced.name));
    if (tables.empty()) return absl::OkStatus();
    const auto format = [](std::string* out, const Row& table) { *out += Quoted(table[0].value_or("")); };
    return RefusedError(
        absl::StrCat("replacing the rows of ", Quoted(replaced.context.spec.table),
                     " would delete or change rows of ", absl::StrJoin(tables, ", ", format),
                     ", by a foreign key's ON DELETE; load into another table and merge from there"));
  }

  // SetUp as a job. A job cannot return Blocked() for the server to retry, so this waits for the table's lock
  // itself.
  absl::Status SetUpBlocking() {
    while (true) {
      const Handoff<bool> woken;
      absl::Status status = SetUp(/*wait=*/true, [woken] { woken.Set(true); });
      if (!IsBlocked(status)) return status;
      Disconnect();
      Unlock();
      while (!woken.WaitFor(absl::Milliseconds(50))) {
        if (stopped()) return LoadEnded();
      }
    }
  }

  absl::Status BeginTransaction(bool wait, const Waker& waker) {
    Disconnect();
    std::vector<TableToUse> uses;
    for (TableInUse* table : in_lock_order_) {
      if (!table->lock) table->lock = std::make_unique<TableLocks::Lock>(store_->locks(), table->name.key);
      HEADRACE_RETURN_IF_ERROR(
          table->lock->Take(/*exclusive=*/table->use != TableUse::kAppend, table->context.stop, waker));
      uses.push_back({table->name, table->use});
    }
    const auto begin = [&](Connection& db) {
      runner_.Watch(&db);
      absl::Status status = stopped() ? LoadEnded() : store_->dialect().Begin(db, uses, wait);
      if (!status.ok()) runner_.Watch(nullptr);
      return status;
    };
    HEADRACE_ASSIGN_OR_RETURN(db_, store_->Connect(begin));
    return absl::OkStatus();
  }

  absl::Status Create(const TableInUse& table) {
    const absl::Status created = db_->Run(
        absl::StrCat("CREATE TABLE ", table.name.sql, " (", absl::StrJoin(table.new_columns, ", "), ")"));
    HEADRACE_RETURN_IF_ERROR(Annotate(created, "creating table " + Quoted(table.context.spec.table)));
    HEADRACE_RETURN_IF_ERROR(store_->records().Forget(*db_, table.name));
    return store_->records().RecordIdentity(*db_, table.name);
  }

  absl::Status AddColumns(const TableInUse& table) {
    for (const std::string& column : table.new_columns) {
      HEADRACE_RETURN_IF_ERROR(
          db_->Run(absl::StrCat("ALTER TABLE ", table.name.sql, " ADD COLUMN ", column)));
    }
    return absl::OkStatus();
  }

  // Reads what is stored under the loads' labels and positions, and so decides which of them to leave out.
  absl::StatusOr<Answers> Admit(std::span<const PendingLoad> loads, bool for_update) {
    std::vector<std::string> labels;
    std::vector<std::string> positions;
    for (const PendingLoad& load : loads) {
      labels.push_back(load.receipt.label);
      if (load.position) positions.push_back(load.position->name);
    }
    const Records& records = store_->records();
    HEADRACE_ASSIGN_OR_RETURN(stored_positions_,
                              records.FindPositions(*db_, tables_[0].name, positions, for_update));
    std::vector<sink::Admission> stored(tables_.size());
    stored[0].positions = stored_positions_;
    std::vector<std::string> names;
    for (const TableInUse& table : tables_) {
      HEADRACE_ASSIGN_OR_RETURN(stored[names.size()].labels, records.FindLabels(*db_, table.name, labels));
      names.push_back(table.context.spec.table);
    }

    Answers answers;
    if (tables_.size() > 1) {
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<Receipt> first, sink::AdmitToAll(stored, names, loads));
      if (first) answers.emplace(0, *first);
      return answers;
    }
    for (size_t i = 0; i < loads.size(); ++i) {
      if (auto answer = stored[0].Admit(loads[i])) answers.emplace(i, *std::move(answer));
    }
    return answers;
  }

  // All of the transaction but its COMMIT.
  absl::StatusOr<Answers> StoreLoads(std::span<const PendingLoad> loads) {
    HEADRACE_ASSIGN_OR_RETURN(Answers answers, Admit(loads, /*for_update=*/true));
    if (answers.size() == loads.size()) return answers;
    RowSender& first_table = *tables_[0].rows;  // Only a load of one table is ever left out.
    if (!answers.empty() && first_table.rows_passed() > 0) {
      return RefusedError("some of the merged loads cannot commit, and their rows have been written");
    }

    std::vector<const PendingLoad*> admitted;
    std::map<std::string, std::string> moved;
    for (size_t i = 0; i < loads.size(); ++i) {
      const PendingLoad& load = loads[i];
      if (answers.contains(i)) {
        first_table.LeaveOut(load.first_row, load.receipt.rows);
        continue;
      }
      admitted.push_back(&load);
      if (load.position) moved[load.position->name] = load.position->value;
    }

    const Records& records = store_->records();
    uint64_t rows = 0;
    for (TableInUse& table : tables_) {
      HEADRACE_RETURN_IF_ERROR(Naming(table, table.rows->Finish()));
      rows += table.rows->rows_passed();
    }
    if (rows != loads.back().first_row + loads.back().receipt.rows) {
      return absl::InternalError("the loads of a commit do not add up to the rows that were written");
    }
    for (const TableInUse* table : in_lock_order_)
      HEADRACE_RETURN_IF_ERROR(records.AddLabels(*db_, table->name, table->context.spec.table, admitted));
    for (const auto& [name, value] : moved) {
      HEADRACE_RETURN_IF_ERROR(
          records.SetPosition(*db_, tables_[0].name, name, value, !stored_positions_.contains(name)));
    }
    return answers;
  }

  absl::Status CommitTransaction() {
    absl::Status status = db_->Run("COMMIT");
    if (absl::IsInvalidArgument(status) || absl::IsAborted(status)) return status;
    if (!status.ok())
      return UnknownOutcomeError("the database may or may not have committed: " + MessageOf(status));
    store_->ExpireLabelsIfDue(*db_);
    store_->Recycle(std::move(db_));
    return absl::OkStatus();
  }

  // Another transaction may have taken a label or moved a position since Admit, which the database reports
  // as a conflict on the sink's own tables. Returns the answer that the load then deserves, or else `cause`.
  absl::StatusOr<Answers> AfterConflict(std::span<const PendingLoad> loads, const absl::Status& cause) {
    if (!absl::IsInvalidArgument(cause) && !absl::IsAborted(cause)) return cause;
    // A refusal makes the server split the group, and so find the load that conflicts.
    if (loads.size() > 1) return RefusedError(MessageOf(cause));
    db_->Run("ROLLBACK").IgnoreError();  // A failed COMMIT may already have rolled back.
    if (!db_->Run("BEGIN").ok()) return cause;
    absl::StatusOr<Answers> answers = Admit(loads, /*for_update=*/false);
    if (!answers.ok() || answers->empty()) return cause;
    return answers;
  }

  // Rolls back what has not been committed. Closing a connection does that too.
  void Disconnect() {
    for (TableInUse& table : tables_) table.rows.reset();
    runner_.Watch(nullptr);
    if (db_ != nullptr && !runner_.cancelled() && db_->Run("ROLLBACK").ok()) store_->Recycle(std::move(db_));
    db_.reset();
  }

  void Unlock() {
    for (TableInUse& table : tables_) table.lock.reset();
  }

  void End() {
    runner_.Cancel();
    Disconnect();
    Unlock();
    error_.Update(absl::FailedPreconditionError("the load has ended"));
  }

  const std::shared_ptr<Store> store_;
  std::vector<TableInUse> tables_;
  std::vector<TableInUse*> in_lock_order_;
  absl::Status error_;  // The first error. Background jobs never touch it.
  JobRunner runner_;
  std::unique_ptr<Connection> db_;  // In a transaction. Null once that has ended.
  std::map<std::string, std::string> stored_positions_;
  std::optional<absl::StatusOr<Answers>> stored_;  // The result of StoreLoads, once it has run.
};

}  // namespace

}  // namespace headrace::adbc

namespace headrace {

// Returns Blocked() while another load has the table in a way that excludes this one.
absl::StatusOr<std::unique_ptr<Insert>> AdbcSink::Begin(const InsertContext& context, const Waker& waker) {
  std::vector<adbc::TableInUse> tables;
  std::set<std::string> keys;
  for (size_t i = 0; i < context.spec.table_count(); ++i) {
    LoadSpec spec = context.spec.ForTable(i);
    HEADRACE_ASSIGN_OR_RETURN(adbc::TableName name, store_->Locate(spec.table));
    if (!keys.insert(name.key).second) return TableIsNamedTwice(spec.table);
    HEADRACE_ASSIGN_OR_RETURN(ChunkDecoder decoder, ChunkDecoder::Make(spec));
    tables.push_back({{std::move(spec), context.budget, context.max_writers, context.stop},
                      std::move(name),
                      std::move(decoder)});
  }
  auto insert = std::make_unique<adbc::AdbcInsert>(store_, std::move(tables));
  HEADRACE_RETURN_IF_ERROR(insert->Begin(waker));
  return insert;
}

}  // namespace headrace
