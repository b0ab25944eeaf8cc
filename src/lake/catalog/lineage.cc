#include "lake/catalog/lineage.h"

#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::StatusOr<Lineage> Lineage::Read(Connection& db, int64_t table_id) {
  Lineage lineage;
  HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, IsMigrated(db));
  if (!is_migrated) return lineage;
  HEADRACE_ASSIGN_OR_RETURN(
      lineage.restores_,
      db.List(
          "SELECT snapshot_id, restored_snapshot FROM headrace_restore WHERE table_id = ? ORDER BY 1 DESC",
          {table_id}, [](const Row& row) { return std::pair(row[0].integer(), row[1].integer()); }));
  return lineage;
}

absl::Status Lineage::NoteRestore(Connection& db, int64_t table_id, int64_t snapshot, int64_t restored) {
  return db.Run("INSERT INTO headrace_restore VALUES (?, ?, ?)", {table_id, snapshot, restored});
}

bool Lineage::Has(int64_t snapshot) const {
  // Walk back through time, and at each restore jump to where it went.
  int64_t now = INT64_MAX;
  for (const auto& [at, restored] : restores_) {
    if (at > now) continue;
    if (snapshot >= at) break;
    now = restored;
  }
  return snapshot <= now;
}

}  // namespace headrace::lake
