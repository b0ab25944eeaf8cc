// Removing old snapshots, and the files that only they needed.

#include <filesystem>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/expiry.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/format.h"
#include "lake/catalog/keys.h"
#include "lake/disk.h"
#include "lake/files/staging.h"
#include "lake/upkeep/erase.h"
#include "lake/upkeep/upkeep.h"
#include "types/stored_text.h"

namespace headrace::lake {
namespace {

// The most files to take off the schedule in one transaction, since all other commits wait for it.
constexpr size_t kFilesAtOnce = 500;

// Removes the folders of a file's partition if they are empty, since their names have its values. Call it
// from the body of a Write, so that no commit is putting a file there.
void RemoveEmptyPartition(const Store& store, const ScheduledFile& file) {
  if (store.storage->is_remote()) return;
  for (std::filesystem::path folder = std::filesystem::path(file.path).parent_path();
       absl::StrContains(folder.filename().string(), '=') && RemoveIfEmpty(store.Absolute(folder));)
    folder = folder.parent_path();
}

// Removes each file before its row in the schedule, so that a crash between the two leaves no file behind. A
// file that cannot be removed keeps its row, and the others go on. After several failures it stops, since the
// storage may be out of reach.
absl::Status DeleteScheduledFiles(Store& store, absl::Time cutoff, const std::stop_token& stop,
                                  ExpireResult& result) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<ScheduledFile> due, store.catalog.Get(ListScheduledFiles));
  result.files_waiting += std::erase_if(due, [&](const ScheduledFile& file) { return file.since > cutoff; });
  if (!due.empty()) HEADRACE_RETURN_IF_ERROR(store.ownership.CheckForDeleting());
  absl::Status failure;
  int failures_left = 8;
  for (std::span<const ScheduledFile> rest = due;
       !rest.empty() && failures_left > 0 && !stop.stop_requested();) {
    const std::span<const ScheduledFile> some = rest.first(std::min(rest.size(), kFilesAtOnce));
    std::vector<ScheduledFile> gone;
    for (const ScheduledFile& file : some) {
      const absl::Status removed = store.storage->RemoveFile(store.Absolute(file.path));
      if (removed.ok()) gone.push_back(file);
      failure.Update(removed);
      if (!removed.ok() && --failures_left == 0) break;
    }
    HEADRACE_RETURN_IF_ERROR(store.catalog.Write([&](Connection& db) {
      for (const ScheduledFile& file : gone) {
        RemoveEmptyPartition(store, file);
        HEADRACE_RETURN_IF_ERROR(Unschedule(db, file));
      }
      return absl::OkStatus();
    }));
    result.files_deleted += gone.size();
    rest = rest.subspan(some.size());
  }
  return failure;
}

// Puts the lake's own options in the place of those that the caller has left at their defaults.
absl::Status ApplyLakeOptions(Connection& db, ExpireOptions& options) {
  const auto apply = [&](const char* name, absl::Duration& age) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const std::string text, LakeSetting(db, name));
    if (text.empty()) return absl::OkStatus();
    const std::optional<absl::Duration> parsed = ParseStoredDuration(text);
    if (!parsed) {
      return absl::FailedPreconditionError(absl::StrCat("the lake's option ", name, " is ", Quoted(text),
                                                        "; set it to whole units, as in '36 hours'"));
    }
    age = *parsed;
    return absl::OkStatus();
  };
  const ExpireOptions defaults;
  if (options.retain == defaults.retain && !options.retain_is_chosen)
    HEADRACE_RETURN_IF_ERROR(apply("expire_older_than", options.retain));
  if (options.keep_files != defaults.keep_files || options.keep_files_is_chosen) return absl::OkStatus();
  return apply("delete_older_than", options.keep_files);
}

// Runs `step` in one short transaction after another, while it returns that there may be more. Calls
// `committed` after each.
absl::Status RepeatStep(Catalog& catalog, const Timeouts& timeouts, const std::stop_token& stop,
                        const std::function<absl::StatusOr<bool>(Connection&)>& step,
                        const std::function<void()>& committed = {}) {
  bool more = true;
  const auto body = [&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(more, step(db));
    return absl::OkStatus();
  };
  const auto attempt = [&] { return catalog.Write(body, {.backs_off = true}); };
  while (more && !stop.stop_requested()) {
    // Try once without waiting for readers, since the step may have no history to restate.
    absl::Status status = attempt();
    if (IsObstructed(status)) status = RetryIfObstructed(catalog, /*restates=*/true, timeouts, stop, attempt);
    HEADRACE_RETURN_IF_ERROR(status);
    if (committed) committed();
  }
  return absl::OkStatus();
}

absl::Status ExpireInCatalog(Catalog& catalog, const ExpireOptions& options, const Timeouts& timeouts,
                             const std::stop_token& stop, ExpireResult& result) {
  const absl::Time cutoff = WallNow() - options.retain;
  int64_t removed = 0;
  const auto remove_snapshots = [&](Connection& db) -> absl::StatusOr<bool> {
    // Look for foreign rows first, while the snapshots that show them still exist.
    HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db, std::nullopt));
    HEADRACE_ASSIGN_OR_RETURN(const bool more_snapshots, RemoveOldSnapshots(db, cutoff, removed));
    HEADRACE_RETURN_IF_ERROR(ForgetEndedIndexes(db));
    HEADRACE_ASSIGN_OR_RETURN(const bool more_keys, ExpireDeletedKeys(db));
    HEADRACE_ASSIGN_OR_RETURN(const bool more_notes, RemoveOldNotes(db, options.keep_files));
    return more_snapshots || more_keys || more_notes;
  };
  const auto count = [&] { result.snapshots += removed; };
  HEADRACE_RETURN_IF_ERROR(RepeatStep(catalog, timeouts, stop, remove_snapshots, count));
  return RepeatStep(catalog, timeouts, stop, ForgetWhatHasEnded);
}

}  // namespace

absl::StatusOr<ExpireResult> ExpireLake(Store& store, const ExpireOptions& given, const std::stop_token& stop,
                                        const Timeouts& timeouts) {
  if (given.retain < absl::ZeroDuration() || given.keep_files < absl::ZeroDuration()) {
    return absl::InvalidArgumentError("neither snapshots nor files can be kept for a negative time");
  }
  ExpireOptions options = given;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) { return ApplyLakeOptions(db, options); }));
  ExpireResult result;
  const absl::Status expired = ExpireInCatalog(store.catalog, options, timeouts, stop, result);
  result.held_back = IsObstructed(expired);
  if (!result.held_back) HEADRACE_RETURN_IF_ERROR(expired);
  if (expired.ok() && !stop.stop_requested()) HEADRACE_RETURN_IF_ERROR(NarrowPurgedTables(store));
  const absl::Time cutoff = WallNow() - options.keep_files;
  absl::Status cleared = DeleteScheduledFiles(store, cutoff, stop, result);
  cleared.Update(SweepStaging(store));
  HEADRACE_RETURN_IF_ERROR(cleared);
  const absl::Status erased = stop.stop_requested() ? absl::OkStatus() : FinishPurges(store, cutoff);
  result.held_back |= IsObstructed(erased);
  if (!IsObstructed(erased)) HEADRACE_RETURN_IF_ERROR(erased);
  return result;
}

}  // namespace headrace::lake
