// Logging where the host asked for it.
#pragma once

#include <string_view>

#include "headrace/load.h"

namespace headrace::wire {

// Control characters in `message` are escaped, so a peer cannot forge a line.
void Log(const LogOptions& options, LogLevel level, std::string_view message);

}  // namespace headrace::wire
