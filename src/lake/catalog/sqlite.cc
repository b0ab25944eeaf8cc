// The catalog connection for SQLite.
#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <map>
#include <system_error>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"
#include "lake/catalog/connection.h"
#include "lake/catalog/sqlite_files.h"
#include "lake/disk.h"

namespace headrace::lake {
namespace {

constexpr size_t kMaxCachedStatements = 512;
// Before this version, a checkpoint that races with a commit can lose it:
// https://sqlite.org/wal.html#walresetbug
constexpr int kOldestSafeSqlite = 3'051'003;

// Our own SQL lower(), for ASCII only. That of a SQLite that was built with ICU changes other letters too.
void LowerAscii(sqlite3_context* context, int, sqlite3_value** arguments) {
  const auto* text = reinterpret_cast<const char*>(sqlite3_value_text(arguments[0]));
  if (text == nullptr) return;
  const int size = sqlite3_value_bytes(arguments[0]);
  char* lower = static_cast<char*>(sqlite3_malloc(size + 1));
  if (lower == nullptr) return sqlite3_result_error_nomem(context);
  std::transform(text, text + size, lower, absl::ascii_tolower);
  sqlite3_result_text(context, lower, size, sqlite3_free);
}

class SqliteConnection final : public Connection {
 public:
  explicit SqliteConnection(std::string path) : path_(std::move(path)) {}

  ~SqliteConnection() override {
    statements_.clear();
    sqlite3_close(db_);
    if (folder_ >= 0) close(folder_);
  }

  absl::Status Open(bool create, absl::Duration busy_timeout) {
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | (create ? SQLITE_OPEN_CREATE : 0);
    if (sqlite3_open_v2(path_.c_str(), &db_, flags, CatalogFileSystem()) != SQLITE_OK) return Error();
    sqlite3_busy_timeout(db_, static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(busy_timeout), 0,
                                                                   std::numeric_limits<int>::max())));
    // Without this, SQLite compiles some statements again whenever their parameters change.
    sqlite3_db_config(db_, SQLITE_DBCONFIG_ENABLE_QPSG, 1, nullptr);
    // Use small pages: a small commit changes a few bytes in each of six pages, and writes and syncs them
    // whole.
    if (create) HEADRACE_RETURN_IF_ERROR(Run("PRAGMA page_size = 1024"));
    if (sqlite3_create_function(db_, "lower", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr, LowerAscii,
                                nullptr, nullptr) != SQLITE_OK) {
      return Error();
    }
    HEADRACE_RETURN_IF_ERROR(Run("PRAGMA synchronous = FULL"));
    HEADRACE_RETURN_IF_ERROR(Run("PRAGMA secure_delete = OFF"));
    // The log grows while a reader keeps an old view, and should not stay that large.
    HEADRACE_RETURN_IF_ERROR(Run("PRAGMA journal_size_limit = 67108864"));
    HEADRACE_RETURN_IF_ERROR(Run("PRAGMA trusted_schema = OFF"));
    return create ? absl::OkStatus() : SyncRecoveredLog();
  }

  Dialect dialect() const override { return Dialect::kSqlite; }

