// The names of the operations that a user may be allowed.
#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "headrace/load.h"

namespace headrace {

// By Operation.
inline constexpr std::string_view kOperationNames[] = {"append", "upsert", "replace", "create", "alter"};

// Such as: user "ann" may not append to table "t"
inline std::string MayNot(const std::string& user, Operation operation, const std::string& table) {
  constexpr const char* kPhrases[] = {"append to", "upsert into", "replace the rows of", "create", "alter"};
  return "user " + Quoted(user) + " may not " + kPhrases[static_cast<int>(operation)] + " table " +
         Quoted(table);
}

}  // namespace headrace
