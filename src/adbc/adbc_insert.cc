#include "adbc/adbc_insert.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "adbc/load_plan.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/small_chunks.h"
#include "headrace/columnar.h"
#include "sink/admission.h"

namespace headrace::adbc {
namespace {

// The first chunks are held as they came, so that Commit can still leave a merged load out.
constexpr size_t kMaxHeldBytes = size_t{12} << 20;
// The most that is converted at once, and that one statement takes if the budget allows.
constexpr int64_t kPieceBytes = int64_t{2} << 20;
constexpr int64_t kStatementBytes = int64_t{16} << 20;
constexpr int64_t kMaxRowBytes = int64_t{256} << 20;
// Arrow's objects for one column of one chunk. They outweigh the values of a small one.
constexpr size_t kColumnOverheadBytes = 512;

using Answers =
    std::map<size_t, absl::StatusOr<Receipt>>;  // Of the loads that store nothing, by their place.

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
    const LoadSpec& spec = context_.spec;
    const Dialect& dialect = store_->dialect();
    HEADRACE_RETURN_IF_ERROR(lock_->Take(/*exclusive=*/spec.replace, context_.stop, waker));
    HEADRACE_ASSIGN_OR_RETURN(
        db_, store_->Connect([&](Connection& db) { return dialect.Begin(db, name_, spec.replace); }));
    HEADRACE_ASSIGN_OR_RETURN(Table table, dialect.Describe(*db_, name_));
    const bool exists = !table.columns.empty();
    if (!exists && !spec.create_if_missing)
      return absl::NotFoundError("there is no table " + Quoted(spec.table));
    if (!exists || spec.on_new_column == OnNewColumn::kAdd) {
      HEADRACE_ASSIGN_OR_RETURN(const auto added, NewColumns(dialect, *decoder_.schema(), table));
      if (!exists && added.empty()) return RefusedError("a table needs a column");
      if (!added.empty()) {
        HEADRACE_RETURN_IF_ERROR(lock_->Take(/*exclusive=*/true, context_.stop, waker));
        HEADRACE_RETURN_IF_ERROR(exists ? AddColumns(added) : Create(added));
        HEADRACE_ASSIGN_OR_RETURN(table, dialect.Describe(*db_, name_));
      }
    }
    HEADRACE_ASSIGN_OR_RETURN(plan_, LoadPlan::Make(dialect, *decoder_.schema(), std::move(table),
                                                    spec.on_new_column == OnNewColumn::kIgnore));
    return spec.replace && exists ? db_->Run("DELETE FROM " + name_.sql) : absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override { return std::make_unique<AdbcWriter>(*this); }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
    if (db_ == nullptr) return absl::FailedPreconditionError("the load has ended");
    HEADRACE_RETURN_IF_ERROR(error_);
    HEADRACE_ASSIGN_OR_RETURN(Answers answers, Admit(loads));
    if (answers.size() < loads.size()) {
      if (!answers.empty() && rows_passed_ > 0) {
        return RefusedError("some of the merged loads cannot commit, and their rows have been written");
      }
      const absl::Status status = StoreAndCommit(loads, answers);
      if (status.ok()) {
        store_->ExpireLabelsIfDue(*db_);
        store_->Recycle(std::move(db_));
      } else {
        HEADRACE_ASSIGN_OR_RETURN(answers, AfterConflict(loads, status));
      }
    }
    End();
    if (loads.size() == 1 && !answers.empty()) HEADRACE_RETURN_IF_ERROR(answers.begin()->second.status());
    for (auto& [place, answer] : answers) sink::SetAnswer(loads[place], std::move(answer));
    return absl::OkStatus();
  }

  void Abort(const absl::Status&) override { End(); }

 private:
  class AdbcWriter final : public Writer {
   public:
    explicit AdbcWriter(AdbcInsert& insert) : insert_(insert) {}
    absl::Status Write(Batch& batch, const Waker&) override {
      if (insert_.error_.ok()) insert_.error_ = insert_.Write(batch);
      return insert_.error_;
    }

   private:
    AdbcInsert& insert_;
  };

