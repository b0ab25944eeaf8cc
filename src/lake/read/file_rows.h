// The rows that a file, or the catalog, contributes to a snapshot.
#pragma once

#include <memory>
#include <optional>

#include "lake/catalog/files.h"
#include "lake/read/delete_history.h"
#include "lake/read/filter.h"
#include "lake/sort/gather.h"

namespace headrace::lake {

inline constexpr int64_t kNarrowBatchBytes = int64_t{1} << 20;  // For reading a few columns.

// What to read from each file of a scan or a rewrite. Its readers share it, and do not change it.
struct ReadPlan {
  // The columns may include RowIdColumn, SnapshotColumn, FileIdColumn and PositionColumn, which every row of
  // a file then gets.
  static absl::StatusOr<std::shared_ptr<ReadPlan>> Make(Columns columns, int64_t snapshot,
                                                        int64_t batch_bytes);

  Columns columns;
  std::shared_ptr<arrow::Schema> schema;  // Of every batch.
  int64_t snapshot = 0;
  int64_t batch_bytes = 0;
  std::optional<Filter> filter;        // On some of the columns.
  std::shared_ptr<ScanReport> report;  // If set, only one thread at a time may read.
  bool ignores_deletes = false;        // If set, deleted rows are read like live ones.
};

// Every `count`th row group of a file, from `first` on, so that several threads can share the file.
struct Stripe {
  int first = 0;
  int count = 1;
};

// Matches by field id, and leaves out the rows that are deleted, later than the snapshot, or filtered. The
// file must have been located, and is open from the first batch to the last.
BatchSource ReadFile(std::shared_ptr<const ReadPlan> plan, ListedFile file, Stripe stripe = {});

// The same for the rows at these positions, whichever snapshots have them.
BatchSource ReadPositions(std::shared_ptr<const ReadPlan> plan, ListedFile file, Positions positions,
                          Stripe stripe = {});

// The positions of the rows that ReadFile gives. The plan's last column is PositionColumn.
absl::StatusOr<Positions> FindPositions(std::shared_ptr<const ReadPlan> plan, ListedFile file);

// Those of the rows that the file has at `snapshot`, which lists it.
absl::StatusOr<Positions> LivePositions(const ListedFile& file, int64_t snapshot);

// As ReadFile, for `count` rows from `offset` of a batch from ReadInlined. The result shares no buffer with
// it.
absl::StatusOr<BatchPtr> FitInlined(const ReadPlan& plan, const BatchPtr& stored, int64_t offset,
                                    int64_t count);

// A column of `count` 64-bit integers: `first`, `first + step`, and so on.
absl::StatusOr<std::shared_ptr<arrow::ArrayData>> Sequence(int64_t first, int64_t step, int64_t count);

// The same buffers under a schema that differs only in the names and metadata of its fields.
BatchPtr Relabelled(std::shared_ptr<arrow::Schema> schema, int64_t rows,
                    const arrow::ArrayDataVector& columns);

}  // namespace headrace::lake
