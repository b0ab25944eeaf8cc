#include "headrace/lake.h"

#include <algorithm>

#include <arrow/type.h>

#include "base/status.h"
#include "columnar/value_text.h"
#include "lake/catalog/alter.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/loads.h"
#include "lake/compact/compact.h"
#include "lake/compact/flush.h"
#include "lake/compact/repair.h"
#include "lake/keys/publisher.h"
#include "lake/read/scan.h"
#include "lake/schema/file_options.h"
#include "lake/upkeep/check.h"
#include "lake/upkeep/expire.h"
#include "lake/upkeep/reindex.h"
#include "lake/upkeep/schedule.h"
#include "lake/write/lake_sink.h"

namespace headrace {

using lake::Connection;
using lake::TableName;

Lake::Lake(std::shared_ptr<lake::Store> store) : store_(std::move(store)) {}

absl::StatusOr<std::shared_ptr<Lake>> Lake::Open(const std::string& location, LakeOptions options) {
  HEADRACE_ASSIGN_OR_RETURN(
      auto store, CatchExceptions("the lake", [&] { return lake::Store::Open(location, options); }));
  return std::shared_ptr<Lake>(new Lake(std::move(store)));
}

std::shared_ptr<Sink> Lake::sink() const { return lake::MakeLakeSink(store_); }

absl::Status Lake::BeginWriting() { return lake::BeginWriting(*store_); }

absl::Status Lake::Adopt() {
  return CatchExceptions("the lake", [&] { return store_->ownership.Adopt(); });
}

absl::Status Lake::CreateTable(const std::string& table, const arrow::Schema& columns,
                               const TableOptions& options, const TableLayout& layout) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_ASSIGN_OR_RETURN(lake::Columns stored, lake::ColumnsFor(columns, true));
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<lake::PrimaryKey> key, lake::PrimaryKey::For(layout, stored));
  SortOrder order = layout.sorted_by;
  for (size_t i = 0; layout.sorted_by.empty() && i < layout.key.size(); ++i) order.push_back({layout.key[i]});
  HEADRACE_ASSIGN_OR_RETURN(const TableOptions normal, lake::NormalizeOptions(options));
  HEADRACE_ASSIGN_OR_RETURN(const lake::SortExpressions sort, lake::ExpressionsFor(order, stored));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return store_->catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(lake::NewSnapshot snapshot, lake::NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table created,
                              lake::CreateTable(db, snapshot, name, stored, normal));
    HEADRACE_RETURN_IF_ERROR(lake::StoreSortOrder(db, snapshot, created.id, sort));
    if (key) HEADRACE_RETURN_IF_ERROR(lake::StorePrimaryKey(db, snapshot, created.id, *key));
    return snapshot.Store(db).status();
  });
}

absl::Status Lake::AlterTable(const std::string& table, const TableChange& change) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  // A version that still waits afterwards finds its columns by id, so a failure here need not stop a repair.
  Publish(table).IgnoreError();
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return store_->catalog.Write([&](Connection& db) -> absl::Status {
    // First, so that whatever another program commits from here on is a conflict.
    HEADRACE_ASSIGN_OR_RETURN(lake::NewSnapshot snapshot, lake::NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table found, lake::GetTable(db, name));
    HEADRACE_RETURN_IF_ERROR(lake::AlterTable(db, snapshot, found, change));
    return snapshot.Store(db).status();
  });
}

absl::Status Lake::DropTable(const std::string& table) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  Publish(table).IgnoreError();  // For the snapshots before the drop.
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return store_->catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(lake::NewSnapshot snapshot, lake::NewSnapshot::AfterNewest(db));
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table found, lake::GetTable(db, name));
    HEADRACE_RETURN_IF_ERROR(lake::CheckNothingPrepared(db, found));
    HEADRACE_RETURN_IF_ERROR(lake::DropTable(db, snapshot, found));
    HEADRACE_RETURN_IF_ERROR(lake::ForgetPositions(db, found.id));
    if (found.key) HEADRACE_RETURN_IF_ERROR(lake::ForgetPrimaryKey(db, found.id));
    return snapshot.Store(db).status();
  });
}

absl::StatusOr<std::vector<std::string>> Lake::ListTables() const {
  std::vector<std::string> names;
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, lake::ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<TableName> tables, lake::ListTables(db, snapshot));
    for (const TableName& name : tables) names.push_back(name.ToString());
    return absl::OkStatus();
  }));
  std::ranges::sort(names);
  return names;
}

