// Gives each part of an expression its type, and chooses its function.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "expr/expression.h"
#include "expr/node.h"

namespace headrace::expr {

// Counts the nodes of the tree, but not the constants in the list of an IN.
inline constexpr int64_t kMaxOperations = 100'000;

struct BoundTree {
  NodePtr root;
  std::vector<Input> inputs;
  arrow::FieldVector input_columns;  // The column of each, with a type that a table can have.
};
absl::StatusOr<BoundTree> BindTree(std::string_view text, const arrow::Schema& columns,
                                   const Options& options, bool is_condition);

using BindResult = absl::StatusOr<NodePtr>;

// One use of a function or an operator, whose arguments have been bound.
struct Call {
  const TypePtr& type(size_t argument) const { return arguments[argument]->type; }
  bool reads_text() const { return options.dialect == Dialect::kStreamLoad; }

  absl::Status Refuse(std::string_view cause) const;
  // The refusal for arguments whose types do not fit.
  absl::Status RefuseTypes() const;

  // Casts an argument, if DuckDB would do so without being asked.
  absl::Status Coerce(size_t argument, const TypePtr& to);
  // Casts it in any case.
  absl::Status Cast(size_t argument, const TypePtr& to);
  // Casts these arguments, or all, to their common type, and returns that.
  absl::StatusOr<TypePtr> Unify(const std::vector<size_t>& which);
  absl::StatusOr<TypePtr> Unify();
  // The value of an argument that must be constant text.
  absl::StatusOr<std::string> ConstantText(size_t argument) const;

  // The node for this call, with the arguments as they now are.
  NodePtr Make(TypePtr result, Kernel kernel, bool keeps_order = false) const;
  // Binds another function in this one's place.
  BindResult As(std::string_view function, std::vector<NodePtr> with) const;

  std::string name;
  size_t position = 0;
  std::vector<NodePtr> arguments;
  std::string_view text;  // All of the expression.
  Options options;
};

// The functions and operators of a dialect, by name and number of arguments.
class Functions {
 public:
  using Names = std::initializer_list<std::string_view>;
  using Binder = std::function<BindResult(Call&)>;
  static constexpr size_t kAny = SIZE_MAX;

  void Add(Names names, size_t fewest, size_t most, const Binder& bind);
  // One whose types are fixed.
  void Add(Names names, const std::vector<TypePtr>& parameters, const TypePtr& result, const Kernel& kernel);
  // One that stands for an expression in DuckDB's dialect, whose columns a, b and c are the arguments.
  void AddMacro(Names names, size_t count, std::string_view expansion);

  // Null if there is none for that many arguments. Of several, the first that was added counts.
  const Binder* Find(const std::string& name, size_t count) const;
  bool Has(const std::string& name) const { return overloads_.contains(name); }

 private:
  struct Overload {
    size_t fewest = 0;
    size_t most = 0;
    Binder bind;
  };
  std::multimap<std::string, Overload> overloads_;
};

// Each is in the file of its name.
void AddLogic(Functions& functions);
void AddNumbers(Functions& functions);
void AddTexts(Functions& functions);
void AddPatterns(Functions& functions);
void AddTimes(Functions& functions);
void AddMacros(Functions& functions);
void AddStreamLoadMacros(Functions& functions);
// The + and - of dates, timestamps and intervals.
BindResult BindTimeArithmetic(Call& call);

}  // namespace headrace::expr
