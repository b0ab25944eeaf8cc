// The small SQL dialect of filters, derived columns, sort orders and defaults. docs/expressions.md lists what
// it has. An expression means what it means in DuckDB, or is refused.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <arrow/type_fwd.h>

#include "expr/ranges.h"
#include "expr/syntax.h"

namespace headrace::expr {

struct Node;

struct Options {
  Dialect dialect = Dialect::kDuckDb;
  absl::TimeZone zone;        // In which a TIMESTAMPTZ has its date and time. UTC by default.
  bool may_use_clock = true;  // Whether now() is allowed. Its value is fixed when the expression is bound.
};

// A row for which an expression has no value, as after an overflow or a failed cast.
struct Fault {
  int64_t row = 0;
  std::string cause;  // With its place in the expression. Safe to print.
};

// A column of the schema, or a field of its structs.
struct Input {
  bool operator==(const Input&) const = default;
  int column = 0;
  std::vector<int> fields;  // The way down to it.
};

// Immutable and cheap to copy, and so thread-safe.
class Expression {
 public:
  // Errors are RefusedErrors that point into the text.
  static absl::StatusOr<Expression> Bind(std::string_view text, const arrow::Schema& columns,
                                         const Options& options = {});
  // The same for one that must be true or false.
  static absl::StatusOr<Expression> BindCondition(std::string_view text, const arrow::Schema& columns,
                                                  const Options& options = {});

  const std::string& text() const;
  // One that a table can have, or Arrow's null type for a plain NULL.
  const TypePtr& type() const;
  const std::vector<Input>& inputs() const;

  // The value for each of `count` rows. `columns` are those of the schema; the ones that it does not use may
  // be null. A row that fails is NULL, and is added to `faults`. An error is no single row's fault.
  absl::StatusOr<ArrayPtr> Evaluate(std::span<const ArrayPtr> columns, int64_t count,
                                    std::vector<Fault>& faults) const;

  // For a condition: which rows meet it, given the range of each of its inputs.
  Verdict Judge(std::span<const Range> ranges) const;

 private:
  struct Bound;
  static absl::StatusOr<Expression> Make(std::string_view text, const arrow::Schema& columns,
                                         const Options& options, bool is_condition);

  std::shared_ptr<const Bound> bound_;
};

}  // namespace headrace::expr
