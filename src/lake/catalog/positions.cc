#include "lake/catalog/positions.h"

#include <map>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::StatusOr<std::optional<std::string>> FindPosition(Connection& db, int64_t table_id,
                                                        const std::string& name) {
  return db.Text("SELECT value FROM headrace_position WHERE table_id = ? AND name = ?", {table_id, name});
}

absl::Status NotePosition(Connection& db, int64_t table_id, const std::string& name,
                          sink::Admission& admission) {
  if (admission.positions.contains(name)) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> stored, FindPosition(db, table_id, name));
  if (stored) admission.positions[name] = *stored;
  return absl::OkStatus();
}

absl::Status StorePosition(Connection& db, int64_t table_id, const std::string& name,
                           const std::optional<std::string>& value, int64_t snapshot) {
  // Loads without rows make no snapshot, so several may share one. The first of them has the value before it.
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "INSERT INTO headrace_position_before VALUES (?1, ?2, ?3, ?4, "
      "(SELECT value FROM headrace_position WHERE table_id = ?1 AND name = ?4)) ON CONFLICT DO NOTHING",
      {table_id, snapshot, std::max<int64_t>(-snapshot, 0), name}));
  if (!value)
    return db.Run("DELETE FROM headrace_position WHERE table_id = ? AND name = ?", {table_id, name});
  return db.Run(
      "INSERT INTO headrace_position VALUES (?1, ?2, ?3) ON CONFLICT (table_id, name) DO UPDATE SET value = "
      "?3",
      {table_id, name, value});
}

absl::StatusOr<bool> HasWaitingPosition(Connection& db, int64_t table_id) {
  return db.Any("SELECT 1 FROM headrace_position_before WHERE table_id = ? AND snapshot_id < 0 LIMIT 1",
                {table_id});
}

absl::Status NotePositionsVisible(Connection& db, int64_t table_id, int64_t last, int64_t snapshot) {
  return db.Run(
      "UPDATE headrace_position_before SET snapshot_id = ? WHERE table_id = ? AND snapshot_id BETWEEN ? AND "
      "-1",
      {snapshot, table_id, -last});
}

absl::Status RestorePositions(Connection& db, const Table& table, int64_t restored, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<std::string> since, OwnSetting(db, "positions_since"));
  HEADRACE_ASSIGN_OR_RETURN(const bool has_any,
                            db.Any("SELECT 1 FROM headrace_position WHERE table_id = ? LIMIT 1", {table.id}));
  if (has_any && since && restored < std::stoll(*since)) {
    return absl::FailedPreconditionError(absl::StrCat("table ", Quoted(table.name.ToString()),
                                                      " has positions, and release 0.1.0 kept no record of "
                                                      "their earlier values; it can be restored to snapshot ",
                                                      *since, " or later"));
  }
  std::map<std::string, std::optional<std::string>> values;
  const Cell after[] = {Cell::Integer(table.id), Cell::Integer(restored)};
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT name, value FROM headrace_position_before WHERE table_id = ? AND snapshot_id > ? ORDER "
              "BY snapshot_id, version",
              after, [&](Cells row) {
                values.emplace(row[0].bytes, row[1].ToValue().optional_text());
                return true;
              }));
  for (const auto& [name, value] : values)
    HEADRACE_RETURN_IF_ERROR(StorePosition(db, table.id, name, value, snapshot));
  return absl::OkStatus();
}

absl::Status ExpirePositions(Connection& db) {
  return db.Run(
      "DELETE FROM headrace_position_before WHERE table_id IN (SELECT table_id FROM ducklake_table) "
      "AND snapshot_id BETWEEN 0 AND (SELECT min(snapshot_id) FROM ducklake_snapshot)");
}

absl::Status ForgetPositions(Connection& db, int64_t table_id) {
  HEADRACE_RETURN_IF_ERROR(db.Run("DELETE FROM headrace_position_before WHERE table_id = ?", {table_id}));
  return db.Run("DELETE FROM headrace_position WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
