// Values that can be read in two ways, such as 1,234 and 03/04/2025, and the others that settle which.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "types/text_field.h"

namespace headrace::formats {

// Where a value is, such as `a.csv line 7, column "day"`.
using PlaceOf = std::function<std::string(const TextField&)>;

struct Evidence {
  // For numbers, a decimal point or a comma; for dates, the day first or the month.
  enum Reading : uint8_t { kNone = 0, kFirst = 1, kSecond = 2 };

  void AddNumbers(const TextColumn& column, const PlaceOf& place);
  void AddDates(const TextColumn& column, const PlaceOf& place);
  void Add(const Evidence& later);
  bool empty() const { return sure == kNone && doubt.empty() && slight.empty() && tie.empty(); }

  Reading sure = kNone;  // Of the first value that has only one.
  // The place and text of the first value of each kind that has both. They matter only until one is sure.
  std::string doubt;   // 1,234 or 03/04/2025.
  std::string slight;  // 1.234 or 03.04.2025, whose second reading is rare.
  std::string tie;     // 03/03/2025.
};

// What the rest of a file says of its decimal mark.
struct MarkHints {
  char delimiter = ',';
  uint8_t readings = 0;  // Those that some column is sure of, as bits.
};

// These give values for TextStyle. An error names the value and the option that settles it.
absl::StatusOr<char> ChooseDecimalMark(const Evidence& numbers, MarkHints hints);
// `complete` tells that the evidence is that of every row.
absl::StatusOr<DateOrder> ChooseDateOrder(const Evidence& dates, bool complete);

// For a value that is not of `type` in `style`: the option under which it would be, such as " (for decimal
// commas, pass -o decimal=,)", or nothing. `open` is set if the style had left that choice open.
std::string SpellingHint(std::string_view value, const arrow::DataType& type, const TextStyle& style,
                         bool& open);

// For a number or a time that does not fit a column of a table: the command that gives the column a type that
// would take it. Otherwise nothing.
std::string RetypeHint(std::string_view table, const arrow::Field& column, std::string_view value);

enum class ValueKind : uint8_t { kBlank, kText, kBoolean, kNumber, kTime };

// What the text would be in any style. Dates count as times.
ValueKind KindOfValue(std::string_view text);

}  // namespace headrace::formats
