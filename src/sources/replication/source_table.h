// A table of the source, as its catalog describes it.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "sources/replication/lsn.h"
#include "types/logical_type.h"

namespace headrace::replication {

// A column's type in the lake, and how a copy reads it.
struct ColumnType {
  enum class Copy {
    kBinary,  // In PostgreSQL's binary form.
    kCast,    // As text, through a cast.
    kOutput,  // As text, through the type's own output function. A cast may spell it differently.
  };
  static ColumnType AsText();

  TypePtr type;
  Copy copy = Copy::kOutput;
};

struct SourceColumn {
  int number = 0;  // PostgreSQL's attnum, which no other column of the table ever has.
  std::string name;
  Oid type_oid = 0;
  int32_t modifier = -1;
  ColumnType type;
  std::set<std::string, std::less<>> labels;  // If it is an enum.
};

// Something that is true of a table, and that its stored rows depend on: a column, a label of an enum or a
// partition. The stream tells nothing when one changes, so a table is copied again unless it keeps all its
// facts and gains only harmless ones.
struct Fact {
  std::string text;
  bool is_harmless_if_new = true;
};

struct SourceTable {
  std::string SqlName() const { return SqlIdentifier(schema) + "." + SqlIdentifier(name); }

  Oid oid = 0;
  std::string schema;
  std::string name;
  std::string lake_name;
  bool is_partitioned = false;

  std::vector<SourceColumn> columns;  // Those that the source sends.
  std::vector<std::string> unsent_generated_columns;
  std::vector<int> key;       // Places in `columns`. Empty if no key comes with every update and delete.
  bool has_identity = false;  // Whether the source can send its updates and deletes.
  Oid key_constraint = 0;     // Its primary key's. While that was dropped, keys may have repeated.
  std::string row_filter;     // SQL from the user's publication, or empty.

  bool is_chosen = true;    // False for one that is only still in our publication.
  std::string publication;  // The one that has it, or empty.
  std::string membership;   // Differs after it has left its publication, even if it has come back.
  bool may_read = false;
  bool has_row_security = false;  // For this user.

  // Each list is in the order of PostgreSQL's ids, so that new facts come last.
  std::vector<Fact> column_facts;
  std::vector<Fact> type_facts;
  std::vector<Fact> partition_facts;
  // ALTER TABLE can rewrite values and leave the same columns. Then both of these change. VACUUM FULL and
  // TRUNCATE change only the first, and SET NOT NULL only the second.
  std::string storage;
  std::string column_versions;

  std::vector<Oid> stored_in;                  // The table itself, or its partitions.
  std::map<Oid, uint32_t> partition_creators;  // The id of the transaction that created each partition.
};

}  // namespace headrace::replication
