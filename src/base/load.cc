#include "headrace/load.h"

#include <absl/strings/cord.h>

#include "base/status.h"

namespace headrace {
namespace {

// Payloads, because no status code is free: a sink may pass on any code from its own libraries.
constexpr char kBlockedUrl[] = "headrace/blocked";
constexpr char kConflictUrl[] = "headrace/conflict";
constexpr char kUnknownOutcomeUrl[] = "headrace/outcome-unknown";

}  // namespace

absl::Status Blocked() {
  absl::Status status = absl::UnavailableError("the call would block; repeat it when its waker fires");
  status.SetPayload(kBlockedUrl, absl::Cord());
  return status;
}

bool IsBlocked(const absl::Status& status) {
  return absl::IsUnavailable(status) && status.GetPayload(kBlockedUrl).has_value();
}

absl::Status RefusedError(std::string_view message) {
  return absl::InvalidArgumentError(std::string(message));
}

absl::Status UnknownOutcomeError(std::string_view message) {
  absl::Status status = absl::UnknownError(std::string(message));
  status.SetPayload(kUnknownOutcomeUrl, absl::Cord());
  return status;
}

bool IsUnknownOutcome(const absl::Status& status) {
  return status.GetPayload(kUnknownOutcomeUrl).has_value();
}

absl::Status ConflictError(std::string_view message) {
  absl::Status status = absl::AbortedError(std::string(message));
  status.SetPayload(kConflictUrl, absl::Cord());
  return status;
}

bool IsConflict(const absl::Status& status) { return status.GetPayload(kConflictUrl).has_value(); }

Outcome OutcomeOf(const absl::StatusOr<Receipt>& result) {
  if (result.ok()) return result->duplicate ? Outcome::kDuplicate : Outcome::kCommitted;
  if (IsUnknownOutcome(result.status())) return Outcome::kUnknown;
  return absl::IsInvalidArgument(result.status()) ? Outcome::kRefused : Outcome::kFailed;
}

absl::Status Annotate(const absl::Status& status, std::string_view place) {
  if (status.ok()) return status;
  absl::Status result(status.code(), std::string(place) + ": " + MessageOf(status));
  status.ForEachPayload(
      [&](absl::string_view url, const absl::Cord& value) { result.SetPayload(url, value); });
  return result;
}

std::string MessageOf(const absl::Status& status) {
  return status.message().empty() ? absl::StatusCodeToString(status.code()) : std::string(status.message());
}

}  // namespace headrace
