// Passing errors on.
#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#define HEADRACE_RETURN_IF_ERROR(expression)                                   \
  do {                                                                         \
    if (absl::Status failure_ = (expression); !failure_.ok()) return failure_; \
  } while (false)

#define HEADRACE_JOIN_(a, b) a##b
#define HEADRACE_JOIN(a, b) HEADRACE_JOIN_(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HEADRACE_ASSIGN_OR_RETURN_(result, target, expression) \
  auto result = (expression);                                  \
  if (!result.ok()) return result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define HEADRACE_ASSIGN_OR_RETURN(target, expression) \
  HEADRACE_ASSIGN_OR_RETURN_(HEADRACE_JOIN(result_, __LINE__), target, expression)

namespace headrace {

// The same error as "place: message".
absl::Status Annotate(const absl::Status& status, std::string_view place);

// The error's message, or the name of its code if it has none.
std::string MessageOf(const absl::Status& status);

bool IsUnknownOutcome(const absl::Status& status);

// Another writer has changed what the work was based on. Nothing was committed, and doing the work again may
// succeed. Its code is Aborted.
absl::Status ConflictError(std::string_view message);
bool IsConflict(const absl::Status& status);

// The user lacks a right. Its code is PermissionDenied, which may also mean that the server cannot open a
// file.
absl::Status DeniedError(std::string_view message);
bool IsDenied(const absl::Status& status);

// A RefusedError for a load with a column that its table lacks. `column` is such as: column "price".
absl::Status MissingColumnError(std::string_view column);
bool IsMissingColumn(const absl::Status& status);

// The same error for a load that has surely not committed and will not go on. So it no longer counts as
// blocked, as a conflict or as an unknown outcome.
absl::Status AsPlainFailure(const absl::Status& error);

// Runs `call`, which returns a Status or a StatusOr, and turns an exception into an error that names `what`.
template <typename Call>
  requires(!std::is_void_v<std::invoke_result_t<Call&>>)
auto CatchExceptions(std::string_view what, Call&& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::exception& error) {
    return absl::InternalError(std::string(what) + " threw: " + error.what());
  } catch (...) {
    return absl::InternalError(std::string(what) + " threw an exception of an unknown type");
  }
}

// The same for a call that returns nothing.
template <typename Call>
  requires std::is_void_v<std::invoke_result_t<Call&>>
absl::Status CatchExceptions(std::string_view what, Call&& call) {
  return CatchExceptions(what, [&] {
    call();
    return absl::OkStatus();
  });
}

// Runs `call` where a failure has nobody to go to, as for a host's callback.
template <typename Call>
void IgnoreExceptions(Call&& call) {
  CatchExceptions("", [&] { call(); }).IgnoreError();
}

}  // namespace headrace
