// Making a table as it was at an earlier snapshot, in a new one.
//
// A flush first puts that snapshot's rows into files. A file that is still live stays if it only needs more
// deletes. Any other is listed anew under a second name, because expiry deletes the path of a file that has
// ended, whoever else lists it.
#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/alter.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/edit/apply.h"
#include "lake/edit/file_deletes.h"
#include "lake/files/delete_file.h"
#include "lake/read/file_rows.h"
#include "lake/read/table_state.h"
#include "lake/upkeep/flush.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

// The table now, and at the snapshot to restore.
struct NowAndThen {
  static absl::StatusOr<NowAndThen> Read(Connection& db, const Store& store, const TableName& name,
                                         int64_t snapshot) {
    NowAndThen both;
    HEADRACE_ASSIGN_OR_RETURN(both.now, TableState::Read(db, name, std::nullopt));
    HEADRACE_RETURN_IF_ERROR(CheckWritable(both.now.table));
    HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db, both.now.table));
    HEADRACE_RETURN_IF_ERROR(ResolveSnapshot(db, snapshot).status());
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> old_name,
                              FindTableName(db, both.now.table.id, snapshot));
    if (!old_name)
      return absl::NotFoundError(
          absl::StrCat("table ", Quoted(name.ToString()), " was created after snapshot ", snapshot));
    HEADRACE_ASSIGN_OR_RETURN(both.then, TableState::Read(db, *old_name, snapshot));
    HEADRACE_RETURN_IF_ERROR(CheckReadable(db, both.then.table, snapshot));
    both.now.Locate(store);
    both.then.Locate(store);
    return both;
  }

  TableState now;
  TableState then;
};

// The folders of the form NAME=VALUE in which a file lies. A mapped file has values only there.
std::string PartitionFolders(std::string_view path, const std::string& table_folder) {
  absl::ConsumePrefix(&path, table_folder);
  std::string folders;
  for (const std::string_view part : absl::StrSplit(path.substr(0, path.rfind('/') + 1), '/')) {
    if (absl::StrContains(part, '=')) absl::StrAppend(&folders, part, "/");
  }
  return folders;
}

bool IsSameFile(const ListedFile& a, const ListedFile& b) {
  return a.id == b.id && a.path == b.path && a.deletes == b.deletes;
}

// One try. The caller has the turn of a table with a key.
class RestoreJob {
 public:
  RestoreJob(Store& store, NowAndThen seen)
      : store_(store), seen_(std::move(seen)), staging_(store), deletes_(staging_) {}

  absl::StatusOr<int64_t> Run() {
    HEADRACE_ASSIGN_OR_RETURN(options_, FileOptions::From(seen_.now.table.options));
    for (const ListedFile& file : seen_.then.files) HEADRACE_RETURN_IF_ERROR(BringBack(file));
    HEADRACE_RETURN_IF_ERROR(deletes_.Write(options_, CoreCount(), seen_.now.snapshot + 1));
    HEADRACE_ASSIGN_OR_RETURN(const AppliedEdit applied,
                              Apply(store_, std::bind_front(&RestoreJob::PlanEdit, this), {&staging_}));
    return applied.snapshot;
  }

 private:
  struct Relisted {
    RelistedFile file;
    Positions inlined_deletes;
  };

  bool IsWorthAFile(const Positions& deletes) const {
    return std::cmp_greater(deletes.cardinality(), options_.inlining_row_limit);
  }

  absl::Status BringBack(const ListedFile& file) {
    HEADRACE_ASSIGN_OR_RETURN(Positions wanted, LivePositions(file, seen_.then.snapshot));
    if (wanted.isEmpty()) return absl::OkStatus();
    const ListedFile* const still = FindFile(seen_.now.files, file.id);
    HEADRACE_ASSIGN_OR_RETURN(const Positions live,
                              still != nullptr ? LivePositions(*still, seen_.now.snapshot) : Positions());
    if (still == nullptr || !wanted.isSubset(live)) return Relist(file, std::move(wanted));
    kept_.insert(file.id);
    Positions later = live - wanted;
    if (IsWorthAFile(later)) {
      deletes_.File(*still, std::move(later));
    } else if (!later.isEmpty()) {
      deletes_.Inline(file.id, std::move(later));
    }
    return absl::OkStatus();
  }

  absl::Status Relist(const ListedFile& file, Positions wanted) {
    const std::string table_folder = store_.Absolute(seen_.now.table.folder);
    Relisted& relisted = relisted_.emplace_back(Relisted{{file.id}, std::move(wanted)});
    HEADRACE_ASSIGN_OR_RETURN(relisted.file.name,
                              staging_.CopyFile(file.path, PartitionFolders(file.path, table_folder)));
    relisted.inlined_deletes.flip(0, file.rows);
    if (!IsWorthAFile(relisted.inlined_deletes)) return absl::OkStatus();
    const DeleteHistory deletes = DeleteHistory::Of(std::exchange(relisted.inlined_deletes, {}), 0);
    HEADRACE_ASSIGN_OR_RETURN(relisted.file.deletes.file, WriteDeleteFile(table_folder + relisted.file.name,
                                                                          deletes, options_, staging_));
    return absl::OkStatus();
  }

