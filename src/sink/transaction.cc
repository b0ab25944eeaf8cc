#include "sink/transaction.h"

#include <algorithm>
#include <utility>

#include <absl/strings/match.h>

#include "base/operation.h"
#include "base/status.h"

namespace headrace::sink {
namespace {

// Runs a step that comes before the commit. Whatever its error claims, nothing has been committed.
template <typename Step>
absl::Status BeforeCommit(const char* name, Step step) {
  absl::Status status = CatchExceptions(name, step);
  if (status.ok() || IsBlocked(status)) return status;
  return AsPlainFailure(status);
}

// The server has turned off what the user may not do, so the sink's error would only tell the user to turn it
// on. This adds the true cause.
absl::Status ExplainDenials(const LoadSpec& spec, const absl::Status& error) {
  const bool lacks_table = absl::IsNotFound(error);
  if (!lacks_table && !IsMissingColumn(error)) return error;
  const Operation needed = lacks_table ? Operation::kCreate : Operation::kAlter;
  std::vector<std::string> denied_for;
  if (spec.denied.contains(needed)) denied_for.push_back(spec.table);
  for (const TableLoad& more : spec.more_tables) {
    if (more.denied.contains(needed)) denied_for.push_back(more.table);
  }
  if (denied_for.empty()) return error;
  // Of several tables, name the one that the error names.
  const auto named = std::ranges::find_if(denied_for, [&](const std::string& table) {
    return absl::StrContains(error.message(), Quoted(table));
  });
  const std::string& table = named != denied_for.end() ? *named : denied_for.front();
  return DeniedError(MayNot(spec.requester.user, needed, table) + ": " + MessageOf(error));
}

absl::Status RejectBlocked(const std::string& call, const absl::Status& status) {
  return IsBlocked(status) ? absl::InternalError("the sink's " + call + " must not answer Blocked()")
                           : status;
}

absl::StatusOr<LoadState> LookUpLabel(Sink& sink, const std::string& table, const std::string& label) {
  LoadState stored;
  HEADRACE_RETURN_IF_ERROR(BeforeCommit("the sink's Lookup", [&]() -> absl::Status {
    absl::StatusOr<LoadState> found = sink.Lookup(table, label);
    if (!found.ok()) return RejectBlocked("Lookup", found.status());
    stored = *std::move(found);
    return absl::OkStatus();
  }));
  return stored;
}

}  // namespace

absl::StatusOr<std::optional<Ending>> LookUpOutcome(Sink& sink, const Capabilities& capabilities,
                                                    const LoadSpec& spec, const Attempt& attempt,
                                                    const absl::Status& error) {
  if (!capabilities.labels) return std::nullopt;
  const std::string& label = attempt.receipt.label;
  HEADRACE_ASSIGN_OR_RETURN(const LoadState stored, LookUpLabel(sink, spec.table, label));
  if (stored.phase == LoadState::Phase::kAbsent) return std::nullopt;
  if (stored.phase == LoadState::Phase::kRunning) return LabelInUse(spec.table, label);
  // A transaction is no repeat of a load that had only some of its tables.
  for (const TableLoad& more : spec.more_tables) {
    HEADRACE_ASSIGN_OR_RETURN(const LoadState other, LookUpLabel(sink, more.table, label));
    if (other.phase < LoadState::Phase::kPrepared)
      return Ending{LabelIsOfOtherTables(label, spec.table, more.table)};
  }
  return Ending{ResolveOutcome(attempt, error, stored), stored.phase == LoadState::Phase::kPrepared};
}

Transaction::Transaction(Sink& sink, const Capabilities& capabilities, InsertContext context)
    : sink_(sink), capabilities_(capabilities), context_(std::move(context)), writers_(context_.max_writers) {
  if (spec().table_count() > 1) tables_.emplace(spec().table_count());
}

absl::Status Transaction::Begin(const Waker& waker) {
  const absl::Status begun = BeforeCommit("the sink's Begin", [&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(insert_, sink_.Begin(context_, waker));
    if (insert_ == nullptr) return absl::InternalError("the sink's Begin returned no insert");
    concurrency_ = tables_ ? Concurrency::kSerial : insert_->concurrency();
    return absl::OkStatus();
  });
  return ExplainDenials(spec(), begun);
}

absl::Status Transaction::Write(size_t writer, Batch& batch, const Waker& waker) {
  if (!HasWriter(writer)) {
    HEADRACE_RETURN_IF_ERROR(BeforeCommit("the sink's NewWriter", [&] {
      const MutexLock lock(new_writer_mutex_);
      absl::StatusOr<std::unique_ptr<Writer>> made = insert_->NewWriter();
      if (!made.ok()) return RejectBlocked("NewWriter", made.status());
      writers_[writer] = *std::move(made);
      return HasWriter(writer) ? absl::OkStatus()
                               : absl::InternalError("the sink's NewWriter returned no writer");
    }));
  }
  const absl::Status written = BeforeCommit("the sink's Write", [&] {
    return tables_ ? WriteToTables(*writers_[writer], batch, waker) : writers_[writer]->Write(batch, waker);
  });
  return ExplainDenials(spec(), written);
}

absl::Status Transaction::WriteToTables(Writer& writer, Batch& batch, const Waker& waker) {
  std::deque<Batch>& unwritten = tables_->unwritten();
  // If some are left, this call repeats one that was blocked, and they are the rest of its batch.
  if (unwritten.empty()) HEADRACE_RETURN_IF_ERROR(tables_->Add(batch));
  for (; !unwritten.empty(); unwritten.pop_front())
    HEADRACE_RETURN_IF_ERROR(writer.Write(unwritten.front(), waker));
  return absl::OkStatus();
}

absl::Status Transaction::Close(size_t writer) {
  const std::unique_ptr<Writer> closing = std::move(writers_[writer]);
  return BeforeCommit("the sink's Close", [&] { return RejectBlocked("Close", closing->Close()); });
}

absl::Status Transaction::Commit(std::span<PendingLoad> loads, std::optional<absl::Time> prepare_until,
                                 const Watchdog::Moment& received, const Waker& waker) {
  // Once it has been asked, the sink may be committing in the background, and only it can give the outcome.
  if (!was_asked_to_commit_) HEADRACE_RETURN_IF_ERROR(received.CheckNotFrozenSince());
  was_asked_to_commit_ = true;
  absl::Status status;
  const absl::Status thrown =
      CatchExceptions(prepare_until ? "the sink's Prepare" : "the sink's Commit", [&] {
        status =
            prepare_until ? insert_->Prepare(loads[0], *prepare_until, waker) : insert_->Commit(loads, waker);
      });
  // An exception promises nothing: it may have come after the commit.
  if (!thrown.ok()) return UnknownOutcomeError(MessageOf(thrown));
  has_committed_ = status.ok();
  return ExplainDenials(spec(), status);
}

absl::Status Transaction::End(const absl::Status& cause) {
  const std::unique_ptr<Insert> ending = std::move(insert_);
  return CatchExceptions("the sink's Abort", [&] {
    writers_.clear();
    tables_.reset();
    if (ending != nullptr && !has_committed_) ending->Abort(cause);
  });
}

Ending Transaction::EndingOf(const Attempt& attempt, const absl::Status& status, PendingLoad& load) const {
  if (status.ok() && load.status.ok()) {
    Receipt& receipt = load.receipt;
    // The sink takes any stored label for a duplicate, but a load that was sent again may have stored it.
    if (receipt.duplicate)
      receipt.duplicate = ResolveOutcome(attempt, status, StateOfDuplicate(receipt))->duplicate;
    if (attempt.prepares) receipt.visible = false;
    return {std::move(receipt), attempt.prepares};
  }
  if (status.ok() && !IsUnknownOutcome(load.status)) return {load.status};
  const absl::Status& error = status.ok() ? load.status : status;
  const auto stored = LookUpOutcome(sink_, capabilities_, spec(), attempt, error);
  return stored.value_or(std::nullopt).value_or(Ending{error});
}

}  // namespace headrace::sink
