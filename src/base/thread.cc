#include "base/thread.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include <absl/cleanup/cleanup.h>

namespace headrace {

std::thread StartThread(const std::string& name, std::function<void()> body) {
  // A thread inherits its creator's mask; blocking from inside it would leave a moment to take a signal in.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (int synchronous : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGPROF}) {
    sigdelset(&blocked, synchronous);
  }
  pthread_sigmask(SIG_BLOCK, &blocked, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  return std::thread([name = name.substr(0, 15), body = std::move(body)] {
    pthread_setname_np(pthread_self(), name.c_str());
    body();
  });
}

int CoreCount() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace headrace
