// A host's credentials and hooks as an Access.
#pragma once

#include "headrace.h"
#include "headrace/server.h"

namespace headrace::capi {

absl::StatusOr<Access> ReadAccess(const headrace_server_options& given);

inline headrace_operation BitOf(Operation operation) {
  static_assert(1U << static_cast<int>(Operation::kAlter) == HEADRACE_OPERATION_ALTER);
  return 1U << static_cast<int>(operation);
}

}  // namespace headrace::capi
