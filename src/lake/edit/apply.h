// The one way in which a LakeEdit is committed.
#pragma once

#include <functional>

#include "lake/edit/lake_edit.h"
#include "lake/files/staging.h"
#include "lake/store.h"

namespace headrace::lake {

// Builds the edit inside the transaction, so that what it reads stays true until the commit. It checks its
// preconditions, returns a conflict if one fails, and never writes to the catalog. It may run several times.
// `snapshot` is the one that the edit will make.
using Planner = std::function<absl::StatusOr<LakeEdit>(Connection& db, const NewSnapshot& snapshot)>;

struct ApplyOptions {
  Staging* staging = nullptr;  // Has the files that the edit names.
  bool backs_off = false;      // As in WriteOptions.
  // After a conflict, leave the staging as it is, because the caller still has a use for its files.
  bool keeps_staging_on_conflict = false;
  std::string_view routine;  // As in WriteOptions.
  // In place of `staging`: one for each table of the edit, in their order. Null for a table without files.
  std::span<Staging* const> stagings;
};

// Runs `plan` and applies its edit, all in one transaction. Errors mean what they do for Catalog::Write.
// Unless the result is Obstructed, the staging is then dealt with: its files are in their tables, wait for a
// later commit, or are gone.
absl::StatusOr<AppliedEdit> Apply(Store& store, const Planner& plan, const ApplyOptions& options = {});

// Repeats `work` while it ends in a conflict, a few times at most.
absl::Status RetryOnConflict(const std::function<absl::Status()>& work);

}  // namespace headrace::lake