absl::StatusOr<TableInfo> Lake::DescribeTable(const std::string& table) const {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  lake::TableState state;
  TableInfo info;
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state, lake::TableState::Read(db, name, std::nullopt));
    HEADRACE_ASSIGN_OR_RETURN(info.inlined_rows, lake::CountInlined(db, state.table.id, state.snapshot));
    if (!state.table.key) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const lake::KeyProgress progress, lake::ReadKeyProgress(db, state.table.id));
    info.waiting_versions = progress.waiting();
    return absl::OkStatus();
  }));
  info.name = state.table.name.ToString();
  info.options = state.table.options;
  info.sorted_by = lake::SortAsSql(state.table.sort);
  info.snapshot = state.snapshot;
  for (const lake::Column& column : state.table.columns) {
    const auto type = lake::ArrowTypeOf(column);
    info.columns.push_back({column.name, type.ok() ? SqlTypeName(**type) : column.type, column.nullable});
  }
  for (const lake::ListedFile& file : state.files) {
    const auto bytes = static_cast<uint64_t>(file.bytes);
    info.file_bytes += bytes;
    info.smallest_file_bytes = info.files++ == 0 ? bytes : std::min(info.smallest_file_bytes, bytes);
    info.largest_file_bytes = std::max(info.largest_file_bytes, bytes);
  }
  for (const lake::TableState& tablet : state.Tablets()) tablet.DescribeOverlap(info);
  if (const std::optional<lake::PrimaryKey>& key = state.table.key) {
    const auto name_of = [&](int64_t id) {
      const int index = lake::IndexOfId(state.table.columns, id);
      return index < 0 ? "(dropped)" : state.table.columns[index].name;
    };
    for (const int64_t id : key->columns) info.key.push_back(name_of(id));
    info.buckets = key->buckets;
    if (key->sequence) info.sequence = name_of(*key->sequence);
  }
  return info;
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Lake::Scan(const std::string& table,
                                                                     const ScanOptions& options) const {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  return CatchExceptions("the lake", [&] { return lake::ScanTable(*store_, name, options); });
}

absl::StatusOr<uint64_t> Lake::Count(const std::string& table, const ScanOptions& options) const {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  return CatchExceptions("the lake", [&] { return lake::CountRows(*store_, name, options); });
}

absl::Status Lake::Publish(const std::string& table) {
  std::vector<int64_t> ids;
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(ids, lake::TablesWaitingSince(db, absl::InfiniteFuture()));
    if (table.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table found, lake::GetTable(db, name));
    std::erase_if(ids, [&](int64_t id) { return id != found.id; });
    return absl::OkStatus();
  }));
  if (!ids.empty()) HEADRACE_RETURN_IF_ERROR(BeginWriting());
  absl::Status status;
  for (const int64_t id : ids) status.Update(store_->publisher->Drain(id));
  return status;
}

PublishStats Lake::publish_stats() const { return store_->publisher->stats(); }

absl::StatusOr<RewriteResult> Lake::Flush(const std::string& table, const RewriteOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  HEADRACE_RETURN_IF_ERROR(Publish(table));
  RewriteResult result;
  HEADRACE_RETURN_IF_ERROR(lake::FlushTable(*store_, name, options, result));
  return result;
}

absl::StatusOr<RewriteResult> Lake::Compact(const std::string& table, const RewriteOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, lake::ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table found, lake::GetTable(db, name));
    return lake::CheckCompactable(db, found, snapshot);
  }));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  // A publish fails while a file has two delete files. If this fails too, CompactTable says why.
  lake::GatherDeletes({*store_, options}, name).IgnoreError();
  HEADRACE_ASSIGN_OR_RETURN(RewriteResult result, Flush(table, options));
  HEADRACE_RETURN_IF_ERROR(lake::CompactTable(*store_, name, lake::Effort::kThorough, options, result));
  return result;
}

absl::StatusOr<std::vector<SnapshotInfo>> Lake::ListSnapshots(uint64_t limit) const {
  std::vector<SnapshotInfo> snapshots;
  const lake::Cell most[] = {lake::Cell::Integer(static_cast<int64_t>(std::min<uint64_t>(limit, INT64_MAX)))};
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) {
    return db.Each(
        "SELECT snapshot_id, snapshot_time, changes_made FROM ducklake_snapshot "
        "LEFT JOIN ducklake_snapshot_changes USING (snapshot_id) ORDER BY 1 DESC LIMIT ?",
        most, [&](lake::Cells row) {
          snapshots.push_back(
              {row[0].integer, lake::ParseCatalogTime(row[1].bytes), std::string(row[2].bytes)});
          return true;
        });
  }));
  std::ranges::reverse(snapshots);
  return snapshots;
}

absl::StatusOr<ExpireResult> Lake::Expire(const ExpireOptions& options) {
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return CatchExceptions("the lake", [&] { return lake::ExpireLake(*store_, options, {}); });
}

absl::StatusOr<std::vector<std::string>> Lake::Check(const CheckOptions& options) const {
  return CatchExceptions("the lake", [&] { return lake::CheckLakeFiles(*store_, options); });
}

absl::StatusOr<ReindexResult> Lake::Reindex(const std::string& table, const ReindexOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return CatchExceptions("the lake", [&] { return lake::ReindexTable(*store_, name, options); });
}

void Lake::RunUpkeep(const UpkeepOptions& options, std::stop_token stop) {
  const absl::Status status = CatchExceptions("starting the lake's upkeep", [&] {
    lake::RunSchedule(*store_, options, stop);
    return absl::OkStatus();
  });
  if (!status.ok() && options.on_error) options.on_error(status);
}

std::string Lake::AttachStatement() const { return store_->attach_statement; }

}  // namespace headrace
