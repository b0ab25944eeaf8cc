#include "headrace/lake.h"

#include <algorithm>
#include <set>
#include <thread>

#include <absl/strings/match.h>
#include <arrow/type.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"
#include "lake/catalog/format.h"
#include "lake/catalog/history.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/inventory.h"
#include "lake/catalog/loads.h"
#include "lake/ingest/table_shape.h"
#include "lake/lake_sink.h"
#include "lake/read/scan.h"
#include "lake/schema/file_options.h"
#include "lake/upkeep/erase.h"
#include "lake/upkeep/flush.h"
#include "lake/upkeep/repair.h"
#include "lake/upkeep/retype.h"
#include "lake/upkeep/upkeep.h"
#include "types/logical_type.h"

namespace headrace {

using lake::Connection;
using lake::TableName;

namespace {

// Commits the edit that `fill` makes of an existing table, once its committed loads have been published.
absl::Status EditTable(Lake& owner, lake::Store& store, const std::string& table,
                       const std::function<void(lake::TableEdit&)>& fill) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  // Ignore a failed publish, or it could block the change that repairs the table. A version that still waits
  // afterwards finds its columns by id.
  owner.Publish(table).IgnoreError();
  HEADRACE_RETURN_IF_ERROR(owner.BeginWriting());
  const lake::Planner plan = [&](Connection& db, const lake::NewSnapshot&) -> absl::StatusOr<lake::LakeEdit> {
    HEADRACE_ASSIGN_OR_RETURN(lake::Table found, lake::GetTable(db, name));
    lake::TableEdit edit(std::move(found));
    fill(edit);
    return lake::LakeEdit::Of(std::move(edit));
  };
  return lake::Apply(store, plan).status();
}

void DescribeLayout(const lake::TableState& state, TableInfo& info) {
  const lake::Table& table = state.table;
  const lake::Partitioning own = lake::WithoutTablets(table.partitioning, table.key);
  info.partitioned_by = lake::PartitioningAsSql(own, table.columns);
  std::set<std::vector<std::optional<std::string>>> partitions;
  for (const lake::ListedFile& file : state.files) {
    const auto& values = file.partition.values;
    if (!own.empty() && state.IsPartitioned(file))
      partitions.emplace(values.begin(), values.begin() + std::ssize(own));
  }
  info.partitions = partitions.size();
  if (!table.key) return;
  info.key = lake::KeyNames(table);
  info.buckets = table.key->buckets;
  if (!table.key->sequence) return;
  const int index = lake::IndexOfId(table.columns, *table.key->sequence);
  info.sequence = index < 0 ? "(dropped)" : table.columns[index].name;
}

}  // namespace

Lake::Lake(std::shared_ptr<lake::OpenLake> store) : store_(std::move(store)) {}

absl::StatusOr<std::shared_ptr<Lake>> Lake::Open(const std::string& location, LakeOptions options) {
  HEADRACE_ASSIGN_OR_RETURN(
      auto store, CatchExceptions("the lake", [&] { return lake::OpenLake::Open(location, options); }));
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
  HEADRACE_ASSIGN_OR_RETURN(lake::Table wanted, lake::TableWithLayout(name, std::move(stored), layout));
  HEADRACE_ASSIGN_OR_RETURN(wanted.options, lake::NormalizeOptions(options));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  lake::TableEdit edit(std::move(wanted));
  edit.creates = true;
  return lake::Apply(*store_, [&](Connection&, const lake::NewSnapshot&) { return lake::LakeEdit::Of(edit); })
      .status();
}

absl::Status Lake::AlterTable(const std::string& table, const TableChange& change,
                              const RewriteOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  if (change.retype_columns.empty()) {
    HEADRACE_RETURN_IF_ERROR(
        EditTable(*this, *store_, table, [&](lake::TableEdit& edit) { edit.change = change; }));
  } else {
    HEADRACE_RETURN_IF_ERROR(BeginWriting());
    HEADRACE_RETURN_IF_ERROR(Publish(table));
    HEADRACE_RETURN_IF_ERROR(lake::RetypeTable(*store_, name, change, options));
  }
  // The change has committed. If this fails, the next flush does it.
  if (change.partitioned_by) lake::FlushMisplacedRows({*store_, options}, name).IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> Lake::Delete(const std::string& table, const std::string& condition,
                                      const RewriteOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  HEADRACE_RETURN_IF_ERROR(Publish(table));
  return lake::DeleteRows(*store_, name, condition, options);
}

absl::StatusOr<int64_t> Lake::RestoreTable(const std::string& table, int64_t snapshot) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  return CatchExceptions("the lake", [&] { return lake::RestoreTable(*store_, name, snapshot); });
}

absl::Status Lake::DropTable(const std::string& table) {
  return EditTable(*this, *store_, table, [](lake::TableEdit& edit) { edit.drops = true; });
}

