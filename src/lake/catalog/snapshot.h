// The lake's versions.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/load_notes.h"

// The SQL condition that a row exists at the snapshot in parameter 1.
#define HEADRACE_LIVE "begin_snapshot <= ?1 AND (end_snapshot IS NULL OR end_snapshot > ?1)"

namespace headrace::lake {

// What is live at this id is live now. Unlike the newest snapshot's own id, it takes no query, and stays the
// same from one transaction to the next.
inline constexpr int64_t kNewestSnapshot = INT64_MAX;

// Format and parse a time as the catalog stores it. Text that does not parse counts as the infinite future,
// and so never expires.
std::string CatalogTime(absl::Time time);
absl::Time ParseCatalogTime(std::string_view text);

// `wanted` if it exists, or the newest if it is unset.
absl::StatusOr<int64_t> ResolveSnapshot(Connection& db, std::optional<int64_t> wanted = std::nullopt);

absl::StatusOr<int64_t> OldestSnapshot(Connection& db);

// The newest `limit` snapshots, oldest first.
absl::StatusOr<std::vector<SnapshotInfo>> ListSnapshots(Connection& db, uint64_t limit);

// Of the snapshots after `snapshot` that have not expired: how many there are, and whether any changed the
// table.
absl::StatusOr<int64_t> CountSnapshotsAfter(Connection& db, int64_t snapshot);
absl::StatusOr<bool> WasChangedAfter(Connection& db, int64_t table_id, int64_t snapshot);

// Calls `visit` with each change in a snapshot's changes_made that names a table by its id. `kind` is a word
// such as "inlined_insert".
void EachTableChange(std::string_view changes,
                     absl::FunctionRef<void(std::string_view kind, int64_t id)> visit);
// The ids of the tables that the snapshots after `after`, up to `through`, have changed. Unset if some of
// those have expired.
absl::StatusOr<std::optional<std::set<int64_t>>> TablesChangedBetween(Connection& db, int64_t after,
                                                                      int64_t through);

// FailedPrecondition if the lake requires a commit message, and the user has given none.
absl::Status CheckCommitMessage(const Connection& db);

// The snapshot that a write transaction is making.
class NewSnapshot {
 public:
  static NewSnapshot First() { return {}; }
  static absl::StatusOr<NewSnapshot> AfterNewest(Connection& db);

  int64_t id() const { return id_; }
  int64_t schema_version() const { return schema_version_; }
  int64_t next_file_id() const { return next_file_id_; }
  int64_t TakeCatalogId() { return next_catalog_id_++; }
  int64_t TakeFileId() { return next_file_id_++; }

  // Returns the schema version that this snapshot will have.
  int64_t ChangeSchema();

  // Adds to `changes_made`, in DuckLake's words.
  void Note(const std::string& change);

  // For a snapshot that deletes rows of the table, or moves them to other files. DuckDB overlooks conflicts
  // between some kinds of such changes, and then loses a delete. So these two note several kinds, enough to
  // conflict with every such change of DuckDB's.
  void NoteDeletes(int64_t table_id);
  void NoteCompaction(int64_t table_id, bool merged);

  // For the loads that become visible in this snapshot.
  void NoteLoads(int64_t table_id, const std::vector<LoadNote>& notes) {
    AppendLoadNotes(notes, table_id, load_notes_);
  }

  // Describes a snapshot that no user asked for. The text becomes its commit message if the lake requires one
  // and the user has given none.
  void Describe(std::string what) { description_ = std::move(what); }

  // Stores the snapshot unless it changes nothing. Returns the id of the one that is then the newest.
  absl::StatusOr<int64_t> Store(Connection& db) const;

 private:
  int64_t id_ = 0;
  int64_t schema_version_ = 0;
  int64_t next_catalog_id_ = 0;
  int64_t next_file_id_ = 0;
  bool schema_changed_ = true;  // The first snapshot has version 0, though it creates a schema.
  std::vector<std::string> changes_;
  std::string description_;
  std::string load_notes_;
};

}  // namespace headrace::lake
