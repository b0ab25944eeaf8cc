// From C++ to C: errors, and the other results that a host frees.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/status.h"
#include "headrace.h"
#include "headrace/load.h"

namespace headrace::capi {

// Holds what a result points to.
struct Owner {
  virtual ~Owner() = default;
};

// An Owner with the C struct that the host is given. The struct lies right after a pointer back to the Owner,
// which is how OwnerOf finds what to delete when the host frees the struct.
template <typename T>
struct Result : Owner {
  struct Slot {
    Owner* owner;
    T value;
  };
  static_assert(offsetof(Slot, value) == sizeof(void*));

  Result() = default;
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;

  T* get() { return &slot.value; }

  Slot slot = {this, {}};
};

Owner* OwnerOf(const void* result);
void FreeResult(const void* result);

// Makes an R, which is a Result, and returns its C struct for the host to free.
template <typename R, typename... Arguments>
auto* Publish(Arguments&&... arguments) {
  return (new R(std::forward<Arguments>(arguments)...))->get();
}

inline headrace_bytes BytesOf(std::string_view bytes) { return {bytes.data(), bytes.size()}; }
std::vector<headrace_pair> PairsOf(const Metadata& metadata);

// Names reach the host as C strings, so it would confuse two that differ only after a NUL.
absl::Status CheckNoNul(std::initializer_list<std::string_view> names);

// A result that points to nothing.
template <typename T>
struct PlainResult : Result<T> {
  explicit PlainResult(const T& value) { *this->get() = value; }
};

struct ErrorResult : Result<headrace_error> {
  explicit ErrorResult(const absl::Status& status);
  const std::string message;
};

struct ReceiptResult : Result<headrace_receipt> {
  explicit ReceiptResult(Receipt from);
  const Receipt receipt;
  const std::vector<headrace_pair> metadata;
};

// Null for success. Never fails, even without memory.
headrace_error* ToError(const absl::Status& status) noexcept;
headrace_error* OutOfMemory() noexcept;

// A host's error. HEADRACE_BLOCKED counts as a failure, since a host has no waker to call.
absl::Status FromError(const headrace_error* error);
// The same, and frees it.
absl::Status TakeError(headrace_error* error);

// Sets `*out`, unless that is null.
absl::Status GiveReceipt(absl::StatusOr<Receipt> result, headrace_receipt** out);

// Runs the body of a C function, which returns a Status or nothing.
template <typename Body>
headrace_error* Guard(Body body) noexcept {
  try {
    return ToError(CatchExceptions("Headrace", body));
  } catch (...) {
    return OutOfMemory();
  }
}

}  // namespace headrace::capi
