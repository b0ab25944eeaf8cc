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
  // The layout's key, or unset if it has none. Makes the key's columns and the sequence column NOT NULL.
  static absl::StatusOr<std::optional<PrimaryKey>> For(const TableLayout& layout, Columns& columns);

  // Whether this is a column of the key, or the sequence column.
  bool Uses(int64_t column_id) const;

  // The ids and types of the key's columns and the sequence column, as one text. If that differs from
  // `types`, another program has changed them, and stored keys no longer compare with new ones.
  std::string TypesIn(const Columns& all) const;

  // How to encode the key, or the sequence value, of a batch whose columns are `all`. SequenceParts is empty
  // without a sequence column.
  std::vector<KeyPart> KeyParts(const Columns& all) const;
  std::vector<KeyPart> SequenceParts(const Columns& all) const;

  // Just the key's columns, and then the sequence column.
  Columns ColumnsIn(const Columns& all) const;

  std::vector<int64_t> columns;
  std::optional<int64_t> sequence;
  int buckets = 1;
  std::string types;  // TypesIn, when the table was created.
};

// True in the rows that delete their key.
Column DeleteFlagColumn();

// The columns whose stored values a row keeps, as a set with one bit for each column id. The row itself holds
// their defaults, which stand if its key is new. A whole row has NULL or no bytes here.
Column KeptSetColumn();
void AddToKeptSet(int64_t column_id, std::string& set);
inline bool KeptSetHas(std::string_view set, int64_t column_id) {
  return column_id / 8 < std::ssize(set) && (set[column_id / 8] >> column_id % 8 & 1) != 0;
}

// The columns of a change: the table's, and then the delete flag. Only the key and the sequence column are
// NOT NULL, because a delete has no other values. Changes that may be `partial` then have the KeptSetColumn.
Columns ChangeColumns(const PrimaryKey& key, Columns columns, bool partial = false);

// Refuses a column with the name that loads use for their operation.
absl::Status CheckNoOperationColumn(const Columns& columns);

}  // namespace headrace::lake
