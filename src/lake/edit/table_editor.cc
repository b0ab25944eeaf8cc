#include "lake/edit/table_editor.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/system_user.h"
#include "lake/catalog/alter.h"
#include "lake/catalog/deleted_keys.h"
#include "lake/catalog/foreign_rows.h"
#include "lake/catalog/hidden_sort.h"
#include "lake/catalog/kept_labels.h"
#include "lake/catalog/lineage.h"
#include "lake/catalog/partitions.h"
#include "lake/catalog/positions.h"
#include "lake/catalog/purges.h"
#include "lake/catalog/table_stats.h"
#include "lake/files/staging.h"

namespace headrace::lake {
namespace {

// The lowest and the highest value of one of DuckLake's own columns, if the file has it.
std::optional<std::pair<int64_t, int64_t>> RangeOfField(const DataFile& file, int64_t field_id) {
  const auto stats = std::ranges::find(file.columns, field_id, &ColumnStats::column_id);
  if (stats == file.columns.end()) return std::nullopt;
  return std::pair<int64_t, int64_t>(std::stoll(stats->min.value()), std::stoll(stats->max.value()));
}

// Sets where the rows of a file stand in history and among the row ids.
void PlaceFile(const DataFile& file, const AddedRun::Origin& origin, FilePlacement& placement,
               RowLayout& layout) {
  const auto row_ids = RangeOfField(file, kRowIdField);
  std::tie(layout.first_row_id, layout.last_row_id) =
      row_ids.value_or(std::pair(origin.first_row_id, origin.first_row_id + file.rows - 1));
  placement = {origin.begin_snapshot};
  if (const auto snapshots = RangeOfField(file, kSnapshotField))
    placement = {snapshots->first, snapshots->second};
  // Set row_id_start only if the ids really count up from it. DuckDB merges files that seem to follow each
  // other without keeping their row ids.
  const bool counts_up =
      !row_ids || (file.sorted_by.empty() && layout.last_row_id - layout.first_row_id + 1 == file.rows);
  if (counts_up) placement.row_id_start = layout.first_row_id;
}

}  // namespace

bool TableEditor::ChangesKeyedRows() const {
  const bool changes_rows = !edit_.published.empty() || !edit_.compacted_files.empty() ||
                            edit_.flushed_rows || edit_.ends_inlined_rows || !edit_.deletes.empty() ||
                            edit_.has_unique_keys_again || edit_.publishes_at_commit || edit_.restore;
  return table().key && changes_rows;
}

absl::Status TableEditor::ApplyToSnapshot() {
  HEADRACE_RETURN_IF_ERROR(ChangeSchema());
  // Look for foreign rows now, because Finish moves the checked mark past them; see foreign_rows.h.
  if (ChangesKeyedRows()) HEADRACE_RETURN_IF_ERROR(NoticeForeignRows(db_, table().id));
  if (edit_.publishes_at_commit && !edit_.deletes_all_rows)
    HEADRACE_RETURN_IF_ERROR(CheckKeysAreUnique(db_, table()));
  HEADRACE_RETURN_IF_ERROR(RemoveRows());
  HEADRACE_RETURN_IF_ERROR(AddRows());
  // Files that give no row are recorded too, and need a snapshot of their own for a restore to undo.
  if (!edit_.parts.empty() && (edit_.version == nullptr || edit_.version->rows == 0))
    snapshot_.Note(absl::StrCat("inserted_into_table:", table().id));
  // Alter the table after its rows have come, so that a widening reaches the bounds of their files too.
  if (edit_.change) HEADRACE_RETURN_IF_ERROR(AlterTable(db_, snapshot_, table(), *edit_.change));
  if (edit_.restore) HEADRACE_RETURN_IF_ERROR(Restore(*edit_.restore));
  HEADRACE_RETURN_IF_ERROR(Erase());
  for (const auto& [file, name] : edit_.renamed_files)
    HEADRACE_RETURN_IF_ERROR(MoveDataFile(db_, file, name));
  for (const auto& [file_id, index] : edit_.added_indexes) HEADRACE_RETURN_IF_ERROR(AddIndex(file_id, index));
  return table().key ? ChangeKeyRecords() : absl::OkStatus();
}

absl::Status TableEditor::ChangeSchema() {
  if (edit_.takes_place_of) HEADRACE_RETURN_IF_ERROR(Drop(*edit_.takes_place_of));
  if (edit_.creates) {
    const Table& wanted = *edit_.table;
    HEADRACE_ASSIGN_OR_RETURN(Table created,
                              CreateTable(db_, snapshot_, wanted.name, wanted.columns, wanted.options));
    if (!wanted.sort.empty())
      HEADRACE_RETURN_IF_ERROR(StoreSortOrder(db_, snapshot_, created.id, wanted.sort));
    if (wanted.key) HEADRACE_RETURN_IF_ERROR(StorePrimaryKey(db_, snapshot_, created.id, *wanted.key));
    created.key = wanted.key;
    created.partitioning = wanted.partitioning;
    if (!wanted.partitioning.empty()) HEADRACE_RETURN_IF_ERROR(StorePartitioning(db_, snapshot_, created));
    table_ = std::make_shared<const Table>(std::move(created));
  }
  if (!edit_.grown_columns.empty()) {
    Table widened = table();
    HEADRACE_RETURN_IF_ERROR(AddColumns(db_, snapshot_, widened, edit_.grown_columns));
    table_ = std::make_shared<const Table>(std::move(widened));
  }
  return edit_.drops ? Drop(table()) : absl::OkStatus();
}

absl::Status TableEditor::Drop(const Table& dropped) {
  HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db_, dropped));
  HEADRACE_RETURN_IF_ERROR(DropTable(db_, snapshot_, dropped));
  HEADRACE_RETURN_IF_ERROR(ForgetPositions(db_, dropped.id));
  HEADRACE_RETURN_IF_ERROR(ForgetKeptLabels(db_, dropped.id));
  return dropped.key ? ForgetPrimaryKey(db_, dropped.id) : absl::OkStatus();
}

