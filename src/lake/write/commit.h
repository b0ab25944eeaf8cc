// The catalog transaction that ends loads.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/watchdog.h"
#include "lake/catalog/keys.h"
#include "lake/sort/gather.h"
#include "lake/store.h"
#include "lake/write/inline_rows.h"
#include "lake/write/staging.h"
#include "lake/write/write_plan.h"

namespace headrace::lake {

class Publication;

// The rows of all the loads of a commit, in order: inlined, in files that are complete and synced, or none.
struct LoadedRows {
  // Whether the files of a version stay in `staging` until its publish.
  bool waits_in_staging() const {
    return publication == nullptr && !version.files.empty() && packed_file.empty();
  }

  // Checked last in the transaction, in place of a lease, which would cost each small load two more of those.
  // A freeze after that does no harm, since no other writer can get past.
  Watchdog::Moment began;
  bool replace = false;
  std::unique_ptr<InlineRows> inlined;
  std::vector<DataFile> files;
  Staging* staging = nullptr;
  // For a table with a primary key, in place of `inlined`: the rows if they are not in files, and as a
  // version.
  std::vector<BatchPtr> changes;
  Version version;
  std::string packed_file;  // In `staging`, if the version's packed rows are not to go into the catalog.
  Publication* publication = nullptr;  // Of that version, if it is to be visible at once.
  Staging* source = nullptr;           // The load's own, if `staging` is the publication's.
};

// As Insert::Commit, or with `expires` as Insert::Prepare. Whatever the result, `staging` is dealt with.
absl::Status EndLoads(Store& store, const WritePlan& plan, LoadedRows& rows, std::span<PendingLoad> loads,
                      std::optional<absl::Time> expires);

// Gives the load its first receipt, if its label has committed with the same fingerprint.
bool AnswerIfCommitted(Store& store, const TableName& name, PendingLoad& load);

absl::Status TableChanged(const TableName& name, std::string_view how);

}  // namespace headrace::lake
