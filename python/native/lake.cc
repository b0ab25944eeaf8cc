// The lake: its tables, scans and upkeep.
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "bindings.h"
#include "lake/schema/parse_columns.h"

namespace headrace::python {
namespace {

std::string TableOf(const nb::dict& given) { return As<std::string>("table", given["table"]); }

LakeHandle OpenLake(const nb::dict& given) {
  const auto location = Get<std::string>(given, "location");
  LakeOptions options;
  Read(given, "create_if_missing", options.create_if_missing);
  Read(given, "data_path", options.data_path);
  Read(given, "s3_endpoint", options.s3_endpoint);
  Read(given, "commit_message", options.commit_message);
  Read(given, "label_retention", options.label_retention);
  if (options.label_retention <= absl::ZeroDuration())
    throw Failure(RefusedError("label_retention must be positive"));
  return {Own(Run([&] { return Lake::Open(location, options); }))};
}

std::optional<SortOrder> SortOrderOf(const nb::dict& given) {
  const auto keys = Get<std::optional<std::string>>(given, "sorted_by");
  if (!keys) return std::nullopt;
  return keys->empty() ? SortOrder() : Unwrap(ParseSortOrder(*keys));
}

arrow::FieldVector FieldsOf(const nb::dict& given, const char* name) {
  const nb::object columns = given[name];
  return columns.is_none() ? arrow::FieldVector() : SchemaFrom(columns)->fields();
}

void CreateTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const auto columns = SchemaFrom(given["columns"]);
  const auto options = Get<TableOptions>(given, "options");
  TableLayout layout{.sorted_by = SortOrderOf(given).value_or(SortOrder())};
  Read(given, "key", layout.key);
  Read(given, "buckets", layout.buckets);
  Read(given, "sequence", layout.sequence);
  Read(given, "partitioned_by", layout.partitioned_by);
  Run([&] { return self.lake->CreateTable(table, *columns, options, layout); });
}

void AlterTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  TableChange change{.retype_columns = FieldsOf(given, "retype_columns"),
                     .widen_columns = FieldsOf(given, "widen_columns"),
                     .add_columns = FieldsOf(given, "add_columns"),
                     .sorted_by = SortOrderOf(given)};
  Read(given, "drop_columns", change.drop_columns);
  Read(given, "options", change.options);
  Read(given, "partitioned_by", change.partitioned_by);
  Read(given, "new_name", change.new_name);
  const auto new_names = Get<std::vector<std::string>>(given, "new_names");
  for (const std::string& name : Get<std::vector<std::string>>(given, "old_names")) {
    change.rename_columns.emplace_back(name, new_names.at(change.rename_columns.size()));
  }
  RewriteOptions options;
  Read(given, "memory", options.memory_bytes);
  Interruptible([&](const Interruption& interruption) {
    options.stop = interruption.stop;
    return self.lake->AlterTable(table, change, options);
  });
}

nb::object DescribeTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const TableInfo info = Run([&] { return self.lake->DescribeTable(table); });
  nb::list columns;
  for (const ColumnInfo& column : info.columns)
    columns.append(Tuple(column.name, column.type, column.nullable, column.default_value));
  return nb::make_tuple(
      ToPython(info.name), columns,
      Tuple(info.options, info.sorted_by, info.key, info.buckets, info.sequence, info.snapshot,
            info.inlined_rows, info.files, info.file_bytes, info.history_bytes, info.waiting_versions,
            info.partitioned_by, info.partitions));
}

ScanOptions ScanOptionsOf(const nb::dict& given) {
  ScanOptions options;
  Read(given, "snapshot", options.snapshot);
  Read(given, "columns", options.columns);
  Read(given, "limit", options.limit);
  const auto where = Get<std::optional<std::string>>(given, "where");
  if (where) options.where = {.condition = *where};
  Read(given, "changes_since", options.changes_since);
  return options;
}

Batches ScanTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const ScanOptions options = ScanOptionsOf(given);
  return Batches(Run([&] { return self.lake->Scan(table, options); }));
}

uint64_t CountRows(const LakeHandle& self, const nb::dict& given) {
  return Abandonable([lake = self.lake, table = TableOf(given), options = ScanOptionsOf(given)] {
    return lake->Count(table, options);
  });
}

uint64_t DeleteRows(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const auto condition = As<std::string>("where", given["where"]);
  return Interruptible([&](const Interruption& interruption) {
    return self.lake->Delete(table, condition, {.stop = interruption.stop});
  });
}

