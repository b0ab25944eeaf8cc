#include "headrace/load.h"

#include <absl/strings/cord.h>

#include "base/status.h"

namespace headrace {
namespace {

// Payloads, because no status code is free: a sink may pass on any code from its own libraries.
constexpr char kBlockedUrl[] = "headrace/blocked";
constexpr char kConflictUrl[] = "headrace/conflict";
constexpr char kDeniedUrl[] = "headrace/denied";
constexpr char kMissingColumnUrl[] = "headrace/missing-column";
constexpr char kUnknownOutcomeUrl[] = "headrace/outcome-unknown";

}  // namespace

LoadSpec LoadSpec::ForTable(size_t index) const {
  LoadSpec one = {.table = table,
                  .format = format,
                  .order = order,
                  .label = label,
                  .fingerprint = fingerprint,
                  .create_if_missing = create_if_missing,
                  .replace = replace,
                  .on_new_column = on_new_column,
                  .visible_timeout = visible_timeout,
                  .metadata = metadata,
                  .attempt = attempt,
                  .label_is_only_a_name = label_is_only_a_name,
                  .keep_label = keep_label,
                  .replace_where = replace_where,
                  .parts = parts,
                  .missing_columns = missing_columns,
                  .upsert = upsert,
                  .recreate = recreate,
                  .source = source,
                  .requester = requester};
  if (index == 0) {
    one.denied = denied;
    one.shape = shape;
    one.schema = schema;
    one.position = position;
    return one;
  }
  const TableLoad& more = more_tables.at(index - 1);
  one.table = more.table;
  one.schema = more.schema;
  one.create_if_missing = more.create_if_missing;
  one.replace = more.replace;
  one.on_new_column = more.on_new_column;
  one.missing_columns = more.missing_columns;
  one.upsert = more.upsert;
  one.recreate = more.recreate;
  one.shape = more.shape;
  one.position = more.position;
  one.denied = more.denied;
  return one;
}

void LoadSpec::AddTable(LoadSpec one) {
  more_tables.push_back({.table = std::move(one.table),
                         .schema = std::move(one.schema),
                         .create_if_missing = one.create_if_missing,
                         .replace = one.replace,
                         .on_new_column = one.on_new_column,
                         .missing_columns = one.missing_columns,
                         .upsert = one.upsert,
                         .recreate = one.recreate,
                         .shape = std::move(one.shape),
                         .position = std::move(one.position),
                         .denied = std::move(one.denied)});
}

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

absl::Status DeniedError(std::string_view message) {
  absl::Status status = absl::PermissionDeniedError(std::string(message));
  status.SetPayload(kDeniedUrl, absl::Cord());
  return status;
}

bool IsDenied(const absl::Status& status) { return status.GetPayload(kDeniedUrl).has_value(); }

absl::Status MissingColumnError(std::string_view column) {
  absl::Status status = RefusedError("the table has no " + std::string(column));
  status.SetPayload(kMissingColumnUrl, absl::Cord());
  return status;
}

bool IsMissingColumn(const absl::Status& status) { return status.GetPayload(kMissingColumnUrl).has_value(); }

absl::Status AsPlainFailure(const absl::Status& error) {
  absl::Status plain(error.code(), MessageOf(error));
  for (const char* cause : {kDeniedUrl, kMissingColumnUrl}) {
    if (error.GetPayload(cause).has_value()) plain.SetPayload(cause, absl::Cord());
  }
  return plain;
}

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
