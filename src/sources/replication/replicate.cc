#include "headrace/replicate.h"

#include <optional>

#include <absl/strings/str_cat.h>

#include "base/backoff.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "sources/replication/session.h"
#include "sources/replication/setup.h"

namespace headrace {
namespace replication {
namespace {

constexpr int kMaxCopyThreads = 64;
constexpr size_t kLeastMemoryBytes = size_t{4} << 20;

absl::StatusOr<std::vector<QualifiedName>> CheckOptions(const ReplicationOptions& options) {
  if (options.threads < 0 || options.threads > kMaxCopyThreads)
    return RefusedError(
        absl::StrCat("a copy takes at most ", kMaxCopyThreads, " threads, not ", options.threads));
  if (options.memory_bytes < kLeastMemoryBytes)
    return RefusedError("a replication needs at least " + ByteSize(kLeastMemoryBytes) + " of memory");
  std::vector<QualifiedName> chosen;
  for (const std::string& table : options.tables) {
    HEADRACE_ASSIGN_OR_RETURN(chosen.emplace_back(), QualifiedName::Parse(table));
  }
  return chosen;
}

// Whether the failure is of a connection, or of something else that passes by itself.
bool MayPass(const absl::Status& failure) {
  return absl::IsUnavailable(failure) || absl::IsDeadlineExceeded(failure) || absl::IsAborted(failure) ||
         IsUnknownOutcome(failure);
}

// Runs sessions, until one reaches the goal or a failure is there to stay.
absl::Status RunSessions(Job& job) {
  Backoff backoff(absl::Milliseconds(100), absl::Seconds(10));
  absl::Time give_up_at;
  // A failure of any other kind gets one more try. Often a table has just been dropped or restored, and the
  // next session either copes with that or explains it.
  bool has_had_second_try = false;
  while (true) {
    const uint64_t commits_before = job.commits;
    absl::StatusOr<std::unique_ptr<Session>> session = Session::Open(job);
    absl::Status status = session.status();
    if (!session.ok() && !(job.has_started && MayPass(status))) return status;
    if (session.ok()) {
      job.has_started = true;
      job.monitor.Update([](ReplicationProgress& progress) { progress.is_connected = true; });
      status = (*session)->Run();
      session->reset();
    }
    if (status.ok() || job.source.stop.stop_requested()) return status;

    if (job.commits > commits_before || !backoff.has_failed()) {
      backoff.Reset();
      give_up_at = SteadyNow() + job.options.retry_for;
      has_had_second_try = false;
    }
    if (SteadyNow() >= give_up_at || (!MayPass(status) && has_had_second_try)) return status;
    has_had_second_try |= !MayPass(status);
    job.monitor.Say(LogLevel::kWarning, MessageOf(status) + "; trying again");
    job.monitor.Update([](ReplicationProgress& progress) {
      progress.is_connected = false;
      ++progress.reconnects;
    });
    if (!Sleep(backoff.Next(), job.source.stop)) return ReplicationStopped();
  }
}

absl::StatusOr<Source> SourceOf(const ReplicationOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(PostgresAddress address, PostgresAddress::Parse(options.from, "the source"));
  return Source{std::move(address), options.stop};
}

absl::StatusOr<ReplicationProgress> ReplicateOrThrow(Ingest& ingest, const ReplicationOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<QualifiedName> chosen, CheckOptions(options));
  HEADRACE_ASSIGN_OR_RETURN(const Source source, SourceOf(options));
  Monitor monitor(source, options);
  Job job = {ingest, options, source, monitor, std::move(chosen), /*must_recopy=*/options.recopy};
  const absl::Status status = RunSessions(job);
  const bool is_stopped = !status.ok() && options.stop.stop_requested();
  if (!is_stopped) HEADRACE_RETURN_IF_ERROR(status);
  if (is_stopped && options.until_caught_up)
    return absl::CancelledError(
        "the replication was stopped before it had caught up; the next run goes on from there");
  return monitor.Finish();
}

}  // namespace
}  // namespace replication

absl::StatusOr<ReplicationProgress> Replicate(Ingest& ingest, const ReplicationOptions& options) {
  return CatchExceptions("the replication", [&] { return replication::ReplicateOrThrow(ingest, options); });
}

absl::StatusOr<std::vector<std::string>> RemoveReplication(const ReplicationOptions& options) {
  using replication::Connection;
  HEADRACE_ASSIGN_OR_RETURN(const replication::Source source, replication::SourceOf(options));
  HEADRACE_ASSIGN_OR_RETURN(Connection db, Connection::Open(source));
  HEADRACE_ASSIGN_OR_RETURN(const replication::Row row, db.QueryRow("SELECT current_database()"));
  HEADRACE_ASSIGN_OR_RETURN(const auto names, replication::Names::For(options, row[0].text));
  HEADRACE_RETURN_IF_ERROR(LockName(db, names));

  std::vector<std::string> lines;
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<replication::Slot> slot, FindSlot(db, names.slot));
  if (names.owns_slot && slot && slot->is_ours_to_read) {
    HEADRACE_RETURN_IF_ERROR(DropSlot(db, names.slot));
    lines.push_back("dropped the slot " + names.slot);
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> publications, DropPublications(db, names));
  for (const std::string& name : publications) lines.push_back("dropped the publication " + name);
  return lines;
}

}  // namespace headrace
