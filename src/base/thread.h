// Starting threads as a guest in another program.
#pragma once

#include <functional>
#include <string>
#include <thread>

namespace headrace {

// A thread that shows as `name` (15 bytes at most) and leaves asynchronous signals to the host's threads.
std::thread StartThread(const std::string& name, std::function<void()> body);

// The cores that this process may run on.
int CoreCount();

}  // namespace headrace
