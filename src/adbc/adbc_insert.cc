// One transaction of the ADBC sink, and AdbcSink::Begin, which starts it.
#include <functional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "adbc/job_runner.h"
#include "adbc/row_sender.h"
#include "adbc/store.h"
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

// One transaction on one connection. Begin takes the table's lock, starts the transaction, and creates or
// alters the table. Write gives rows to a RowSender. Commit stores the remaining rows, the labels and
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
  AdbcInsert(std::shared_ptr<Store> store, InsertContext context, TableName name, ChunkDecoder decoder)
      : store_(std::move(store)),
        context_(std::move(context)),
        name_(std::move(name)),
        decoder_(std::move(decoder)),
        lock_(std::in_place, store_->locks(), name_.key) {}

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
    if (rows_->Hold(batch.chunks)) return absl::OkStatus();
    return StartJob([rows = rows_.get(), memory = batch.reservation] { return rows->Pass(); });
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

  bool stopped() const { return context_.stop.stop_requested() || runner_.cancelled(); }

  // Begins the transaction, and makes the table fit the load.
  absl::Status SetUp(bool wait, const Waker& waker) {
    const LoadSpec& spec = context_.spec;
    const Dialect& dialect = store_->dialect();
    const TableUse usual = spec.replace ? TableUse::kReplace : TableUse::kAppend;
    TableDefinition table;
    std::vector<std::string> added;
    // If the table must be altered, begin again with the stronger lock. Upgrading the lock instead would
    // deadlock two servers that both did so.
    for (TableUse use = usual;;) {
      HEADRACE_RETURN_IF_ERROR(BeginTransaction(use, wait, waker));
      HEADRACE_ASSIGN_OR_RETURN(table, dialect.Describe(*db_, name_));
      if (table.columns.empty() && !spec.create_if_missing)
        return absl::NotFoundError("there is no table " + Quoted(spec.table));
      added.clear();
      if (table.columns.empty() || spec.on_new_column == OnNewColumn::kAdd) {
        HEADRACE_ASSIGN_OR_RETURN(added, NewColumns(dialect, *decoder_.schema(), table));
      }
      if (table.columns.empty() && !added.empty()) {
        HEADRACE_ASSIGN_OR_RETURN(const bool again, dialect.MakeSchema(*db_, name_));
        if (again) continue;
      }
      const TableUse needed = table.columns.empty() || added.empty() ? usual : TableUse::kAlter;
      if (use == needed) break;
      use = needed;
    }
    const bool exists = !table.columns.empty();
    if (!exists && added.empty()) return RefusedError("a table needs a column");
    if (!added.empty()) {
      HEADRACE_RETURN_IF_ERROR(lock_->Take(/*exclusive=*/true, context_.stop, waker));
      HEADRACE_RETURN_IF_ERROR(exists ? AddColumns(added) : Create(added));
      HEADRACE_ASSIGN_OR_RETURN(table, dialect.Describe(*db_, name_));
    }
    HEADRACE_ASSIGN_OR_RETURN(LoadPlan plan, LoadPlan::Make(dialect, *decoder_.schema(), std::move(table),
                                                            spec.on_new_column == OnNewColumn::kIgnore));
    rows_ = std::make_unique<RowSender>(dialect, *db_, context_, decoder_, std::move(plan));
    if (!spec.replace || !exists) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckNoCascade());
    const auto empty = [this] { return db_->Run("DELETE FROM " + name_.sql); };
    return wait ? empty() : StartJob(empty);
  }

  absl::Status CheckNoCascade() {
    HEADRACE_ASSIGN_OR_RETURN(const Rows tables, store_->dialect().CascadesOf(*db_, name_));
    if (tables.empty()) return absl::OkStatus();
    const auto format = [](std::string* out, const Row& table) { *out += Quoted(table[0].value_or("")); };
    return RefusedError(
        absl::StrCat("replacing the rows of ", Quoted(context_.spec.table),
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
      while (!woken.WaitFor(absl::Milliseconds(50))) {
        if (stopped()) return LoadEnded();
      }
    }
  }

  absl::Status BeginTransaction(TableUse use, bool wait, const Waker& waker) {
    Disconnect();
    HEADRACE_RETURN_IF_ERROR(lock_->Take(/*exclusive=*/use != TableUse::kAppend, context_.stop, waker));
    const auto begin = [&](Connection& db) {
      runner_.Watch(&db);
      absl::Status status = stopped() ? LoadEnded() : store_->dialect().Begin(db, name_, use, wait);
      if (!status.ok()) runner_.Watch(nullptr);
      return status;
    };
    HEADRACE_ASSIGN_OR_RETURN(db_, store_->Connect(begin));
    return absl::OkStatus();
  }

  absl::Status Create(const std::vector<std::string>& columns) {
    const absl::Status created =
        db_->Run(absl::StrCat("CREATE TABLE ", name_.sql, " (", absl::StrJoin(columns, ", "), ")"));
    HEADRACE_RETURN_IF_ERROR(Annotate(created, "creating table " + Quoted(context_.spec.table)));
    return store_->records().Forget(*db_, name_);
  }

  absl::Status AddColumns(const std::vector<std::string>& columns) {
    for (const std::string& column : columns) {
      HEADRACE_RETURN_IF_ERROR(db_->Run(absl::StrCat("ALTER TABLE ", name_.sql, " ADD COLUMN ", column)));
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
    HEADRACE_ASSIGN_OR_RETURN(stored_positions_, records.FindPositions(*db_, name_, positions, for_update));
    sink::Admission admission = {.positions = stored_positions_};
    HEADRACE_ASSIGN_OR_RETURN(admission.labels, records.FindLabels(*db_, name_, labels));
    Answers answers;
    for (size_t i = 0; i < loads.size(); ++i) {
      if (auto answer = admission.Admit(loads[i])) answers.emplace(i, *std::move(answer));
    }
    return answers;
  }

  // All of the transaction but its COMMIT.
  absl::StatusOr<Answers> StoreLoads(std::span<const PendingLoad> loads) {
    HEADRACE_ASSIGN_OR_RETURN(Answers answers, Admit(loads, /*for_update=*/true));
    if (answers.size() == loads.size()) return answers;
    if (!answers.empty() && rows_->rows_passed() > 0) {
      return RefusedError("some of the merged loads cannot commit, and their rows have been written");
    }
    std::vector<const PendingLoad*> admitted;
    std::map<std::string, std::string> moved;
    for (size_t i = 0; i < loads.size(); ++i) {
      const PendingLoad& load = loads[i];
      if (answers.contains(i)) {
        rows_->LeaveOut(load.first_row, load.receipt.rows);
        continue;
      }
      admitted.push_back(&load);
      if (load.position) moved[load.position->name] = load.position->value;
    }
    HEADRACE_RETURN_IF_ERROR(rows_->Finish());
    if (rows_->rows_passed() != loads.back().first_row + loads.back().receipt.rows) {
      return absl::InternalError("the loads of a commit do not add up to the rows that were written");
    }
    const Records& records = store_->records();
    HEADRACE_RETURN_IF_ERROR(records.AddLabels(*db_, name_, context_.spec.table, admitted));
    for (const auto& [name, value] : moved) {
      HEADRACE_RETURN_IF_ERROR(
          records.SetPosition(*db_, name_, name, value, !stored_positions_.contains(name)));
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
    rows_.reset();
    runner_.Watch(nullptr);
    if (db_ != nullptr && !runner_.cancelled() && db_->Run("ROLLBACK").ok()) store_->Recycle(std::move(db_));
    db_.reset();
  }

  void End() {
    runner_.Cancel();
    Disconnect();
    lock_.reset();
    error_.Update(absl::FailedPreconditionError("the load has ended"));
  }

  const std::shared_ptr<Store> store_;
  const InsertContext context_;
  const TableName name_;
  const ChunkDecoder decoder_;
  absl::Status error_;  // The first error. Background jobs never touch it.
  JobRunner runner_;
  std::optional<TableLocks::Lock> lock_;
  std::unique_ptr<Connection> db_;  // In a transaction. Null once that has ended.
  std::unique_ptr<RowSender> rows_;
  std::map<std::string, std::string> stored_positions_;
  std::optional<absl::StatusOr<Answers>> stored_;  // The result of StoreLoads, once it has run.
};

}  // namespace

}  // namespace headrace::adbc

namespace headrace {

// Returns Blocked() while another load has the table in a way that excludes this one.
absl::StatusOr<std::unique_ptr<Insert>> AdbcSink::Begin(const InsertContext& context, const Waker& waker) {
  HEADRACE_ASSIGN_OR_RETURN(adbc::TableName name, store_->Locate(context.spec.table));
  HEADRACE_ASSIGN_OR_RETURN(ChunkDecoder decoder, ChunkDecoder::Make(context.spec));
  auto insert = std::make_unique<adbc::AdbcInsert>(store_, context, std::move(name), std::move(decoder));
  HEADRACE_RETURN_IF_ERROR(insert->Begin(waker));
  return insert;
}

}  // namespace headrace
