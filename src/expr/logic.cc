// Comparisons, AND, OR, CASE and the functions for NULLs. Those that choose among their arguments evaluate
// each only for the rows that need it, so that a condition can guard a cast.

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "expr/binder.h"
#include "expr/typing.h"

namespace headrace::expr {
namespace {

using OpenRows = std::vector<uint32_t>;

bool IsTrue(const Values& values, uint32_t row) {
  return values.valid[row] != 0 && values.cells[row].As<bool>();
}

void Set(Values& values, uint32_t row, bool truth) {
  values.cells[row] = Cell(truth);
  values.valid[row] = 1;
}

void AddComparison(Functions& functions, std::string_view name, bool below, bool equal, bool above) {
  functions.Add({name}, 2, 2, [=](Call& call) -> BindResult {
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify());
    return call.Make(arrow::boolean(), ForEachRow([=, form = FormOf(*type)](Evaluation&, Cell a, Cell b) {
                       const std::weak_ordering order = Compare(form, a, b);
                       return (below && std::is_lt(order)) || (equal && std::is_eq(order)) ||
                              (above && std::is_gt(order));
                     }));
  });
}

BindResult BindNotDistinct(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify());
  return call.Make(arrow::boolean(),
                   [form = FormOf(*type)](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
                     const Values a = evaluation.Evaluate(*node.arguments[0], rows);
                     const Values b = evaluation.Evaluate(*node.arguments[1], rows);
                     for (const uint32_t row : rows)
                       Set(out, row,
                           a.valid[row] == b.valid[row] &&
                               (a.valid[row] == 0 || std::is_eq(Compare(form, a.cells[row], b.cells[row]))));
                   });
}

BindResult BindIsNull(Call& call) {
  return call.Make(arrow::boolean(), [](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
    const Values values = evaluation.Evaluate(*node.arguments[0], rows);
    for (const uint32_t row : rows) Set(out, row, values.valid[row] == 0);
  });
}

BindResult BindChain(Call& call) {
  for (size_t i = 0; i < call.arguments.size(); ++i)
    HEADRACE_RETURN_IF_ERROR(call.Coerce(i, arrow::boolean()));
  const bool settling = call.name == "or";  // The value of a term that settles the result.
  return call.Make(arrow::boolean(),
                   [settling](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
                     OpenRows open(rows.begin(), rows.end());
                     for (const uint32_t row : rows) Set(out, row, !settling);
                     for (const NodePtr& term : node.arguments) {
                       const Values values = evaluation.Evaluate(*term, open);
                       std::erase_if(open, [&](uint32_t row) {
                         const bool is_null = values.valid[row] == 0;
                         const bool settles = !is_null && values.cells[row].As<bool>() == settling;
                         if (is_null || settles) out.Copy(row, values);
                         return settles;
                       });
                     }
                   });
}

// `subject = a OR subject = b`, as a search if the values are constants.
BindResult BindIn(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify());
  const std::span<const NodePtr> list = std::span(call.arguments).subspan(1);
  if (!std::ranges::all_of(list, [](const NodePtr& value) { return value->is_constant; })) {
    std::vector<NodePtr> terms;
    for (const NodePtr& value : list) {
      HEADRACE_ASSIGN_OR_RETURN(terms.emplace_back(), call.As("=", {call.arguments[0], value}));
    }
    return call.As("or", std::move(terms));
  }
  std::vector<Cell> values;  // They point into the arguments, which the node keeps.
  for (const NodePtr& value : list) {
    if (value->constant) values.push_back(*value->value());
  }
  const auto less = [form = FormOf(*type)](Cell a, Cell b) { return std::is_lt(Compare(form, a, b)); };
  std::ranges::sort(values, less);
  const bool has_null = values.size() < list.size();
  const Kernel search = ForEachRow([=](Evaluation& row, Cell subject) -> bool {
    if (std::ranges::binary_search(values, subject, less)) return true;
    if (has_null) return row.Null();
    return false;
  });
  return Folded({.name = "in",
                 .type = arrow::boolean(),
                 .position = call.position,
                 .arguments = call.arguments,
                 .kernel = search,
                 .size = 1 - std::ssize(list)});
}

