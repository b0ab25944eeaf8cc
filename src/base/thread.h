// Starting threads as a guest in another program.
#pragma once

#include <cstddef>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

#include <absl/status/status.h>
#include <absl/time/time.h>

namespace headrace {

// A thread that shows as `name` (15 bytes at most) and leaves asynchronous signals to the host's threads.
// Throws if the system has no thread to give.
std::thread StartThread(const std::string& name, std::function<void()> body);

// Such a thread, whose body is given a stop token. Destroying the result requests the stop, and joins it.
std::jthread StartStoppableThread(const std::string& name, std::function<void(std::stop_token)> body);

// Such a thread, which calls `tick` after each `period`. Destroying the result stops and joins it.
std::jthread StartTimer(const std::string& name, absl::Duration period, std::function<void()> tick);

// Calls `work` once on each of `threads` threads, with the thread's number, and waits for all of them. Number
// 0 is the calling thread, and the others show as "`name`-N". Fewer run if the system has too few to give, so
// the calls must take their work from a shared supply. Returns the first error or exception.
absl::Status RunOnThreads(const std::string& name, int threads, const std::function<absl::Status(int)>& work);

// Calls `work` with 0, 1, 2... below `count`, on up to `threads` threads, until a call fails.
absl::Status ParallelFor(size_t count, int threads, const std::function<absl::Status(size_t)>& work);

// The cores that this process may run on.
int CoreCount();

}  // namespace headrace