  absl::Status Each(std::string_view sql, Cells parameters, absl::FunctionRef<bool(Cells)> visit) override {
    HEADRACE_ASSIGN_OR_RETURN(sqlite3_stmt * statement, Prepare(sql));
    const absl::Cleanup reset = [statement] { sqlite3_reset(statement); };
    int index = 0;
    for (const Cell& cell : parameters) {
      if (Bind(statement, ++index, cell) != SQLITE_OK) return Error();
    }
    int result = SQLITE_OK;
    while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
      row_.resize(sqlite3_column_count(statement));
      for (int i = 0; i < std::ssize(row_); ++i) row_[i] = CellAt(statement, i);
      if (!visit(row_)) return absl::OkStatus();
    }
    return result == SQLITE_DONE ? absl::OkStatus() : Error();
  }

  int64_t changes() override { return sqlite3_changes64(db_); }

  absl::StatusOr<bool> OthersHaveWritten() override {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t version, Number("PRAGMA data_version"));
    return std::exchange(data_version_, version) != version;
  }

  bool HasOtherReaders() override { return lake::HasOtherReaders(db_); }
  bool ExcludeOtherReaders() override { return lake::ExcludeOtherReaders(db_); }

  absl::Status Begin(bool write) override {
    // In WAL mode readers and the writer do not wait for each other. The mode stays with the file, so only a
    // catalog that another program made ever changes here; if that is refused, the old mode is still correct.
    if (write && !std::exchange(has_written_, true)) {
      Run("PRAGMA journal_mode = WAL").IgnoreError();
      // Checkpoint after more pages than the default, which is meant for pages of four times our size. All
      // commits wait for a checkpoint.
      Run("PRAGMA wal_autocheckpoint = 4000").IgnoreError();
      // A page cache of 4 MiB. A larger one would slow the many commits that walk through all of it.
      Run("PRAGMA cache_size = -4096").IgnoreError();
    }
    return Run(write ? "BEGIN IMMEDIATE" : "BEGIN");
  }

  absl::Status Commit() override {
    absl::Status status = Run("COMMIT");
    if (status.ok()) return status;
    // A commit record that was written whole, but perhaps not synced, may come back after a crash.
    const bool unwritten = last_error_ == SQLITE_FULL || last_error_ == SQLITE_IOERR_WRITE ||
                           (last_error_ & 0xff) == SQLITE_BUSY;
    Rollback();
    return unwritten ? status : UnknownOutcomeError(status.message());
  }

  void Rollback() override {
    if (sqlite3_get_autocommit(db_) == 0) Run("ROLLBACK").IgnoreError();
  }

  absl::Status TakeLivenessLock(int64_t holder) override {
    return LockByte(F_OFD_SETLK, F_RDLCK, holder).status();
  }

  absl::StatusOr<bool> IsAlive(int64_t holder) override {
    HEADRACE_ASSIGN_OR_RETURN(const struct flock obstacle, LockByte(F_OFD_GETLK, F_WRLCK, holder));
    return obstacle.l_type != F_UNLCK;
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  // Not from sqlite_master, which has no index.
  absl::StatusOr<bool> LookForTable(const std::string& name) override {
    return Any("SELECT 1 FROM pragma_table_info(?) LIMIT 1", {name});
  }

  absl::StatusOr<sqlite3_stmt*> Prepare(std::string_view sql) {
    if (last_ != statements_.end() && last_->first == sql) return last_->second.get();
    if (last_ = statements_.find(sql); last_ != statements_.end()) return last_->second.get();
    if (statements_.size() == kMaxCachedStatements) statements_.clear();
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(db_, sql.data(), static_cast<int>(sql.size()), &statement, nullptr) != SQLITE_OK) {
      return Error();
    }
    statements_.emplace(sql, Statement(statement, sqlite3_finalize));
    return statement;
  }

  static int Bind(sqlite3_stmt* statement, int index, const Cell& cell) {
    if (cell.kind == Cell::Kind::kNull) return sqlite3_bind_null(statement, index);
    if (cell.kind == Cell::Kind::kInteger) return sqlite3_bind_int64(statement, index, cell.integer);
    const char* bytes = cell.bytes.empty() ? "" : cell.bytes.data();  // A null pointer would bind NULL.
    return cell.kind == Cell::Kind::kBlob
               ? sqlite3_bind_blob64(statement, index, bytes, cell.bytes.size(), SQLITE_STATIC)
               : sqlite3_bind_text64(statement, index, bytes, cell.bytes.size(), SQLITE_STATIC, SQLITE_UTF8);
  }

  static Cell CellAt(sqlite3_stmt* statement, int column) {
    sqlite3_value* value = sqlite3_column_value(statement, column);
    const int type = sqlite3_value_type(value);
    if (type == SQLITE_NULL) return {};
    if (type == SQLITE_INTEGER) return Cell::Integer(sqlite3_value_int64(value));
    const auto* start = static_cast<const char*>(sqlite3_value_blob(value));
    const std::string_view bytes =
        start == nullptr ? "" : std::string_view(start, sqlite3_value_bytes(value));
    return type == SQLITE_BLOB ? Cell::Blob(bytes) : Cell::Text(bytes);
  }

  // The liveness lock is on one byte of the catalog's folder, which SQLite itself never locks.
  absl::StatusOr<struct flock> LockByte(int command, int16_t type, int64_t byte) {
    if (folder_ < 0) folder_ = open(Folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    if (folder_ >= 0 && fcntl(folder_, command, &lock) == 0) return lock;
    return absl::InternalError(absl::StrCat("cannot lock the folder of ", Printable(path_), ": ",
                                            std::generic_category().message(errno)));
  }

  std::string Folder() const { return path_.substr(0, path_.rfind('/') + 1) + "."; }

  // SQLite recovers a commit whose process was killed between writing and syncing it, and does not sync it
  // then. We would call a retry of that load a duplicate, and a power cut could still take its rows.
  absl::Status SyncRecoveredLog() {
    HEADRACE_RETURN_IF_ERROR(Run("PRAGMA schema_version"));  // The first read recovers.
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<int64_t> size, FileSize(path_ + "-wal"));
    if (size.value_or(0) == 0 || sqlite3_db_readonly(db_, "main") == 1) return absl::OkStatus();
    // Closing a file drops the process's locks on it, but SQLite has none on this one.
    HEADRACE_ASSIGN_OR_RETURN(Handle log, Handle::OpenFile(path_ + "-wal"));
    HEADRACE_RETURN_IF_ERROR(log.Sync());
    return SyncFolder(Folder());
  }

  absl::Status Error() {
    last_error_ = sqlite3_extended_errcode(db_);
    const int code = last_error_ & 0xff;
    std::string message =
        absl::StrCat("the catalog ", Printable(path_), ": ", Printable(sqlite3_errmsg(db_)));
    if (code == SQLITE_BUSY) return absl::UnavailableError(message + " by another process, for too long");
    if (code == SQLITE_READONLY)
      return absl::FailedPreconditionError("this user may only read the catalog " + Printable(path_));
    if (code == SQLITE_FULL) return absl::ResourceExhaustedError(message);
    if ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) && sqlite3_system_errno(db_) != 0) {
      absl::StrAppend(&message, " (", std::generic_category().message(sqlite3_system_errno(db_)), ")");
    }
    return absl::InternalError(message);
  }

  const std::string path_;
  sqlite3* db_ = nullptr;
  int folder_ = -1;
  std::map<std::string, Statement, std::less<>> statements_;
  decltype(statements_)::iterator last_ = statements_.end();
  std::vector<Cell> row_;
  bool has_written_ = false;
  std::optional<int64_t> data_version_;
  int last_error_ = SQLITE_OK;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> ConnectToSqlite(const std::string& path, bool create,
                                                            absl::Duration busy_timeout) {
  if (sqlite3_libversion_number() < kOldestSafeSqlite) {
    return absl::FailedPreconditionError(
        absl::StrCat("SQLite ", sqlite3_libversion(), " can lose commits; Headrace needs 3.51.3 or later"));
  }
  auto connection = std::make_unique<SqliteConnection>(path);
  HEADRACE_RETURN_IF_ERROR(connection->Open(create, busy_timeout));
  return connection;
}

}  // namespace headrace::lake