absl::StatusOr<std::vector<std::string>> Lake::TablesOfLabels(const std::string& schema,
                                                              const std::vector<std::string>& labels) const {
  const std::vector<std::string_view> wanted(labels.begin(), labels.end());
  std::vector<std::string> tables(labels.size());
  HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const bool has_own, lake::HasOwnTables(db));
    if (!has_own) return absl::OkStatus();
    db.FollowRoutine("find labels");
    HEADRACE_ASSIGN_OR_RETURN(const auto ids, lake::TablesThatMayHave(db, store_->labels, wanted));
    for (const int64_t id : ids) {
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> name, lake::FindTableName(db, id));
      if (!name || !absl::EqualsIgnoreCase(name->schema, schema)) continue;
      HEADRACE_ASSIGN_OR_RETURN(const auto found, lake::FindLabels(db, store_->labels, id, wanted));
      for (const auto& [place, state] : found) {
        // If several tables have the label, prefer one where the load is still prepared.
        if (tables[place].empty() || state.phase == LoadState::Phase::kPrepared)
          tables[place] = name->ToString();
      }
    }
    return absl::OkStatus();
  }));
  return tables;
}

absl::StatusOr<std::pair<std::string, std::string>> Lake::FindAttempt(uint64_t attempt) const {
  using Found = std::pair<std::string, std::string>;
  return store_->catalog.Get([&](Connection& db) -> absl::StatusOr<Found> {
    HEADRACE_ASSIGN_OR_RETURN(const auto load, lake::FindAttempt(db, attempt));
    if (!load) return Found();
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> name, lake::FindTableName(db, load->first));
    return name ? Found(name->ToString(), load->second) : Found();
  });
}

absl::StatusOr<std::shared_ptr<const void>> Lake::Claim(const std::string& name, const std::string& note) {
  HEADRACE_RETURN_IF_ERROR(BeginWriting());
  HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<lake::Lease> lease,
                            store_->leases.TryAcquire("claim " + name, note));
  if (lease == nullptr) return nullptr;
  // The store must outlive the lease, and a pair destroys its second member first.
  return std::make_shared<const std::pair<decltype(store_), decltype(lease)>>(store_, std::move(lease));
}

absl::StatusOr<std::string> Lake::FindClaim(const std::string& name) const {
  return store_->catalog.Get([&](Connection& db) -> absl::StatusOr<std::string> {
    HEADRACE_ASSIGN_OR_RETURN(const bool is_migrated, lake::IsMigrated(db));
    return is_migrated ? store_->leases.NoteOf(db, "claim " + name) : "";
  });
}

absl::StatusOr<std::vector<std::string>> Lake::ListTables() const {
  HEADRACE_ASSIGN_OR_RETURN(const auto tables, store_->catalog.Get(lake::ListLiveTables));
  std::vector<std::string> names;
  names.reserve(tables.size());
  for (const auto& [id, name] : tables) names.push_back(name.ToString());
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
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<TableStorage> storage,
                              lake::MeasureStorage(db, state.table.id));
    if (!storage.empty()) info.history_bytes = storage[0].history_bytes;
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
    info.columns.push_back({column.name, type.ok() ? SqlTypeName(**type) : column.type.DuckLakeName(),
                            column.nullable, column.default_value});
  }
  for (const lake::ListedFile& file : state.files) {
    const auto bytes = static_cast<uint64_t>(file.bytes);
    info.file_bytes += bytes;
    info.smallest_file_bytes = info.files++ == 0 ? bytes : std::min(info.smallest_file_bytes, bytes);
    info.largest_file_bytes = std::max(info.largest_file_bytes, bytes);
  }
  for (const lake::TableState& partition : state.Partitions()) partition.DescribeOverlap(info);
  DescribeLayout(state, info);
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
  for (const int64_t id : ids) status.Update(store_->publisher.Drain(id));
  return status;
}

PublishStats Lake::publish_stats() const { return store_->publisher.stats(); }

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
  // A publish fails while a file has two delete files, so merge those first. If that fails, CompactTable
  // reports why.
  lake::GatherDeletes({*store_, options}, name).IgnoreError();
  HEADRACE_ASSIGN_OR_RETURN(RewriteResult result, Flush(table, options));
  HEADRACE_RETURN_IF_ERROR(lake::CompactTable(*store_, name, lake::Effort::kThorough, options, result));
  if (options.purge) HEADRACE_RETURN_IF_ERROR(lake::MarkPurged(*store_, name));
  return result;
}

absl::StatusOr<std::vector<SnapshotInfo>> Lake::ListSnapshots(uint64_t limit) const {
  return store_->catalog.Get([&](Connection& db) { return lake::ListSnapshots(db, limit); });
}

absl::StatusOr<std::vector<HistoryEntry>> Lake::History(uint64_t limit, const std::string& table) const {
  std::optional<lake::TableName> name;
  if (!table.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(name, lake::TableName::Parse(table));
  }
  return store_->catalog.Get([&](Connection& db) { return lake::ReadHistory(db, limit, name); });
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
  const absl::Status status =
      CatchExceptions("starting the lake's upkeep", [&] { lake::RunSchedule(*store_, options, stop); });
  if (!status.ok() && options.on_error) options.on_error(status);
}

absl::Status Lake::RunWithUpkeep(const UpkeepOptions& options, const std::stop_token& stop,
                                 const std::function<absl::Status()>& job) {
  constexpr absl::Duration kShortJob = absl::Seconds(10);
  {
    const std::jthread upkeep = StartStoppableThread("hr-flush", [&](const std::stop_token& job_has_ended) {
      if (Sleep(kShortJob, job_has_ended)) RunUpkeep(options, job_has_ended);
    });
    HEADRACE_RETURN_IF_ERROR(job());
  }
  lake::FinishSchedule(*store_, options, stop);
  return absl::OkStatus();
}

std::string Lake::AttachStatement() const { return store_->attach_statement; }

}  // namespace headrace
