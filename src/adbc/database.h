// Finding a driver, and opening a database with it.
#pragma once

#include <arrow-adbc/adbc.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/adbc.h"

namespace headrace::adbc {

// A driver's message on one line, without its prefixes and its copy of the statement. `from_server` says that
// it may quote an error of PostgreSQL's, of which only that is kept.
std::string PlainMessage(std::string_view text, bool from_server);

// What a driver says of a failed call.
class DriverError {
 public:
  DriverError() = default;
  ~DriverError() {
    if (error_.release != nullptr) error_.release(&error_);
  }
  DriverError(const DriverError&) = delete;
  DriverError& operator=(const DriverError&) = delete;

  AdbcError* get() { return &error_; }
  std::string_view sqlstate() const;
  // A PlainMessage that is never empty.
  std::string Message(AdbcStatusCode code) const;

 private:
  AdbcError error_{};
};

// Thread-safe.
class Database {
 public:
  static absl::StatusOr<std::unique_ptr<Database>> Open(const AdbcOptions& options);
  ~Database();
  Database(const Database&) = delete;
  Database& operator=(const Database&) = delete;

  AdbcDatabase* get() { return &database_; }

  // The error of a failed attempt to connect, which may quote the URI, without its password.
  absl::Status CannotConnect(std::string_view message) const;

 private:
  Database() = default;

  AdbcDatabase database_{};
  std::vector<std::string> secrets_;
};

}  // namespace headrace::adbc
