// Which columns have a type that a load guessed from text; see kGuessedTypeKey. DuckDB refuses a column with
// any tag but a comment, so they are listed in a table of our own.
#pragma once

#include <cstdint>

#include "lake/catalog/tables.h"

namespace headrace::lake {

// Sets Column::type_is_guessed in the table's columns. ReadColumns leaves that out, since few callers need
// it.
absl::Status MarkGuessedColumns(Connection& db, Table& table);

absl::Status StoreGuessedColumn(Connection& db, int64_t table_id, int64_t column_id);

// Returns whether the column was listed.
absl::StatusOr<bool> ForgetGuessedColumn(Connection& db, int64_t table_id, int64_t column_id);
absl::Status ForgetGuessedColumns(Connection& db, int64_t table_id);

}  // namespace headrace::lake
