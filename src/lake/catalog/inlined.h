// The SQL tables that hold a table's inlined rows: one for each version of its columns.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lake/catalog/tables.h"

namespace headrace::lake {

// Each starts with row_id, begin_snapshot and end_snapshot.
inline constexpr int kInlinedBookkeeping = 3;

struct InlinedTable {
  // The columns that its rows were written for.
  absl::StatusOr<Columns> ReadColumns(Connection& db) const;

  int64_t table_id = 0;
  int64_t schema_version = 0;
  std::string sql_name;  // Quoted.
};

// Oldest first.
absl::StatusOr<std::vector<InlinedTable>> ListInlinedTables(Connection& db, int64_t table_id);

absl::StatusOr<int64_t> CountInlined(Connection& db, int64_t table_id, int64_t snapshot);

// Whether we inline rows of such a table.
bool CanInline(const Columns& columns, Dialect dialect);

enum class InlinedForm { kInteger, kText, kBlob };
InlinedForm InlinedFormOf(const Column& column);

// The statement that inserts one row of the table's present columns. Creates its SQL table if need be.
absl::StatusOr<std::string> PrepareInlinedInsert(Connection& db, NewSnapshot& snapshot, const Table& table);

// Call when `snapshot` has changed the columns. DuckDB inserts into the newest SQL table without looking.
absl::Status RenewInlinedTable(Connection& db, NewSnapshot& snapshot, const Table& table);

}  // namespace headrace::lake
