#include "sources/replication/follower.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::replication {
namespace {

// A commit without changes only moves the position, so that the slot can follow.
constexpr absl::Duration kIdleInterval = absl::Seconds(1);
// With many tables, reading the catalog must not keep the source busy.
constexpr int kIntervalsPerCatalogTime = 5;
constexpr absl::Duration kLongestTake = absl::Milliseconds(50);

class Follower {
 public:
  Follower(Job& job, Mirror& mirror, Receiver& receiver, Lsn confirmed)
      : job_(job),
        mirror_(mirror),
        receiver_(receiver),
        backlog_({confirmed, mirror.state().lsn, mirror.state().last_transaction},
                 job.options.memory_bytes / 2) {}

  absl::Status Run(Lsn first_commit_at) {
    // Confirm nothing before the replay has ended, or the next start could not check it.
    HEADRACE_RETURN_IF_ERROR(GatherUpTo(first_commit_at));
    receiver_.Confirm(mirror_.state().lsn);
    if (!mirror_.state().is_following) HEADRACE_RETURN_IF_ERROR(Commit());
    job_.monitor.Say(LogLevel::kInfo, "following the source from " + FormatLsn(mirror_.state().lsn));
    do {
      while (!IsCommitDue()) HEADRACE_RETURN_IF_ERROR(Take(kEndOfTime));
      while (backlog_.is_in_transaction()) HEADRACE_RETURN_IF_ERROR(Take(/*limit=*/0));
      HEADRACE_RETURN_IF_ERROR(Commit());
      // Add what came during the commit before asking whether the next is due.
      if (mirror_.state().lsn < job_.goal) HEADRACE_RETURN_IF_ERROR(Take(kEndOfTime));
    } while (mirror_.state().lsn < job_.goal);
    return absl::OkStatus();
  }

 private:
  bool IsCommitDue() const {
    if (backlog_.reached().lsn >= job_.goal || backlog_.is_full()) return true;
    // The first commit of a session also takes up tables that have been chosen or dropped from the lake.
    if (!last_commit_began_) return true;
    if (backlog_.reached().lsn == mirror_.state().lsn && backlog_.transactions() == 0) return false;
    if (backlog_.is_awaited()) return true;
    absl::Duration interval =
        std::max(job_.options.interval, kIntervalsPerCatalogTime * mirror_.catalog_time());
    if (backlog_.transactions() == 0) interval = std::max(interval, kIdleInterval);
    return SteadyNow() >= *last_commit_began_ + interval;
  }

  absl::Status Commit() {
    last_commit_began_ = SteadyNow();
    HEADRACE_RETURN_IF_ERROR(mirror_.Commit(backlog_, [this](Lsn lsn) { return GatherUpTo(lsn); }));
    backlog_.Clear();
    receiver_.Confirm(mirror_.state().lsn);
    return absl::OkStatus();
  }

  absl::Status GatherUpTo(Lsn lsn) {
    while (backlog_.is_replaying() || backlog_.is_in_transaction() || backlog_.reached().lsn < lsn)
      HEADRACE_RETURN_IF_ERROR(Take(lsn));
    return absl::OkStatus();
  }

  // Adds what has been received to the backlog, up to the first transaction at or after `limit`.
  absl::Status Take(Lsn limit) {
    if (job_.source.stop.stop_requested()) return ReplicationStopped();
    const bool has_leftovers = !unread_.empty();
    HEADRACE_RETURN_IF_ERROR(backlog_.Add(unread_, limit));
    if (unread_.empty()) {
      HEADRACE_ASSIGN_OR_RETURN(received_,
                                receiver_.Take(has_leftovers ? absl::ZeroDuration() : kLongestTake));
      unread_ = received_;
      HEADRACE_RETURN_IF_ERROR(backlog_.Add(unread_, limit));
    }
    if (backlog_.behind_since() != 0) job_.monitor.NoteBehindSince(backlog_.behind_since());
    return absl::OkStatus();
  }

  Job& job_;
  Mirror& mirror_;
  Receiver& receiver_;
  Backlog backlog_;
  std::string received_;
  std::string_view unread_;  // The end of `received_`.
  std::optional<absl::Time> last_commit_began_;
};

}  // namespace

absl::Status Follow(Job& job, Mirror& mirror, Receiver& receiver, Lsn confirmed, Lsn first_commit_at) {
  return Follower(job, mirror, receiver, confirmed).Run(first_commit_at);
}

}  // namespace headrace::replication
