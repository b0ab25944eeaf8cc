// A shortcut for the commonest JSON: an object of scalars, whose keys come in the order of the columns.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/json/columns.h"

namespace headrace::formats {

// Setting up a general parser for each short row takes longer than reading it. This compares the row with the
// keys that it expects, and leaves whatever is unusual or malformed to the general parser. For one thread.
class FlatRowSplitter {
 public:
  struct Token {
    std::string_view text;
    bool is_plain_string = false;  // It has no escapes.
  };

  // `row` is the struct of all columns.
  explicit FlatRowSplitter(const JsonColumn& row);

  // Whether `json` is such a row, which must be followed by kTextPadding bytes. If so, tokens() has the value
  // of each column. Strings are then closed and valid UTF-8, but their escapes and all other values have not
  // been checked.
  bool Split(std::string_view json);
  const std::vector<Token>& tokens() const { return tokens_; }

 private:
  bool TrySplit(std::string_view json);

  std::vector<std::string> keys_;  // With their quotes.
  std::vector<Token> tokens_;
  int tries_left_ = 0;  // It gives up on text in which few rows are flat.
};

}  // namespace headrace::formats
