#include "lake/upkeep/repair.h"

#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/catalog/inventory.h"
#include "lake/catalog/migration.h"
#include "lake/files/delete_file.h"
#include "lake/files/inline_rows.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/table_state.h"
#include "lake/upkeep/flush.h"

namespace headrace::lake {
namespace {

// This many inlined deletes are moved to a delete file, because every reader of the data file fetches them
// from the catalog.
constexpr int64_t kManyInlinedDeletes = 65536;

// All that the catalog has on the deletes of one data file, up to a snapshot.
struct ScatteredDeletes {
  static absl::StatusOr<ScatteredDeletes> Read(Connection& db, const Table& table, int64_t file_id,
                                               int64_t snapshot) {
    ScatteredDeletes deletes = {.snapshot = snapshot};
    HEADRACE_ASSIGN_OR_RETURN(deletes.file, FindDataFile(db, table, file_id));
    HEADRACE_ASSIGN_OR_RETURN(deletes.delete_files, ListDeleteFiles(db, table, file_id));
    HEADRACE_ASSIGN_OR_RETURN(deletes.inlined, ReadInlinedDeletes(db, table.id, file_id));
    std::erase_if(deletes.inlined, [&](const InlinedDelete& each) { return each.snapshot > snapshot; });
    return deletes;
  }

  absl::StatusOr<DeleteHistory> ReadHistory(const Store& store) const {
    DeleteHistory history = DeleteHistory::Of(inlined);
    for (const ListedDeletes& one : delete_files) {
      ListedFile with_one = *file;
      with_one.deletes = one;
      store.Locate(with_one);
      HEADRACE_ASSIGN_OR_RETURN(const DeleteHistory part, DeleteHistory::Read(with_one));
      history.Merge(part);
    }
    return history;
  }

  // Has `edit` replace these deletes by `gathered`. Returns a conflict if they have changed since they were
  // read. Later inlined deletes stay where they are.
  absl::Status ReplaceBy(const DeleteFile& gathered, Connection& db, TableEdit& edit) const {
    HEADRACE_ASSIGN_OR_RETURN(const ScatteredDeletes now, Read(db, *edit.table, file->id, snapshot));
    if (!now.file || now.delete_files != delete_files || now.inlined.size() != inlined.size())
      return RowsChanged();
    DeletesEdit& deletes = edit.deletes[file->id] = {.file = gathered, .data_file_may_have_ended = true};
    for (const ListedDeletes& replaced : delete_files) deletes.replaced_files.push_back(replaced.file_id);
    if (!inlined.empty()) deletes.replaces_inlined_through = snapshot;
    return absl::OkStatus();
  }

  int64_t snapshot = 0;
  std::optional<ListedFile> file;
  std::vector<ListedDeletes> delete_files;
  std::vector<InlinedDelete> inlined;
};

absl::Status GatherDeletesOf(const Maintenance& maintenance, const Table& table, int64_t file_id) {
  Store& store = maintenance.store;
  HEADRACE_RETURN_IF_ERROR(maintenance.WaitForReaders());
  const auto read = [&](Connection& db) -> absl::StatusOr<ScatteredDeletes> {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    return ScatteredDeletes::Read(db, table, file_id, snapshot);
  };
  HEADRACE_ASSIGN_OR_RETURN(const ScatteredDeletes deletes, store.catalog.Get(read));
  if (!deletes.file) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const DeleteHistory history, deletes.ReadHistory(store));
  if (history.empty()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const FileOptions options, FileOptions::From(table.options));
  Staging staging(store);
  HEADRACE_ASSIGN_OR_RETURN(const DeleteFile gathered,
                            WriteDeleteFile(store.Absolute(deletes.file->path), history, options, staging));
  const auto fill = [&](Connection& db, int64_t, TableEdit& edit) {
    return deletes.ReplaceBy(gathered, db, edit);
  };
  return maintenance.Commit(table, staging, /*restates=*/true, fill);
}

// The file gets a second path, and its first stays for the readers that have listed it. That needs no
// snapshot.
absl::Status MoveToTabletFolder(Store& store, const Table& table, const ListedFile& file) {
  Staging staging(store);
  HEADRACE_ASSIGN_OR_RETURN(const std::string name,
                            staging.CopyFile(store.Absolute(file.path), file.partition.Folder()));
  const Planner plan = [&](Connection& db, const NewSnapshot&) -> absl::StatusOr<LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<ListedFile> now, FindDataFile(db, table, file.id));
    if (!now || now->path != file.path) return RowsChanged();
    TableEdit edit(table);
    edit.renamed_files.emplace_back(file, name);
    return LakeEdit::Of(std::move(edit));
  };
  return Apply(store, plan, {&staging}).status();
}

