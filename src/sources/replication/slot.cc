#include "sources/replication/slot.h"

#include <absl/strings/str_cat.h>

#include "base/random.h"
#include "base/status.h"
#include "types/logical_type.h"

namespace headrace::replication {

absl::StatusOr<std::optional<Slot>> FindSlot(Connection& db, const std::string& name) {
  // Only version 16 and later have the column `conflicting`.
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query(absl::StrCat("SELECT confirmed_flush_lsn, restart_lsn, ", kWalEndSql, ", wal_status = 'lost'",
                            db.version() >= 16 ? " OR conflicting" : "",
                            ", database = current_database() AND plugin = 'pgoutput' "
                            "FROM pg_replication_slots WHERE slot_name = ",
                            SqlLiteral(name))));
  if (rows.empty()) return std::nullopt;
  const Row& row = rows[0];
  return Slot{row[0].lsn(), row[1].lsn(), row[2].lsn(), row[3].is_true(), row[4].is_true()};
}

absl::Status DropSlot(Connection& db, const std::string& name) {
  return db.Run("SELECT pg_drop_replication_slot(" + SqlLiteral(name) + ")");
}

absl::Status AdvanceSlot(Connection& db, const std::string& name, Lsn lsn) {
  return db.Run(
      absl::StrCat("SELECT pg_replication_slot_advance(", SqlLiteral(name), ", '", FormatLsn(lsn), "')"));
}

absl::StatusOr<Snapshot> Snapshot::OfNewSlot(const Source& source, const std::string& name) {
  HEADRACE_ASSIGN_OR_RETURN(Connection db, Connection::Open(source, Connection::Mode::kReplication));
  const std::string slot = name.empty() ? "headrace_copy_" + RandomId() + " TEMPORARY" : SqlIdentifier(name);
  HEADRACE_ASSIGN_OR_RETURN(
      const Row row, db.QueryRow("CREATE_REPLICATION_SLOT " + slot + " LOGICAL pgoutput EXPORT_SNAPSHOT"));
  return Snapshot(std::move(db), row.at(1).lsn(), row.at(2).text);
}

absl::Status Snapshot::Import(Connection& db) const {
  return db.Run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT " +
                SqlLiteral(name_));
}

}  // namespace headrace::replication
