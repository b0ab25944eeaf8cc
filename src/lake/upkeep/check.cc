// Comparing the catalog with the files.

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/array/data.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "columnar/arrow_status.h"
#include "lake/catalog/inventory.h"
#include "lake/catalog/table_stats.h"
#include "lake/files/staging.h"
#include "lake/keys/duplicates.h"
#include "lake/keys/versions.h"
#include "lake/parquet/footer.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/parquet_file.h"
#include "lake/read/table_state.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

absl::Status CheckOneFile(const Store& store, ClaimedFile file, bool quick) {
  const FileStore& storage = *store.storage;
  file.path = store.Absolute(file.path);
  const auto differs = [&](int64_t actual, std::string_view what, int64_t claimed) {
    return absl::DataLossError(
        absl::StrCat(Printable(file.path), " has ", actual, " ", what, ", and the catalog says ", claimed));
  };
  HEADRACE_ASSIGN_OR_RETURN(const std::optional<int64_t> size, storage.Size(file.path));
  if (!size) return absl::DataLossError(Printable(file.path) + " is missing");
  if (*size != file.bytes) return differs(*size, "bytes", file.bytes);
  if (file.encrypted) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const int64_t rows, CountStoredRows(storage, file.path));
  if (rows != file.rows) return differs(rows, "rows", file.rows);
  const auto in = storage.Open(file.path);
  char trailer[kTrailerBytes] = {};
  HEADRACE_RETURN_IF_ERROR(CannotRead(
      file.path, in.ok() ? FromArrow((*in)->ReadAt(*size - kTrailerBytes, kTrailerBytes, trailer).status())
                         : in.status()));
  const int64_t footer = LoadRaw<uint32_t>(trailer);
  if (!file.footer_bytes.is_null() && footer != file.footer_bytes.integer())
    return differs(footer, "bytes of footer", file.footer_bytes.integer());
  return quick ? absl::OkStatus() : ReadEveryPage(storage, file.path);
}

// Checks that the table's inlined rows can be read, and that its next row id is above all those in use.
absl::Status CheckTableRows(Connection& db, const TableState& state) {
  int64_t highest = -1;
  for (const ListedFile& file : state.files)
    highest = std::max(highest, file.layout ? file.layout->last_row_id : -1);
  const auto note_ids = [&](const InlinedTable&, const Columns& columns, const BatchPtr& rows) {
    const std::span ids(rows->column_data()[columns.size()]->GetValues<int64_t>(1), rows->num_rows());
    highest = std::max(highest, std::ranges::max(ids));
    return absl::OkStatus();
  };
  HEADRACE_RETURN_IF_ERROR(ForEachInlinedBatch(db, state.table.id, std::nullopt, note_ids));
  HEADRACE_ASSIGN_OR_RETURN(const int64_t next, NextRowId(db, state.table.id));
  if (highest < next) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("it has the row id ", highest, ", and its next row would get ", next));
}

// Checks that the listed files are whole. A file that has left the catalog meanwhile may rightly be gone.
absl::Status CheckListedFiles(Store& store, const std::vector<ClaimedFile>& files, bool quick,
                              std::vector<std::string>& faults) {
  std::vector<absl::Status> results(files.size());
  HEADRACE_RETURN_IF_ERROR(ParallelFor(files.size(), CoreCount(), [&](size_t i) {
    results[i] = CheckOneFile(store, files[i], quick);
    return absl::OkStatus();
  }));
  if (std::ranges::all_of(results, &absl::Status::ok)) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<ClaimedFile> now, store.catalog.Get(ListClaimedFiles));
  std::set<std::string> still_listed;
  for (const ClaimedFile& file : now) still_listed.insert(file.path);
  for (size_t i = 0; i < files.size(); ++i) {
    if (!results[i].ok() && still_listed.contains(files[i].path)) faults.push_back(MessageOf(results[i]));
  }
  return absl::OkStatus();
}

// Checks that no delete is stored twice. Dropped tables count too, since earlier snapshots still read them.
absl::Status CheckDeletesApart(Connection& db, const Store& store, std::vector<std::string>& faults) {
  HEADRACE_ASSIGN_OR_RETURN(const auto folders, AllTableFolders(db));
  for (const auto& [table_id, folder] : folders) {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                              FindOverlappingDeletes(db, table_id, folder));
    for (const std::string& path : paths) {
      faults.push_back(Printable(store.Absolute(path)) +
                       " has delete files that overlap each other or its inlined deletes, so DuckDB misreads "
                       "it; run `headrace compact`");
    }
  }
  return absl::OkStatus();
}