int64_t RestoreTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const auto snapshot = As<int64_t>("snapshot", given["snapshot"]);
  return Run([&] { return self.lake->RestoreTable(table, snapshot); });
}

nb::object RewriteTable(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  const bool compact = Get<bool>(given, "compact");
  RewriteOptions options;
  Read(given, "memory", options.memory_bytes);
  Read(given, "threads", options.threads);
  Read(given, "purge", options.purge);
  const RewriteResult result = Interruptible([&](const Interruption& interruption) {
    options.stop = interruption.stop;
    return compact ? self.lake->Compact(table, options) : self.lake->Flush(table, options);
  });
  return Tuple(result.rows_flushed, result.files_replaced, result.files_written, result.bytes_written);
}

nb::object ListSnapshots(const LakeHandle& self, const nb::dict& given) {
  const auto limit = As<uint32_t>("limit", given["limit"]);
  nb::list snapshots;
  for (const SnapshotInfo& snapshot : Run([&] { return self.lake->ListSnapshots(limit); })) {
    snapshots.append(Tuple(snapshot.id, snapshot.time, snapshot.changes));
  }
  return snapshots;
}

nb::object ListHistory(const LakeHandle& self, const nb::dict& given) {
  const auto limit = As<uint64_t>("limit", given["limit"]);
  const auto table = Get<std::string>(given, "table");
  nb::list entries;
  for (const HistoryEntry& entry : Run([&] { return self.lake->History(limit, table); })) {
    entries.append(Tuple(entry.snapshot, entry.time, entry.table, entry.action, entry.loads, entry.rows,
                         entry.label, entry.source, entry.user, entry.message));
  }
  return entries;
}

nb::object ExpireSnapshots(const LakeHandle& self, const nb::dict& given) {
  ExpireOptions options;
  Read(given, "retain", options.retain);
  Read(given, "keep_files", options.keep_files);
  options.retain_is_chosen = !given["retain"].is_none();
  options.keep_files_is_chosen = !given["keep_files"].is_none();
  const ExpireResult result = Run([&] { return self.lake->Expire(options); });
  return Tuple(result.snapshots, result.files_deleted, result.files_waiting, result.held_back);
}

nb::object ReindexKeys(const LakeHandle& self, const nb::dict& given) {
  const std::string table = TableOf(given);
  ReindexOptions options;
  Read(given, "keep_newest", options.keep_newest);
  Read(given, "memory", options.memory_bytes);
  const ReindexResult result = Interruptible([&](const Interruption& interruption) {
    options.stop = interruption.stop;
    return self.lake->Reindex(table, options);
  });
  return Tuple(result.keys, result.duplicate_keys, result.examples, result.rows_deleted);
}

}  // namespace

void BindLake(nb::module_& module) {
  nb::class_<LakeHandle>(module, "Lake")
      .def("create_table", CreateTable)
      .def("alter_table", AlterTable)
      .def("drop_table",
           [](const LakeHandle& self, const nb::dict& given) {
             Run([&, table = TableOf(given)] { return self.lake->DropTable(table); });
           })
      .def("tables",
           [](const LakeHandle& self) { return ToPython(Run([&] { return self.lake->ListTables(); })); })
      .def("publish",
           [](const LakeHandle& self, const nb::dict& given) {
             Run([&, table = Get<std::string>(given, "table")] { return self.lake->Publish(table); });
           })
      .def("describe", DescribeTable)
      .def("scan", ScanTable)
      .def("count", CountRows)
      .def("delete", DeleteRows)
      .def("restore", RestoreTable)
      .def("rewrite", RewriteTable)
      .def("snapshots", ListSnapshots)
      .def("history", ListHistory)
      .def("expire", ExpireSnapshots)
      .def("check",
           [](const LakeHandle& self, const nb::dict& given) {
             const CheckOptions options = {.quick = Get<bool>(given, "quick")};
             return ToPython(Abandonable([lake = self.lake, options] { return lake->Check(options); }));
           })
      .def("reindex", ReindexKeys)
      .def("adopt", [](const LakeHandle& self) { Run([&] { return self.lake->Adopt(); }); })
      .def("attach_statement", [](const LakeHandle& self) { return ToPython(self.lake->AttachStatement()); });
  module.def("open_lake", OpenLake);
}

}  // namespace headrace::python
