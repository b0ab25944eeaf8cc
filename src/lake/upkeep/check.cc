#include "lake/upkeep/check.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "columnar/arrow_status.h"
#include "lake/catalog/format.h"
#include "lake/keys/changes.h"
#include "lake/keys/duplicates.h"
#include "lake/parquet/footer.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/parquet_file.h"
#include "lake/read/table_state.h"
#include "lake/sort/merger.h"
#include "lake/write/staging.h"

namespace headrace::lake {
namespace {

struct ClaimedFile {
  std::string path;
  int64_t rows = 0;
  int64_t bytes = 0;
  Value footer_bytes;
  bool encrypted = false;
};

absl::Status CheckOneFile(const FileStore& storage, const ClaimedFile& file, bool quick) {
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
  const int64_t footer = Load<uint32_t>(trailer);
  if (!file.footer_bytes.is_null() && footer != file.footer_bytes.integer())
    return differs(footer, "bytes of footer", file.footer_bytes.integer());
  return quick ? absl::OkStatus() : ReadEveryPage(storage, file.path);
}

absl::StatusOr<std::vector<ClaimedFile>> ListClaimedFiles(Connection& db, const Store& store) {
  HEADRACE_ASSIGN_OR_RETURN(auto folders, AllTableFolders(db));
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT table_id, path, path_is_relative, record_count, "
                                     "file_size_bytes, footer_size, encryption_key "
                                     "FROM ducklake_data_file UNION ALL "
                                     "SELECT table_id, path, path_is_relative, delete_count, "
                                     "file_size_bytes, footer_size, encryption_key "
                                     "FROM ducklake_delete_file WHERE lower(format) = 'parquet'",
                                     {}));
  std::vector<ClaimedFile> files;
  for (const Row& row : rows) {
    files.push_back({store.Absolute(JoinPath(folders[row[0].integer()], row[1], row[2])), row[3].integer(),
                     row[4].integer(), row[5], !row[6].is_null()});
  }
  return files;
}

// That its inlined rows can be read, and that no row id is still to be given out.
absl::Status CheckTableRows(Connection& db, const TableState& state) {
  int64_t highest = -1;
  for (const ListedFile& file : state.files)
    highest = std::max(highest, file.layout ? file.layout->last_row_id : -1);
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, state.table.id));
  for (const InlinedTable& part : parts) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t last,
                              db.Number("SELECT coalesce(max(row_id), -1) FROM " + part.sql_name));
    if (last < 0) continue;
    highest = std::max(highest, last);
    HEADRACE_ASSIGN_OR_RETURN(const Columns columns, part.ReadColumns(db));
    HEADRACE_RETURN_IF_ERROR(ForEachInlinedBatch(db, part, columns, std::nullopt,
                                                 [](const BatchPtr&) { return absl::OkStatus(); }));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      const int64_t next,
      db.Number("SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?", {state.table.id}));
  if (highest < next) return absl::OkStatus();
  return absl::DataLossError(
      absl::StrCat("it has the row id ", highest, ", and its next row would get ", next));
}

// That the listed files are whole. One that has left the catalog meanwhile may rightly be gone.
absl::Status CheckListedFiles(Store& store, const std::vector<ClaimedFile>& files, bool quick,
                              std::vector<std::string>& faults) {
  std::vector<absl::Status> results(files.size());
  HEADRACE_RETURN_IF_ERROR(ParallelFor(files.size(), CoreCount(), [&](size_t i) {
    results[i] = CheckOneFile(*store.storage, files[i], quick);
    return absl::OkStatus();
  }));
  if (std::ranges::all_of(results, &absl::Status::ok)) return absl::OkStatus();
  std::set<std::string> still_listed;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<ClaimedFile> now, ListClaimedFiles(db, store));
    for (const ClaimedFile& file : now) still_listed.insert(file.path);
    return absl::OkStatus();
  }));
  for (size_t i = 0; i < files.size(); ++i) {
    if (!results[i].ok() && still_listed.contains(files[i].path)) faults.push_back(MessageOf(results[i]));
  }
  return absl::OkStatus();
}

// Dropped tables count too, since earlier snapshots still read them.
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

// Rows that wait for their commit or their publish: a staged file, or the packed rows of a version.
struct WaitingRows {
  bool operator==(const WaitingRows&) const = default;

  int64_t table_id = 0;
  std::optional<std::string> prepared_label;
  std::string staging_id;  // Empty for packed rows.
  std::string name;
  int64_t version = 0;
};

absl::StatusOr<std::vector<WaitingRows>> ListWaitingRows(Store& store) {
  std::vector<WaitingRows> waiting;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
    if (!has_own) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows rows,
        db.Query(
            "SELECT table_id, label, staging_id, name, 0 FROM headrace_prepared_file "
            "JOIN headrace_prepared USING (staging_id) UNION ALL "
            "SELECT table_id, NULL, staging_id, name, version FROM headrace_version "
            "LEFT JOIN headrace_version_file USING (table_id, version) WHERE headrace_version.row_count > 0",
            {}));
    for (const Row& row : rows)
      waiting.push_back(
          {row[0].integer(), row[1].optional_text(), row[2].text(), row[3].text(), row[4].integer()});
    return absl::OkStatus();
  }));
  return waiting;
}

absl::Status ReadWaitingRows(Store& store, const WaitingRows& rows, bool quick) {
  std::optional<Version> version;
  std::map<int64_t, std::string> folders;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    if (rows.staging_id.empty()) {
      HEADRACE_ASSIGN_OR_RETURN(version, FindVersion(db, rows.table_id, rows.version));
    } else {
      HEADRACE_ASSIGN_OR_RETURN(folders, AllTableFolders(db));
    }
    return absl::OkStatus();
  }));
  if (rows.staging_id.empty()) return version ? ReadPacked(store, *version).status() : absl::OkStatus();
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
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<WaitingRows> all, ListWaitingRows(store));
  for (const WaitingRows& rows : all) {
    const absl::Status status = ReadWaitingRows(store, rows, quick);
    if (status.ok()) continue;
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<WaitingRows> still_waiting, ListWaitingRows(store));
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
    HEADRACE_ASSIGN_OR_RETURN(const Rows damage,
                              db.dialect() == Dialect::kSqlite ? db.Query("PRAGMA quick_check", {}) : Rows());
    for (const Row& row : damage) {
      if (row[0].text() != "ok") faults.push_back("the catalog is damaged: " + Printable(row[0].text()));
    }
    if (!faults.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(files, ListClaimedFiles(db, store));
    HEADRACE_ASSIGN_OR_RETURN(const int64_t snapshot, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<TableName> names, ListTables(db, snapshot));
    for (const TableName& name : names) {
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
  // A damaged file would only be named again.
  if (!options.quick && faults.size() == catalog_faults) {
    for (const TableName& name : keyed_tables) CheckKeysAreUnique(store, name, faults);
  }
  if (faults.empty()) HEADRACE_RETURN_IF_ERROR(CheckWaitingRows(store, options.quick, faults));
  return faults;
}

}  // namespace headrace::lake
