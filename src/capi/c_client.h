// What the C API's client and streams share.
#pragma once

#include <memory>

#include "headrace.h"
#include "headrace/client.h"

struct headrace_client {  // NOLINT(readability-identifier-naming)
  std::unique_ptr<headrace::Client> client;
};
