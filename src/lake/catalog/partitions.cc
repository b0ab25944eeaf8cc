#include "lake/catalog/partitions.h"

#include <absl/strings/ascii.h>

#include "base/status.h"

namespace headrace::lake {
namespace {

PartitionField PartitionFieldOf(const Row& row) {
  return {row[0].integer(), absl::AsciiStrToLower(row[1].text())};
}

}  // namespace

absl::Status ReadPartitioning(Connection& db, int64_t snapshot, Table& table) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows,
      db.Query("SELECT column_id, transform, partition_id FROM ducklake_partition_info i JOIN "
               "ducklake_partition_column USING (partition_id) WHERE " HEADRACE_LIVE " AND i.table_id = ?2 "
               "ORDER BY partition_key_index",
               {snapshot, table.id}));
  for (const Row& row : rows) {
    table.partitioning.push_back(PartitionFieldOf(row));
    table.partition_id = row[2].integer();
  }
  NameFields(table.partitioning, table.columns);
  return absl::OkStatus();
}

absl::Status StorePartitioning(Connection& db, NewSnapshot& snapshot, Table& table) {
  HEADRACE_RETURN_IF_ERROR(NoteSchemaVersion(db, snapshot, table.id).status());
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "UPDATE ducklake_partition_info SET end_snapshot = ? WHERE table_id = ? AND end_snapshot IS NULL",
      {snapshot.id(), table.id}));
  if (table.partitioning.empty()) return absl::OkStatus();
  table.partition_id = snapshot.TakeCatalogId();
  for (size_t i = 0; i < table.partitioning.size(); ++i) {
    const PartitionField& field = table.partitioning[i];
    HEADRACE_RETURN_IF_ERROR(db.Run("INSERT INTO ducklake_partition_column VALUES (?, ?, ?, ?, ?)",
                                    {table.partition_id, table.id, i, field.column_id, field.transform}));
  }
  return db.Run("INSERT INTO ducklake_partition_info VALUES (?, ?, ?, NULL)",
                {table.partition_id, table.id, snapshot.id()});
}

PartitionReader::PartitionReader(Connection& db, const Table& table)
    : db_(db),
      by_id_{{table.partition_id, std::make_shared<const Partitioning>(table.partitioning)}},
      current_(by_id_.begin()->second) {}

absl::StatusOr<Partition> PartitionReader::Of(int64_t partition_id,
                                              std::vector<std::optional<std::string>> values) {
  std::shared_ptr<const Partitioning>& fields = by_id_[partition_id];
  if (!fields) {
    HEADRACE_ASSIGN_OR_RETURN(const Partitioning stored,
                              db_.List("SELECT column_id, transform FROM ducklake_partition_column "
                                       "WHERE partition_id = ? ORDER BY partition_key_index",
                                       {partition_id}, PartitionFieldOf));
    // Only the table's own fields have names.
    fields = stored == *current_ ? current_ : std::make_shared<const Partitioning>(stored);
  }
  return !values.empty() && fields->size() == values.size() ? Partition{fields, std::move(values)}
                                                            : Partition();
}

}  // namespace headrace::lake
