// The labels of a database. They are in the tables that `headrace serve --adbc duckdb` uses, so a label
// counts whichever of the two stored it. See "The sink's tables" in docs/databases.md.
#pragma once

#include <string>

#include "database.h"
#include "headrace/load.h"

namespace headrace::duck {

// Refuses tables of another format version.
void CreateLabelTables(Database& database);
bool IsLabelTable(const TableName& name);

// The calls below take part in the connection's transaction, if it has one.

// A user may drop a table and create another of its name, so a table's identity is recorded with its labels.
// This does that, if the table exists. If it has taken the place of another, and is empty, this also forgets
// that one's labels.
void RecordTable(Database& database, const TableName& name);

LoadState FindLabel(Database& database, const TableName& name, const std::string& label);
void StoreLabel(Database& database, const TableName& name, const LoadSpec& spec,
                const std::string& fingerprint, const Receipt& totals);
// Deletes what an earlier table of this name has left.
void ForgetLabels(Database& database, const TableName& name);
// Deletes those that are a week old, unless their loads had `keep_label`.
void ExpireLabels(Database& database);

}  // namespace headrace::duck
