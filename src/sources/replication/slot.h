// Replication slots, and the snapshots that come with new ones.
//
// A slot makes the source keep its WAL, from the LSN that we have last *confirmed*. A new slot also gives a
// snapshot that has exactly the transactions which committed before the slot's first LSN.
#pragma once

#include <optional>
#include <string>

#include "sources/replication/connection.h"

namespace headrace::replication {

struct Slot {
  Lsn confirmed = 0;
  Lsn kept_from = 0;
  Lsn wal_end = 0;
  bool is_lost = false;          // The source has invalidated it.
  bool is_ours_to_read = false;  // It is of this database, and uses pgoutput.
};

absl::StatusOr<std::optional<Slot>> FindSlot(Connection& db, const std::string& name);
absl::Status DropSlot(Connection& db, const std::string& name);
absl::Status AdvanceSlot(Connection& db, const std::string& name, Lsn lsn);

// The snapshot can be imported for as long as this object lives.
class Snapshot {
 public:
  // Creates the slot `name`, or a temporary one if that is empty. Waits until the transactions that are
  // writing have ended.
  static absl::StatusOr<Snapshot> OfNewSlot(const Source& source, const std::string& name = "");

  Lsn lsn() const { return lsn_; }
  // Begins a transaction on `db` that sees this snapshot.
  absl::Status Import(Connection& db) const;

 private:
  Snapshot(Connection holder, Lsn lsn, std::string name)
      : holder_(std::move(holder)), lsn_(lsn), name_(std::move(name)) {}

  Connection holder_;
  Lsn lsn_;
  std::string name_;
};

}  // namespace headrace::replication
