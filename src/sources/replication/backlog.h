// The transactions that have been received and are not in the lake yet.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "io/input.h"
#include "sources/replication/messages.h"

namespace headrace::replication {

// Adds a message to a run of them, after its size.
void AppendFramed(std::string_view message, std::string& messages);

// It keeps messages as they came, since a load must name its tables before its first row. Those past its
// memory wait in a temporary file. It has no clock or socket, and is for one thread at a time.
//
// The stream starts at the slot's confirmed LSN, which may be behind the lake's. So a backlog first
// *replays*: it drops the transactions that the lake has, and checks that they end as the lake remembers. If
// they don't, the source has been restored and has gone another way since.
class Backlog {
 public:
  struct Start {
    Lsn confirmed = 0;
    Lsn stored = 0;  // These two are as in State.
    Moment last_transaction;
  };
  Backlog(const Start& start, size_t memory_bytes);

  // Takes framed messages from the front of `messages`. It stops before a transaction whose LSN is `limit` or
  // more.
  absl::Status Add(std::string_view& messages, Lsn limit);

  bool is_replaying() const { return is_replaying_; }
  bool is_in_transaction() const { return open_.has_value(); }
  // Between transactions, it holds every change from the lake's LSN up to this one.
  Moment reached() const { return reached_; }
  Moment last_transaction() const { return last_transaction_; }
  // When the first transaction that it holds committed or, if it has none, when the source last had nothing
  // newer.
  int64_t behind_since() const { return first_commit_micros_.value_or(reached_.micros); }
  // Whether the source waits for a confirmation, as it does before it shuts down.
  bool is_awaited() const { return is_awaited_; }

  uint64_t transactions() const { return transactions_; }
  bool is_full() const { return spool_ || held_bytes_ >= memory_bytes_ / 2; }

  // Visits the messages in order: a Begin before each transaction's changes, and a Relation before the first
  // change that needs it. A partition's Relation comes only where the source sent it, just before a change.
  absl::Status ForEach(absl::FunctionRef<absl::Status(std::string_view)> visit) const;

  // Call between transactions, once they have committed.
  void Clear();

 private:
  struct KnownRelation {
    std::string message;
    bool is_held = false;
  };

  absl::Status AddOne(std::string_view message);
  absl::Status AddChange(std::string_view message);
  absl::Status HoldRelation(Oid table, std::string_view change);
  absl::Status Hold(std::string_view message);
  absl::Status Reach(Moment moment);

  const Start start_;
  const size_t memory_bytes_;
  bool is_replaying_ = true;
  Moment last_replayed_;

  std::optional<Moment> open_;  // The transaction that is arriving.
  std::string unheld_begin_;    // Its Begin, until it turns out to have a change.
  Moment reached_;
  Moment last_transaction_;
  std::optional<int64_t> first_commit_micros_;
  bool is_awaited_ = false;
  uint64_t transactions_ = 0;
  std::map<Oid, KnownRelation> relations_;
  Oid just_described_ = 0;  // The table of the last Relation, unless a change has come since.

  // The messages are in blocks: first those in `spool_`, and then those in memory.
  std::optional<io::SpoolFile> spool_;
  std::vector<size_t> spooled_sizes_;
  std::vector<std::string> blocks_;
  size_t held_bytes_ = 0;
};

// The error for a source whose past is not the one that the lake has followed.
absl::Status GapError(std::string_view cause);

}  // namespace headrace::replication
