// What a load may ask of a table besides adding rows to it.
#pragma once

#include <algorithm>

#include "headrace/load.h"

namespace headrace {

// Whether it asks for something that only some sinks know, and that holds for one load alone.
inline bool HasDemands(const LoadSpec& spec) {
  const auto has_demands = [](const TableLoad& more) {
    return more.recreate || !more.shape.empty() || more.position;
  };
  return !spec.replace_where.empty() || !spec.shape.empty() || !spec.parts.empty() || spec.recreate ||
         std::ranges::any_of(spec.more_tables, has_demands);
}

// Whether a small load needs a transaction of its own.
inline bool CommitsAlone(const LoadSpec& spec) {
  return spec.replace || HasDemands(spec) || std::ranges::any_of(spec.more_tables, &TableLoad::replace);
}

}  // namespace headrace
