#include "expr/ranges.h"

#include <algorithm>

#include <arrow/array.h>

#include "expr/node.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

// The results that a condition may have.
struct Outcomes {
  bool yes = true;
  bool no = true;
  bool null = true;
};

Cell CellOf(const Bound& bound) {
  if (const auto* const number = std::get_if<absl::int128>(&bound)) return Cell(static_cast<Int128>(*number));
  if (const auto* const real = std::get_if<double>(&bound)) return Cell(*real);
  return Cell(std::string_view(std::get<std::string>(bound)));
}

std::optional<Bound> BoundOf(const Node& constant) {
  const std::optional<Cell> value = constant.value();
  const Form form = FormOf(*constant.type);
  if (value && form == Form::kExact) return absl::int128(value->As<Int128>());
  if (value && form == Form::kReal) return value->As<double>();
  if (value && form == Form::kBytes) return constant.bytes;
  return std::nullopt;
}

class Judge {
 public:
  explicit Judge(std::span<const Range> inputs) : inputs_(inputs) {}

  Outcomes OutcomesOf(const Node& node) const {
    if (node.name == "and" || node.name == "or") return OfChain(node);
    if (node.name == "not") {
      const Outcomes inner = OutcomesOf(*node.arguments[0]);
      return {inner.no, inner.yes, inner.null};
    }
    if (node.name == "is null") {
      const Range range = RangeOf(*node.arguments[0]);
      return {range.may_be_null, range.may_have_value, false};
    }
    if (node.name == "in") return OfList(node);
    if (node.name == "=" || node.name == "<>" || node.name.starts_with('<') || node.name.starts_with('>'))
      return OfComparison(node.name, *node.arguments[0], *node.arguments[1]);
    const Range range = RangeOf(node);
    return {range.may_have_value && range.max != Bound(absl::int128(0)),
            range.may_have_value && range.min != Bound(absl::int128(1)), range.may_be_null};
  }

 private:
  Outcomes OfChain(const Node& node) const {
    // One term settles an AND by being false, and an OR by being true.
    const bool is_and = node.name == "and";
    bool may_be_settled = false;
    bool may_stay_open = true;
    bool null = false;
    bool is_surely_settled = false;
    for (const NodePtr& term : node.arguments) {
      const Outcomes outcomes = OutcomesOf(*term);
      const bool may_not_settle = is_and ? outcomes.yes : outcomes.no;
      may_be_settled |= is_and ? outcomes.no : outcomes.yes;
      may_stay_open &= may_not_settle;
      null |= outcomes.null;
      is_surely_settled |= !may_not_settle && !outcomes.null;
    }
    null &= !is_surely_settled;
    return is_and ? Outcomes{may_stay_open, may_be_settled, null}
                  : Outcomes{may_be_settled, may_stay_open, null};
  }

  Outcomes OfList(const Node& node) const {
    Outcomes all = {false, true, false};
    for (size_t i = 1; i < node.arguments.size(); ++i) {
      const Outcomes one = OfComparison("=", *node.arguments[0], *node.arguments[i]);
      if (!one.no && !one.null) return one;
      all = {all.yes || one.yes, all.no && one.no, all.null || one.null};
    }
    return all;
  }

  Outcomes OfComparison(std::string_view name, const Node& left, const Node& right) const {
    const Range a = RangeOf(left);
    const Range b = RangeOf(right);
    const bool null = a.may_be_null || b.may_be_null;
    if (!a.may_have_value || !b.may_have_value) return {false, false, null};
    const Form form = FormOf(*left.type);
    const auto order = [&](const std::optional<Bound>& low, const std::optional<Bound>& high) {
      return low && high ? Compare(form, CellOf(*low), CellOf(*high)) : std::weak_ordering::less;
    };
    const bool below = std::is_lt(order(a.min, b.max));
    const bool above = std::is_lt(order(b.min, a.max));
    const bool equal = std::is_lteq(order(a.min, b.max)) && std::is_lteq(order(b.min, a.max)) &&
                       MayHave(a, right) && MayHave(b, left);
    const bool takes_below = name.starts_with('<');
    const bool takes_equal = name.ends_with('=');
    const bool takes_above = name.starts_with('>') || name == "<>";
    return {(below && takes_below) || (equal && takes_equal) || (above && takes_above),
            (below && !takes_below) || (equal && !takes_equal) || (above && !takes_above), null};
  }

  static bool MayHave(const Range& range, const Node& other) {
    return !range.may_have || !other.constant ||
           range.may_have(*ArrayOf(other.type, *other.value()).ValueOrDie());
  }

  Range RangeOf(const Node& node) const {
    if (node.input) return inputs_[*node.input];
    if (node.is_constant) return {!node.constant, node.constant.has_value(), BoundOf(node), BoundOf(node)};
    if (node.arguments.size() != 1) return {};
    const Range inner = RangeOf(*node.arguments[0]);
    if (const auto part = inner.parts.find(node.name); part != inner.parts.end())
      return {false, true, absl::int128(part->second), absl::int128(part->second)};
    if (!node.keeps_order) return {};
    if (!inner.may_have_value) return {true, false};
    const auto apply = [&](const std::optional<Bound>& bound) -> std::optional<Bound> {
      if (!bound) return std::nullopt;
      Node of_bound = node;
      of_bound.arguments = {ConstantNode(node.arguments[0]->type, CellOf(*bound), 0)};
      return BoundOf(*Folded(std::move(of_bound)));
    };
    Range range = {.min = apply(inner.min), .max = apply(inner.max)};
    // Beyond a bound that it has no value for, the function may fail or give NULL.
    range.may_be_null = inner.may_be_null || !range.min || !range.max;
    // The functions for the parts of a time cast their argument to this type.
    if (node.name == "cast" && node.type->Equals(Timestamp())) range.parts = inner.parts;
    return range;
  }

  const std::span<const Range> inputs_;
};

}  // namespace

Verdict JudgeTree(const Node& condition, std::span<const Range> inputs) {
  const Outcomes outcomes = Judge(inputs).OutcomesOf(condition);
  if (!outcomes.yes) return Verdict::kNone;
  return outcomes.no || outcomes.null ? Verdict::kSome : Verdict::kAll;
}

}  // namespace headrace::expr
