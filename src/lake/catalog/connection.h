// What the lake needs of a SQL database.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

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
  std::variant<std::monostate, int64_t, std::string> value_;
};

using Row = std::vector<Value>;
using Rows = std::vector<Row>;

// One thread at a time may use it.
class Connection {
 public:
  virtual ~Connection() = default;

  // Runs one statement. Its parameters are ?1, ?2 and so on, or each a plain ?.
  virtual absl::StatusOr<Rows> Query(std::string_view sql, std::initializer_list<Value> parameters) = 0;
  virtual absl::StatusOr<bool> HasTable(const std::string& name) = 0;

  // A reader sees one state throughout. A writer excludes every other writer.
  virtual absl::Status Begin(bool write) = 0;
  // Durable once it succeeds. UnknownOutcomeError unless the database surely rolled back.
  virtual absl::Status Commit() = 0;
  virtual void Rollback() = 0;

  absl::Status Run(std::string_view sql, std::initializer_list<Value> parameters = {}) {
    return Query(sql, parameters).status();
  }

  absl::StatusOr<bool> Any(std::string_view sql, std::initializer_list<Value> parameters) {
    const absl::StatusOr<Rows> rows = Query(sql, parameters);
    if (!rows.ok()) return rows.status();
    return !rows->empty();
  }
};

// Without `create`, the file must exist.
absl::StatusOr<std::unique_ptr<Connection>> ConnectToSqlite(const std::string& path, bool create,
                                                            absl::Duration busy_timeout);

}  // namespace headrace::lake
