// The layout of a new table, and what a load says of the layout of its own.
#pragma once

#include "headrace/lake.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

// The table for TableEdit::creates.
absl::StatusOr<Table> TableWithLayout(const TableName& name, Columns columns, const TableLayout& layout);

absl::StatusOr<TableLayout> LayoutOf(const TableShape& shape);

// For a table with `columns` that takes the place of `old`. Gives `layout` the old buckets and, unless it has
// its own, the old order and partitions if they fit those columns.
void KeepLayout(const Table& old, const Columns& columns, TableLayout& layout);

// Refuses a table that differs from what `shape` says.
absl::Status CheckShape(const Table& table, const TableShape& shape);

// As TableInfo::key.
std::vector<std::string> KeyNames(const Table& table);

}  // namespace headrace::lake
