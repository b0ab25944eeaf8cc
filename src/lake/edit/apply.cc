#include "lake/edit/apply.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"
#include "lake/catalog/format.h"
#include "lake/catalog/obstruction.h"
#include "lake/edit/table_editor.h"

namespace headrace::lake {
namespace {

constexpr int kAttemptsAfterConflicts = 5;

// Whether the edit leaves files in the staging, for a later commit to take.
bool KeepsStagedFiles(const TableEdit& edit) {
  return edit.prepared || (edit.version != nullptr && !edit.version->is_packed());
}

// The notes of the loads that the edit makes visible.
std::vector<LoadNote> VisibleLoads(const TableEdit& edit) {
  std::vector<LoadNote> notes;
  if (edit.version == nullptr) notes = edit.load_notes;
  for (const Version& version : edit.published) {
    for (const LoadNote& note : version.notes) AddLoadNote(note, notes);
  }
  return notes;
}

absl::StatusOr<AppliedEdit> ApplyInTransaction(Store& store, Connection& db, NewSnapshot& snapshot,
                                               const LakeEdit& edit, std::span<Staging* const> stagings,
                                               LabelLog::Appended& appended) {
  const auto staging_of = [&](size_t table) { return stagings[stagings.size() == 1 ? 0 : table]; };
  snapshot.Describe(edit.description);
  std::vector<TableEditor> editors;
  editors.reserve(edit.tables.size());
  for (const TableEdit& table : edit.tables) {
    TableEditor& editor = editors.emplace_back(db, snapshot, table);
    HEADRACE_RETURN_IF_ERROR(editor.ApplyToSnapshot());
    snapshot.NoteLoads(editor.table().id, VisibleLoads(table));
    if (Staging* const staging = staging_of(editors.size() - 1))
      HEADRACE_RETURN_IF_ERROR(staging->NoteTableFolder(db, editor.table().folder, KeepsStagedFiles(table)));
  }
  AppliedEdit applied;
  HEADRACE_ASSIGN_OR_RETURN(applied.snapshot, snapshot.Store(db));

  std::vector<CommittedLabels> labels;
  labels.reserve(editors.size());
  for (const TableEditor& editor : editors) labels.push_back(editor.Labels(applied.snapshot));
  const absl::Time labels_expire = WallNow() + store.options.label_retention;
  HEADRACE_ASSIGN_OR_RETURN(appended, store.labels.Append(db, labels, labels_expire));
  for (size_t i = 0; i < editors.size(); ++i) {
    const Staging* const staging = staging_of(i);
    if (!edit.tables[i].ended_prepared.empty())
      HEADRACE_RETURN_IF_ERROR(
          NoteCommittedAttempts(db, labels[i].table_id, labels[i].entries, labels_expire));
    HEADRACE_ASSIGN_OR_RETURN(applied.tables.emplace_back(),
                              editors[i].Finish(applied.snapshot, appended.rows[i]));
    HEADRACE_RETURN_IF_ERROR(editors[i].MoveStagedFiles(store, staging != nullptr ? staging->id() : ""));
  }
  HEADRACE_RETURN_IF_ERROR(edit.began.CheckNotFrozenSince());
  return applied;
}

}  // namespace

AddedRun AddedRun::Of(std::span<const DataFile> files, std::span<const DataFile> indexes) {
  AddedRun run;
  for (size_t i = 0; i < files.size(); ++i)
    run.files.push_back({files[i], indexes.empty() ? DataFile() : indexes[i]});
  return run;
}

absl::StatusOr<AppliedEdit> Apply(Store& store, const Planner& plan, const ApplyOptions& options) {
  const std::span<Staging* const> stagings =
      options.stagings.empty() ? std::span(&options.staging, 1) : options.stagings;
  AppliedEdit applied;
  LabelLog::Appended labels;
  std::vector<bool> keeps_staged_files;  // For each of `stagings`.
  const Catalog::Body body = [&](Connection& db) -> absl::Status {
    // Choose the snapshot's id before planning, so that whatever another program commits from here on is a
    // conflict.
    HEADRACE_ASSIGN_OR_RETURN(NewSnapshot snapshot, NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const LakeEdit edit, plan(db, snapshot));
    keeps_staged_files.assign(stagings.size(), false);
    for (size_t i = 0; i < edit.tables.size(); ++i) {
      if (KeepsStagedFiles(edit.tables[i])) keeps_staged_files[stagings.size() == 1 ? 0 : i] = true;
    }
    HEADRACE_ASSIGN_OR_RETURN(applied, ApplyInTransaction(store, db, snapshot, edit, stagings, labels));
    return absl::OkStatus();
  };
  const WriteOptions how = {.backs_off = options.backs_off, .routine = options.routine};
  const absl::Status status = Staging::Write(store, stagings, body, how);
  if (status.ok()) store.labels.NoteCommitted(labels);
  // Once a fence has committed, the commit in doubt can no longer take effect. A lookup of its labels then
  // gives a final answer.
  if (IsUnknownOutcome(status)) store.catalog.Write(WriteFence).IgnoreError();
  const bool may_go_on = (options.backs_off && IsObstructed(status)) ||
                         (options.keeps_staging_on_conflict && IsConflict(status));
  for (size_t i = 0; i < stagings.size() && !may_go_on; ++i) {
    Staging* const staging = stagings[i];
    if (staging == nullptr) continue;
    if (!status.ok() || applied.tables.empty()) {
      staging->Discard();
    } else if (keeps_staged_files[i]) {
      staging->Leave();
    } else {
      staging->Finish();
    }
  }
  HEADRACE_RETURN_IF_ERROR(status);
  return applied;
}

absl::Status RetryOnConflict(const std::function<absl::Status()>& work) {
  for (int attempt = 1;; ++attempt) {
    absl::Status status = CatchExceptions("the lake", work);
    if (!IsConflict(status) || attempt == kAttemptsAfterConflicts) return status;
  }
}

}  // namespace headrace::lake