  absl::Status Create(const std::vector<std::string>& columns) {
    HEADRACE_RETURN_IF_ERROR(store_->dialect().MakeSchema(*db_, name_));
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

  absl::Status Write(Batch& batch) {
    if (db_ == nullptr) return absl::FailedPreconditionError("the load has ended");
    size_t bytes = 0;
    for (Chunk& chunk : batch.chunks) {
      bytes += chunk.size() + kColumnOverheadBytes * decoder_.schema()->num_fields();
      held_.push_back(std::move(chunk));
    }
    held_bytes_ += bytes;
    if (rows_passed_ == 0 && held_bytes_ <= kMaxHeldBytes && Reserve(bytes)) return absl::OkStatus();
    const size_t pinned = held_bytes_;
    HEADRACE_RETURN_IF_ERROR(ConvertHeld());
    // Pieces that wait for the next batch keep their chunks.
    return Reserve(pinned) ? absl::OkStatus() : Send();
  }

  // Until the next statement has been sent.
  bool Reserve(size_t bytes) {
    if (context_.budget == nullptr) return false;
    absl::StatusOr<Reservation> room = context_.budget->TryReserve(bytes, nullptr);
    if (!room.ok()) return false;
    reservations_.push_back(*std::move(room));
    return true;
  }

  absl::Status ConvertHeld() {
    HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector batches, DecodeTogether(decoder_, held_));
    for (const auto& batch : batches) {
      for (int64_t offset = 0; offset < batch->num_rows();) {
        // Up to the next place where a load that is left out begins or ends.
        const auto edge = std::ranges::upper_bound(left_out_, rows_passed_);
        uint64_t count = batch->num_rows() - offset;
        if (edge != left_out_.end()) count = std::min(count, *edge - rows_passed_);
        if ((edge - left_out_.begin()) % 2 == 0) {
          HEADRACE_RETURN_IF_ERROR(Add(*batch, offset, static_cast<int64_t>(count)));
        } else {
          rows_passed_ += count;
        }
        offset += static_cast<int64_t>(count);
      }
    }
    held_.clear();
    held_bytes_ = 0;
    return absl::OkStatus();
  }

  // A small chunk can stand for far more once its dictionaries and runs are undone, so it goes in pieces.
  absl::Status Add(const arrow::RecordBatch& batch, int64_t offset, int64_t count) {
    const int64_t limit = count == 1 ? kMaxRowBytes : kPieceBytes;
    const int64_t weight = count > limit ? count : plan_->Weigh(batch, offset, count, limit);
    if (weight > limit && count == 1) {
      return RefusedError(absl::StrCat("row ", rows_passed_ + 1, " takes more than the ",
                                       ByteSize(kMaxRowBytes), " that a row may take once it is decoded"));
    }
    if (weight > limit) {
      HEADRACE_RETURN_IF_ERROR(Add(batch, offset, count / 2));
      return Add(batch, offset + count / 2, count - count / 2);
    }
    HEADRACE_ASSIGN_OR_RETURN(auto piece, plan_->Encode(batch, offset, count, rows_passed_));
    pieces_.push_back(std::move(piece));
    piece_bytes_ += weight;
    rows_passed_ += count;
    pending_rows_ += count;
    return piece_bytes_ < kStatementBytes && Reserve(weight) ? absl::OkStatus() : Send();
  }

  absl::Status Send() {
    const std::vector<Reservation> reserved = std::exchange(reservations_, {});
    if (pieces_.empty()) return absl::OkStatus();
    if (context_.stop.stop_requested()) return absl::CancelledError("the load was stopped");
    absl::Status status = store_->dialect().Append(*db_, plan_->table(), std::exchange(pieces_, {}));
    const uint64_t first = rows_passed_ - std::exchange(pending_rows_, 0) + 1;
    piece_bytes_ = 0;
    if (!absl::IsInvalidArgument(status)) return status;
    return Annotate(status, first == rows_passed_ ? absl::StrCat("row ", first)
                                                  : absl::StrCat("in rows ", first, " to ", rows_passed_));
  }

  // Reads what is stored under the loads' labels and positions, and so decides which of them to leave out.
  absl::StatusOr<Answers> Admit(std::span<const PendingLoad> loads) {
    std::vector<std::string> labels;
    std::vector<std::string> positions;
    for (const PendingLoad& load : loads) {
      labels.push_back(load.receipt.label);
      if (load.position) positions.push_back(load.position->name);
    }
    const Records& records = store_->records();
    HEADRACE_ASSIGN_OR_RETURN(stored_positions_,
                              records.FindPositions(*db_, name_, positions, /*for_update=*/true));
    sink::Admission admission = {.positions = stored_positions_};
    HEADRACE_ASSIGN_OR_RETURN(admission.labels, records.FindLabels(*db_, name_, labels));
    Answers answers;
    for (size_t i = 0; i < loads.size(); ++i) {
      if (auto answer = admission.Admit(loads[i])) answers.emplace(i, *std::move(answer));
    }
    return answers;
  }

