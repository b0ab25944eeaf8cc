#include "lake/catalog/catalog.h"

#include <algorithm>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "base/backoff.h"
#include "base/random.h"
#include "base/status.h"
#include "base/thread.h"
#include "lake/catalog/obstruction.h"

namespace headrace::lake {
namespace {

// With the connections for writing and for leases, a process then uses ten of the hundred that PostgreSQL
// allows by default.
constexpr ptrdiff_t kPostgresReaders = 8;
constexpr int kJobThreads = 8;
constexpr int kMostJobRounds = 8;
// How often Read checks the format version. Checking each time would slow HTTP, which reads once for every
// small load.
constexpr auto kVersionCheckInterval = absl::Seconds(1);

Backoff NewBackoff() { return {absl::Milliseconds(1), absl::Milliseconds(250)}; }

void RunJobs(const std::map<std::string, Catalog::Job>& jobs, std::map<std::string, absl::Status>& outcomes) {
  std::vector<std::pair<const Catalog::Job*, absl::Status*>> work;
  work.reserve(jobs.size());
  for (const auto& [key, job] : jobs) work.emplace_back(&job, &outcomes[key]);
  ParallelFor(work.size(), kJobThreads, [&](size_t i) {
    *work[i].second = CatchExceptions("the lake", *work[i].first);
    return absl::OkStatus();
  }).IgnoreError();
}

// The body of a read, preceded by a check of the lake's format version if the last one is too old. The result
// refers to both arguments.
Catalog::Body WithVersionCheck(const Catalog::Body& body, std::atomic<int64_t>& last_checked) {
  return [&body, &last_checked](Connection& db) {
    if (const auto now = SteadyNow(); now - absl::FromUnixNanos(last_checked) > kVersionCheckInterval) {
      if (const absl::Status known = CheckCatalog(db).status(); !known.ok())
        return Annotate(known, "cannot read the lake");
      last_checked = absl::ToUnixNanos(now);
    }
    return body(db);
  };
}

}  // namespace

Catalog::Catalog(Connector connect, std::unique_ptr<Connection> first, DataPathChange data_path,
                 CatalogTimeouts timeouts, std::string commit_message)
    : connect_(std::move(connect)),
      dialect_(first->dialect()),
      data_path_(std::move(data_path)),
      commit_message_(std::move(commit_message)),
      timeouts_(timeouts),
      id_(std::stoll(RandomId().substr(0, 15), nullptr, 16) + 1),
      readers_(dialect_ == Dialect::kPostgres ? kPostgresReaders : std::counting_semaphore<>::max()) {
  idle_.push_back(std::move(first));
}

absl::Status Catalog::Read(const Body& body) {
  const Body checked_body = WithVersionCheck(body, versions_checked_);
  readers_.acquire();
  const absl::Cleanup release = [this] { readers_.release(); };
  while (true) {
    std::unique_ptr<Connection> db;
    if (const MutexLock lock(mutex_); !idle_.empty()) {
      db = std::move(idle_.back());
      idle_.pop_back();
    }
    // The database may have closed an idle connection, so a failure on one is worth a retry.
    const bool was_idle = db != nullptr;
    bool may_retry = false;
    absl::Status status = Transact(db, false, checked_body, may_retry);
    if (const MutexLock lock(mutex_); db) idle_.push_back(std::move(db));
    if (!may_retry || !was_idle) return status;
  }
}

absl::Status Catalog::ReadBeforeWrite(const Body& body) {
  if (dialect_ == Dialect::kSqlite && writing_.TryLock()) {
    const MutexLock lock(writing_, std::adopt_lock);
    if (ready_for_writing_) {
      bool may_retry = false;
      absl::Status status = Transact(writer_, false, WithVersionCheck(body, versions_checked_), may_retry);
      ready_for_writing_ = writer_ != nullptr;
      return status;
    }
  }
  return Read(body);
}

absl::Status Catalog::Write(const Body& body, const WriteOptions& options) {
  if (guard_ && !options.unguarded) HEADRACE_RETURN_IF_ERROR(guard_());
  const int64_t call = ++calls_;
  absl::Time deadline = SteadyNow() + timeouts_.busy;
  Outcomes done;
  Backoff backoff = NewBackoff();
  for (int rounds = 0;;) {
    Jobs wanted;
    bool may_retry = false;
    absl::Status status = TryToWrite(body, options, call, done, wanted, may_retry);
    if (options.backs_off && IsObstructed(status)) return status;
    if (!wanted.empty() && ++rounds <= kMostJobRounds) {
      RunJobs(wanted, done);
      deadline = SteadyNow() + timeouts_.busy;
    } else if (may_retry && SteadyNow() < deadline) {
      Sleep(backoff.Next());
    } else {
      return status;
    }
  }
}

void Catalog::RequireJob(const std::string& key, Job job) {
  writing_.AssumeHeld();
  jobs_.emplace(key, std::move(job));
}

bool Catalog::HasRunJobs() const {
  writing_.AssumeHeld();
  return !jobs_done_->empty();
}

std::optional<absl::Time> Catalog::OtherReadersSince() {
  // Readers that were last seen longer ago than this may have left in between.
  constexpr absl::Duration kLongestPause = absl::Seconds(3);
  if (dialect_ != Dialect::kSqlite) return std::nullopt;
  bool any = false;
  Read([&](Connection& db) {
    any = db.HasOtherReaders();
    return absl::OkStatus();
  }).IgnoreError();  // The write that follows reports it.
  const MutexLock lock(mutex_);
  const absl::Time now = SteadyNow();
  if (now - readers_last_seen_ > kLongestPause) readers_first_seen_ = now;
  readers_last_seen_ = any ? now : absl::InfinitePast();
  return any ? std::optional(readers_first_seen_) : std::nullopt;
}

absl::Status Catalog::TryToWrite(const Body& body, const WriteOptions& options, int64_t call,
                                 const Outcomes& done, Jobs& wanted, bool& may_retry) {
  const MutexLock lock(writing_);
  const absl::Time start = SteadyNow();
  const auto checked_body = [&](Connection& db) -> absl::Status {
    writing_.AssumeHeld();
    if (!ready_for_writing_) HEADRACE_RETURN_IF_ERROR(CheckNothingIsLost(db));
    if (ready_for_writing_ && !options.routine.empty()) db.FollowRoutine(options.routine);
    // OthersHaveWritten needs Headrace's tables on PostgreSQL, so it is not asked before they are known to
    // exist.
    HEADRACE_ASSIGN_OR_RETURN(const bool changed, ready_for_writing_ ? db.OthersHaveWritten() : true);
    if (changed) HEADRACE_RETURN_IF_ERROR(PrepareForWriting(db, data_path_));
    db.write_id = absl::StrCat(id_, "/", call);
    db.commit_message = commit_message_;
    jobs_.clear();
    jobs_done_ = &done;
    HEADRACE_RETURN_IF_ERROR(body(db));
    for (const auto& [key, job] : jobs_) {
      if (done.contains(key)) HEADRACE_RETURN_IF_ERROR(done.at(key));
    }
    std::erase_if(jobs_, [&](const auto& job) { return done.contains(job.first); });
    wanted.swap(jobs_);
    if (!wanted.empty()) return ConflictError("the files of the commit kept changing; try again");
    return dialect_ == Dialect::kPostgres ? MarkCommit(db, id_, call, changed) : absl::OkStatus();
  };
  absl::Status status = Transact(writer_, true, checked_body, may_retry);
  ready_for_writing_ = status.ok() && writer_ != nullptr;
  if (status.ok()) {
    last_commit_ = call;
    marked_until_ = WallNow() + absl::Hours(6 * 24);
  } else if (IsUnknownOutcome(status)) {
    // Calls get the lock in any order, so this one may have stored a lower mark than the last.
    last_commit_ = std::min(last_commit_, call);
    // This call may have committed, so a missing mark must not count as a lost commit.
    marked_until_ = absl::InfinitePast();
  }
  if (IsUnknownOutcome(status) && options.lost_answer != nullptr) *options.lost_answer = true;
  if (IsUnknownOutcome(status) && dialect_ == Dialect::kPostgres) {
    const std::optional<bool> committed = FindOutIfCommitted(call);
    may_retry = committed == false;
    if (committed) status = *committed ? absl::OkStatus() : absl::UnavailableError(status.message());
  }
  // Don't retry after an attempt that outlasted the silence timeout. The process may have been frozen, and
  // the database may have ended its transaction for that reason.
  if (SteadyNow() - start > timeouts_.silence) may_retry = false;
  return status;
}

absl::Status Catalog::CheckNothingIsLost(Connection& db) const {
  if (dialect_ != Dialect::kPostgres || last_commit_ == 0) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const int64_t marked, LastMarkedCommit(db, id_));
  // A missing mark proves nothing after `marked_until_`, since writers remove marks that are a week old.
  if (marked >= last_commit_ || (marked == 0 && WallNow() > marked_until_)) return absl::OkStatus();
  return absl::DataLossError(
      "the catalog has lost commits, as after a restore or a failover to a standby that was behind; restart "
      "every process that uses this lake");
}

