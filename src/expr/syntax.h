// The text of an expression as a tree, before its names and types are known.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "types/logical_type.h"

namespace headrace::expr {

inline constexpr size_t kMaxTextBytes = size_t{1} << 20;
inline constexpr int kMaxNesting = 128;

enum class Dialect {
  kDuckDb,
  // As StarRocks and Doris read it: names go in backquotes, text may go in double quotes and has backslash
  // escapes, text counts as a number or a time wherever one is needed, and their functions are known too.
  kStreamLoad,
};

struct Syntax {
  enum class Kind {
    kNull,
    kNumber,
    kText,
    kColumn,
    kField,  // Of the one argument, which is a struct.
    kCast,   // Its name is "cast" or "try_cast".
    kCall,   // A function or an operator. Its name is in lower case.
  };

  Kind kind = Kind::kNull;
  std::string name;     // For a number or a text, the value.
  size_t position = 0;  // In bytes, from the start of the text.
  std::vector<Syntax> arguments;
  TypePtr type;  // Of a cast.
  int depth = 1;
};

// All of `text`. Errors are RefusedErrors that point into it.
absl::StatusOr<Syntax> Parse(std::string_view text, Dialect dialect = Dialect::kDuckDb);
// Removes one expression from the front of `text`, and returns its own text. For lists of them.
absl::StatusOr<std::string> TakeExpression(std::string_view& text, Dialect dialect = Dialect::kDuckDb);

// Whether the expression names this column, whatever the case of its ASCII letters.
bool UsesColumn(const Syntax& syntax, std::string_view name);
// The columns that it names, perhaps with repeats.
std::vector<std::string> ColumnsIn(const Syntax& syntax);

// `cause`, and then the place in `text` that it is about.
std::string WithPlace(std::string_view cause, std::string_view text, size_t position);

}  // namespace headrace::expr
