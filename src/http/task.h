// The coroutines that requests are written as.
#pragma once

#include <coroutine>
#include <optional>
#include <utility>

#include "base/status.h"

#define HEADRACE_CO_RETURN_IF_ERROR(expression) \
  do {                                          \
    absl::Status failure_ = (expression);       \
    if (!failure_.ok()) co_return failure_;     \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define HEADRACE_CO_ASSIGN_OR_RETURN_(result, target, expression) \
  auto result = (expression);                                     \
  if (!result.ok()) co_return result.status();                    \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define HEADRACE_CO_ASSIGN_OR_RETURN(target, expression) \
  HEADRACE_CO_ASSIGN_OR_RETURN_(HEADRACE_JOIN(result_, __LINE__), target, expression)

namespace headrace::http {

// Starts when it is called, and must be awaited at once: so its reference parameters stay valid. It never
// changes threads. `T` is a Status or a StatusOr, and an exception becomes its error.
template <typename T>
class [[nodiscard]] Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming)
    struct ResumeCaller : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };

    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_never initial_suspend() noexcept { return {}; }
    ResumeCaller final_suspend() noexcept { return {}; }
    void return_value(T value) { result.emplace(std::move(value)); }
    void unhandled_exception() {
      result.emplace(CatchExceptions("the request", []() -> absl::Status { throw; }));
    }

    std::optional<T> result;
    std::coroutine_handle<> caller = std::noop_coroutine();
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return handle_.done(); }
  void await_suspend(std::coroutine_handle<> caller) noexcept { handle_.promise().caller = caller; }
  T await_resume() { return *std::move(handle_.promise().result); }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}
  std::coroutine_handle<promise_type> handle_;
};

using Step = Task<absl::Status>;

template <typename T>
using Async = Task<absl::StatusOr<T>>;

}  // namespace headrace::http
