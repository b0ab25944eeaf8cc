// Errors that several callers of a sink give.
#pragma once

#include <string>

#include <absl/status/status.h>

#include "headrace/load.h"

namespace headrace::sink {

inline absl::Status Lacks(const std::string& feature) {
  return absl::UnimplementedError("the server's sink does not support " + feature);
}

inline absl::Status ServerStopping() { return absl::UnavailableError("the server is stopping"); }

// How a load ends whose Commit is still blocked when the server stops.
inline absl::Status StoppedWhileCommitting() {
  return UnknownOutcomeError("the server stopped while the sink was committing, so the outcome is unknown");
}

}  // namespace headrace::sink
