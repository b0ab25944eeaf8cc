// How a table's rows differ between two snapshots.
//
// The catalog tells which rows of which files have gone or come. Those are sorted by their key, or without
// one by their row id, so that a row which has only moved, as in a compaction, meets itself and cancels out.
#pragma once

#include "lake/read/file_rows.h"
#include "lake/sort/sorter.h"
#include "lake/store.h"

namespace headrace::lake {

// "delete", "insert" or "update".
Column OperationColumn();

struct TableChanges {
  // As ScanOptions::changes_since describes them. Its `where` selects the rows of both snapshots.
  static absl::StatusOr<TableChanges> Read(Store& store, const TableName& name, const ScanOptions& options,
                                           const SortLimits& limits);

  Table table;
  BatchSource rows;  // They start with the table's columns, and end with OperationColumn.
};

}  // namespace headrace::lake
