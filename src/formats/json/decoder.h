// The decoder of JSON. A block is a run of whole rows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "formats/decoder.h"

namespace headrace::formats {

// Keys, which match exactly, and array indexes. An empty path is the whole row.
using JsonPath = std::vector<std::variant<std::string, size_t>>;

// Parses a path such as $.user.tags[0] or $["a.b"].
absl::StatusOr<JsonPath> ParseJsonPath(std::string_view whole);

struct JsonOptions {
  // One for each column of the mapping. If there are none, keys match the columns' names in any letter case.
  // A column whose path is unset is never found.
  std::vector<std::optional<JsonPath>> paths;
  // Where the rows are in each outer object: an object, or an array of them. The limit on a row then holds
  // for the outer object.
  JsonPath root;
  bool is_file = false;   // Messages then name a file's options, and not headers.
  bool debezium = false;  // The rows are Debezium's events, and the mapping has the operation column.

  // What a key does that the mapping has no column for, and one that a struct has no field for.
  enum class Unknown : uint8_t {
    kBadRow,
    kFails,  // The load, however many bad rows are allowed.
    kSkipped,
    kAdded,  // The mapping has all the keys that were surveyed, but for those that were always null. Another
             // makes a bad row.
  };
  Unknown unknown_columns = Unknown::kBadRow;
  Unknown unknown_fields = Unknown::kBadRow;
  bool skips_marker_keys = false;  // Unknown ones at the top that start with two underscores.
  bool needs_a_column = false;     // A row is bad if it is not empty, and no column is found in it.
  // Keys that must not be skipped like other unknown ones. They start with two underscores, and match in any
  // letter case. A row with a value for one fails the load, with a message that ends in `why_forbidden`.
  std::vector<std::string_view> forbidden_keys;
  std::string_view why_forbidden;
};

// `name` is that of the input, for messages.
std::unique_ptr<TextDecoder> MakeJsonDecoder(std::string name, JsonOptions options, DecodeLimits limits);

}  // namespace headrace::formats
