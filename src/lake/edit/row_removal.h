// Removing the rows that meet a condition, for a delete or a load that replaces them.
//
// A *survey* finds the rows, and their delete files are written, outside any transaction. No file is read
// whose partition or statistics settle the condition. The transaction then catches up with what has committed
// since, or asks for another survey if that is much.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "lake/edit/file_deletes.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {

// For one thread at a time, but the const calls may run at once.
class RowRemoval {
 public:
  // With `since`, the edit fails if one of the rows was added after that snapshot.
  RowRemoval(Staging& staging, int64_t table_id, Filter filter, RewriteOptions options,
             std::optional<int64_t> since = std::nullopt);

  absl::Status Survey();
  absl::Status Include(int64_t file_id, const Positions& more);  // Further live rows of a surveyed file.
  absl::Status WriteDeletes();

  // Surveys, writes the deletes and calls `commit`, again and again while that ends in a conflict from AddTo.
  // The staging must outlast a conflict.
  absl::Status SurveyAnd(const std::function<absl::Status()>& commit);

  // For the Planner of an edit that will make `snapshot`.
  absl::Status AddTo(TableEdit& edit, Connection& db, int64_t snapshot);

  // The staging will commit without these deletes.
  void Abandon() {
    for (const auto& [id, match] : files_) deletes_.Forget(id);
  }

  // What has been found so far.
  uint64_t rows() const;
  const Positions* InFile(int64_t file_id) const;  // Null for a file that has not been surveyed.
  bool HasInlined(int64_t row_id) const { return inlined_ids_.contains(row_id); }

 private:
  struct FileMatch {
    ListedFile file;              // As it was last seen.
    Positions positions;          // Of live rows.
    bool is_whole = false;        // Whether no other row is left.
    bool has_later_rows = false;  // Than `since_`.
  };

  // Lists the table as it is at `snapshot`, and finds the inlined rows.
  absl::StatusOr<std::vector<ListedFile>> ReadTable(Connection& db, int64_t snapshot);
  absl::Status FindInlined(Connection& db, int64_t snapshot);
  absl::Status CatchUp(Connection& db, int64_t newest);
  // Brings `files_` up to date, and returns the ids of those that have changed.
  absl::StatusOr<std::vector<int64_t>> MatchFiles(std::vector<ListedFile> files);
  bool MustRead(const ListedFile& file) const;
  absl::Status Match(FileMatch& match, bool is_new) const;
  void NoteDeletes(const FileMatch& match, bool may_write);
  absl::StatusOr<std::shared_ptr<ReadPlan>> PlanWith(const Columns& more, int64_t snapshot) const;

  Staging& staging_;
  const int64_t table_id_;
  const Filter filter_;
  const RewriteOptions options_;
  const std::optional<int64_t> since_;

  int64_t snapshot_ = 0;  // At which the rest was found.
  FileOptions file_options_;
  std::map<int64_t, FileMatch> files_;  // All that are live, by id.
  std::vector<InlinedRowId> inlined_;
  std::set<int64_t> inlined_ids_;
  FileDeletes deletes_;
  bool needs_survey_ = false;
};

}  // namespace headrace::lake
