#include "errors.h"

#include <duckdb/common/exception.hpp>

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include "headrace/load.h"

namespace headrace::duck {
namespace {

using duckdb::ExceptionType;

struct StatusError : duckdb::Exception {
  explicit StatusError(absl::Status cause)
      : Exception(absl::IsInvalidArgument(cause) ? ExceptionType::INVALID_INPUT : ExceptionType::IO,
                  "Headrace: " + std::string(cause.message())),
        status(std::move(cause)) {}

  absl::Status status;
};

}  // namespace

void Check(const absl::Status& status) {
  if (!status.ok()) throw StatusError(status);
}

void Check(const arrow::Status& status) {
  if (!status.ok()) throw StatusError(absl::InternalError(status.ToString()));
}

absl::Status StatusOf(const duckdb::ErrorData& error) {
  const std::string& message = error.Message();
  switch (error.Type()) {
    case ExceptionType::CONSTRAINT:
    case ExceptionType::CONVERSION:
    case ExceptionType::INVALID_INPUT:
    case ExceptionType::OUT_OF_RANGE:
      return RefusedError(message);
    case ExceptionType::TRANSACTION:
      // DuckDB finds some broken keys only as it commits.
      return absl::StrContains(message, "constraint violation") ? RefusedError(message)
                                                                : absl::AbortedError(message);
    case ExceptionType::INTERRUPT:
      return absl::CancelledError(message);
    default:
      return absl::InternalError(message);
  }
}

absl::Status Catch(const std::function<void()>& call) {
  try {
    call();
    return absl::OkStatus();
  } catch (const StatusError& error) {
    return error.status;
  } catch (const std::exception& error) {
    return StatusOf(duckdb::ErrorData(error));
  }
}

std::string InQuotes(const std::string& name) {
  return '"' + absl::StrReplaceAll(name, {{"\"", "\"\""}}) + '"';
}

}  // namespace headrace::duck
