// The server's log, on stderr.
#pragma once

#include <string_view>

#include "headrace/server.h"

namespace headrace::cli {

// Writes one line, with the time and the level. If nobody reads stderr, lines are dropped and counted, since
// the server must not wait for its log. Thread-safe.
void Log(LogLevel level, std::string_view message);

}  // namespace headrace::cli
