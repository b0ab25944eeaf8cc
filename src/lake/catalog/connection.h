// What the lake needs of a SQL database.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "base/status.h"
#include "postgres/address.h"

namespace headrace::lake {

// NULL, an integer or text. Converts from all three, so that parameters read as a plain list.
class Value {
 public:
  Value() = default;
  template <std::integral T>
  Value(T number) : value_(static_cast<int64_t>(number)) {}
  Value(std::string text) : value_(std::move(text)) {}
  Value(const char* text) : value_(std::string(text)) {}
  template <typename T>
  Value(const std::optional<T>& value) : Value(value ? Value(*value) : Value()) {}

  bool operator==(const Value&) const = default;
  bool is_null() const { return value_.index() == 0; }
  bool is_integer() const { return value_.index() == 1; }
  // Zero unless it is an integer.
  int64_t integer() const { return is_integer() ? std::get<int64_t>(value_) : 0; }
  // Empty for NULL.
  std::string text() const { return optional_text().value_or(""); }
  std::optional<std::string> optional_text() const {
    if (is_null()) return std::nullopt;
    return is_integer() ? std::to_string(integer()) : std::get<std::string>(value_);
  }

 private:
  friend struct Cell;
  std::variant<std::monostate, int64_t, std::string> value_;
};

using Row = std::vector<Value>;
using Rows = std::vector<Row>;

// A value that points into someone else's bytes, for the statements that run once for each row or label.
struct Cell {
  enum class Kind { kNull, kInteger, kText, kBlob };
  static Cell Integer(int64_t number) { return {Kind::kInteger, number}; }
  static Cell Text(std::string_view text) { return {Kind::kText, 0, text}; }
  static Cell Blob(std::string_view bytes) { return {Kind::kBlob, 0, bytes}; }
  static Cell Of(const Value& value) {
    if (value.is_null()) return {};
    return value.is_integer() ? Integer(value.integer()) : Text(std::get<std::string>(value.value_));
  }

  Value ToValue() const {
    if (kind == Kind::kNull) return {};
    return kind == Kind::kInteger ? Value(integer) : Value(std::string(bytes));
  }

  Kind kind = Kind::kNull;
  int64_t integer = 0;
  std::string_view bytes;
};
using Cells = std::span<const Cell>;

inline Row RowOf(Cells cells) {
  Row row(cells.size());
  std::ranges::transform(cells, row.begin(), &Cell::ToValue);
  return row;
}

// Valid while `values` lives.
inline std::vector<Cell> CellsIn(const Row& values) {
  std::vector<Cell> cells(values.size());
  std::ranges::transform(values, cells.begin(), &Cell::Of);
  return cells;
}

enum class Dialect { kSqlite, kPostgres };

struct CatalogTimeouts {
  absl::Duration busy;     // How long to wait for other writers, or for a database that cannot be reached.
  absl::Duration silence;  // How long a process may stay silent while it has a transaction open.
};

// One thread at a time may use it. Its SQL is what SQLite and PostgreSQL have in common. Booleans come and go
// as 1 and 0, though their literals are TRUE and FALSE, and lower() of a column changes only ASCII letters.
class Connection {
 public:
  virtual ~Connection() = default;

  virtual Dialect dialect() const = 0;

  // Runs one statement. Its parameters are ?1, ?2 and so on, or each a plain ?. Gives `visit` each row,
  // without copies, until it returns false; it must not use the connection.
  virtual absl::Status Each(std::string_view sql, Cells parameters, absl::FunctionRef<bool(Cells)> visit) = 0;
  // The rows that the last statement inserted, updated or deleted.
  virtual int64_t changes() = 0;

  absl::StatusOr<bool> HasTable(const std::string& name);
  // Call it after a transaction has failed, which may have created tables.
  void ForgetTables() { own_tables_.clear(); }

  // Says that the transaction which has just begun is of a kind that comes again and again, with mostly the
  // same queries. A database across a network then sends those together; see read_ahead.h.
  virtual void FollowRoutine(std::string_view /*name*/) {}
  // Whether another connection may have committed since the last call.
  virtual absl::StatusOr<bool> OthersHaveWritten() = 0;

  // Whether another program has a transaction open that may not see one state throughout; see obstruction.h.
  virtual bool HasOtherReaders() { return false; }
  // For a writer. False if there is such a transaction; otherwise none can begin until this one has ended.
  virtual bool ExcludeOtherReaders() { return true; }

