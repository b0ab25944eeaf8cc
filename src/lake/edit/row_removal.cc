#include "lake/edit/row_removal.h"

#include <algorithm>

#include <arrow/array.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/read/inlined_rows.h"
#include "lake/schema/growth.h"
#include "lake/sort/merger.h"

namespace headrace::lake {
namespace {

constexpr int kMostSurveys = 20;

// The most that is left to the transaction, since all other commits wait for it.
constexpr int64_t kMostLateBytes = int64_t{8} << 20;
constexpr int64_t kBytesToOpenAFile = int64_t{128} << 10;
constexpr uint64_t kMostLateDeletes = 65536;

}  // namespace

RowRemoval::RowRemoval(Staging& staging, int64_t table_id, Filter filter, RewriteOptions options,
                       std::optional<int64_t> since)
    : staging_(staging),
      table_id_(table_id),
      filter_(std::move(filter)),
      options_(std::move(options)),
      since_(since),
      deletes_(staging) {}

absl::StatusOr<std::shared_ptr<ReadPlan>> RowRemoval::PlanWith(const Columns& more, int64_t snapshot) const {
  Columns columns = filter_.AddedTo({});
  columns.insert(columns.end(), more.begin(), more.end());
  HEADRACE_ASSIGN_OR_RETURN(auto plan, ReadPlan::Make(std::move(columns), snapshot, kNarrowBatchBytes));
  plan->filter = filter_;
  return plan;
}

absl::StatusOr<std::vector<ListedFile>> RowRemoval::ReadTable(Connection& db, int64_t snapshot) {
  snapshot_ = snapshot;
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<Table> table, FindTableById(db, table_id_, snapshot));
  if (!table) return absl::FailedPreconditionError("the table has been dropped; nothing was changed");
  for (const Column& used : filter_.condition().columns()) {
    const int index = IndexOfId(table->columns, used.id);
    // A load may be about to add the column, or fields of it. Its own commit checks the table's columns.
    const bool is_as_bound = index >= 0 && HasOnlyGrown(used, table->columns[index]);
    if (!is_as_bound && !(since_ && (index < 0 || HasOnlyGrown(table->columns[index], used))))
      return RowsChanged();
  }
  HEADRACE_RETURN_IF_ERROR(CheckReadable(db, *table, snapshot));
  HEADRACE_ASSIGN_OR_RETURN(file_options_, FileOptions::From(table->options));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<ListedFile> files, ListFiles(db, *table, snapshot));
  HEADRACE_RETURN_IF_ERROR(filter_.ReadStats(db, *table, files));
  for (ListedFile& file : files) staging_.store().Locate(file);
  HEADRACE_RETURN_IF_ERROR(FindInlined(db, snapshot));
  return files;
}

absl::Status RowRemoval::FindInlined(Connection& db, int64_t snapshot) {
  inlined_.clear();
  inlined_ids_.clear();
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, PlanWith({RowIdColumn(), SnapshotColumn()}, snapshot));
  const auto find = [&](const InlinedTable& part, const Columns&, const BatchPtr& stored) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, FitInlined(*plan, stored, 0, stored->num_rows()));
    const auto* const ids = rows->column_data().end()[-2]->GetValues<int64_t>(1);
    const auto* const begins = rows->column_data().back()->GetValues<int64_t>(1);
    for (int64_t row = 0; row < rows->num_rows(); ++row) {
      inlined_.push_back({part.sql_name, ids[row], begins[row]});
      inlined_ids_.insert(ids[row]);
    }
    return absl::OkStatus();
  };
  return ForEachInlinedBatch(db, table_id_, snapshot, find);
}

bool RowRemoval::MustRead(const ListedFile& file) const {
  const Verdict verdict = filter_.Judge(file);
  return verdict == Verdict::kSome ||
         (verdict == Verdict::kAll && since_ && file.newest_snapshot() > *since_);
}

absl::Status RowRemoval::Match(FileMatch& match, bool is_new) const {
  if (options_.stop.stop_requested()) return StoppedError();
  const ListedFile& file = match.file;
  if (is_new && filter_.Judge(file) == Verdict::kAll) match.positions.addRange(0, file.rows);
  if (is_new && filter_.Judge(file) == Verdict::kSome) {
    HEADRACE_ASSIGN_OR_RETURN(auto plan, PlanWith({PositionColumn()}, snapshot_));
    HEADRACE_ASSIGN_OR_RETURN(match.positions, FindPositions(std::move(plan), file));
  }
  if (match.positions.isEmpty()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const Positions live, LivePositions(file, snapshot_));
  match.positions &= live;
  match.is_whole = match.positions == live;
  if (!since_ || file.newest_snapshot() <= *since_) return absl::OkStatus();
  // A compaction may have merged earlier rows with later ones.
  HEADRACE_ASSIGN_OR_RETURN(const Positions earlier, file.placement.begin_snapshot > *since_
                                                         ? Positions()
                                                         : LivePositions(file, *since_));
  match.has_later_rows = !match.positions.isSubset(earlier);
  return absl::OkStatus();
}