absl::Status TableEditor::RemoveRows() {
  const int64_t table_id = table().id;
  if (edit_.deletes_all_rows) HEADRACE_RETURN_IF_ERROR(DeleteAllRows(db_, snapshot_, table()));

  if (edit_.ends_inlined_rows) HEADRACE_RETURN_IF_ERROR(EndAllInlinedRows(db_, snapshot_, table()));
  if (!edit_.compacted_files.empty()) {
    snapshot_.NoteCompaction(table_id, /*merged=*/edit_.erases_compacted_files);
    int64_t bytes = 0;
    for (const ListedFile& file : edit_.compacted_files) {
      HEADRACE_RETURN_IF_ERROR(RemoveCompactedFile(file));
      bytes += file.bytes;
    }
    HEADRACE_RETURN_IF_ERROR(AddFileBytes(db_, table_id, -bytes));
  }

  if (!edit_.deleted_files.empty() || !edit_.deletes.empty() || !edit_.ended_rows.empty())
    snapshot_.NoteDeletes(table_id);
  for (const int64_t id : edit_.deleted_files)
    HEADRACE_RETURN_IF_ERROR(EndDataFile(db_, table_id, id, snapshot_.id()));
  for (const auto& [file_id, deletes] : edit_.deletes) HEADRACE_RETURN_IF_ERROR(AddDeletes(file_id, deletes));
  if (!edit_.ended_rows.empty()) HEADRACE_RETURN_IF_ERROR(HideSortOrder(db_, snapshot_, table_id));
  HEADRACE_RETURN_IF_ERROR(EndInlinedRows(db_, edit_.ended_rows, snapshot_.id()));

  if (!edit_.flushed_rows) return absl::OkStatus();
  snapshot_.Note(absl::StrCat("inline_flush:", table_id));
  HEADRACE_RETURN_IF_ERROR(RetireFlushedRows(db_, *edit_.flushed_rows, snapshot_.id(),
                                             /*may_have_ended=*/table().key.has_value()));
  return HideOrShowSortOrder(db_, &snapshot_, table_id);
}

absl::Status TableEditor::RemoveCompactedFile(const ListedFile& file) {
  if (!edit_.erases_compacted_files) return EndDataFile(db_, table().id, file.id, snapshot_.id());
  if (!file.deletes.inlined.empty())
    HEADRACE_RETURN_IF_ERROR(ForgetInlinedDeletes(db_, table().id, file.id, snapshot_.id()));
  if (!file.deletes.path.empty())
    HEADRACE_RETURN_IF_ERROR(ForgetDeleteFile(db_, table(), file.deletes.file_id));
  return ForgetDataFile(db_, file.id, file.path);
}

