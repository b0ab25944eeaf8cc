// The catalog transaction that ends loads.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/watchdog.h"
#include "lake/catalog/keys.h"
#include "lake/edit/lake_edit.h"
#include "lake/files/inline_rows.h"
#include "lake/files/staging.h"
#include "lake/ingest/write_plan.h"
#include "lake/keys/open_lake.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

// The rows of all the loads of a commit, in order: inlined, in files that are complete and synced, or none.
struct LoadedRows {
  Watchdog::Moment began;  // As in LakeEdit.
  bool replace = false;
  std::span<const SourcePart> parts;
  std::vector<DataFile> files;
  std::optional<AddedRun::OwnRowIds> own_row_ids;  // As in AddedRun.
  Staging* staging = nullptr;
  // Rows that are not in files: as they came or, for a table with a primary key, as changes.
  std::vector<BatchPtr> batches;
  std::unique_ptr<InlineRows> inlined;  // Those batches, for a table without a key.
  Version version;                      // All the rows, for a table with one.
  std::string packed_file;  // In `staging`, if the version's packed rows are not to go into the catalog.

  bool needs_stored_rows = false;  // As in RowChecks.
  // If set, it removes the rows that the load replaces, if any. With a primary key it also publishes the
  // load's, and `version` is not stored.
  std::function<absl::Status(TableEdit&, Connection&, int64_t snapshot)> edit_rows;
};

// What a commit has for one of its tables.
struct TableRows {
  const WritePlan* plan = nullptr;
  LoadedRows* rows = nullptr;
  const PositionMove* position = nullptr;  // TableLoad::position, for any table but the first.
};

// The transaction of Insert::Commit or, with `expires`, of Insert::Prepare. Apply deals with the staged
// files; see apply.h. A conflict if another writer has created the table or added columns to it. The files
// then stay, and the load may go on with a new plan.
absl::StatusOr<AppliedEdit> EndLoads(OpenLake& store, const std::vector<TableRows>& tables,
                                     std::span<PendingLoad> loads, std::optional<absl::Time> expires);

// The same for a commit that publishes the rows of its tables with a primary key; see keys/commit_publish.h.
absl::Status EndLoadsAndPublish(OpenLake& store, std::vector<TableRows> tables, std::span<PendingLoad> loads,
                                const std::stop_token& stop);

// Gives the load its first receipt, if its label has committed with the same fingerprint.
bool AnswerIfCommitted(Store& store, const TableName& name, PendingLoad& load);

LabelEntry LabelEntryOf(const Receipt& receipt, const std::string& fingerprint, bool keep);

}  // namespace headrace::lake
