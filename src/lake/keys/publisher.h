// Makes the versions of tables with a primary key visible, in the background.
//
// A publish takes all the versions that wait, oldest first. It holds no lock that another process could wait
// for: its transaction checks that the table is as it was read, and otherwise it starts again. So any process
// may publish any version at any time, one that dies holds nothing up, and one that wakes from a freeze
// commits only what is still right. Within a process, a table's *turn* spares that wasted work.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <thread>
#include <vector>

#include "base/backoff.h"
#include "base/mutex.h"
#include "lake/catalog/keys.h"
#include "lake/keys/key_cache.h"
#include "lake/keys/pacer.h"
#include "lake/keys/watcher.h"
#include "lake/store.h"

namespace headrace::lake {

// A conflict means that another writer has made progress, so a publish is tried again. This many suggest a
// fault.
inline constexpr int kMaxConflictsInARow = 100;

class Publication;
struct KeyState;

// Thread-safe. Starts its threads when they are first needed. Its destructor stops them, and leaves what has
// not been published to the next process.
//
// Each table with something to do has a Work record, which is in one of these states:
// - Scheduled: `due` is set. A thread takes the table at that time, or later if the pacer says so.
// - Running: a thread waits for the table's turn, or is publishing. Afterwards the table is scheduled again
//   if versions still wait, and with a backoff if the attempt failed.
// - Idle: nothing is left to do. The record is dropped when some table's turn next ends.
//
// There are two kinds of lock. `mutex_` guards the records, and is held only briefly. A table's turn is a
// first-come, first-served lock, which is held for a whole publish, a reindex, or the commit of a flush or
// compaction. It guards the table's KeyState. Never wait for a turn while holding `mutex_`.
class Publisher {
 public:
  explicit Publisher(Store& store);
  ~Publisher();

  // Whether a load may commit to the table now. Returns Blocked() while too many of its versions wait, or
  // Unavailable if publishing them has also been failing for the busy timeout.
  absl::Status Admit(int64_t table_id, const Waker& waker);

  // Has a background thread publish the table soon, and retry until it succeeds. `progress` is what the
  // caller knows to have committed, and `loads` is how many loads it has just put into the last of those
  // versions.
  void Schedule(int64_t table_id, const KeyProgress& progress = {}, int64_t loads = 0);

  // Publishes what has committed by now, on this thread.
  absl::Status Drain(int64_t table_id);
  absl::Status DrainInTurn(int64_t table_id);  // For a caller that has the table's turn.

  // Runs Publication::Prepare, and needs the table's turn. Returns a conflict if it first had to store
  // missing indexes, which leaves `state` out of date.
  absl::Status Prepare(Publication& publication, const KeyState& state, std::span<const Version> versions);

  // Stores an index for each large file that has none. Needs the table's turn. Returns whether there was any.
  absl::StatusOr<bool> StoreMissingIndexes(const KeyState& state);

  // Waits for the table's turn. Callers get it in the order in which they ask, and keep it until they drop
  // the result.
  std::shared_ptr<void> TakeTurn(int64_t table_id);

  // The error of the last attempt to publish the table. OK if that succeeded or ended in a conflict.
  absl::Status FailureOf(int64_t table_id);

  PublishStats stats();
  // How many tables it has a record of. It drops those for which nothing is left to do.
  size_t tracked_tables();
  size_t memory_bytes() const { return memory_bytes_; }
  KeyCache& cache() { return cache_; }
  Watcher& watcher() { return watcher_; }

 private:
  struct Work {
    int64_t committed = 0;
    int64_t published = 0;
    absl::Time due = absl::InfiniteFuture();
    PublishPacer pacer;    // May delay the start beyond `due`.
    bool running = false;  // One of our threads has taken the table.
    absl::Status failure;
    absl::Time failing_since;
    Backoff backoff{absl::Milliseconds(50), absl::Seconds(10)};
    std::vector<Waker> blocked;
    uint64_t turns_given = 0;
    uint64_t turns_ended = 0;
  };

  void Run();
  bool IsFull(const Work& work) const;
  static bool IsIdle(const Work& work, absl::Time now);
  absl::Time StartOf(const Work& work) const;

  // PublishSome and TryToPublish need the table's turn. PublishSome makes one attempt, records its
  // result, and returns the progress after it.
  absl::StatusOr<KeyProgress> PublishSome(int64_t table_id);
  absl::Status TryToPublish(int64_t table_id, KeyProgress& progress);

  void Record(int64_t table_id, const KeyProgress& progress, const absl::Status& status);

  Store& store_;
  const size_t max_threads_;
  const size_t memory_bytes_;  // For each publish.
  KeyCache cache_;
  std::stop_source stop_;

  Mutex mutex_;  // Never held during a call to the catalog, the storage or a waker.
  CondVar work_is_due_;
  CondVar turn_has_ended_;
  std::map<int64_t, Work> tables_ ABSL_GUARDED_BY(mutex_);
  PublishStats stats_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  Watcher watcher_;
};

}  // namespace headrace::lake