absl::Status TableEditor::AddDeletes(int64_t data_file_id, const DeletesEdit& deletes) {
  if (const std::optional<int64_t> through = deletes.replaces_inlined_through)
    HEADRACE_RETURN_IF_ERROR(ForgetInlinedDeletes(db_, table().id, data_file_id, *through));
  if (deletes.file) {
    // The new file takes over the catalog row of the newest that it replaces.
    const std::vector<int64_t>& replaced = deletes.replaced_files;
    for (size_t i = 0; i + 1 < replaced.size(); ++i)
      HEADRACE_RETURN_IF_ERROR(ForgetDeleteFile(db_, table(), replaced[i]));
    HEADRACE_ASSIGN_OR_RETURN(applied_.delete_file_ids[data_file_id],
                              StoreDeleteFile(db_, snapshot_, table(), data_file_id,
                                              replaced.empty() ? -1 : replaced.back(), *deletes.file));
  }
  // A table with a key is prepared for inlined deletes when it is created.
  if (!deletes.inlined.empty() && !table().key && !std::exchange(can_inline_deletes_, true))
    HEADRACE_RETURN_IF_ERROR(PrepareInlinedDeletes(db_, table().id));
  HEADRACE_RETURN_IF_ERROR(InlineDeletes(db_, table().id, data_file_id, deletes.inlined));
  return deletes.data_file_may_have_ended ? EndDeleteFiles(db_, table().id, data_file_id) : absl::OkStatus();
}

absl::Status TableEditor::AddRows() {
  for (const AddedRun& run : edit_.added_runs) HEADRACE_RETURN_IF_ERROR(AddRun(run));
  for (const RelistedFile& file : edit_.relisted_files) HEADRACE_RETURN_IF_ERROR(Relist(file));
  if (edit_.reserves_row_ids > 0) {
    HEADRACE_ASSIGN_OR_RETURN(applied_.first_reserved_row_id,
                              ReserveRowIds(db_, snapshot_, table().id, edit_.reserves_row_ids));
  }
  if (edit_.inlined_rows == nullptr) return absl::OkStatus();
  applied_.inlined_table = edit_.inlined_table;
  if (applied_.inlined_table.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(applied_.inlined_table, FindOrCreateInlinedTable(db_, snapshot_, table()));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      applied_.first_inlined_row_id,
      InsertInlinedRows(db_, snapshot_, table(), applied_.inlined_table, *edit_.inlined_rows));
  return absl::OkStatus();
}

absl::StatusOr<int64_t> TableEditor::CountNewRows(const AddedRun& run) {
  snapshot_.Note(absl::StrCat("inserted_into_table:", table().id));
  int64_t rows = 0;
  int64_t bytes = 0;
  StatsSum stats(table().columns);
  for (const AddedFile& added : run.files) {
    rows += added.file.rows;
    bytes += added.file.bytes;
    for (const ColumnStats& column : added.file.columns) stats.Add(column);
  }
  const bool are_reserved = run.own_row_ids && run.own_row_ids->are_reserved;
  HEADRACE_ASSIGN_OR_RETURN(
      const int64_t next, AddToTableStats(db_, table(), rows, are_reserved ? 0 : rows, bytes, stats.sums()));
  if (!run.own_row_ids) return next;
  if (are_reserved || run.own_row_ids->first == next) return run.own_row_ids->first;
  return ConflictError("another load has taken the row ids of this one; nothing was loaded");
}