BindResult BindCase(Call& call) {
  std::vector<size_t> results = {call.arguments.size() - 1};
  for (size_t i = 0; i + 1 < call.arguments.size(); i += 2) {
    HEADRACE_RETURN_IF_ERROR(call.Coerce(i, arrow::boolean()));
    results.push_back(i + 1);
  }
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify(results));
  return call.Make(type, [](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
    const auto give = [&](const Node& result, Rows chosen) {
      const Values values = evaluation.Evaluate(result, chosen);
      for (const uint32_t row : chosen) out.Copy(row, values);
    };
    OpenRows open(rows.begin(), rows.end());
    for (size_t i = 0; i + 1 < node.arguments.size() && !open.empty(); i += 2) {
      const Values condition = evaluation.Evaluate(*node.arguments[i], open);
      const auto chosen =
          std::ranges::stable_partition(open, [&](uint32_t row) { return !IsTrue(condition, row); });
      give(*node.arguments[i + 1], chosen);
      open.erase(chosen.begin(), chosen.end());
    }
    give(*node.arguments.back(), open);
  });
}

BindResult BindCaseOf(Call& call) {
  std::vector<NodePtr> arguments(call.arguments.begin() + 1, call.arguments.end());
  for (size_t i = 0; i + 1 < arguments.size(); i += 2) {
    HEADRACE_ASSIGN_OR_RETURN(arguments[i], call.As("=", {call.arguments[0], arguments[i]}));
  }
  return call.As("case", std::move(arguments));
}

BindResult BindCoalesce(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify());
  return call.Make(type, [](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
    OpenRows open(rows.begin(), rows.end());
    for (const NodePtr& argument : node.arguments) {
      const Values values = evaluation.Evaluate(*argument, open);
      for (const uint32_t row : open) out.Copy(row, values);
      std::erase_if(open, [&](uint32_t row) { return values.valid[row] != 0; });
    }
  });
}

// Both pass over NULLs.
BindResult BindExtreme(Call& call) {
  HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, call.Unify());
  const std::weak_ordering better =
      call.name == "least" ? std::weak_ordering::less : std::weak_ordering::greater;
  return call.Make(
      type, [better, form = FormOf(*type)](const Node& node, Evaluation& evaluation, Rows rows, Values& out) {
        for (const NodePtr& argument : node.arguments) {
          const Values values = evaluation.Evaluate(*argument, rows);
          for (const uint32_t row : rows) {
            if (values.valid[row] != 0 &&
                (out.valid[row] == 0 || Compare(form, values.cells[row], out.cells[row]) == better))
              out.Copy(row, values);
          }
        }
      });
}

}  // namespace

void AddLogic(Functions& functions) {
  AddComparison(functions, "<", true, false, false);
  AddComparison(functions, "<=", true, true, false);
  AddComparison(functions, "=", false, true, false);
  AddComparison(functions, "<>", true, false, true);
  AddComparison(functions, ">=", false, true, true);
  AddComparison(functions, ">", false, false, true);
  functions.Add({"is not distinct from"}, 2, 2, BindNotDistinct);
  functions.Add({"is null"}, 1, 1, BindIsNull);
  functions.Add({"not"}, {arrow::boolean()}, arrow::boolean(),
                ForEachRow([](Evaluation&, bool value) { return !value; }));
  functions.Add({"and", "or"}, 1, Functions::kAny, BindChain);
  functions.Add({"in"}, 2, Functions::kAny, BindIn);
  functions.Add({"case"}, 3, Functions::kAny, BindCase);
  functions.Add({"case of"}, 4, Functions::kAny, BindCaseOf);
  functions.Add({"coalesce"}, 1, Functions::kAny, BindCoalesce);
  functions.Add({"least", "greatest"}, 1, Functions::kAny, BindExtreme);
}

}  // namespace headrace::expr
