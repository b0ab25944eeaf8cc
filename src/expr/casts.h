// CAST, as DuckDB does it. Unlike CastExactly, it rounds numbers and cuts off times.
#pragma once

#include <absl/time/time.h>

#include "expr/node.h"

namespace headrace::expr {

// Null if there is no such cast. `zone` is that of times which have none. With `may_fail` false, a value
// that cannot be cast becomes NULL.
NodePtr CastNode(const NodePtr& value, const TypePtr& to, absl::TimeZone zone, size_t position,
                 bool may_fail = true);

// The text of a value, as a cast to VARCHAR gives it.
void AppendCell(const TypePtr& type, Cell value, std::string& out);

}  // namespace headrace::expr