absl::Status MoveToTabletFolders(Store& store, const TableName& name) {
  HEADRACE_ASSIGN_OR_RETURN(const TableState state, store.catalog.Get([&](Connection& db) {
    return TableState::Read(db, name, std::nullopt);
  }));
  const Table& table = state.table;
  HEADRACE_ASSIGN_OR_RETURN(const FileOptions options, FileOptions::From(table.options));
  for (const ListedFile& file : state.files) {
    const bool is_flat = file.path.substr(0, file.path.rfind('/') + 1) == table.folder;
    if (!options.hive_file_pattern || !table.key || !file.partition.by || !state.IsPartitioned(file) ||
        !is_flat)
      continue;
    // If another process has moved or compacted it meanwhile, all is well.
    const absl::Status moved = MoveToTabletFolder(store, table, file);
    if (!IsConflict(moved)) HEADRACE_RETURN_IF_ERROR(moved);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HasMisplacedRows(Connection& db, const TableName& name) {
  HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
  if (table.partitioning.empty() || db.dialect() == Dialect::kSqlite) return false;
  bool found = false;
  const auto look = [&](const InlinedTable&, const Columns& columns, const BatchPtr& rows) {
    const std::unique_ptr<InlineRows> inlined = InlineRows::Of(columns, {rows}).value_or(nullptr);
    found |= !inlined || inlined->MisleadDuckDb(table.partitioning, columns, db.dialect());
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(ForEachInlinedBatch(db, table.id, std::nullopt, look));
  return found;
}

}  // namespace

absl::Status FlushMisplacedRows(const Maintenance& maintenance, const TableName& name) {
  const auto ask = [&](Connection& db) { return HasMisplacedRows(db, name); };
  HEADRACE_ASSIGN_OR_RETURN(const bool is_due, maintenance.store.catalog.Get(ask));
  RewriteResult flushed;
  return is_due ? FlushTable(maintenance.store, name, maintenance.options, flushed, maintenance.timeouts)
                : absl::OkStatus();
}

absl::Status GatherDeletes(const Maintenance& maintenance, const TableName& name) {
  Table table;
  std::vector<int64_t> file_ids;
  HEADRACE_RETURN_IF_ERROR(maintenance.store.catalog.Read([&](Connection& db) -> absl::Status {
    db.FollowRoutine("gather " + name.ToString());
    HEADRACE_ASSIGN_OR_RETURN(table, GetTable(db, name));
    HEADRACE_ASSIGN_OR_RETURN(file_ids, FindScatteredDeletes(db, table.id, kManyInlinedDeletes));
    if (file_ids.empty()) return absl::OkStatus();
    HEADRACE_RETURN_IF_ERROR(CheckWritable(table));
    return CheckReadable(db, table, kNewestSnapshot);
  }));
  for (const int64_t id : file_ids) HEADRACE_RETURN_IF_ERROR(GatherDeletesOf(maintenance, table, id));
  return absl::OkStatus();
}

absl::Status UpgradeFiles(const Maintenance& maintenance) {
  Store& store = maintenance.store;
  HEADRACE_ASSIGN_OR_RETURN(const bool is_due, store.catalog.Get(HasFilesToUpgrade));
  if (!is_due) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const auto tables, store.catalog.Get(ListLiveTables));

  absl::Status failure;
  for (const auto& [id, name] : tables) {
    for (const absl::Status& status :
         {RetryOnConflict([&] { return GatherDeletes(maintenance, name); }), MoveToTabletFolders(store, name),
          FlushMisplacedRows(maintenance, name)}) {
      // Skip a table that has been dropped, or that Headrace cannot write.
      if (!absl::IsNotFound(status) && !absl::IsUnimplemented(status)) failure.Update(status);
    }
  }
  HEADRACE_RETURN_IF_ERROR(failure);
  return store.catalog.Write(NoteFilesUpgraded);
}

absl::Status BeginWriting(OpenLake& store) {
  return CatchExceptions("the lake", [&] {
    HEADRACE_RETURN_IF_ERROR(store.ownership.CheckForWriting());
    // A damaged file must not stop every load. The next process tries again, and upkeep reports the cause.
    std::call_once(store.upgrade_tried, [&] { UpgradeFiles({.store = store}).IgnoreError(); });
    return absl::OkStatus();
  });
}

}  // namespace headrace::lake