void CheckKeysAreUnique(Store& store, const TableName& name, std::vector<std::string>& faults) {
  constexpr size_t kMemoryBytes = size_t{256} << 20;
  constexpr size_t kExamples = 3;
  constexpr int kAttempts = 5;  // A file may be compacted and deleted before it has been read.
  absl::StatusOr<DuplicateKeys> found = absl::DataLossError("");
  for (int i = 0; i < kAttempts && absl::IsDataLoss(found.status()); ++i)
    found = DuplicateKeys::Find(store, name, kMemoryBytes, {});
  const std::string table = "table " + Quoted(name.ToString());
  if (!found.ok()) {
    if (!absl::IsNotFound(found.status()) && !absl::IsUnimplemented(found.status()))
      faults.push_back(table + ": " + MessageOf(found.status()));
  } else if (found->count > 0) {
    found->examples.resize(std::min(found->examples.size(), kExamples));
    faults.push_back(absl::StrCat(table, " has two rows or more for ", found->count, " of its keys (",
                                  absl::StrJoin(found->examples, "; "), "); run `headrace reindex`"));
  }
}

absl::Status ReadWaitingRows(Store& store, const WaitingRows& rows, bool quick) {
  if (rows.staging_id.empty()) {
    const auto find = [&](Connection& db) { return FindVersion(db, rows.table_id, rows.version); };
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Version> version, store.catalog.Get(find));
    return version ? ReadPacked(store, *version).status() : absl::OkStatus();
  }
  HEADRACE_ASSIGN_OR_RETURN(auto folders, store.catalog.Get(AllTableFolders));
  const auto read = [&](const std::string& path) {
    return quick ? CountStoredRows(*store.storage, path).status() : ReadEveryPage(*store.storage, path);
  };
  // A commit moves a file to its table's folder first, and if it then fails, a sweep moves it back.
  const std::string staged = StagedPath(store, rows.staging_id, rows.name);
  if (read(staged).ok() || read(store.Absolute(folders[rows.table_id] + rows.name)).ok())
    return absl::OkStatus();
  return read(staged);
}

absl::Status CheckWaitingRows(Store& store, bool quick, std::vector<std::string>& faults) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<WaitingRows> all, store.catalog.Get(ListWaitingRows));
  for (const WaitingRows& rows : all) {
    const absl::Status status = ReadWaitingRows(store, rows, quick);
    if (status.ok()) continue;
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<WaitingRows> still_waiting,
                              store.catalog.Get(ListWaitingRows));
    if (std::ranges::count(still_waiting, rows) == 0) continue;
    const std::string what =
        rows.prepared_label ? "the prepared load " + Quoted(*rows.prepared_label) + " cannot be committed: "
                            : "a commit cannot be published: ";
    faults.push_back(what + MessageOf(status));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> CheckLakeFiles(Store& store, const CheckOptions& options) {
  std::vector<std::string> faults;
  std::vector<ClaimedFile> files;
  std::vector<TableName> keyed_tables;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> damage, FindDamage(db));
    for (const std::string& fault : damage) faults.push_back("the catalog is damaged: " + Printable(fault));
    if (!faults.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(files, ListClaimedFiles(db));
    HEADRACE_ASSIGN_OR_RETURN(const auto tables, ListLiveTables(db));
    for (const auto& [id, name] : tables) {
      const absl::StatusOr<TableState> state = TableState::Read(db, name, std::nullopt);
      const absl::Status status = state.ok() ? CheckTableRows(db, *state) : state.status();
      if (status.ok() && state->table.key) keyed_tables.push_back(name);
      if (!status.ok() && !absl::IsUnimplemented(status))
        faults.push_back("table " + Quoted(name.ToString()) + ": " + MessageOf(status));
    }
    return CheckDeletesApart(db, store, faults);
  }));
  const size_t catalog_faults = faults.size();
  HEADRACE_RETURN_IF_ERROR(CheckListedFiles(store, files, options.quick, faults));
  // Skip the check of the keys if a file is damaged, since it would only report that file again.
  if (!options.quick && faults.size() == catalog_faults) {
    for (const TableName& name : keyed_tables) CheckKeysAreUnique(store, name, faults);
  }
  if (faults.empty()) HEADRACE_RETURN_IF_ERROR(CheckWaitingRows(store, options.quick, faults));
  return faults;
}

}  // namespace headrace::lake
