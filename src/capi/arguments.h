// From C to C++: the structs, chunks and wakers that a host passes in.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include "base/wait.h"
#include "capi/arrow_rows.h"
#include "capi/results.h"

namespace headrace::capi {

template <typename... Pointers>
absl::Status NotNull(Pointers... pointers) {
  return ((pointers != nullptr) && ...) ? absl::OkStatus()
                                        : RefusedError("an argument that is needed is NULL");
}

// Sets an output argument to NULL, so that a call which fails leaves it so.
template <typename T>
void Clear(T** out) {
  if (out != nullptr) *out = nullptr;
}

// As Guard, for a C function with one result. `body` returns a StatusOr of it. After an error `*out` is NULL.
template <typename T, typename Body>
headrace_error* GuardResult(T** out, Body body) noexcept {
  return Guard([&]() -> absl::Status {
    Clear(out);
    HEADRACE_RETURN_IF_ERROR(NotNull(out));
    HEADRACE_ASSIGN_OR_RETURN(*out, body());
    return absl::OkStatus();
  });
}

// Copies a struct that begins with its own size, as far as both the host and this library know its fields.
// Fails if the host has set a field beyond those, but still copies the known ones.
absl::Status CopyStruct(const char* name, const void* from, void* to, size_t size);

// All defaults if `from` is null.
template <typename T>
absl::StatusOr<T> ReadStruct(const char* name, const T* from) {
  T copy{};
  if (from != nullptr) HEADRACE_RETURN_IF_ERROR(CopyStruct(name, from, &copy, sizeof copy));
  return copy;
}

inline std::string TextOf(const char* text) { return text != nullptr ? text : ""; }
absl::StatusOr<std::string_view> ViewOf(headrace_bytes bytes);
absl::StatusOr<Metadata> MetadataOf(const headrace_pair* pairs, size_t count);
LogOptions LogOf(headrace_log log);

// Each leaves `option` at its default for zero or null.
template <typename T>
void Override(T& option, T value) {
  if (value != 0) option = value;
}
void Override(absl::Duration& option, int64_t milliseconds);
void Override(std::string& option, const char* value);

// Maps a C constant to its C++ value, by using it as an index into `values`.
template <typename T>
absl::StatusOr<T> Choose(const char* name, int32_t place, std::initializer_list<T> values) {
  if (place >= 0 && place < std::ssize(values)) return values.begin()[place];
  return RefusedError(std::string(name) + " has the unknown value " + std::to_string(place));
}

struct Request {
  LoadSpec spec;
  MergeOptions merge;
  std::vector<TableEncoder> encoders;  // For each table.
};
absl::StatusOr<Request> ReadRequest(const headrace_load_spec* spec);

// Reads the receipt of a host's sink. Its `visible` counts only if `capabilities` has
// HEADRACE_SINK_LATE_VISIBILITY.
absl::StatusOr<Receipt> ReadReceipt(const headrace_receipt* receipt, uint32_t capabilities);

// Takes a host's chunk at once, so that it is released whatever fails afterwards.
absl::StatusOr<std::shared_ptr<TakenRows>> TakeChunk(const headrace_chunk* chunk);
// Encodes them for their table, among those of a Request.
absl::StatusOr<std::vector<Chunk>> EncodeForTable(TakenRows& rows, const std::vector<TableEncoder>& encoders,
                                                  size_t max_bytes);

// Calls a function at most once: on Fire, from any thread, or else in the destructor if the attempt was
// blocked. So a blocked caller is woken even if the library drops its waker. An attempt that is not blocked
// disarms it.
class Wake {
 public:
  explicit Wake(std::function<void()> call) : call_(std::move(call)) {}
  ~Wake() {
    if (awaited_) Fire();
  }
  Wake(const Wake&) = delete;
  Wake& operator=(const Wake&) = delete;

  void Fire() {
    if (!spent_.exchange(true)) call_();
  }

  // Runs `attempt`, which takes a shared_ptr<Wake> and may return Blocked().
  template <typename Attempt>
  static auto Try(std::function<void()> call, Attempt attempt) {
    const auto wake = std::make_shared<Wake>(std::move(call));
    auto result = attempt(wake);
    wake->awaited_ = IsBlocked(result);
    if (!wake->awaited_) wake->spent_ = true;
    return result;
  }

 private:
  const std::function<void()> call_;
  std::atomic<bool> spent_ = false;
  bool awaited_ = false;
};

inline Waker WakerOf(std::shared_ptr<Wake> wake) {
  return [wake = std::move(wake)] { wake->Fire(); };
}

// With a waker, makes one attempt, which may return Blocked(). Without one, waits and repeats the attempt
// until it is not blocked.
template <typename Attempt>
auto TryOrWait(const headrace_waker* waker, Attempt attempt) -> decltype(attempt(nullptr)) {
  if (waker != nullptr) {
    HEADRACE_RETURN_IF_ERROR(NotNull(waker->wake));
    return Wake::Try([host = *waker] { host.wake(host.context); }, attempt);
  }
  return WaitWhileBlocked([&](const Waker& woken) { return Wake::Try(woken, attempt); });
}

}  // namespace headrace::capi