absl::Status TableEditor::AddRun(const AddedRun& run) {
  if (run.files.empty()) return absl::OkStatus();
  AddedRun::Origin origin = run.moved_from.value_or(AddedRun::Origin{snapshot_.id()});
  if (!run.moved_from) {
    HEADRACE_ASSIGN_OR_RETURN(origin.first_row_id, CountNewRows(run));
  }
  int64_t run_id = 0;
  int64_t moved_bytes = 0;
  const DataFile* previous = nullptr;
  for (const AddedFile& added : run.files) {
    const DataFile& file = added.file;
    const int64_t id = applied_.file_ids.emplace_back(snapshot_.TakeFileId());
    if (previous == nullptr || previous->partition != file.partition) run_id = id;
    previous = &file;
    FilePlacement placement;
    RowLayout layout = {.sorted_by = file.sorted_by, .run_id = run_id};
    PlaceFile(file, origin, placement, layout);
    origin.first_row_id += file.rows;
    if (run.moved_from && !added.end_snapshot) moved_bytes += file.bytes;
    HEADRACE_RETURN_IF_ERROR(InsertDataFile(db_, id, table(), file, placement, layout));
    HEADRACE_RETURN_IF_ERROR(AddIndex(id, added.index));
    HEADRACE_RETURN_IF_ERROR(AddDeletes(id, added.deletes));
    if (added.end_snapshot) HEADRACE_RETURN_IF_ERROR(EndDataFile(db_, table().id, id, *added.end_snapshot));
  }
  return moved_bytes == 0 ? absl::OkStatus() : AddFileBytes(db_, table().id, moved_bytes);
}

// The table's statistics have counted these rows before.
absl::Status TableEditor::Relist(const RelistedFile& file) {
  snapshot_.Note(absl::StrCat("inserted_into_table:", table().id));
  const int64_t id = snapshot_.TakeFileId();
  HEADRACE_RETURN_IF_ERROR(RelistDataFile(db_, file.source_id, id, file.name, snapshot_.id()));
  return AddDeletes(id, file.deletes);
}

absl::Status TableEditor::Restore(const TableEdit::Restore& restore) {
  HEADRACE_RETURN_IF_ERROR(CheckNothingPrepared(db_, table()));
  snapshot_.Note(absl::StrCat("altered_table:", table().id));
  // DuckLake has no word for a restore, so the history gets a note without loads.
  snapshot_.NoteLoads(table().id, {{.action = "restore",
                                    .loads = 0,
                                    .user = SystemUser(),
                                    .source = absl::StrCat("snapshot ", restore.snapshot)}});
  snapshot_.TakeFileId();  // DuckDB caches a table's statistics by this counter.
  HEADRACE_RETURN_IF_ERROR(RestoreSchema(db_, snapshot_, table(), restore.table, restore.snapshot));
  HEADRACE_RETURN_IF_ERROR(RestorePositions(db_, table(), restore.snapshot, snapshot_.id()));
  HEADRACE_RETURN_IF_ERROR(RestoreDeletedKeys(db_, table().id, restore.snapshot, snapshot_.id()));
  HEADRACE_RETURN_IF_ERROR(RecallForeignRows(db_, table().id, restore.snapshot));
  return Lineage::NoteRestore(db_, table().id, snapshot_.id(), restore.snapshot);
}

absl::Status TableEditor::Erase() {
  if (edit_.is_purged) {
    HEADRACE_RETURN_IF_ERROR(ForgetDeletedKeys(db_, table().id));
    HEADRACE_RETURN_IF_ERROR(StorePurge(db_, table().id, snapshot_.id() - 1));
  }
  if (!edit_.narrows_bounds) return absl::OkStatus();
  // DuckDB would write back the bounds that it has cached, unless a snapshot takes a file id.
  snapshot_.NoteCompaction(table().id, /*merged=*/false);
  snapshot_.TakeFileId();
  return NarrowBounds(db_, table(), *edit_.narrows_bounds);
}

absl::Status TableEditor::AddIndex(int64_t data_file_id, const DataFile& index) {
  if (index.name.empty()) return absl::OkStatus();
  return InsertIndex(db_, table().id, data_file_id, {table().folder + index.name, index.bytes});
}

absl::Status TableEditor::ChangeKeyRecords() {
  const int64_t table_id = table().id;
  if (edit_.deletes_all_rows || edit_.has_unique_keys_again)
    HEADRACE_RETURN_IF_ERROR(ForgetForeignRows(db_, table_id, snapshot_.id()));
  if (edit_.deletes_all_rows) HEADRACE_RETURN_IF_ERROR(EndDeletedKeys(db_, table_id, snapshot_.id()));
  if (edit_.deleted_keys) {
    HEADRACE_RETURN_IF_ERROR(edit_.deleted_keys([&](EncodedValues keys, EncodedValues sequences) {
      snapshot_.NoteDeletes(table_id);  // Even if no row goes, so that a restore can undo just this.
      return StoreDeletedKeys(db_, table_id, keys, sequences, snapshot_.id(), edit_.deleted_keys_expire);
    }));
  }
  if (!edit_.published.empty())
    HEADRACE_RETURN_IF_ERROR(NotePublished(db_, table_id, edit_.published.back().number));
  if (!edit_.published.empty() || edit_.publishes_at_commit) {
    HEADRACE_ASSIGN_OR_RETURN(applied_.mark, ReadTableMark(db_, table_id));
  }
  if (edit_.version != nullptr) {
    HEADRACE_ASSIGN_OR_RETURN(applied_.progress, TakeVersion(db_, table(), edit_.version->replace));
  }
  return absl::OkStatus();
}