  // A conflict unless all that has changed since is that rows have been added.
  absl::Status CheckUnchanged(Connection& db, const NowAndThen& found) const {
    const Table& table = found.now.table;
    if (table.id != seen_.now.table.id || !std::ranges::equal(found.then.files, seen_.then.files, IsSameFile))
      return RowsChanged();
    for (const int64_t id : kept_) {
      const ListedFile* const file = FindFile(found.now.files, id);
      if (file == nullptr || !IsSameFile(*file, *FindFile(seen_.now.files, id))) return RowsChanged();
    }
    HEADRACE_ASSIGN_OR_RETURN(const KeyProgress progress, ReadKeyProgress(db, table.id));
    if (progress.waiting() > 0) return RowsChanged();

    // A flush would later put inlined rows of another type into a file, which readers could not cast.
    const bool keeps_columns = SignatureOf(table.columns) == SignatureOf(found.then.table.columns);
    HEADRACE_ASSIGN_OR_RETURN(const int64_t wanted, CountInlined(db, table.id, found.then.snapshot));
    HEADRACE_ASSIGN_OR_RETURN(const InlinedSize inlined, MeasureInlined(db, table.id));
    if (wanted == 0 && (keeps_columns || inlined.all.rows == 0)) return absl::OkStatus();
    return ConflictError(
        "the table's inlined rows could not be flushed, as while another program has a transaction "
        "open or loads keep coming, so it was not restored; try again");
  }

  absl::StatusOr<LakeEdit> PlanEdit(Connection& db, const NewSnapshot& snapshot) {
    HEADRACE_ASSIGN_OR_RETURN(const NowAndThen found,
                              NowAndThen::Read(db, store_, seen_.now.table.name, seen_.then.snapshot));
    HEADRACE_RETURN_IF_ERROR(CheckUnchanged(db, found));
    TableEdit edit(found.now.table);
    edit.restore = {found.then.snapshot, found.then.table};
    edit.ends_inlined_rows = true;
    for (const ListedFile& file : found.now.files) {
      if (!kept_.contains(file.id)) edit.deleted_files.push_back(file.id);
    }
    HEADRACE_RETURN_IF_ERROR(deletes_.AddTo(edit, db, snapshot.id()));
    for (const Relisted& relisted : relisted_) {
      DeletesEdit& deletes = edit.relisted_files.emplace_back(relisted.file).deletes;
      deletes.inlined = DeleteHistory::Of(relisted.inlined_deletes, snapshot.id()).AsInlined();
      if (deletes.file) deletes.file->first_snapshot = deletes.file->last_snapshot = snapshot.id();
    }
    return LakeEdit::Of(std::move(edit));
  }

  Store& store_;
  const NowAndThen seen_;
  FileOptions options_;
  Staging staging_;
  std::set<int64_t> kept_;  // The ids of the files that stay.
  FileDeletes deletes_;     // From those.
  std::vector<Relisted> relisted_;
};

}  // namespace

absl::StatusOr<int64_t> RestoreTable(OpenLake& store, const TableName& name, int64_t snapshot) {
  const auto read = [&](Connection& db) { return NowAndThen::Read(db, store, name, snapshot); };
  HEADRACE_ASSIGN_OR_RETURN(const NowAndThen first, store.catalog.Get(read));
  const Table& table = first.now.table;
  int64_t made = 0;
  HEADRACE_RETURN_IF_ERROR(RetryOnConflict([&]() -> absl::Status {
    if (table.key) HEADRACE_RETURN_IF_ERROR(store.publisher.Drain(table.id));
    RewriteResult flushed;
    HEADRACE_RETURN_IF_ERROR(FlushTable(store, name, {}, flushed));
    const std::shared_ptr<void> turn = table.key ? store.publisher.TakeTurn(table.id) : nullptr;
    HEADRACE_ASSIGN_OR_RETURN(NowAndThen seen, store.catalog.Get(read));
    HEADRACE_ASSIGN_OR_RETURN(made, RestoreJob(store, std::move(seen)).Run());
    return absl::OkStatus();
  }));
  // Its keys may not have been unique then. If they were, this finds it out; if not, the next load says so.
  const auto is_in_doubt = [&](Connection& db) { return HasForeignRows(db, table.id); };
  if (store.catalog.Get(is_in_doubt).value_or(false)) ReindexTable(store, name, {}).IgnoreError();
  return made;
}

}  // namespace headrace::lake
