// Copies the tables of a PostgreSQL database into a lake, and then follows their changes.
// docs/replication.md tells what is promised.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/ingest.h"
#include "headrace/load.h"

namespace headrace {

// Where a replication stands. The counts are of one call to Replicate.
struct ReplicationProgress {
  bool is_connected = false;  // False while it waits to try again.
  uint64_t tables = 0;
  uint64_t tables_to_copy = 0;  // Now, with the one that is being copied.
  std::string copying = {};     // That table, or empty.
  double copied_share = 0;      // Of that table, from 0 to 1.
  uint64_t rows_copied = 0;
  uint64_t changes = 0;       // Inserts, updates, deletes and truncations that have committed.
  uint64_t transactions = 0;  // The source's, which had those changes.
  uint64_t reconnects = 0;

  std::string lsn = {};         // Such as 0/16B3748. The lake has every transaction that committed before it.
  uint64_t lag_bytes = 0;       // Of the source's WAL, from `lsn` to its end.
  absl::Duration lag = {};      // Since the first commit that the lake lacks, by the source's clock.
  uint64_t slot_wal_bytes = 0;  // The WAL that the source must keep for the slot.
};

struct ReplicationOptions {
  std::string from = {};  // A postgresql:// URI, as libpq reads it. No message holds its password.
  // Each is TABLE or SCHEMA.TABLE, and at most 999. Empty: all, and those that are created later.
  std::vector<std::string> tables = {};
  // Tells replications apart: 1 to 40 lower-case letters, digits and underscores. Empty: the database's name.
  std::string name = {};
  // Set these to use a publication or a slot of your own. Headrace never creates or drops them, and never
  // alters the publication.
  std::string publication = {};
  std::string slot = {};

  // Returns once the lake has all that had committed when the first copy ended, or when the call began.
  bool until_caught_up = false;
  // Begins anew: creates and copies every table again. Use it to go on after a gap.
  bool recopy = false;

  // Changes are gathered this long after one commit has begun. A longer time makes fewer files and snapshots.
  absl::Duration interval = absl::Milliseconds(500);
  // For changes that have not been sent yet. The rest of a larger transaction waits in a temporary file.
  size_t memory_bytes = size_t{128} << 20;
  int threads = 0;  // Connections that copy one table together, at most 64. Zero: one per core, up to 4.
  // How long to keep trying while the source or the server is gone. The first connection is tried only once.
  absl::Duration retry_for = absl::InfiniteDuration();
  std::stop_token stop = {};

  // These run on the library's threads or the calling one, never two at once, and should return quickly.
  std::function<void(const ReplicationProgress&)> on_progress = {};  // Twice a second.
  std::function<void(LogLevel, const std::string&)> on_notice = {};  // What it does, and what it leaves out.
};

// Replicates into `ingest`, which is a Client or a Server whose sink is a lake. Blocks until `stop` is
// requested, or it has caught up and was asked to end then. A stop is no error, unless it was to catch up.
// A later call with the same name goes on where this one ended, however it ended.
absl::StatusOr<ReplicationProgress> Replicate(Ingest& ingest, const ReplicationOptions& options);

// Drops the slot and the publications that Replicate has made for `from` and `name`, and returns a line for
// each. The lake keeps its tables. Refused while the replication runs.
absl::StatusOr<std::vector<std::string>> RemoveReplication(const ReplicationOptions& options);

}  // namespace headrace
