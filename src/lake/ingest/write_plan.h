// What a load decides at its start: its table, and how its rows become that table's files.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <arrow/array/array_binary.h>

#include "columnar/conversion.h"
#include "headrace/columnar.h"
#include "headrace/sink.h"
#include "lake/catalog/catalog.h"
#include "lake/catalog/tables.h"
#include "lake/parquet/file_schema.h"
#include "lake/read/filter.h"
#include "lake/schema/file_options.h"
#include "lake/schema/table_name.h"

namespace headrace::lake {

// Some consecutive rows of a load, as they were received.
struct Piece {
  // Keeps that many rows, and returns the rest.
  Piece SplitAfter(int64_t rows);

  std::shared_ptr<arrow::RecordBatch> batch;
  int64_t offset = 0;
  int64_t count = 0;
  uint64_t rows_before = 0;  // In the load.
  int64_t weight = 0;        // About what its values take in Parquet, before compression.
  Reservation reservation;   // The memory budget that `batch` takes.
  // The KeptSetColumn of just these rows. Set only if the load has the column that names what they keep.
  std::shared_ptr<arrow::BinaryArray> kept_sets;
};

// A table that a plan has been found to fit. That holds for as long as the lake keeps its schema version.
struct Binding {
  int64_t schema_version = 0;
  std::shared_ptr<const Table> table;
  std::string inlined_table;  // From FindInlinedTable.
};

// Thread-safe.
struct WritePlan {
  static absl::StatusOr<WritePlan> Make(Catalog& catalog, const LoadSpec& spec);

  bool IsForSameTable(const WritePlan& other) const;

  // Whether its rows may keep stored values.
  bool is_partial() const { return !kept_by_all.empty() || names_kept_columns; }
  // The columns of the rows that it writes.
  Columns StoredColumns() const { return key ? ChangeColumns(*key, columns, is_partial()) : columns; }
  // Refuses a table that has changed in any way since the plan was made, other than by being created or by
  // gaining columns and fields. `id` is unset if there is no table now.
  absl::Status CheckCanFollow(std::optional<int64_t> id, const Columns& now, bool has_key) const;

  // What holding the batch takes once it is decoded.
  size_t HeldBytes(const Batch& batch) const;

  // Whether the batches of that many loads are better off in a file.
  bool IsTooLargeToInline(const arrow::RecordBatchVector& batches, size_t loads) const;

  // Decodes and validates the batch. A piece weighs more than `max_weight` only if it is a single row.
  absl::StatusOr<std::vector<Piece>> Split(const Batch& batch, int64_t max_weight) const;

  TableName name;
  std::optional<int64_t> table_id;  // Unset if the load is to create the table.
  Columns found_columns;            // The table's, when the plan was made.
  int64_t last_column_id = 0;       // LastColumnId at that time. Set only if the load may add columns.
  bool adds_columns = false;
  Columns columns;   // With those that the load is to add.
  SortColumns sort;  // What its files are to be sorted by.
  Partitioning partitioning;
  Table new_table;                 // If the load is to create one.
  bool recreates = false;          // As LoadSpec::recreate. `table_id` is then unset.
  bool has_demands = false;        // As HasDemands.
  std::optional<Filter> replaced;  // LoadSpec::replace_where.

  // When the plan was made. They are set only for a load that replaces rows, or has partitions.
  int64_t snapshot = 0;
  int64_t next_row_id = 0;
  // With a key, the load's rows wait for their publish, and `schema` has the table's ChangeColumns. The
  // conversion gives the operation as one more column, and then the names of the columns that each row keeps.
  std::optional<PrimaryKey> key;
  std::shared_ptr<arrow::Schema> change_schema;  // A column that is NULL throughout has no type, and no size.
  std::string kept_by_all;                       // The kept set of the columns that the load lacks.
  bool names_kept_columns = false;
  // Its files become the table's if its keys rise, so `schema` has only the table's columns; see
  // sorted_load.h.
  bool may_skip_publish = false;
  // The plan's columns for its loads, with their defaults.
  std::shared_ptr<arrow::Schema> target;
  ChunkDecoder decoder;
  Conversion conversion;
  FileSchema schema;
  FileOptions options;
  size_t source_arrays = 0;  // The number of Arrow arrays in each chunk, with nested ones.
  uint64_t inline_rows = 0;  // The most rows that a load may have and still be inlined.
  // The table as the last commit found it. Use it only inside Catalog::Write, whose lock guards it.
  mutable std::optional<Binding> binding;
};

absl::Status TableChanged(const TableName& name, std::string_view how);

}  // namespace headrace::lake
