// Choosing the types of a new table's columns from text.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <absl/status/status.h>
#include <arrow/type_fwd.h>

#include "formats/text_field.h"

namespace headrace::formats {

// The types that hold every value seen so far without loss. The order of the values does not matter.
class TypeGuess {
 public:
  absl::Status Add(const TextColumn& column);
  void Add(const TypeGuess& other);

  // The narrowest of them; the string type if there is none, or if there were only NULLs.
  std::shared_ptr<arrow::DataType> type() const;

 private:
  uint32_t ruled_out_ = 0;  // A bit for each candidate.
  bool has_values_ = false;
};

// Whether the text is a number, a date or a time, and so hardly a column's name.
bool LooksLikeValue(std::string_view text);

// The error for a value that a guessed type cannot hold: a better guess would cure it.
absl::Status WrongGuessError(std::string_view message);
bool IsWrongGuess(const absl::Status& status);

}  // namespace headrace::formats
