// The SQL tables that hold a table's inlined rows: one for each version of its columns.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lake/catalog/data_file.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// The number of columns before the user's in each SQL table: row_id, begin_snapshot and end_snapshot.
inline constexpr int kInlinedBookkeeping = 3;

struct InlinedTable {
  // The columns that its rows were written for.
  absl::StatusOr<Columns> ReadColumns(Connection& db) const;

  // Whether it has a row that was added by the snapshot `added_by` and, with `live_at`, had not ended by that
  // one.
  absl::StatusOr<bool> HasRows(Connection& db, int64_t added_by, std::optional<int64_t> live_at) const;

  // Reads rows in the order of their *place*, which is SQLite's own row number, or on PostgreSQL the row id
  // plus one. Gives `visit` about `max_rows` rows after `after_place`, until it returns false. Each row has
  // its place as an extra last cell. With `live_at`, reads only the rows of that snapshot. With `row_ids`,
  // only those.
  absl::Status EachRow(Connection& db, const Columns& columns, std::optional<int64_t> live_at,
                       int64_t after_place, int64_t max_rows, std::span<const int64_t> row_ids,
                       absl::FunctionRef<bool(Cells)> visit) const;

  // For each row that was live at `snapshot` and has ended since, the snapshot that ended it. The key is the
  // row id and the snapshot that added the row, since a row that DuckDB has updated keeps its id.
  using Ends = std::map<std::pair<int64_t, int64_t>, int64_t>;
  absl::StatusOr<Ends> ReadEndsAfter(Connection& db, int64_t snapshot) const;

  int64_t table_id = 0;
  int64_t schema_version = 0;
  std::string sql_name;  // Quoted.
};

// Oldest first.
absl::StatusOr<std::vector<InlinedTable>> ListInlinedTables(Connection& db, int64_t table_id);

absl::StatusOr<int64_t> CountInlined(Connection& db, int64_t table_id, int64_t snapshot);

struct InlinedSize {
  struct Part {
    int64_t rows = 0;
    int64_t bytes = 0;  // About what they take in memory.
  };
  Part all;  // Of every snapshot.
  Part live;
};
absl::StatusOr<InlinedSize> MeasureInlined(Connection& db, int64_t table_id);

// Whether any inlined row of the table, ended or not, meets the SQL `condition`.
absl::StatusOr<bool> HasInlinedRowWhere(Connection& db, int64_t table_id, const std::string& condition,
                                        std::initializer_list<Value> parameters = {});

absl::StatusOr<bool> HasDeletedInlinedRows(Connection& db, int64_t table_id);

// Whether we inline rows of such a table.
bool CanInline(const Columns& columns, Dialect dialect);

enum class InlinedForm { kInteger, kText, kBlob };
InlinedForm InlinedFormOf(const Column& column);

// The name of the SQL table for rows of the table's present columns. Empty if there is none yet.
absl::StatusOr<std::string> FindInlinedTable(Connection& db, const Table& table);
// The same, but it creates one if need be.
absl::StatusOr<std::string> FindOrCreateInlinedTable(Connection& db, NewSnapshot& snapshot,
                                                     const Table& table);

// Rows in the form that the catalog stores.
struct InlinedCells {
  int64_t rows = 0;
  std::vector<Cell> cells;  // Row by row. Each row starts with room for the bookkeeping columns.
  std::vector<ColumnStats> stats;
};

// Returns the first of the row ids that they get.
absl::StatusOr<int64_t> InsertInlinedRows(Connection& db, NewSnapshot& snapshot, const Table& table,
                                          const std::string& sql_name, InlinedCells& rows);

// A live inlined row.
struct InlinedRowId {
  std::string sql_name;
  int64_t row_id = 0;
  // Unset only in a table with a primary key, whose rows are indexed by their ids. Rows that have it are
  // ended together, in one pass over their SQL table.
  std::optional<int64_t> begin_snapshot;
};
absl::Status EndInlinedRows(Connection& db, std::span<const InlinedRowId> rows, int64_t snapshot);

// The oldest rows of one SQL table, which a flush has written to files.
struct FlushedRows {
  InlinedTable source;
  Columns columns;
  int64_t read_at = 0;  // The snapshot at which the rows were read.
  int64_t last_place = 0;
  // True: the rows leave the catalog. False: only the live ones were flushed, and they are ended.
  bool restates = true;
  int64_t expected = 0;  // How many rows RetireFlushedRows should find.
};

// Removes or ends the flushed rows. Returns a conflict if they have changed since they were read.
// `may_have_ended` accepts rows that have been deleted since, for a flush that carries those deletes over.
absl::Status RetireFlushedRows(Connection& db, const FlushedRows& rows, int64_t snapshot,
                               bool may_have_ended);

// Starts a new SQL table for inlined rows, if the table has any. Call it when `snapshot` has changed the
// columns, because DuckDB inserts into the newest SQL table without checking its columns.
absl::Status RenewInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table);

}  // namespace headrace::lake
