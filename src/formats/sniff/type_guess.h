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
  // Whether the values are the first of their file, and whether its last.
  struct Edges {
    bool first = false;
    bool last = false;
  };

  // CSV. With the type of a table's column in `known`, only the spelling is looked at.
  absl::Status Add(const TextColumn& column, const arrow::DataType* known, const PlaceOf& place, Edges edges);
  // Parquet and Arrow IPC: timestamps, or their text, that may have digits below a microsecond.
  void AddTimes(const std::shared_ptr<arrow::Array>& times);
  // JSON, whose values point into `text`. `place` gives a value's file and line.
  absl::Status Add(const JsonSample& sample, const char* text, const TextStyle& style, const PlaceOf& place,
                   const std::string& name = "");
  // Merges the guess for later rows into this one.
  void AddRows(const TypeGuess& later);

  // Call this once all rows are added. Keys that differ only in case become one member, unless some object
  // has both. Those are then named as repeated columns of CSV are.
  void FoldCase();

  // Member adds one that is missing. After FoldCase, FindMember takes a name in any letter case.
  TypeGuess& Member(const std::string& name);
  const TypeGuess* FindMember(const std::string& name) const;
  const std::vector<TypeGuess>& members() const { return members_; }
  const std::string& name() const { return name_; }

  // With the narrowest type for values in `style`; the string type if there is none, or if there were only
  // NULLs.
  std::shared_ptr<arrow::Field> Field(const TextStyle& style, int depth = 0) const;
  // `known`, with a field for each key that it lacks, at any depth. A key that has only been null gets none
  // yet.
  std::shared_ptr<arrow::DataType> Extend(const std::shared_ptr<arrow::DataType>& known,
                                          const TextStyle& style) const;

  bool IsAllNull() const { return !has_values_ && json_kinds_ == 0; }
  bool NeedsNanoseconds() const;  // After AddTimes.
  bool IsListOfObjects() const;
  uint64_t json_objects() const { return json_objects_; }
  // Whether every value is in quotes that it does not need, and whether some value has none.
  bool IsAlwaysQuoted() const { return has_needless_quotes_ && !has_bare_value_; }
  bool has_bare_value() const { return has_bare_value_; }
  // The place and text of a word among the first or last few rows, if all the other values are numbers. Or
  // empty.
  std::string StrayWord() const;
  // Whether all values are dates such as 12/25/26, whose year alone keeps them from being read.
  bool HasShortYears() const;

  // How the numbers or the dates among the values are spelled, at any depth. `known` is the type that the
  // table gives them. If it is null, the guess tells which values are numbers or dates.
  Evidence Numbers(const arrow::DataType* known) const;
  Evidence Dates(const arrow::DataType* known) const;

 private:
  // Returns how many guesses this one then holds.
  size_t Merge(const TypeGuess& later, size_t max_members);
  std::shared_ptr<arrow::DataType> NestedType(const TextStyle& style, int depth) const;
  absl::Status AddUnknown(const TextColumn& column, const PlaceOf& place, Edges edges);
  absl::Status RuleOut(const TextColumn& column);
  bool MayBe(uint32_t candidates) const { return (~ruled_out_ & candidates) != 0; }

  std::string name_;
  uint32_t ruled_out_ = 0;  // A bit for each candidate.
  bool has_values_ = false;
  uint8_t json_kinds_ = 0;
  bool irregular_ = false;  // Only JSON can hold its values.
  bool has_twin_ = false;   // Some object has this key in another letter case too.
  uint64_t json_objects_ = 0;
  bool has_needless_quotes_ = false;
  bool has_bare_value_ = false;
  std::string edge_word_;      // As StrayWord, whatever the other values are.
  uint64_t inner_values_ = 0;  // This and the next leave such words out.
  bool inner_has_text_ = false;
  Evidence numbers_;
  Evidence dates_;
  std::vector<TypeGuess> members_;
  std::map<std::string, size_t> by_name_;
  std::map<std::string, size_t> by_lower_name_;  // Set by FoldCase.
  std::vector<TypeGuess> elements_;              // One at most.
};

// The error for a value that a look at all the rows might make sense of.
absl::Status WrongGuessError(std::string_view message);
bool IsWrongGuess(const absl::Status& status);

}  // namespace headrace::formats
