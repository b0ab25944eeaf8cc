#include "sources/replication/monitor.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"
#include "sources/replication/messages.h"
#include "sources/replication/slot.h"

namespace headrace::replication {

Monitor::Monitor(const Source& source, const ReplicationOptions& options)
    : source_(source), options_(options), behind_since_(WallNow()) {
  if (!options.on_progress) return;
  timer_ = StartTimer("hr-monitor", absl::Milliseconds(500), [this] {
    AskSource();
    Report();
  });
}

void Monitor::Update(absl::FunctionRef<void(ReplicationProgress&)> change) {
  const MutexLock lock(mutex_);
  change(progress_);
}

void Monitor::WatchSlot(const std::string& name) {
  const MutexLock lock(mutex_);
  slot_ = name;
}

void Monitor::NoteStored(Lsn lsn) {
  const MutexLock lock(mutex_);
  stored_ = lsn;
}

void Monitor::NoteBehindSince(int64_t micros) {
  const MutexLock lock(mutex_);
  behind_since_ = kPostgresEpoch + absl::Microseconds(micros);
}

void Monitor::Say(LogLevel level, const std::string& message) {
  const MutexLock lock(host_mutex_);
  if (options_.on_notice) IgnoreExceptions([&] { options_.on_notice(level, message); });
}

void Monitor::WarnOnce(const std::string& message) {
  MutexLock lock(host_mutex_);
  const bool is_new = warned_.insert(message).second;
  lock.Unlock();
  if (is_new) Say(LogLevel::kWarning, message);
}

ReplicationProgress Monitor::Finish() {
  timer_ = {};
  return Report();
}

// If the source cannot be reached, the last figures stay. The session reports that failure.
void Monitor::AskSource() {
  MutexLock lock(mutex_);
  const std::string name = slot_;
  lock.Unlock();
  if (name.empty()) return;
  if (!db_) {
    absl::StatusOr<Connection> opened = Connection::Open(source_);
    if (!opened.ok()) return;
    db_ = *std::move(opened);
  }
  const absl::StatusOr<std::optional<Slot>> found = FindSlot(*db_, name);
  if (!found.ok()) db_.reset();
  const std::optional<Slot> slot = found.value_or(std::nullopt);
  if (!slot || slot->is_lost) return;
  lock.Lock();
  wal_end_ = slot->wal_end;
  progress_.slot_wal_bytes = wal_end_ - std::min(slot->kept_from, wal_end_);
}

ReplicationProgress Monitor::Report() {
  MutexLock lock(mutex_);
  ReplicationProgress progress = progress_;
  if (stored_ != 0) {
    progress.lsn = FormatLsn(stored_);
    progress.lag_bytes = wal_end_ - std::min(stored_, wal_end_);
  }
  // Without a connection, we cannot know that the source has nothing new.
  if (progress.lag_bytes > 0 || !progress.is_connected)
    progress.lag = std::max(WallNow() - behind_since_, absl::ZeroDuration());
  lock.Unlock();

  const MutexLock host_lock(host_mutex_);
  if (options_.on_progress) IgnoreExceptions([&] { options_.on_progress(progress); });
  return progress;
}

}  // namespace headrace::replication
