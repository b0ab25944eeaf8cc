// A change to a lake, as a value.
//
// Loads, publishes, flushes, compactions, repairs and changes of the schema all describe what they want as a
// LakeEdit. Apply (see apply.h) turns that into one snapshot, and alone knows the order of the steps and the
// notes that DuckDB needs. To add an operation, build an edit; add a field only for a new kind of change.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/watchdog.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/files.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/keys.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/table_stats.h"

namespace headrace::lake {

// New deletes from one data file. See catalog/deletes.h for the rules.
struct DeletesEdit {
  std::vector<InlinedDelete> inlined;

  std::optional<DeleteFile> file;
  // What `file` replaces: these delete files, oldest first, and the inlined deletes up to a snapshot.
  std::vector<int64_t> replaced_files;
  std::optional<int64_t> replaces_inlined_through;
  bool was_written_in_transaction = false;
  bool data_file_may_have_ended = false;
};

struct AddedFile {
  DataFile file;
  DataFile index;  // The index of the file's keys. Its name is empty if there is none.
  DeletesEdit deletes;
  std::optional<int64_t> end_snapshot;  // For a file of rows that have all been deleted.
};

// Files whose rows follow each other in one order, within each partition.
struct AddedRun {
  // For rows that only move here from other files or from the catalog, and so keep their row ids and
  // snapshots. A file either has those as columns, or takes them from this origin.
  struct Origin {
    int64_t begin_snapshot = 0;
    int64_t first_row_id = 0;
  };

  // For new rows that have their ids as a column. A conflict unless those are reserved, or the table's next.
  struct OwnRowIds {
    int64_t first = 0;
    bool are_reserved = false;
  };

  static AddedRun Of(std::span<const DataFile> files, std::span<const DataFile> indexes = {});

  std::vector<AddedFile> files;
  std::optional<Origin> moved_from;  // Unset: the rows are new, and get the table's next row ids.
  std::string staging_id;            // Where the files are. Empty: in the staging of the commit.
  bool was_written_in_transaction = false;
  std::optional<OwnRowIds> own_row_ids;
};

// A file of earlier snapshots that comes back, with all its rows as of this one.
struct RelistedFile {
  int64_t source_id = 0;
  std::string name;  // Of its staged copy.
  DeletesEdit deletes;
};

// Its parts are applied in the order in which they are listed.
struct TableEdit {
  explicit TableEdit(std::shared_ptr<const Table> edited) : table(std::move(edited)) {}
  explicit TableEdit(Table edited) : table(std::make_shared<const Table>(std::move(edited))) {}

  // The table as it is now. With `creates`, the table to create, without its id and folder.
  std::shared_ptr<const Table> table;

  // Changes to the table's schema.
  bool creates = false;
  std::shared_ptr<const Table> takes_place_of;  // With `creates`: the table of that name, which is dropped.
  Columns grown_columns;  // All of the columns, if there are new ones or new fields; see schema/growth.h.
  bool drops = false;

  // Rows that go.
  bool deletes_all_rows = false;
  std::vector<int64_t> deleted_files;       // The ids of those that lose all their rows.
  std::vector<ListedFile> compacted_files;  // As they are listed now.
  // Remove them from earlier snapshots too. The added files take their place.
  bool erases_compacted_files = false;
  bool ends_inlined_rows = false;          // All that are live.
  std::map<int64_t, DeletesEdit> deletes;  // By the id of their data file.
  std::vector<InlinedRowId> ended_rows;
  std::optional<FlushedRows> flushed_rows;

  // Rows that come.
  std::vector<AddedRun> added_runs;
  std::vector<RelistedFile> relisted_files;
  int64_t reserves_row_ids = 0;  // How many, for a later edit.
  InlinedCells* inlined_rows = nullptr;
  std::string inlined_table;  // From FindInlinedTable, to spare the search. May be empty.

  // With `retype_columns`, the added rows must have the types that ColumnsToRewriteFor gives.
  std::optional<TableChange> change;

  // Takes all but the rows back to an earlier snapshot.
  struct Restore {
    int64_t snapshot = 0;
    Table table;  // As it was then.
  };
  std::optional<Restore> restore;

  // The steps of an erasure; see upkeep/erase.h.
  bool is_purged = false;
  std::optional<StatsSum> narrows_bounds;  // As in NarrowBounds.

  // Changes to files that no reader can see.
  std::vector<std::pair<ListedFile, std::string>> renamed_files;  // Each with the name of its staged copy.
  std::map<int64_t, DataFile> added_indexes;                      // By the id of their data file.

  // For a table with a primary key.
  const Version* version = nullptr;    // Rows that commit now, and become visible later.
  std::string packed_file;             // The staged file that has its packed rows, if there is one.
  std::span<const Version> published;  // Those that become visible now.
  // Gives its argument each deleted key, with its sequence value. They may be too many to hold in memory.
  using DeletedKeyVisitor = std::function<absl::Status(EncodedValues keys, EncodedValues sequences)>;
  std::function<absl::Status(const DeletedKeyVisitor&)> deleted_keys;
  absl::Time deleted_keys_expire;
  bool publishes_at_commit = false;    // Its rows come without a version; see keys/commit_publish.h.
  bool has_unique_keys_again = false;  // Forget the foreign rows (see foreign_rows.h), as a reindex does.

  // What makes loads happen exactly once.
  std::vector<std::string> ended_prepared;  // The labels of prepared loads that commit or abort.
  std::optional<StagedLoad> prepared;
  absl::Time prepared_until;
  std::map<std::string, std::string> positions;
  std::vector<LabelEntry> labels;
  std::span<const SourcePart> parts;

  std::vector<LoadNote> load_notes;  // For the history. They go with `version`, if there is one.
};

struct LakeEdit {
  static LakeEdit Of(TableEdit table, std::string description = "", Watchdog::Moment began = {}) {
    LakeEdit edit{.description = std::move(description), .began = began};
    edit.tables.push_back(std::move(table));
    return edit;
  }

  std::vector<TableEdit> tables;
  std::string description;  // As in NewSnapshot::Describe.
  // When the work began. The edit fails if the process has been frozen since. This check takes the place of a
  // lease, which would cost each small load two more transactions. It comes last in the transaction. A freeze
  // after it does no harm, since no other writer can commit in the meantime.
  Watchdog::Moment began;
};

// What an edit has given one of its tables.
struct AppliedTable {
  int64_t id = 0;
  std::vector<int64_t> file_ids;               // Of the added files, in their order.
  std::map<int64_t, int64_t> delete_file_ids;  // By the id of their data file.
  std::string inlined_table;
  int64_t first_inlined_row_id = 0;
  int64_t first_reserved_row_id = 0;
  std::optional<KeyProgress> progress;  // After its `version`.
  std::string mark;                     // From ReadTableMark, after a publish.
};

struct AppliedEdit {
  int64_t snapshot = 0;  // The lake's newest. An edit that changes nothing for readers makes none.
  std::vector<AppliedTable> tables;
};

}  // namespace headrace::lake
