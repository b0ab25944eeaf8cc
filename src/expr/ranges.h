// Deciding a condition for many rows at once, from what statistics say of their values.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>

#include <absl/numeric/int128.h>
#include <arrow/type_fwd.h>

namespace headrace::expr {

struct Node;

// Dates and times count in the ticks of their type, and decimals in their last digit.
using Bound = std::variant<absl::int128, double, std::string>;

// What is known of the values of one input. By default, nothing.
struct Range {
  bool may_be_null = true;
  bool may_have_value = true;
  std::optional<Bound> min;  // No value need be equal to these. NaN is above every number.
  std::optional<Bound> max;
  // Functions that give the same for every value, by name: year, month, day or hour.
  std::map<std::string, int64_t> parts;
  // If set, it is false for a value that is surely not there. The array has that one value.
  std::function<bool(const arrow::Array&)> may_have;
};

enum class Verdict { kNone, kSome, kAll };  // kSome also stands for not knowing.

Verdict JudgeTree(const Node& condition, std::span<const Range> inputs);

}  // namespace headrace::expr
