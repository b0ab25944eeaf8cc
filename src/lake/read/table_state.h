// A table's files at one snapshot, and how their key ranges lie to each other.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lake/catalog/files.h"
#include "lake/store.h"

namespace headrace::lake {

struct TableState {
  // An unset snapshot means the newest. The files of a sorted table have the stats of its first sort column.
  static absl::StatusOr<TableState> Read(Connection& db, const TableName& name,
                                         std::optional<int64_t> snapshot);

  // Makes the files readable.
  void Locate(const Store& store);

  // The same with only the files of one partition, for each that has any. A table without partitioning is
  // one, and so are the files of each tablet that are not IsPartitioned. In a table with a primary key, files
  // that were written for different columns come apart too, since they cannot be merged.
  std::vector<TableState> Partitions() const;

  // Whether the file is of one partition of those that the table has now.
  bool IsPartitioned(const ListedFile& file) const {
    return table.partitioning.empty() || file.partition.IsOf(table.partitioning);
  }

  // The last snapshot that changed the table's columns before the file's first row was added.
  int64_t ColumnsSnapshotOf(const ListedFile& file) const;

  // Whether the file is known to be in the table's order: that of its sort, or else of its row ids.
  bool IsInOrder(const ListedFile& file) const;
  // Equal for files whose rows follow each other in that order.
  int64_t RunOf(const ListedFile& file) const { return IsInOrder(file) ? file.layout->run_id : -1 - file.id; }

  // Places in `files`, in groups of those whose ranges overlap, directly or through others. The groups come
  // in the table's order. A range is that of the first sort column, or else of the row ids in each file's
  // layout.
  std::vector<std::vector<size_t>> OverlappingGroups() const;

  // Adds to the figures on order and overlap.
  void DescribeOverlap(TableInfo& info) const;

  int64_t snapshot = 0;
  Table table;
  SortColumns sort;  // Empty also if it cannot be evaluated.
  std::string sort_signature;
  std::vector<int64_t> column_changes;  // As from ListColumnChanges.
  std::vector<ListedFile> files;
};

}  // namespace headrace::lake
