// What a load may ask of a table besides adding rows to it.
#pragma once

#include "headrace/load.h"

namespace headrace {

// Whether it asks for something that only some sinks know, and that release 0.1.0 did not.
inline bool HasDemands(const LoadSpec& spec) {
  return !spec.replace_where.empty() || !spec.shape.empty() || !spec.parts.empty();
}

// Whether a small load needs a transaction of its own.
inline bool CommitsAlone(const LoadSpec& spec) { return spec.replace || HasDemands(spec); }

}  // namespace headrace
