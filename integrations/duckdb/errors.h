// Between Headrace's statuses and DuckDB's exceptions. Inside the extension, errors are exceptions.
#pragma once

#include <duckdb/common/error_data.hpp>
#include <functional>
#include <string>

#include <absl/status/statusor.h>
#include <arrow/result.h>

namespace headrace::duck {

// Throws an exception that DuckDB can show, and from which Catch gets the same status back.
void Check(const absl::Status& status);
void Check(const arrow::Status& status);

template <typename T>
T Unwrap(absl::StatusOr<T> result) {
  Check(result.status());
  return *std::move(result);
}

template <typename T>
T Unwrap(arrow::Result<T> result) {
  Check(result.status());
  return result.MoveValueUnsafe();
}

// A RefusedError if the data is to blame.
absl::Status StatusOf(const duckdb::ErrorData& error);

absl::Status Catch(const std::function<void()>& call);

// As an identifier of SQL, which also serves for messages.
std::string InQuotes(const std::string& name);

}  // namespace headrace::duck