absl::Status TableEditor::ChangeLoadRecords(int64_t snapshot) {
  for (const std::string& label : edit_.ended_prepared)
    HEADRACE_RETURN_IF_ERROR(ForgetPrepared(db_, table().id, label));
  if (edit_.prepared)
    HEADRACE_RETURN_IF_ERROR(StorePrepared(db_, table().id, *edit_.prepared, edit_.prepared_until));
  for (const auto& [name, value] : edit_.positions)
    HEADRACE_RETURN_IF_ERROR(StorePosition(db_, table().id, name, value, snapshot));
  for (const SourcePart& part : edit_.parts)
    HEADRACE_RETURN_IF_ERROR(
        StoreKeptLabel(db_, table().id, snapshot, {part.name, part.fingerprint}, Kept::kPart));
  return absl::OkStatus();
}

CommittedLabels TableEditor::Labels(int64_t newest) const {
  return {table().id, applied_.progress ? -applied_.progress->committed : newest, edit_.labels};
}

absl::StatusOr<AppliedTable> TableEditor::Finish(int64_t newest, int64_t label_row) {
  applied_.id = table().id;
  HEADRACE_RETURN_IF_ERROR(ChangeLoadRecords(Labels(newest).snapshot));
  if (!edit_.published.empty())
    HEADRACE_RETURN_IF_ERROR(NotePositionsVisible(db_, table().id, edit_.published.back().number, newest));
  if (ChangesKeyedRows()) HEADRACE_RETURN_IF_ERROR(NoteOwnSnapshot(db_, table().id, newest));
  for (const Version& version : edit_.published)
    HEADRACE_RETURN_IF_ERROR(
        LabelLog::NoteVisible(db_, version.label_row, table().id, version.number, newest));
  if (edit_.version != nullptr)
    HEADRACE_RETURN_IF_ERROR(StoreVersion(db_, table().id, *edit_.version, applied_.progress->committed,
                                          label_row, edit_.load_notes));
  return std::move(applied_);
}

absl::Status TableEditor::MoveStagedFiles(Store& store, const std::string& staging_id) const {
  std::map<std::string, std::vector<std::string>> names;  // By staging.
  std::vector<std::string> late_names;
  const auto add = [&](const std::string& staging, const std::string& name) {
    if (!name.empty()) names[staging.empty() ? staging_id : staging].push_back(name);
  };
  const auto add_deletes = [&](const DeletesEdit& deletes) {
    if (!deletes.file) return;
    const std::string& name = deletes.file->file.name;
    if (deletes.was_written_in_transaction) {
      late_names.push_back(name);
    } else {
      add("", name);
    }
  };
  for (const AddedRun& run : edit_.added_runs) {
    for (const AddedFile& added : run.files) {
      if (run.was_written_in_transaction) {
        late_names.push_back(added.file.name);
      } else {
        add(run.staging_id, added.file.name);
      }
      add(run.staging_id, added.index.name);
      add_deletes(added.deletes);
    }
  }
  for (const RelistedFile& file : edit_.relisted_files) {
    add("", file.name);
    add_deletes(file.deletes);
  }
  for (const auto& [file_id, deletes] : edit_.deletes) add_deletes(deletes);
  for (const auto& [file, name] : edit_.renamed_files) add("", name);
  for (const auto& [file_id, index] : edit_.added_indexes) add("", index.name);
  add("", edit_.packed_file);
  for (const auto& [staging, files] : names)
    HEADRACE_RETURN_IF_ERROR(MoveIntoTable(store, staging, table().folder, files));
  return MoveIntoTable(store, staging_id, table().folder, late_names, /*at_once=*/true);
}

}  // namespace headrace::lake
