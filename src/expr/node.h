// An expression whose names and types are known, as a tree that can be evaluated.
//
// Arrow's compute kernels are not used for this. They differ from DuckDB in NaN, division by zero, rounding
// casts, wide decimals and positions in text, and lack remainders and sums of months. Also, one failing value
// fails a kernel's whole batch, even in a branch of CASE that its row does not take.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "expr/cells.h"

namespace headrace::expr {

struct Node;
using NodePtr = std::shared_ptr<const Node>;
using Rows = std::span<const uint32_t>;  // The rows of a run that are to be evaluated, rising.

// The state of evaluating a run of rows. For one thread.
class Evaluation {
 public:
  // What a function returns when it has no value. It converts to whatever type the function has.
  struct NoValue {
    template <typename T>
    operator T() const {
      return T();
    }
  };
  struct Failure {
    std::string cause;
    size_t position = 0;
  };

  // The run has `count` rows, from `first` of the inputs. It may make `text_bytes` of new text.
  Evaluation(std::span<const ArrayPtr> inputs, int64_t first, size_t count, size_t text_bytes)
      : inputs_(inputs), first_(first), count_(count), text_bytes_left_(text_bytes) {}

  // The values of `rows`. Those of the run's other rows mean nothing.
  Values Evaluate(const Node& node, Rows rows);
  void ReadInput(size_t input, Values& values) const;

  // These are for a function of one row. Null makes its result NULL, and Fail also makes the row a bad one.
  NoValue Null();
  NoValue Fail(std::string cause);
  // Whether `bytes` more of text may be made. If not, the row fails.
  bool HasRoom(Int128 bytes);
  // A copy that lasts as long as this object.
  std::string_view Keep(std::string_view text);
  // An empty string to build a result in, which saves allocating one.
  std::string& Scratch();

  // For the loop around such a function: the row's result is NULL unless EndRow returns true.
  void BeginRow(const Node& node, uint32_t row) {
    node_ = &node;
    row_ = row;
    has_value_ = true;
  }
  bool EndRow() const { return has_value_; }

  const std::map<uint32_t, Failure>& failures() const { return failures_; }  // The first of each row.
  size_t text_bytes_left() const { return text_bytes_left_; }
  // Set once a row has failed for lack of room. That is not the row's fault, so it fails all the work.
  bool is_out_of_room() const { return is_out_of_room_; }

 private:
  const std::span<const ArrayPtr> inputs_;
  const int64_t first_;
  const size_t count_;
  size_t text_bytes_left_;
  bool is_out_of_room_ = false;
  std::pmr::monotonic_buffer_resource texts_;
  std::string scratch_;
  std::map<uint32_t, Failure> failures_;

  const Node* node_ = nullptr;
  uint32_t row_ = 0;
  bool has_value_ = true;
};

// Sets `out` for each of the rows.
using Kernel = std::function<void(const Node& node, Evaluation& evaluation, Rows rows, Values& out)>;

struct Node {
  // A constant's value, unless it is NULL.
  std::optional<Cell> value() const;

  std::string name;  // Of the function or operator. Pruning knows some of them; see ranges.cc.
  TypePtr type;
  size_t position = 0;  // In the text.
  std::vector<NodePtr> arguments;
  Kernel kernel;
  int64_t size = 1;  // The nodes in its tree. One that is used twice counts twice.

  std::optional<size_t> input;  // For a column or a field of one: which of the evaluation's inputs it is.
  bool is_constant = false;
  std::optional<Cell> constant;  // Unset for NULL. If it has bytes, `value()` finds them in `bytes`.
  std::string bytes;
  // Text or an integer as it was written, which takes the type of what it is used with.
  bool is_literal = false;
  bool keeps_order = false;  // Its value never falls as that of its one argument rises.
  bool may_fail = true;      // False makes a failure a NULL, as for TRY_CAST.
};

NodePtr ConstantNode(TypePtr type, std::optional<Cell> value, size_t position, bool is_literal = false);
// The node, or a constant in its place if all its arguments are constants and it does not fail for them.
NodePtr Folded(Node node);

namespace detail {

template <typename Function, typename Result, typename... Arguments, size_t... kIndexes>
Kernel KernelOf(Function function, Result (Function::*)(Evaluation&, Arguments...) const,
                std::index_sequence<kIndexes...>) {
  return [function = std::move(function)](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
    const std::array in = {evaluation.Evaluate(*node.arguments[kIndexes], rows)...};
    for (const uint32_t row : rows) {
      if ((... || (in[kIndexes].valid[row] == 0))) continue;
      evaluation.BeginRow(node, row);
      out.cells[row] = Cell(function(evaluation, in[kIndexes].cells[row].template As<Arguments>()...));
      out.valid[row] = evaluation.EndRow() ? 1 : 0;
    }
  };
}

template <typename Function, typename Result, typename... Arguments>
auto IndexesOf(Result (Function::*)(Evaluation&, Arguments...) const)
    -> std::index_sequence_for<Arguments...>;

}  // namespace detail

// The kernel for a lambda such as `[](Evaluation&, std::string_view text) -> Int128`, which it calls for each
// row with the node's first arguments. The result is NULL wherever one of those is.
template <typename Function>
Kernel ForEachRow(Function function) {
  using Indexes = decltype(detail::IndexesOf(&Function::operator()));
  return detail::KernelOf(std::move(function), &Function::operator(), Indexes());
}

}  // namespace headrace::expr
