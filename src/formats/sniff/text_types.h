// Chooses the types and spellings in which a load of CSV or JSON is parsed.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "formats/decoder.h"
#include "formats/sniff/read_options.h"
#include "formats/sniff/type_guess.h"

namespace headrace::formats {

// What Block::Survey found.
struct Surveyed {
  const TypeGuess& rows;  // After FoldCase.
  bool complete = false;  // These were all the rows.
  char delimiter = ',';   // Zero if it has several bytes.
};

// Completes a mapping that has only what the table and the options say. An error names a value that can be
// read in two ways. `notices` gets what the user should know of the choice.
absl::Status ChooseTextTypes(Format format, const Surveyed& surveyed, const ReadOptions& options,
                             Mapping& mapping, std::vector<std::string>& notices);

}  // namespace headrace::formats
