// The values of JSON rows, sorted by column but still text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "formats/decoder.h"
#include "formats/text_columns.h"

namespace headrace::formats {

// Kinds of value, as bits.
enum JsonKind : uint8_t {
  kJsonBoolean = 1,
  kJsonNumber = 2,
  kJsonString = 4,
  kJsonArray = 8,
  kJsonObject = 16,
  kJsonAnything = 31,
};

// A column, a field of a struct, the elements of a list, or a map's keys or values.
struct JsonColumn {
  enum class Shape : uint8_t { kScalar, kJson, kStruct, kList, kMap };

  JsonColumn() = default;
  // `known` is the type that a table or an option gives the column, to which `target` may add fields. If it
  // is null, the type is guessed, and the column takes only the values for which that type would be guessed.
  JsonColumn(std::shared_ptr<arrow::Field> target, std::string full_name, const arrow::DataType* known);

  // Not push_back, for which the compiler writes the value to the stack in parts and then waits to read it
  // whole.
  [[gnu::always_inline, gnu::flatten]] void Add(TextField value) { values.emplace_back() = value; }
  void AddNull();
  void Truncate(size_t count);
  // Null if there is no such field.
  JsonColumn* Find(std::string_view key);

  // `text` is what the values point into. The bad rows count from the first of `values`, and may repeat.
  absl::StatusOr<std::shared_ptr<arrow::ArrayData>> Build(const char* text, const TextStyle& style,
                                                          bool strict, std::vector<RowFault>& bad_rows) const;

  std::shared_ptr<arrow::Field> field;
  std::string name;       // Such as "user.name", for messages.
  std::string plain_key;  // The key as it is most likely written, which spares a lookup.
  Shape shape = Shape::kScalar;
  bool guessed = false;
  uint8_t kinds = 0;  // The JsonKind bits of the values that it takes.
  std::optional<std::string> default_text;
  bool computed_default = false;
  IfAbsent if_absent = IfAbsent::kDefault;

  // A NULL is an empty field that is not quoted. For a list, struct or map, the fields tell only what is
  // NULL.
  std::vector<TextField> values;
  std::vector<int32_t> offsets = {0};  // Of a list or a map, in its children.
  std::vector<JsonColumn> children;
  absl::flat_hash_map<std::string, size_t> by_key;  // Of a struct's children, also in lower case.
};

// What was found under one key of rows whose columns are not known yet.
struct JsonSample {
  std::string key;
  uint8_t kinds = 0;
  bool irregular = false;  // Its objects have too many keys for a struct, or empty or repeated ones.
  std::vector<TextField> scalars;
  std::vector<JsonSample> members;   // As they first appeared.
  std::vector<JsonSample> elements;  // One at most.
  absl::flat_hash_map<std::string, size_t> by_key;
  absl::flat_hash_map<std::string, size_t> by_lower_key;  // The first member with each.
  uint64_t objects = 0;

  // To notice a key that an object repeats, as it is or in another letter case. Objects are numbered as they
  // come.
  uint64_t last_object = 0;
  size_t first_spelling = 0;             // The first member of the parent whose key is the same but for case.
  uint64_t last_object_in_any_case = 0;  // Kept by that member.
  bool has_twin = false;
};

// An object with more keys than this, over all rows, is data and not a struct.
inline constexpr size_t kMaxStructKeys = 200;

// ParseColumn for a list, a struct or a map, whose text is JSON. That of a list may be a PostgreSQL array.
absl::StatusOr<ParsedColumn> ParseNestedColumn(const TextColumn& column, const arrow::Field& field,
                                               size_t max_bad_rows);

}  // namespace headrace::formats
