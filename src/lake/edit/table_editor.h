// Writes one TableEdit to the catalog, for Apply.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "lake/edit/lake_edit.h"
#include "lake/store.h"

namespace headrace::lake {

// Serves one run of a transaction. Call its methods in the order in which they are declared. Apply stores the
// snapshot after ApplyToSnapshot, once for all the tables of an edit.
class TableEditor {
 public:
  TableEditor(Connection& db, NewSnapshot& snapshot, const TableEdit& edit)
      : db_(db), snapshot_(snapshot), edit_(edit), table_(edit.table) {}

  absl::Status ApplyToSnapshot();
  // With its new columns, and its id and folder if it is new.
  const Table& table() const { return *table_; }

  // `newest` is the lake's snapshot after the edit.
  CommittedLabels Labels(int64_t newest) const;
  absl::StatusOr<AppliedTable> Finish(int64_t newest, int64_t label_row);
  absl::Status MoveStagedFiles(Store& store, const std::string& staging_id) const;

 private:
  bool ChangesKeyedRows() const;
  absl::Status ChangeSchema();
  absl::Status Drop(const Table& dropped);
  absl::Status RemoveRows();
  absl::Status RemoveCompactedFile(const ListedFile& file);
  absl::Status AddDeletes(int64_t data_file_id, const DeletesEdit& deletes);
  absl::Status AddRows();
  absl::Status AddRun(const AddedRun& run);
  // Returns the id of the run's first row.
  absl::StatusOr<int64_t> CountNewRows(const AddedRun& run);
  absl::Status Relist(const RelistedFile& file);
  absl::Status Restore(const TableEdit::Restore& restore);
  absl::Status Erase();
  absl::Status AddIndex(int64_t data_file_id, const DataFile& index);
  absl::Status ChangeKeyRecords();
  absl::Status ChangeLoadRecords(int64_t snapshot);

  Connection& db_;
  NewSnapshot& snapshot_;
  const TableEdit& edit_;
  std::shared_ptr<const Table> table_;
  AppliedTable applied_;
  bool can_inline_deletes_ = false;
};

}  // namespace headrace::lake
