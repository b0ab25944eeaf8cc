#include "interpreter.h"

#include <cxxabi.h>

#include <atomic>
#include <chrono>
#include <string>
#include <vector>

#include "base/executor.h"
#include "base/label.h"
#include "bindings.h"
#include "headrace/load.h"

namespace headrace::python {
namespace {

constexpr auto kAttendInterval = std::chrono::milliseconds(50);
constexpr size_t kMaxQueuedMessages = 1000;

// An interpreter that is exiting ends each daemon thread that asks for the GIL. Unwinding our frames would
// abort the process, so the thread sleeps through the exit instead.
template <typename Take>
void TakeGil(Take take) {
  try {
    take();
  } catch (abi::__forced_unwind&) {
    while (true) pause();
  }
}

struct LogQueue {
  std::mutex mutex;
  std::vector<std::pair<LogLevel, std::string>> messages;
  std::atomic<bool> any = false;
};

LogQueue& TheLogQueue() {
  static auto* const queue = new LogQueue;  // Threads may log while the process exits.
  return *queue;
}

void DrainLog() {
  LogQueue& queue = TheLogQueue();
  if (!queue.any.exchange(false)) return;
  std::unique_lock lock(queue.mutex);
  const auto messages = std::exchange(queue.messages, {});
  lock.unlock();
  const nb::object log = nb::module_::import_("logging").attr("getLogger")("headrace").attr("log");
  for (const auto& [level, text] : messages) log(10 * (static_cast<int>(level) + 1), "%s", ToPython(text));
}

const char* ExceptionFor(const absl::Status& status) {
  if (IsUnknownOutcome(status)) return "UnknownOutcomeError";
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return "RefusedError";
    case absl::StatusCode::kNotFound:
      return "NotFoundError";
    case absl::StatusCode::kAlreadyExists:
      return "AlreadyExistsError";
    case absl::StatusCode::kUnauthenticated:
    case absl::StatusCode::kPermissionDenied:
      return "AccessError";
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kAborted:
      return "UnavailableError";
    default:
      return "FailedError";
  }
}

void Translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Failure& failure) {
    const nb::object type = nb::module_::import_("headrace._errors").attr(ExceptionFor(failure.status));
    PyErr_SetObject(type.ptr(), ToPython(MessageOf(failure.status)).ptr());
  }
}

}  // namespace

// The stable ABI has no call that asks whether this thread has the GIL. But without it, there is no dict.
Unlocked::Unlocked() : state_(PyThreadState_GetDict() != nullptr ? PyEval_SaveThread() : nullptr) {}

Unlocked::~Unlocked() {
  if (state_ != nullptr) TakeGil([&] { PyEval_RestoreThread(state_); });
}

Locked::Locked() {
  TakeGil([&] { state_ = PyGILState_Ensure(); });
}

LogOptions QueuedLog() {
  return {.callback = [](LogLevel level, std::string_view message) {
    LogQueue& queue = TheLogQueue();
    const std::lock_guard lock(queue.mutex);
    if (queue.messages.size() < kMaxQueuedMessages) queue.messages.emplace_back(level, message);
    queue.any = true;
  }};
}

void Attend() {
  const Locked locked;
  DrainLog();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void AttendIfDue() {
  thread_local std::chrono::steady_clock::time_point due;
  if (std::chrono::steady_clock::now() < due) return;
  Attend();
  due = std::chrono::steady_clock::now() + kAttendInterval;
}

void CallQuietly(nb::handle function, const nb::tuple& arguments) {
  PyObject* result = nullptr;
  // Python code lets go of the GIL now and then, and so asks for it again.
  TakeGil([&] { result = PyObject_CallObject(function.ptr(), arguments.ptr()); });
  if (result == nullptr) PyErr_WriteUnraisable(function.ptr());
  Py_XDECREF(result);
}

Waker WakerFor(nb::handle function) {
  // The GIL guards these. The thread is never joined, and the child of a fork needs one of its own.
  static Executor* executor = nullptr;
  static pid_t process = 0;
  if (process != getpid()) {
    executor = new Executor("hr-python-wake");
    process = getpid();
  }
  return [to = executor, held = function.inc_ref()] {
    to->Post([held] {
      const Locked locked;
      CallQuietly(held, nb::tuple());
      held.dec_ref();
    });
  };
}

void Event::Set() const {
  {
    const std::lock_guard lock(state_->mutex);
    state_->set = true;
  }
  state_->changed.notify_one();
}

bool Event::WaitBriefly() const {
  std::unique_lock lock(state_->mutex);
  state_->changed.wait_for(lock, kAttendInterval, [&] { return state_->set; });
  return std::exchange(state_->set, false);
}

void Event::Wait() const {
  do {
    AttendIfDue();
  } while (!WaitBriefly());
}

void RunBeside(const std::function<void(const Interruption&)>& call) {
  std::stop_source stop;
  const Event woken;
  const Event caught_up;
  std::atomic<bool> asking = false;
  std::atomic<bool> done = false;
  const auto catch_up = [&] {
    asking = true;
    woken.Set();
    while (!caught_up.WaitBriefly()) {
    }
  };
  std::thread thread = StartThread("hr-python", [&] {
    call({stop.get_token(), catch_up});
    done = true;
    woken.Set();
  });
  std::exception_ptr raised;
  for (woken.WaitBriefly(); !done; woken.WaitBriefly()) {
    const bool asked = asking.exchange(false);
    try {
      if (!raised) Attend();
    } catch (const std::exception&) {
      raised = std::current_exception();
      stop.request_stop();
    }
    if (asked) caught_up.Set();
  }
  thread.join();
  if (raised) std::rethrow_exception(raised);
}

}  // namespace headrace::python

NB_MODULE(_native, module) {  // NOLINT: the macro's own code.
  namespace python = headrace::python;
  nanobind::set_leak_warnings(false);  // Daemon threads keep their objects through the exit.
  nanobind::register_exception_translator(python::Translate);
  module.attr("version") = HEADRACE_VERSION;
  module.def("new_label", [] { return python::ToPython(headrace::NewLabel()); });
  python::BindBatches(module);
  python::BindLake(module);
  python::BindServer(module);
  python::BindClient(module);
  python::BindReplication(module);
}
