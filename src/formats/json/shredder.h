// Walks JSON with simdjson, and notes where each column's values lie. Numbers keep their digits.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/json/columns.h"
#include "formats/json/decoder.h"

namespace headrace::formats {

// For one thread at a time. A call that returns false sets `fault`, and may leave part of a value in its
// column.
class JsonShredder {
 public:
  // `options` must outlive the result. Unless `strict`, a value of the wrong kind becomes NULL.
  static std::unique_ptr<JsonShredder> Make(const JsonOptions& options, bool strict);
  virtual ~JsonShredder() = default;

  // The JSON that is given to the calls before End must lie in `text`, and kTextPadding or more before its
  // end.
  virtual void Begin(const std::string& text) = 0;
  // Adds to `text` the values that had to be rewritten. Only then may the columns' values be read.
  virtual void End(std::string& text) = 0;

  // Adds one value to `column`. If `json` is empty, that is the column's default.
  virtual bool Read(std::string_view json, JsonColumn& column) = 0;

  // The same for a whole row, and quicker. `row` must be the same in every call.
  virtual bool ReadRow(std::string_view json, JsonColumn& row) = 0;
  // Puts `text` in place of the value that was last added to `column`.
  virtual void Replace(JsonColumn& column, std::string_view text) = 0;
  // The text of that value. Valid until the next call.
  virtual std::string_view Last(const JsonColumn& column) const = 0;
  // Checks all of `json`, and gives its value at each path, or an empty view.
  virtual bool Find(std::string_view json, std::span<const std::optional<JsonPath>> paths,
                    std::vector<std::string_view>& found) = 0;

  // Checks only that the object `json` has no forbidden key. Read does this as it goes.
  virtual bool CheckKeys(std::string_view json) = 0;

  // Adds what the object `json` holds to `sample`, up to `max_keys` keys.
  virtual bool Survey(std::string_view json, size_t max_keys, JsonSample& sample) = 0;

  RowFault fault;
  std::vector<const JsonColumn*> absent;  // Gains each column that was missing, unless it gives its default.
  size_t fields_found = 0;      // How many of its fields the struct that was last read had keys for.
  bool fault_is_fatal = false;  // It fails the load, and not only its row.
};

}  // namespace headrace::formats
