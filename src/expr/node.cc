#include "expr/node.h"

#include <arrow/array.h>

namespace headrace::expr {
namespace {

// Longer text is left to be made for each row, where the limit of its batch counts it.
constexpr size_t kMaxFoldedTextBytes = 4096;

}  // namespace

Values Evaluation::Evaluate(const Node& node, Rows rows) {
  Values values(count_);
  if (!rows.empty()) node.kernel(node, *this, rows, values);
  return values;
}

void Evaluation::ReadInput(size_t input, Values& values) const {
  ReadCells(*inputs_[input]->data(), first_, values);
}

Evaluation::NoValue Evaluation::Null() {
  has_value_ = false;
  return {};
}

Evaluation::NoValue Evaluation::Fail(std::string cause) {
  if (node_->may_fail) failures_.emplace(row_, Failure{std::move(cause), node_->position});
  return Null();
}

bool Evaluation::HasRoom(Int128 bytes) {
  if (bytes <= static_cast<Int128>(text_bytes_left_) && !is_out_of_room_) return true;
  is_out_of_room_ = true;
  Null();
  return false;
}

std::string_view Evaluation::Keep(std::string_view text) {
  if (text.empty() || !HasRoom(text.size())) return "";
  text_bytes_left_ -= text.size();
  auto* const copy = static_cast<char*>(texts_.allocate(text.size(), 1));
  return {copy, text.copy(copy, text.size())};
}

std::string& Evaluation::Scratch() {
  scratch_.clear();
  return scratch_;
}

std::optional<Cell> Node::value() const {
  return constant && FormOf(*type) == Form::kBytes ? Cell(std::string_view(bytes)) : constant;
}

NodePtr ConstantNode(TypePtr type, std::optional<Cell> value, size_t position, bool is_literal) {
  Node node = {.type = std::move(type),
               .position = position,
               .is_constant = true,
               .constant = value,
               .is_literal = is_literal};
  if (value && FormOf(*node.type) == Form::kBytes) node.bytes = value->As<std::string_view>();
  node.kernel = [](const Node& self, Evaluation&, Rows, Values& out) {
    if (!self.constant) return;
    std::ranges::fill(out.cells, *self.value());
    std::ranges::fill(out.valid, 1);
  };
  return std::make_shared<const Node>(std::move(node));
}

NodePtr Folded(Node node) {
  for (const NodePtr& argument : node.arguments) node.size += argument->size;
  if (std::ranges::all_of(node.arguments, [](const NodePtr& argument) { return argument->is_constant; })) {
    Evaluation evaluation({}, 0, 1, kMaxFoldedTextBytes);
    const uint32_t only_row[] = {0};
    const Values result = evaluation.Evaluate(node, only_row);
    if (evaluation.failures().empty() && !evaluation.is_out_of_room())
      return ConstantNode(node.type, result.valid[0] != 0 ? std::optional(result.cells[0]) : std::nullopt,
                          node.position);
  }
  return std::make_shared<const Node>(std::move(node));
}

}  // namespace headrace::expr
