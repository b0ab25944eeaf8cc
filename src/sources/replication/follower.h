// Following the stream: gathering transactions, and deciding when to commit them.
#pragma once

#include "sources/replication/backlog.h"
#include "sources/replication/mirror.h"
#include "sources/replication/receiver.h"

namespace headrace::replication {

// Returns OK once the lake has reached the job's goal, and otherwise only fails or is stopped. The first
// commit holds at least the transactions before `first_commit_at`. `confirmed` is the slot's LSN.
absl::Status Follow(Job& job, Mirror& mirror, Receiver& receiver, Lsn confirmed, Lsn first_commit_at);

}  // namespace headrace::replication
