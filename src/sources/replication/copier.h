// Reading tables at a snapshot, with binary COPY.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "headrace/ingest.h"
#include "sources/replication/connection.h"
#include "sources/replication/monitor.h"
#include "sources/replication/slot.h"
#include "sources/replication/table_plan.h"

namespace headrace::replication {

// A large table is cut into pieces by its pages. Several connections read those at once, and each piece is
// one batch of the stream, so the rows keep the table's order. For one thread at a time.
class Copier {
 public:
  Copier(const Source& source, Snapshot snapshot, int threads, Monitor& monitor)
      : source_(source), snapshot_(std::move(snapshot)), threads_(threads), monitor_(monitor) {}

  Lsn lsn() const { return snapshot_.lsn(); }

  // A connection whose transaction sees the snapshot. It lasts until the next call of Unlock.
  absl::StatusOr<Connection*> Begin();

  // Keeps ALTER TABLE and TRUNCATE away. A conflict if one has rewritten the table since the snapshot, which
  // would then see it empty.
  absl::Status Lock(const SourceTable& table);
  // Ends the transactions, and so lets go of every table.
  absl::Status Unlock();

  // Call Lock first. Sends all rows if the plan copies, and otherwise those with its moved keys. They take
  // the stream's batches from `next_batch` on, which it advances. `place` is as in Chunk::table.
  absl::Status Send(const TablePlan& plan, Stream& stream, uint32_t place, uint64_t& next_batch);

 private:
  // The conditions that choose each piece.
  absl::StatusOr<std::vector<std::string>> PiecesOfTable(const SourceTable& table);
  absl::Status BeginOn(size_t readers);

  const Source& source_;
  const Snapshot snapshot_;
  const int threads_;
  Monitor& monitor_;
  std::vector<Connection> readers_;
  size_t readers_begun_ = 0;  // The first so many are in a transaction.
};

}  // namespace headrace::replication
