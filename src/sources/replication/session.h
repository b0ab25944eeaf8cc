// One try at a replication, from connecting to the first failure.
#pragma once

#include <memory>
#include <optional>

#include "sources/replication/mirror.h"

namespace headrace::replication {

// A session trusts nothing of the one before it: it reads the lake's positions and the slot anew. So a lost
// connection, an unknown outcome and a crash all end in the same way. For one thread at a time.
class Session {
 public:
  // Connects, takes the name's lock, and checks both sides.
  static absl::StatusOr<std::unique_ptr<Session>> Open(Job& job);

  // Makes or finishes the first copy, and follows. Returns OK only once it has reached the job's goal.
  absl::Status Run();

 private:
  Session(Job& job, Connection db, Names names, uint64_t system_id)
      : job_(job),
        db_(std::move(db)),
        names_(std::move(names)),
        system_id_(system_id),
        mirror_(job, names_, db_) {}

  absl::Status Check();
  bool must_begin() const { return job_.must_recopy || mirror_.state().lsn == 0; }
  absl::Status ForeignSlotError() const;
  absl::Status CheckCanBegin(bool has_state);
  // Returns the slot, if the stream from it goes on where the lake ends.
  absl::StatusOr<Slot> CheckNoGap();
  // Stores a new state. Returns a snapshot of the place at which the slot now stands.
  absl::StatusOr<Snapshot> Begin();
  absl::StatusOr<Lsn> FindGoal();

  Job& job_;
  Connection db_;
  const Names names_;
  const uint64_t system_id_;
  Mirror mirror_;
};

}  // namespace headrace::replication
