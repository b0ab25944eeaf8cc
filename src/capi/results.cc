#include "capi/results.h"

#include "base/text.h"

namespace headrace::capi {
namespace {

constexpr std::pair<headrace_code, absl::StatusCode> kCodes[] = {
    {HEADRACE_REFUSED, absl::StatusCode::kInvalidArgument},
    {HEADRACE_NOT_FOUND, absl::StatusCode::kNotFound},
    {HEADRACE_UNSUPPORTED, absl::StatusCode::kUnimplemented},
    {HEADRACE_CANCELLED, absl::StatusCode::kCancelled},
    {HEADRACE_TIMED_OUT, absl::StatusCode::kDeadlineExceeded},
    {HEADRACE_UNAVAILABLE, absl::StatusCode::kUnavailable},
    {HEADRACE_EXHAUSTED, absl::StatusCode::kResourceExhausted},
    {HEADRACE_DENIED, absl::StatusCode::kPermissionDenied},
    {HEADRACE_DENIED, absl::StatusCode::kUnauthenticated},
};

// Errors that need no memory. They have no owner, so freeing them does nothing.
using FixedError = Result<headrace_error>::Slot;
constexpr FixedError kOutOfMemory = {nullptr, {HEADRACE_EXHAUSTED, "out of memory"}};
constexpr FixedError kUnknown = {nullptr,
                                 {HEADRACE_UNKNOWN_OUTCOME, "out of memory; the outcome is unknown"}};

headrace_code CodeOf(const absl::Status& status) {
  if (IsBlocked(status)) return HEADRACE_BLOCKED;
  if (IsUnknownOutcome(status)) return HEADRACE_UNKNOWN_OUTCOME;
  for (const auto& [ours, theirs] : kCodes) {
    if (status.code() == theirs) return ours;
  }
  return HEADRACE_FAILED;
}

}  // namespace

Owner* OwnerOf(const void* result) { return static_cast<Owner* const*>(result)[-1]; }

void FreeResult(const void* result) {
  if (result != nullptr) delete OwnerOf(result);
}

std::vector<headrace_pair> PairsOf(const Metadata& metadata) {
  std::vector<headrace_pair> pairs;
  pairs.reserve(metadata.size());
  for (const auto& [key, value] : metadata) pairs.push_back({key.c_str(), BytesOf(value)});
  return pairs;
}

absl::Status CheckNoNul(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    if (name.find('\0') != std::string_view::npos)
      return RefusedError("this sink takes no NUL in " + Quoted(name));
  }
  return absl::OkStatus();
}

ErrorResult::ErrorResult(const absl::Status& status) : message(MessageOf(status)) {
  *get() = {CodeOf(status), message.c_str()};
}

ReceiptResult::ReceiptResult(Receipt from) : receipt(std::move(from)), metadata(PairsOf(receipt.metadata)) {
  *get() = {.struct_size = sizeof(headrace_receipt),
            .label = receipt.label.c_str(),
            .rows = receipt.rows,
            .bytes = receipt.bytes,
            .snapshot = receipt.snapshot.value_or(0),
            .has_snapshot = receipt.snapshot.has_value(),
            .duplicate = receipt.duplicate,
            .durable = receipt.durable,
            .visible = receipt.visible,
            .metadata = metadata.data(),
            .metadata_count = metadata.size()};
}

headrace_error* OutOfMemory() noexcept { return const_cast<headrace_error*>(&kOutOfMemory.value); }

headrace_error* ToError(const absl::Status& status) noexcept {
  try {
    return status.ok() ? nullptr : Publish<ErrorResult>(status);
  } catch (...) {
    return status.code() == absl::StatusCode::kUnknown ? const_cast<headrace_error*>(&kUnknown.value)
                                                       : OutOfMemory();
  }
}

absl::Status FromError(const headrace_error* error) {
  if (error == nullptr) return absl::OkStatus();
  const char* const message = error->message != nullptr && *error->message != 0
                                  ? error->message
                                  : "the host failed, and gave no message";
  if (error->code == HEADRACE_UNKNOWN_OUTCOME) return UnknownOutcomeError(message);
  for (const auto& [ours, theirs] : kCodes) {
    if (error->code == ours) return {theirs, message};
  }
  return absl::InternalError(message);
}

absl::Status TakeError(headrace_error* error) {
  const std::unique_ptr<headrace_error, void (*)(const void*)> owned(error, FreeResult);
  return FromError(error);
}

absl::Status GiveReceipt(absl::StatusOr<Receipt> result, headrace_receipt** out) {
  if (!result.ok() || out == nullptr) return result.status();
  try {
    *out = Publish<ReceiptResult>(*std::move(result));
  } catch (const std::bad_alloc&) {
    // The load has succeeded, and any other error would tell the host that it was rolled back.
    return UnknownOutcomeError(kUnknown.value.message);
  }
  return absl::OkStatus();
}

}  // namespace headrace::capi

const char* headrace_version() { return HEADRACE_VERSION; }

void headrace_batch_free(headrace_batch* batch) { headrace::capi::FreeResult(batch); }
void headrace_bytes_free(headrace_bytes* bytes) { headrace::capi::FreeResult(bytes); }
void headrace_client_stats_free(headrace_client_stats* stats) { headrace::capi::FreeResult(stats); }
void headrace_error_free(headrace_error* error) { headrace::capi::FreeResult(error); }
void headrace_load_state_free(headrace_load_state* state) { headrace::capi::FreeResult(state); }
void headrace_load_states_free(headrace_load_states* states) { headrace::capi::FreeResult(states); }
void headrace_receipt_free(headrace_receipt* receipt) { headrace::capi::FreeResult(receipt); }
void headrace_server_stats_free(headrace_server_stats* stats) { headrace::capi::FreeResult(stats); }
void headrace_table_schema_free(headrace_table_schema* schema) { headrace::capi::FreeResult(schema); }

headrace_error* headrace_error_new(headrace_code code, const char* message) {
  const headrace_error error = {code, message};
  return headrace::capi::Guard([&] { return headrace::capi::FromError(&error); });
}