  absl::Status StoreAndCommit(std::span<const PendingLoad> loads, const Answers& answers) {
    std::vector<const PendingLoad*> admitted;
    std::map<std::string, std::string> moved;
    for (size_t i = 0; i < loads.size(); ++i) {
      const PendingLoad& load = loads[i];
      if (answers.contains(i)) {
        left_out_.insert(left_out_.end(), {load.first_row, load.first_row + load.receipt.rows});
        continue;
      }
      admitted.push_back(&load);
      if (load.position) moved[load.position->name] = load.position->value;
    }
    HEADRACE_RETURN_IF_ERROR(ConvertHeld());
    HEADRACE_RETURN_IF_ERROR(Send());
    if (rows_passed_ != loads.back().first_row + loads.back().receipt.rows) {
      return absl::InternalError("the loads of a commit do not add up to the rows that were written");
    }
    const Records& records = store_->records();
    HEADRACE_RETURN_IF_ERROR(records.AddLabels(*db_, name_, context_.spec.table, admitted));
    for (const auto& [name, value] : moved) {
      HEADRACE_RETURN_IF_ERROR(
          records.SetPosition(*db_, name_, name, value, !stored_positions_.contains(name)));
    }
    absl::Status status = db_->Run("COMMIT");
    if (status.ok() || absl::IsInvalidArgument(status) || absl::IsAborted(status)) return status;
    return UnknownOutcomeError("the database may or may not have committed: " + MessageOf(status));
  }

  // Another transaction may have taken a label or moved a position since Admit, which the database reports
  // as a conflict on the sink's own tables. Returns the answer that the load then deserves, or else `cause`.
  absl::StatusOr<Answers> AfterConflict(std::span<const PendingLoad> loads, const absl::Status& cause) {
    if (!absl::IsInvalidArgument(cause) && !absl::IsAborted(cause)) return cause;
    if (loads.size() > 1) return RefusedError(MessageOf(cause));  // Then each is tried by itself.
    db_->Run("ROLLBACK").IgnoreError();                           // A failed COMMIT may have done that.
    if (!db_->Run("BEGIN").ok()) return cause;
    absl::StatusOr<Answers> answers = Admit(loads);
    if (!answers.ok() || answers->empty()) return cause;
    return answers;
  }

  // Rolls back what has not been committed. Closing a connection does that too.
  void End() {
    if (db_ != nullptr && db_->Run("ROLLBACK").ok()) store_->Recycle(std::move(db_));
    db_.reset();
    lock_.reset();
    pieces_.clear();
    held_.clear();
    reservations_.clear();
  }

  const std::shared_ptr<Store> store_;
  const InsertContext context_;
  const TableName name_;
  const ChunkDecoder decoder_;
  std::optional<TableLocks::Lock> lock_;
  std::unique_ptr<Connection> db_;  // In a transaction. Null once that has ended.
  std::optional<LoadPlan> plan_;
  absl::Status error_;

  std::vector<Chunk> held_;
  std::vector<Reservation> reservations_;
  size_t held_bytes_ = 0;
  arrow::RecordBatchVector pieces_;  // Converted, for the next statement.
  int64_t piece_bytes_ = 0;
  uint64_t pending_rows_ = 0;
  uint64_t rows_passed_ = 0;        // Converted or left out.
  std::vector<uint64_t> left_out_;  // The first row and the end of each load that is left out.
  std::map<std::string, std::string> stored_positions_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<Store> store,
                                                    const InsertContext& context, const Waker& waker) {
  HEADRACE_ASSIGN_OR_RETURN(TableName name, store->Locate(context.spec.table));
  HEADRACE_ASSIGN_OR_RETURN(ChunkDecoder decoder, ChunkDecoder::Make(context.spec));
  auto insert = std::make_unique<AdbcInsert>(std::move(store), context, std::move(name), std::move(decoder));
  HEADRACE_RETURN_IF_ERROR(insert->Begin(waker));
  return insert;
}

}  // namespace headrace::adbc
