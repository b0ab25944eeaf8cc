// Reads the names and types of columns, as SQL writes them.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "types/logical_type.h"

namespace headrace {

inline constexpr int kMaxDepth = 32;  // Of types within types.

// A recursive-descent parser, from which those of larger pieces of SQL derive. Each Read function consumes
// its piece from the front of `rest_`, or fails. Each Take function consumes its piece only if it is there.
class SqlParser {
 public:
  explicit SqlParser(std::string_view text) : rest_(text) {}
  virtual ~SqlParser() = default;

  // All of the text, which is such as `id BIGINT, tags VARCHAR[]`.
  absl::StatusOr<arrow::FieldVector> ReadColumns();

 protected:
  absl::StatusOr<std::string> ReadName();
  absl::StatusOr<TypePtr> ReadType(int depth);

  void SkipSpace();
  bool TakeMark(std::string_view mark);
  // Takes all of them, or none.
  bool TakeWords(std::initializer_list<std::string_view> words);
  absl::Status Need(std::string_view mark);
  virtual absl::Status Expected(std::string_view what) const;

  std::string_view rest_;

 private:
  // Whatever may follow the type of a column.
  virtual absl::Status ReadConstraints(std::shared_ptr<arrow::Field>& /*column*/) { return absl::OkStatus(); }

  absl::StatusOr<arrow::FieldVector> ReadFields(int depth);
  absl::StatusOr<TypePtr> ReadElementType(int depth);
  absl::StatusOr<TypePtr> ReadDecimalDigits();
  std::string TakeWord();
};

}  // namespace headrace
