// Streams that read a file descriptor: that of a file, of a pipe, or of a command's output.
#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include <absl/status/statusor.h>

#include "io/stream.h"

namespace headrace::io {

// Takes over `fd`. Unless that is a `regular` file, `stop` ends a wait for it.
std::shared_ptr<SequentialStream> ReadDescriptor(int fd, bool regular, std::stop_token stop,
                                                 arrow::MemoryPool* pool = arrow::default_memory_pool());

// Runs `command` in bash, with pipefail. The stream ends only once the command has exited with 0, and
// otherwise fails. Dropping the stream early kills the shell.
absl::StatusOr<std::shared_ptr<SequentialStream>> ReadCommand(std::string command, std::stop_token stop);

}  // namespace headrace::io
