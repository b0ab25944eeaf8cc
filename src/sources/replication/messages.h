// Decoding the messages of pgoutput, PostgreSQL's logical replication protocol, in its version 1.
//
// The source sends each transaction whole, once it has committed: a Begin, its changes, and a Commit. Before
// the first change to a table, and again after it is altered, a Relation describes its columns. A change
// to a partition names the partitioned table, and a Relation for the partition itself then comes last.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "sources/replication/lsn.h"

namespace headrace::replication {

// A message's first byte.
enum class MessageKind : char {
  kBegin = 'B',
  kCommit = 'C',
  kRelation = 'R',
  kInsert = 'I',
  kUpdate = 'U',
  kDelete = 'D',
  kTruncate = 'T',
  kType = 'Y',
  kOrigin = 'O',
  // This one is of the stream around pgoutput. The source has sent all that committed before its LSN.
  kKeepalive = 'k',
};
inline MessageKind KindOf(std::string_view message) {
  return MessageKind{message.empty() ? '\0' : message[0]};
}

inline constexpr absl::Time kPostgresEpoch = absl::FromUnixSeconds(946'684'800);  // The year 2000.

// A place in the WAL, and a time by the source's clock. Together they identify a transaction.
struct Moment {
  bool operator==(const Moment&) const = default;
  Lsn lsn = 0;
  int64_t micros = 0;  // Since kPostgresEpoch.
};

struct Keepalive {
  Moment sent;
  bool wants_reply = false;
};

struct Relation {
  struct Column {
    std::string name;
    Oid type = 0;
    int32_t modifier = 0;
    bool is_in_identity = false;
  };
  Oid oid = 0;
  bool logs_whole_rows = false;  // REPLICA IDENTITY FULL
  std::vector<Column> columns;
};

// One column of a changed row.
struct Cell {
  enum class Kind : char {
    kNull = 'n',
    kUnchanged = 'u',  // A large (TOASTed) value that an update has left alone, and that is not sent.
    kText = 't',
  };
  Kind kind = Kind::kNull;
  std::string_view text;  // Points into the message.
};

// An insert, update or delete.
struct Change {
  MessageKind kind = MessageKind::kInsert;
  Oid table = 0;
  // Empty for an insert, and for most updates that keep their key. Only the columns of the table's replica
  // identity have values, and the others are NULL.
  std::vector<Cell> old_row;
  std::vector<Cell> new_row;  // Empty for a delete.
};

// Each takes a whole message of its kind, and fails with DataLoss if that is malformed.
absl::StatusOr<Moment> DecodeBegin(std::string_view message);   // The LSN and the time of its commit.
absl::StatusOr<Moment> DecodeCommit(std::string_view message);  // The LSN just after it.
absl::StatusOr<Keepalive> DecodeKeepalive(std::string_view message);
absl::StatusOr<Relation> DecodeRelation(std::string_view message);
absl::StatusOr<std::vector<Oid>> DecodeTruncate(std::string_view message);
// Fills `change`, so that its vectors serve for many messages.
absl::Status DecodeChange(std::string_view message, Change& change);

// The table of a Relation, an insert, an update or a delete. Zero if the message is too short.
Oid TableOf(std::string_view message);
uint32_t TransactionIdOf(std::string_view begin);

absl::Status MalformedMessage(std::string_view message);

}  // namespace headrace::replication