std::optional<bool> Catalog::FindOutIfCommitted(int64_t call) {
  const absl::Time deadline = SteadyNow() + timeouts_.busy;
  for (Backoff backoff = NewBackoff(); !backoff.has_failed() || SteadyNow() < deadline;
       Sleep(backoff.Next())) {
    const absl::StatusOr<std::unique_ptr<Connection>> db = connect_();
    // Beginning a write waits for the writers' lock, and so for the transaction in doubt to end.
    if (!db.ok() || !(*db)->Begin(true).ok()) continue;
    const absl::StatusOr<int64_t> last = LastMarkedCommit(**db, id_);
    (*db)->Rollback();
    if (last.ok()) return *last == call;
  }
  return std::nullopt;
}

absl::Status Catalog::Transact(std::unique_ptr<Connection>& db, bool write, const Body& body,
                               bool& may_retry) {
  if (!db) {
    absl::StatusOr<std::unique_ptr<Connection>> connected = connect_();
    may_retry = dialect_ == Dialect::kPostgres && absl::IsUnavailable(connected.status());
    HEADRACE_ASSIGN_OR_RETURN(db, std::move(connected));
  }
  absl::Status status = db->Begin(write);
  if (status.ok()) status = CatchExceptions("the lake", [&] { return body(*db); });
  if (status.ok() && write) status = db->Commit();
  may_retry = !status.ok() && db->may_retry();
  if (!status.ok() || !write) db->Rollback();
  if (!status.ok() && write) db->ForgetTables();
  // After a failure of the database itself, closing the connection is the sure way to end its transaction.
  if (absl::IsInternal(status) || absl::IsResourceExhausted(status) || IsUnknownOutcome(status) ||
      db->is_unusable()) {
    db.reset();
  }
  return status;
}

}  // namespace headrace::lake