  // A reader sees one state throughout. A writer excludes every other writer.
  virtual absl::Status Begin(bool write) = 0;
  // Durable once it succeeds. UnknownOutcomeError unless the database surely rolled back.
  virtual absl::Status Commit() = 0;
  virtual void Rollback() = 0;
  // Whether the transaction that has just failed may well succeed if it starts again. A reader has then seen
  // no row.
  virtual bool may_retry() const { return false; }
  // Whether the connection must not be used again.
  virtual bool is_unusable() const { return false; }

  // Takes a lock that shows `holder` to be alive. The lock ends with the connection or its process. Any
  // process can test it with IsAlive.
  virtual absl::Status TakeLivenessLock(int64_t holder) = 0;
  virtual absl::StatusOr<bool> IsAlive(int64_t holder) = 0;

  // Run and Execute may return before the statement has run. A later call then returns its error, Commit at
  // the latest.
  absl::Status Run(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    return Execute(sql, AsCells(parameters));
  }

  virtual absl::Status Execute(std::string_view sql, Cells parameters) {
    return Each(sql, parameters, [](Cells) { return true; });
  }

  // Inserts rows of `width` cells each, many with one statement. `table` is SQL.
  absl::Status InsertRows(std::string_view table, size_t width, Cells cells);
  // Like Run, but returns only once the statement has run.
  absl::Status RunNow(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    return Query(sql, parameters).status();
  }

  // Like Each, but returns copies of all the rows.
  absl::StatusOr<Rows> Query(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    Rows rows;
    HEADRACE_RETURN_IF_ERROR(Each(sql, AsCells(parameters), [&](Cells cells) {
      rows.push_back(RowOf(cells));
      return true;
    }));
    return rows;
  }

  // What `convert` makes of each row.
  template <typename Convert, typename T = std::invoke_result_t<Convert, const Row&>>
  absl::StatusOr<std::vector<T>> List(std::string_view sql, std::initializer_list<Value> parameters,
                                      Convert convert) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, Query(sql, parameters));
    std::vector<T> list(rows.size());
    std::ranges::transform(rows, list.begin(), convert);
    return list;
  }

  // The first value of each row.
  absl::StatusOr<std::vector<int64_t>> Numbers(std::string_view sql,
                                               std::initializer_list<Value> parameters = {}) {
    return List(sql, parameters, [](const Row& row) { return row[0].integer(); });
  }

  // The first value of the first row, or zero if there is none.
  absl::StatusOr<int64_t> Number(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, Query(sql, parameters));
    return rows.empty() ? 0 : rows[0][0].integer();
  }

  // The first value of the first row. Unset if there is none, or it is NULL.
  absl::StatusOr<std::optional<std::string>> Text(std::string_view sql,
                                                  std::initializer_list<Value> parameters = {}) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, Query(sql, parameters));
    return rows.empty() ? std::nullopt : rows[0][0].optional_text();
  }

  absl::StatusOr<bool> Any(std::string_view sql, std::initializer_list<Value> parameters) {
    HEADRACE_ASSIGN_OR_RETURN(const Rows rows, Query(sql, parameters));
    return !rows.empty();
  }

  // Unique to a Catalog::Write, and the same each time that its body runs.
  std::string write_id;
  // For the snapshots of a Catalog::Write: the user's message, and whether the lake requires one.
  std::string commit_message;
  bool requires_message = false;

 private:
  virtual absl::StatusOr<bool> LookForTable(const std::string& name) = 0;

  // Valid until the next call, and only while `values` lives.
  Cells AsCells(std::initializer_list<Value> values) {
    cells_.resize(values.size());
    std::ranges::transform(values, cells_.begin(), &Cell::Of);
    return cells_;
  }

  std::vector<Cell> cells_;
  std::set<std::string> own_tables_;  // Those of Headrace that have been found. None is ever dropped.
};

// Such as (?,?,?).
std::string ParameterList(size_t count);

// The SQL condition that `column` holds the name in `parameter`, whatever the case of its ASCII letters. The
// parameter must be in lower case.
std::string HasNameSql(const Connection& db, std::string_view column, std::string_view parameter);

// The SQL for a list, as after IN, of the elements of the JSON array in `parameter`. They are text, or with
// `as_integers` numbers.
std::string ListSql(const Connection& db, std::string_view parameter, bool as_integers);

// Without `create`, the file must exist.
absl::StatusOr<std::unique_ptr<Connection>> ConnectToSqlite(const std::string& path, bool create,
                                                            absl::Duration busy_timeout);

absl::StatusOr<std::unique_ptr<Connection>> ConnectToPostgres(const PostgresAddress& address,
                                                              CatalogTimeouts timeouts);

}  // namespace headrace::lake
