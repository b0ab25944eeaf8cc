#include "adbc/store.h"

#include <algorithm>

#include <absl/strings/ascii.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::adbc {
namespace {

constexpr int kMaxOpenLoads = 4096;

absl::StatusOr<std::unique_ptr<Connection>> ConnectTo(Database& database, Classifier classify) {
  auto db = Connection::Open(*database.get(), classify);
  if (!db.ok()) return database.CannotConnect(db.status().message());
  return db;
}

absl::StatusOr<std::unique_ptr<Dialect>> DialectOf(Database& database) {
  HEADRACE_ASSIGN_OR_RETURN(const auto db, ConnectTo(database, nullptr));
  HEADRACE_ASSIGN_OR_RETURN(const std::string vendor, db->Vendor());
  const std::string name = absl::AsciiStrToLower(vendor);
  if (name == "duckdb") return MakeDuckDb(*db);
  if (name == "postgresql") return MakePostgres(*db);
  if (name == "sqlite") return MakeSqlite(*db);
  return absl::UnimplementedError("the ADBC sink loads into DuckDB, PostgreSQL and SQLite, not " +
                                  Quoted(vendor));
}

}  // namespace

Store::Store(const AdbcOptions& options)
    : max_open_loads_(options.max_open_loads),
      busy_timeout_(std::clamp(options.busy_timeout, absl::Milliseconds(1), absl::Hours(24))),
      label_retention_(options.label_retention) {}

absl::StatusOr<std::shared_ptr<Store>> Store::Open(const AdbcOptions& options) {
  if (options.max_open_loads < 1 || options.max_open_loads > kMaxOpenLoads) {
    return RefusedError("max_open_loads must be from 1 to " + std::to_string(kMaxOpenLoads));
  }
  if (options.label_retention <= absl::ZeroDuration())
    return RefusedError("label_retention must be positive");
  std::shared_ptr<Store> store(new Store(options));
  HEADRACE_ASSIGN_OR_RETURN(store->database_, Database::Open(options));
  HEADRACE_ASSIGN_OR_RETURN(store->dialect_, DialectOf(*store->database_));
  store->records_.emplace(*store->dialect_);
  HEADRACE_RETURN_IF_ERROR(store->Read([&](Connection& db) { return store->records_->CreateTables(db); }));
  return store;
}

absl::StatusOr<TableName> Store::Locate(const std::string& table) const {
  HEADRACE_ASSIGN_OR_RETURN(const QualifiedName parsed, QualifiedName::Parse(table));
  const size_t limit = dialect_->traits.max_name_bytes;
  if (parsed.schema) HEADRACE_RETURN_IF_ERROR(CheckName("schema", *parsed.schema, limit));
  HEADRACE_RETURN_IF_ERROR(CheckName("table", parsed.table, limit));
  TableName name = dialect_->Locate(parsed);
  if (records_->Owns(name)) return RefusedError("the table " + Quoted(table) + " is the sink's own");
  return name;
}

std::unique_ptr<Connection> Store::TakeIdle() {
  const MutexLock lock(mutex_);
  if (idle_.empty()) return nullptr;
  std::unique_ptr<Connection> db = std::move(idle_.back());
  idle_.pop_back();
  return db;
}

absl::StatusOr<std::unique_ptr<Connection>> Store::Connect(const Work& first) {
  const absl::Time deadline = SteadyNow() + busy_timeout_;
  while (true) {
    auto db = TryConnect(first);
    if (!dialect_->traits.one_writer || !absl::IsDeadlineExceeded(db.status()) || SteadyNow() >= deadline)
      return db;
    Sleep(absl::Milliseconds(1));  // SQLite does not wait for every kind of lock.
  }
}

absl::StatusOr<std::unique_ptr<Connection>> Store::TryConnect(const Work& first) {
  while (std::unique_ptr<Connection> db = TakeIdle()) {
    absl::Status status = first(*db);
    if (status.ok()) return db;
    if (!absl::IsUnavailable(status)) return status;
  }
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Connection> db, ConnectTo(*database_, dialect_->traits.classify));
  HEADRACE_RETURN_IF_ERROR(dialect_->SetUp(*db, busy_timeout_));
  HEADRACE_RETURN_IF_ERROR(first(*db));
  return db;
}

void Store::Recycle(std::unique_ptr<Connection> db) {
  const MutexLock lock(mutex_);
  idle_.push_back(std::move(db));
}

absl::Status Store::Read(const Work& work) {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Connection> db, Connect(work));
  Recycle(std::move(db));
  return absl::OkStatus();
}

void Store::ExpireLabelsIfDue(Connection& db) {
  const absl::Time now = WallNow();
  int64_t due = next_expiry_;
  const int64_t next = absl::ToUnixSeconds(now + std::min(label_retention_, absl::Minutes(1)));
  if (absl::ToUnixSeconds(now) < due || !next_expiry_.compare_exchange_strong(due, next)) return;
  records_->Expire(db, now - label_retention_).IgnoreError();  // A failure only keeps the labels for longer.
}

}  // namespace headrace::adbc
