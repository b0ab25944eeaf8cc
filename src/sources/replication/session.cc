#include "sources/replication/session.h"

#include <absl/strings/str_cat.h>

#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "sources/replication/follower.h"
#include "sources/replication/receiver.h"
#include "sources/replication/setup.h"

namespace headrace::replication {

absl::StatusOr<std::unique_ptr<Session>> Session::Open(Job& job) {
  HEADRACE_ASSIGN_OR_RETURN(Connection db, Connection::Open(job.source));
  HEADRACE_RETURN_IF_ERROR(CheckServer(db));
  HEADRACE_ASSIGN_OR_RETURN(
      const Row row, db.QueryRow("SELECT current_database(), system_identifier FROM pg_control_system()"));
  HEADRACE_ASSIGN_OR_RETURN(Names names, Names::For(job.options, row[0].text));
  HEADRACE_RETURN_IF_ERROR(LockName(db, names));
  std::unique_ptr<Session> session(new Session(job, std::move(db), std::move(names), row[1].number()));
  HEADRACE_RETURN_IF_ERROR(session->Check());
  return session;
}

absl::Status Session::Check() {
  job_.monitor.WatchSlot(names_.slot);
  HEADRACE_ASSIGN_OR_RETURN(const bool has_state, mirror_.ReadState());
  HEADRACE_RETURN_IF_ERROR(must_begin() ? CheckCanBegin(has_state) : CheckNoGap().status());
  return mirror_.SetUp();
}

absl::Status Session::ForeignSlotError() const {
  return absl::FailedPreconditionError(absl::StrCat("the slot ", Quoted(names_.slot),
                                                    " is of another database or plugin; choose another ",
                                                    names_.owns_slot ? "--name" : "--slot"));
}

absl::Status Session::CheckCanBegin(bool has_state) {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<Slot> slot, FindSlot(db_, names_.slot));
  const std::string name = Quoted(names_.slot);
  if (slot && !slot->is_ours_to_read) return ForeignSlotError();
  if (!names_.owns_slot && (!slot || slot->is_lost)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the source has no valid slot ", name, "; create it with: SELECT pg_create_logical_replication_slot(",
        Printable(SqlLiteral(names_.slot)), ", 'pgoutput');"));
  }
  if (!slot || !names_.owns_slot || has_state || job_.must_recopy) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the source has the slot ", name,
                   ", but this lake has no position for it. If it feeds another lake, choose "
                   "another --name. If that lake is gone, or this one was restored, run once with --recopy"));
}

absl::StatusOr<Slot> Session::CheckNoGap() {
  const State& state = mirror_.state();
  if (state.system_id != system_id_)
    return GapError("the source is not the server that this lake has followed under the name " +
                    Quoted(names_.name) + " (a further source needs its own --name)");
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<Slot> slot, FindSlot(db_, names_.slot));
  const std::string name = "the slot " + Quoted(names_.slot);
  if (!slot) return GapError(name + " is gone from the source");
  if (!slot->is_ours_to_read) return ForeignSlotError();
  if (slot->is_lost)
    return GapError(name + " has been invalidated, as when it holds more WAL than max_slot_wal_keep_size");
  const std::string lake = ", and the lake is at " + FormatLsn(state.lsn);
  if (slot->wal_end < state.lsn)
    return GapError("the source has been restored: its WAL ends at " + FormatLsn(slot->wal_end) + lake);
  if (slot->confirmed > state.lsn) {
    return GapError(absl::StrCat("the lake has been restored, or another program has used the slot: ", name,
                                 " is at ", FormatLsn(slot->confirmed), lake));
  }
  return *slot;
}

absl::StatusOr<Snapshot> Session::Begin() {
  State state = {.id = RandomNumber(), .system_id = system_id_};
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<Slot> slot, FindSlot(db_, names_.slot));
  // Store a state first, so that after a crash the slot is known to be ours.
  HEADRACE_RETURN_IF_ERROR(mirror_.StoreState(state));
  if (names_.owns_slot && slot) HEADRACE_RETURN_IF_ERROR(DropSlot(db_, names_.slot));
  HEADRACE_ASSIGN_OR_RETURN(Snapshot snapshot, mirror_.TakeSnapshot(names_.owns_slot ? names_.slot : ""));
  state.lsn = snapshot.lsn();
  // The copy will have the earlier changes. The source could not even send those from before the publication.
  if (!names_.owns_slot) HEADRACE_RETURN_IF_ERROR(AdvanceSlot(db_, names_.slot, state.lsn));
  HEADRACE_RETURN_IF_ERROR(mirror_.StoreState(state));
  job_.must_recopy = false;
  return snapshot;
}

// With synchronous_commit off, a transaction may have committed and not be flushed. A commit of our own makes
// sure that the WAL is soon flushed past it.
absl::StatusOr<Lsn> Session::FindGoal() {
  HEADRACE_ASSIGN_OR_RETURN(
      const Row row,
      db_.QueryRow(absl::StrCat("SELECT ", kWalEndSql,
                                ", CASE WHEN NOT pg_is_in_recovery() THEN pg_current_wal_insert_lsn() END")));
  if (row[1].lsn() <= row[0].lsn()) return row[0].lsn();
  HEADRACE_RETURN_IF_ERROR(db_.Run("SELECT pg_current_xact_id()"));
  return row[1].lsn();
}

absl::Status Session::Run() {
  std::optional<Snapshot> snapshot;
  if (must_begin()) {
    HEADRACE_ASSIGN_OR_RETURN(snapshot, Begin());
  }
  Lsn first_commit_at = mirror_.state().lsn;
  if (!mirror_.state().is_following) {
    HEADRACE_ASSIGN_OR_RETURN(first_commit_at, mirror_.MakeFirstCopy(std::move(snapshot)));
  }
  if (job_.options.until_caught_up && job_.goal == kEndOfTime) {
    HEADRACE_ASSIGN_OR_RETURN(job_.goal, FindGoal());
  }
  // The receiver's buffer and the one last taken from it may each grow to twice this, as a string does.
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Receiver> receiver,
                            Receiver::Start(job_.source, names_, job_.options.memory_bytes / 8));
  // Check again now that we hold the slot, so that nothing else can move it.
  HEADRACE_ASSIGN_OR_RETURN(const Slot slot, CheckNoGap());
  return Follow(job_, mirror_, *receiver, slot.confirmed, first_commit_at);
}

}  // namespace headrace::replication
