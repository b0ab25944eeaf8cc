// Choosing the types of a new table's columns, and the spelling of any table's values, from text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <arrow/type_fwd.h>

#include "formats/spelling.h"

namespace headrace::formats {

struct JsonSample;

// The types that hold every value seen so far without loss. The guess for rows has a member for each column.
// The columns that are added carry the style that the user asked for.
class TypeGuess {
 public:
  // CSV. With the type of a table's column in `known`, only the spelling is looked at.
  absl::Status Add(const TextColumn& column, const arrow::DataType* known, const PlaceOf& place);
  // JSON, whose values point into `text`. `place` gives a value's file and line.
  absl::Status Add(const JsonSample& sample, const char* text, const TextStyle& style, const PlaceOf& place,
                   const std::string& name = "");
  // Merges the guess for later rows into this one.
  void AddRows(const TypeGuess& later);

  // Names match in any letter case. Member adds a member that is missing.
  TypeGuess& Member(const std::string& name);
  const TypeGuess* FindMember(const std::string& name) const;
  const std::vector<TypeGuess>& members() const { return members_; }
  const std::string& name() const { return name_; }

  // The narrowest type for values in `style`; the string type if there is none, or if there were only NULLs.
  std::shared_ptr<arrow::DataType> Type(const TextStyle& style, int depth = 0) const;

  // How the numbers or the dates among the values are spelled, at any depth. `known` is the type that the
  // table gives them. If it is null, the guess tells which values are numbers or dates.
  Evidence Numbers(const arrow::DataType* known) const;
  Evidence Dates(const arrow::DataType* known) const;

 private:
  // Returns how many guesses this one then holds.
  size_t Merge(const TypeGuess& later, size_t max_members);
  absl::Status RuleOut(const TextColumn& column);
  bool MayBe(uint32_t candidates) const { return (~ruled_out_ & candidates) != 0; }

  std::string name_;
  uint32_t ruled_out_ = 0;  // A bit for each candidate.
  bool has_values_ = false;
  uint8_t json_kinds_ = 0;
  bool irregular_ = false;  // Only JSON can hold its values.
  Evidence numbers_;
  Evidence dates_;
  std::vector<TypeGuess> members_;
  std::map<std::string, size_t> by_name_;
  std::vector<TypeGuess> elements_;  // One at most.
};

// The error for a value that a look at all the rows might make sense of.
absl::Status WrongGuessError(std::string_view message);
bool IsWrongGuess(const absl::Status& status);

}  // namespace headrace::formats