absl::StatusOr<std::vector<int64_t>> RowRemoval::MatchFiles(std::vector<ListedFile> files) {
  std::erase_if(files_, [&](const auto& known) {
    if (FindFile(files, known.first) != nullptr) return false;
    deletes_.Forget(known.first);
    return true;
  });
  std::vector<FileMatch> changed;
  for (ListedFile& file : files) {
    const auto known = files_.find(file.id);
    if (known == files_.end()) {
      changed.push_back({std::move(file)});
    } else if (known->second.file.deletes != file.deletes || known->second.file.path != file.path) {
      changed.push_back({std::move(file), known->second.positions});
    }
  }
  const int threads = options_.threads > 0 ? options_.threads : CoreCount();
  HEADRACE_RETURN_IF_ERROR(ParallelFor(changed.size(), threads, [&](size_t i) {
    return Match(changed[i], /*is_new=*/!files_.contains(changed[i].file.id));
  }));
  std::vector<int64_t> ids;
  for (FileMatch& match : changed) {
    ids.push_back(match.file.id);
    files_[ids.back()] = std::move(match);
  }
  return ids;
}

void RowRemoval::NoteDeletes(const FileMatch& match, bool may_write) {
  if (match.positions.isEmpty() || match.is_whole) {
    deletes_.Forget(match.file.id);
  } else if (may_write && std::cmp_greater(match.positions.cardinality(), file_options_.inlining_row_limit)) {
    deletes_.File(match.file, match.positions);
  } else {
    deletes_.Inline(match.file.id, match.positions);
  }
}

absl::Status RowRemoval::Survey() {
  needs_survey_ = false;
  HEADRACE_ASSIGN_OR_RETURN(
      std::vector<ListedFile> files,
      staging_.store().catalog.Get([&](Connection& db) -> absl::StatusOr<std::vector<ListedFile>> {
        HEADRACE_ASSIGN_OR_RETURN(const int64_t newest, ResolveSnapshot(db));
        return ReadTable(db, newest);
      }));
  return MatchFiles(std::move(files)).status();
}

absl::Status RowRemoval::WriteDeletes() {
  for (const auto& [id, match] : files_) {
    const auto noted = deletes_.entries().find(id);
    const bool is_written = noted != deletes_.entries().end() && noted->second.written &&
                            noted->second.earlier->deletes == match.file.deletes &&
                            noted->second.earlier->path == match.file.path;
    if (!is_written) NoteDeletes(match, /*may_write=*/true);
  }
  return deletes_.Write(file_options_, options_.threads > 0 ? options_.threads : CoreCount(), snapshot_ + 1);
}

absl::Status RowRemoval::Include(int64_t file_id, const Positions& more) {
  const auto found = files_.find(file_id);
  if (found == files_.end()) return RowsChanged();
  FileMatch& match = found->second;
  match.positions |= more;
  HEADRACE_ASSIGN_OR_RETURN(const Positions live, LivePositions(match.file, snapshot_));
  match.is_whole = match.positions == live;
  return absl::OkStatus();
}

absl::Status RowRemoval::SurveyAnd(const std::function<absl::Status()>& commit) {
  absl::Status status;
  for (int surveys = 0; surveys < kMostSurveys; ++surveys) {
    const bool lacked_a_file = absl::IsDataLoss(status);
    status = Survey();
    if (status.ok()) status = WriteDeletes();
    // A file may be missing only because it was compacted and expired meanwhile. The next survey tells.
    if (absl::IsDataLoss(status) && !lacked_a_file) continue;
    HEADRACE_RETURN_IF_ERROR(status);
    status = commit();
    if (!IsConflict(status) || !needs_survey_) break;
  }
  return status;
}

absl::Status RowRemoval::CatchUp(Connection& db, int64_t newest) {
  HEADRACE_ASSIGN_OR_RETURN(std::vector<ListedFile> files, ReadTable(db, newest));
  int64_t bytes = 0;
  for (const ListedFile& file : files) {
    if (!files_.contains(file.id) && MustRead(file)) bytes += std::max(file.bytes, kBytesToOpenAFile);
  }
  needs_survey_ = bytes > kMostLateBytes;
  if (needs_survey_) return RowsChanged();
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> changed, MatchFiles(std::move(files)));
  uint64_t deletes = 0;
  for (const int64_t id : changed) {
    const FileMatch& match = files_.at(id);
    if (!match.is_whole) deletes += match.positions.cardinality();
    NoteDeletes(match, /*may_write=*/false);
  }
  needs_survey_ = deletes > kMostLateDeletes;
  return needs_survey_ ? RowsChanged() : absl::OkStatus();
}

absl::Status RowRemoval::AddTo(TableEdit& edit, Connection& db, int64_t snapshot) {
  HEADRACE_RETURN_IF_ERROR(CatchUp(db, snapshot - 1));
  bool has_later_rows = since_ && std::ranges::any_of(inlined_, [&](const InlinedRowId& row) {
                          return row.begin_snapshot > since_;
                        });
  for (const auto& [id, match] : files_) {
    has_later_rows |= match.has_later_rows;
    if (match.is_whole && !match.positions.isEmpty()) edit.deleted_files.push_back(id);
  }
  if (has_later_rows) {
    // Not a conflict, which would have a loader start again and erase them after all.
    return absl::FailedPreconditionError("while this load ran, another writer stored rows that meet " +
                                         Quoted(filter_.condition().bound().text()) +
                                         ", so nothing was loaded; run it again to replace those too");
  }
  edit.ended_rows.insert(edit.ended_rows.end(), inlined_.begin(), inlined_.end());
  return deletes_.AddTo(edit, db, snapshot);
}

uint64_t RowRemoval::rows() const {
  uint64_t count = inlined_.size();
  for (const auto& [id, match] : files_) count += match.positions.cardinality();
  return count;
}

const Positions* RowRemoval::InFile(int64_t file_id) const {
  const auto found = files_.find(file_id);
  return found == files_.end() ? nullptr : &found->second.positions;
}

}  // namespace headrace::lake
