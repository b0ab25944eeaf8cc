#include "sources/replication/agreement.h"

#include <algorithm>
#include <set>

namespace headrace::replication {
namespace {

// A row from before a column was added lacks that column, and has NULL there.
bool IsPrefixOfColumns(const Relation& relation, const SourceTable& table) {
  const auto is_same = [](const Relation::Column& sent, const SourceColumn& known) {
    return sent.name == known.name && sent.type == known.type_oid && sent.modifier == known.modifier;
  };
  return std::ranges::mismatch(relation.columns, table.columns, is_same).in1 == relation.columns.end();
}

// Whether the changes that follow `relation` name their rows by the table's key. That may be of a partition,
// whose columns are in an order of their own.
bool IdentifiesByKey(const Relation& relation, const SourceTable& table) {
  if (table.key.empty() || relation.logs_whole_rows) return true;
  std::set<std::string_view> identity;
  for (const Relation::Column& column : relation.columns) {
    if (column.is_in_identity) identity.insert(column.name);
  }
  std::set<std::string_view> key;
  for (const int column : table.key) key.insert(table.columns[column].name);
  return identity == key;
}

}  // namespace

bool DescribesTable(const Relation& relation, const SourceTable& table) {
  return IsPrefixOfColumns(relation, table) && IdentifiesByKey(relation, table);
}

std::string_view ObstacleOfPartition(const Relation& partition, uint32_t transaction,
                                     const SourceTable& table) {
  constexpr uint32_t kMostIdsInATransaction = 1 << 20;
  const auto creator = table.partition_creators.find(partition.oid);
  if (creator == table.partition_creators.end()) return "a partition has come and gone";
  // The transaction that creates a partition can also truncate it, and neither the stream nor the catalog
  // shows that. The creator's id is this transaction's or, within a savepoint, a somewhat later one. Ids wrap
  // around, so compare their distance.
  const bool may_have_created_it = creator->second - transaction < kMostIdsInATransaction;
  if (may_have_created_it) return "a partition was filled as it was created";
  return IdentifiesByKey(partition, table) ? "" : "a partition had another key for a while";
}

bool HasUnknownLabel(const std::vector<Cell>& row, const SourceTable& table) {
  for (size_t i = 0; i < row.size(); ++i) {
    const auto& labels = table.columns[i].labels;
    if (!labels.empty() && row[i].kind == Cell::Kind::kText && !labels.contains(row[i].text)) return true;
  }
  return false;
}

}  // namespace headrace::replication
