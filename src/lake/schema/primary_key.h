// A table's primary key, and the columns of a change to such a table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/schema/column.h"
#include "lake/sort/keys.h"

namespace headrace::lake {

inline constexpr size_t kMaxKeyColumns = 32;
inline constexpr size_t kMaxKeyBytes = 2048;  // As Keys encodes it. A database must be able to index it.
inline constexpr int kMaxBuckets = 256;

struct PrimaryKey {
  // Unset if the layout has none. Makes its columns NOT NULL.
  static absl::StatusOr<std::optional<PrimaryKey>> For(const TableLayout& layout, Columns& columns);

  // Whether this is a column of the key, or the sequence column.
  bool Uses(int64_t column_id) const;

  // The types of those columns, which must stay what `types` says.
  std::string TypesIn(const Columns& all) const;

  // For batches of `all`, which has those columns. The second is empty without a sequence column.
  std::vector<KeyPart> KeyParts(const Columns& all) const;
  std::vector<KeyPart> SequenceParts(const Columns& all) const;

  // Just the key's columns, and then the sequence column.
  Columns ColumnsIn(const Columns& all) const;

  std::vector<int64_t> columns;
  std::optional<int64_t> sequence;
  int buckets = 1;
  std::string types;
  int64_t partition_id = 0;
};

// True in the rows that delete their key.
Column DeleteFlagColumn();

// The table's columns and then that one. Only the key and the sequence are NOT NULL, since a delete needs no
// more.
Columns ChangeColumns(const PrimaryKey& key, Columns columns);

// Refuses a column with the name that loads use for their operation.
absl::Status CheckNoOperationColumn(const Columns& columns);

}  // namespace headrace::lake
