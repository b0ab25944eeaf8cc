// Telling the host how a replication is doing.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include <absl/functional/function_ref.h>

#include "base/mutex.h"
#include "headrace/replicate.h"
#include "sources/replication/connection.h"

namespace headrace::replication {

// A timer reports the progress. It asks the source about the slot on a connection of its own, so the figures
// stay current during a long copy, and while the lake is out of reach.
//
// Thread-safe. `mutex_` guards the figures, and `host_mutex_` is held while a callback of the host runs.
class Monitor {
 public:
  Monitor(const Source& source, const ReplicationOptions& options);

  void Update(absl::FunctionRef<void(ReplicationProgress&)> change);
  void WatchSlot(const std::string& name);
  // The lake has all before `lsn`.
  void NoteStored(Lsn lsn);
  // As Backlog::behind_since.
  void NoteBehindSince(int64_t micros);

  void Say(LogLevel level, const std::string& message);
  // For what stays true, and so would be said at every commit.
  void WarnOnce(const std::string& message);

  // Stops the timer, and reports once more.
  ReplicationProgress Finish();

 private:
  // Only for the timer's thread, or after it has ended.
  void AskSource();
  ReplicationProgress Report();

  const Source& source_;
  const ReplicationOptions& options_;
  std::optional<Connection> db_;

  Mutex mutex_;
  ReplicationProgress progress_ ABSL_GUARDED_BY(mutex_);
  std::string slot_ ABSL_GUARDED_BY(mutex_);
  Lsn stored_ ABSL_GUARDED_BY(mutex_) = 0;
  Lsn wal_end_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Time behind_since_ ABSL_GUARDED_BY(mutex_);

  Mutex host_mutex_;
  std::set<std::string> warned_ ABSL_GUARDED_BY(host_mutex_);

  std::jthread timer_;
};

}  // namespace headrace::replication
