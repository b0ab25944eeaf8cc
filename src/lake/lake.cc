#include "headrace/lake.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/value_text.h"
#include "lake/catalog/files.h"
#include "lake/catalog/loads.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/scan.h"
#include "lake/schema/file_options.h"
#include "lake/store.h"
#include "lake/write/lake_sink.h"

namespace headrace {
namespace {

using lake::Connection;
using lake::TableName;

// A table and its files at one snapshot.
struct TableState {
  int64_t snapshot = 0;
  lake::Table table;
  std::vector<lake::ListedFile> files;
};

absl::StatusOr<TableState> ReadState(lake::Store& store, const std::string& table,
                                     std::optional<int64_t> snapshot, bool must_be_readable) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  TableState state;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state.snapshot, lake::ResolveSnapshot(db, snapshot));
    HEADRACE_ASSIGN_OR_RETURN(state.table, lake::GetTable(db, name, snapshot));
    HEADRACE_ASSIGN_OR_RETURN(state.files, lake::ListFiles(db, state.table, state.snapshot));
    if (!must_be_readable) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(const auto inlined, lake::ListInlinedTables(db, state.table.id));
    for (const lake::InlinedTable& part : inlined) {
      HEADRACE_ASSIGN_OR_RETURN(const lake::Columns columns, part.ReadColumns(db));
      HEADRACE_ASSIGN_OR_RETURN(
          const lake::InlinedRows rows,
          lake::ReadInlined(db, part, columns, state.snapshot, 0, INT64_MAX, INT64_MAX));
      const auto* ids = rows.batch->column_data().at(columns.size())->GetValues<int64_t>(1);
      for (int64_t start = 0, end = 1; end <= rows.batch->num_rows(); ++end) {
        if (end < rows.batch->num_rows() && ids[end] == ids[end - 1] + 1) continue;
        state.files.push_back({"", end - start, 0, ids[start], rows.batch->Slice(start, end - start)});
        start = end;
      }
    }
    std::ranges::sort(state.files, {}, &lake::ListedFile::first_row_id);
    return lake::CheckReadable(db, state.table, state.snapshot);
  }));
  return state;
}

}  // namespace

Lake::Lake(std::shared_ptr<lake::Store> store) : store_(std::move(store)) {}

absl::StatusOr<std::shared_ptr<Lake>> Lake::Open(const std::string& location, LakeOptions options) {
  HEADRACE_ASSIGN_OR_RETURN(
      auto store, CatchExceptions("the lake", [&] { return lake::Store::Open(location, options); }));
  return std::shared_ptr<Lake>(new Lake(std::move(store)));
}

std::shared_ptr<Sink> Lake::sink() const { return lake::MakeLakeSink(store_); }

absl::Status Lake::CreateTable(const std::string& table, const arrow::Schema& columns,
                               const TableOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  HEADRACE_ASSIGN_OR_RETURN(const lake::Columns stored, lake::ColumnsFor(columns, true));
  HEADRACE_ASSIGN_OR_RETURN(const TableOptions normal, lake::NormalizeOptions(options));
  return store_->catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(lake::NewSnapshot snapshot, lake::NewSnapshot::AfterNewest(db));
    HEADRACE_RETURN_IF_ERROR(lake::CreateTable(db, snapshot, name, stored, normal).status());
    return snapshot.Store(db).status();
  });
}

absl::Status Lake::DropTable(const std::string& table) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
  return store_->catalog.Write([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const lake::Table found, lake::GetTable(db, name));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<LoadState> prepared, lake::ListPrepared(db, found.id));
    if (!prepared.empty()) {
      return absl::FailedPreconditionError(
          absl::StrCat("table ", Quoted(name.ToString()), " has the prepared load ",
                       Quoted(prepared[0].receipt.label), "; commit or abort that first"));
    }
    HEADRACE_ASSIGN_OR_RETURN(lake::NewSnapshot snapshot, lake::NewSnapshot::AfterNewest(db));
    HEADRACE_RETURN_IF_ERROR(lake::DropTable(db, snapshot, found));
    HEADRACE_RETURN_IF_ERROR(lake::ForgetPositions(db, found.id));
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
  HEADRACE_ASSIGN_OR_RETURN(const TableState state, ReadState(*store_, table, std::nullopt, false));
  TableInfo info = {.name = state.table.name.ToString(),
                    .options = state.table.options,
                    .snapshot = state.snapshot,
                    .files = state.files.size()};
  for (const lake::Column& column : state.table.columns) {
    const auto type = lake::ArrowTypeOf(column);
    info.columns.push_back({column.name, type.ok() ? SqlTypeName(**type) : column.type, column.nullable});
  }
  for (const lake::ListedFile& file : state.files) info.file_bytes += file.bytes;
  return info;
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Lake::Scan(const std::string& table,
                                                                     const ScanOptions& options) const {
  HEADRACE_ASSIGN_OR_RETURN(TableState state, ReadState(*store_, table, options.snapshot, true));
  for (lake::ListedFile& file : state.files) {
    if (!file.path.starts_with('/')) file.path.insert(0, store_->data_path);
  }
  return lake::ScanFiles(state.table.columns, std::move(state.files));
}

absl::StatusOr<uint64_t> Lake::Count(const std::string& table, const ScanOptions& options) const {
  HEADRACE_ASSIGN_OR_RETURN(const TableState state, ReadState(*store_, table, options.snapshot, true));
  uint64_t rows = 0;
  for (const lake::ListedFile& file : state.files) rows += file.rows;
  return rows;
}

}  // namespace headrace
