#include "expr/binder.h"

#include <cmath>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arrow/array.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/names.h"
#include "columnar/plain_type.h"
#include "expr/casts.h"
#include "expr/typing.h"
#include "headrace/load.h"
#include "types/parse_values.h"

namespace headrace::expr {
namespace {

using Kind = Syntax::Kind;

const Functions& FunctionsOf(Dialect dialect) {
  const auto make = [](bool for_stream_load) {
    auto* const functions = new Functions;
    if (for_stream_load) AddStreamLoadMacros(*functions);
    for (const auto add : {AddLogic, AddNumbers, AddTexts, AddPatterns, AddTimes, AddMacros}) add(*functions);
    return functions;
  };
  // They are never destroyed, since other threads may be using them while the process exits.
  static const Functions* const kOfDuckDb = make(false);
  static const Functions* const kOfStreamLoad = make(true);
  return dialect == Dialect::kDuckDb ? *kOfDuckDb : *kOfStreamLoad;
}

BindResult BindCall(Call call, const Functions& functions) {
  const size_t count = call.arguments.size();
  if (const Functions::Binder* const bind = functions.Find(call.name, count)) {
    HEADRACE_ASSIGN_OR_RETURN(NodePtr node, (*bind)(call));
    if (node->size <= kMaxOperations) return node;
    return call.Refuse(absl::StrCat("the expression has more operations than the limit of ", kMaxOperations));
  }
  if (!functions.Has(call.name)) return call.Refuse("there is no function " + Quoted(call.name));
  return call.Refuse(
      absl::StrCat(call.name, " does not take ", count, count == 1 ? " argument" : " arguments"));
}

// An integer is an INTEGER or a BIGINT, a number with a point a DECIMAL, and one with an exponent a DOUBLE.
NodePtr NumberNode(const std::string& text, size_t position) {
  const size_t point = text.find('.');
  const int scale = point == std::string::npos ? 0 : static_cast<int>(text.size() - point - 1);
  const auto digits = static_cast<int>(std::ranges::count_if(text, absl::ascii_isdigit));
  Int128 number = 0;
  if (text.find_first_of("eE") != std::string::npos || digits > kMaxDecimalDigits ||
      !ParseDecimal(text, kMaxDecimalDigits, scale, number)) {
    double real = 0;
    return absl::SimpleAtod(text, &real) && std::isfinite(real)
               ? ConstantNode(arrow::float64(), Cell(real), position)
               : nullptr;
  }
  if (point != std::string::npos)
    return ConstantNode(arrow::decimal128(digits, scale), Cell(number), position);
  TypePtr type = arrow::decimal128(kMaxDecimalDigits, 0);
  if (LimitsOf(arrow::int64()).Hold(number)) type = arrow::int64();
  if (LimitsOf(arrow::int32()).Hold(number) && LimitsOf(arrow::int32()).Hold(-number)) type = arrow::int32();
  return ConstantNode(std::move(type), Cell(number), position, /*is_literal=*/true);
}

// Binds a tree of syntax, and leaves its columns and fields to `bind_name`.
BindResult BindSyntax(const Syntax& syntax, const Call& outer, bool is_macro,
                      const std::function<BindResult(const Syntax&)>& bind_name) {
  // The parts of a macro have no place of their own in the user's text.
  Call call = {syntax.name, is_macro ? outer.position : syntax.position, {}, outer.text, outer.options};
  if (syntax.kind == Kind::kNull) return ConstantNode(arrow::null(), std::nullopt, call.position);
  if (syntax.kind == Kind::kText)
    return ConstantNode(arrow::utf8(), Cell(std::string_view(syntax.name)), call.position, true);
  if (syntax.kind == Kind::kColumn || syntax.kind == Kind::kField) return bind_name(syntax);
  if (syntax.kind == Kind::kNumber) {
    if (NodePtr number = NumberNode(syntax.name, call.position)) return number;
    return call.Refuse("the number is too large");
  }
  for (const Syntax& argument : syntax.arguments) {
    HEADRACE_ASSIGN_OR_RETURN(call.arguments.emplace_back(),
                              BindSyntax(argument, outer, is_macro, bind_name));
  }
  if (syntax.kind == Kind::kCall)
    return BindCall(call, FunctionsOf(is_macro ? Dialect::kDuckDb : call.options.dialect));
  const NodePtr& value = call.arguments[0];
  NodePtr cast = CastNode(value, syntax.type, call.options.zone, call.position, syntax.name == "cast");
  if (!cast)
    return call.Refuse(absl::StrCat("cannot cast ", Printable(SqlTypeName(*value->type)), " to ",
                                    Printable(SqlTypeName(*syntax.type))));
  if (value->is_literal && IsText(value->type) && !cast->is_constant)
    return call.Refuse(absl::StrCat(Quoted(value->bytes), " is not ", DescribeType(*syntax.type)));
  return cast;
}

class InputBinder {
 public:
  InputBinder(std::string_view text, const arrow::Schema& columns, BoundTree& tree)
      : text_(text), columns_(columns), tree_(tree) {}

  BindResult Bind(const Syntax& syntax) {
    Input input;
    std::shared_ptr<arrow::Field> column;
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, Find(syntax, input, column));
    const auto index = static_cast<size_t>(std::ranges::find(tree_.inputs, input) - tree_.inputs.begin());
    if (index == tree_.inputs.size()) {
      tree_.inputs.push_back(std::move(input));
      tree_.input_columns.push_back(std::move(column));
    }
    const auto read = [index](const Node&, Evaluation& evaluation, Rows, Values& out) {
      evaluation.ReadInput(index, out);
    };
    return std::make_shared<const Node>(
        Node{.type = type, .position = syntax.position, .kernel = read, .input = index});
  }

 private:
  absl::Status Refuse(const Syntax& syntax, std::string_view cause) const {
    return RefusedError(WithPlace(cause, text_, syntax.position));
  }

  absl::StatusOr<TypePtr> Find(const Syntax& syntax, Input& input,
                               std::shared_ptr<arrow::Field>& column) const {
    if (syntax.kind == Kind::kColumn) {
      input.column = IndexOfField(columns_.fields(), syntax.name);
      if (input.column < 0)
        return Refuse(syntax, "there is no column " + Quoted(syntax.name) + " (text goes in single quotes)");
      column = columns_.field(input.column);
      // A column that has only had NULLs has no type yet, and fits wherever NULL does.
      if (IsUntyped(column->type())) return column->type();
      absl::StatusOr<TypePtr> plain = PlainType(column->type());
      if (!plain.ok()) return Refuse(syntax, plain.status().message());
      column = arrow::field(column->name(), *plain);
      return plain;
    }
    if (syntax.kind != Kind::kField) return Refuse(syntax, "only a column can have fields");
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr outer, Find(syntax.arguments[0], input, column));
    const int field = outer->id() == arrow::Type::STRUCT ? IndexOfField(outer->fields(), syntax.name) : -1;
    if (field < 0)
      return Refuse(syntax,
                    absl::StrCat(Printable(SqlTypeName(*outer)), " has no field ", Quoted(syntax.name)));
    input.fields.push_back(field);
    return outer->field(field)->type();
  }

  const std::string_view text_;
  const arrow::Schema& columns_;
  BoundTree& tree_;
};

bool IsImplicit(const TypePtr& from, const TypePtr& to) {
  if (IsInteger(from)) return IsNumber(to) || IsBoolean(to);
  if (IsBoolean(from)) return IsInteger(to);
  if (IsNumber(from)) return IsReal(to) || (IsDecimal(from) && IsDecimal(to));
  return (IsInstant(from) && IsInstant(to) && !IsDate(to)) || (IsText(from) && IsText(to));
}

}  // namespace

absl::StatusOr<BoundTree> BindTree(std::string_view text, const arrow::Schema& columns,
                                   const Options& options, bool is_condition) {
  HEADRACE_ASSIGN_OR_RETURN(const Syntax syntax, Parse(text, options.dialect));
  BoundTree tree;
  InputBinder inputs(text, columns, tree);
  Call whole = {.text = text, .options = options};
  HEADRACE_ASSIGN_OR_RETURN(
      tree.root, BindSyntax(syntax, whole, /*is_macro=*/false, std::bind_front(&InputBinder::Bind, &inputs)));
  if (!is_condition) return tree;
  // DuckDB would take any number here. But `delete --where 5` is likelier a slip than a wish to delete all.
  const TypePtr type = tree.root->type;
  if (!IsBoolean(type) && !IsUntyped(type) && !(whole.reads_text() && IsInteger(type)))
    return whole.Refuse("a condition must be true or false, but this is " + Printable(SqlTypeName(*type)));
  tree.root = CastNode(tree.root, arrow::boolean(), options.zone, 0);
  return tree;
}

absl::Status Call::Refuse(std::string_view cause) const {
  return RefusedError(WithPlace(cause, text, position));
}

absl::Status Call::RefuseTypes() const {
  std::vector<std::string> types;
  bool may_lack_quotes = false;
  for (const NodePtr& argument : arguments) {
    const std::string type = IsUntyped(argument->type) ? "NULL" : Printable(SqlTypeName(*argument->type));
    if (types.size() < 4) types.push_back(type);
    may_lack_quotes |= argument->is_constant && IsNumber(argument->type);
  }
  return Refuse(
      absl::StrCat(Quoted(name), " does not take ", absl::StrJoin(types, " and "),
                   may_lack_quotes ? " (text and dates go in single quotes)" : " (CAST changes a type)"));
}

absl::Status Call::Coerce(size_t argument, const TypePtr& to) {
  NodePtr& value = arguments[argument];
  if (value->is_literal && IsText(value->type) && !IsText(to) && FormOf(*to) != Form::kNone) {
    // DuckDB would round here, so that `n = '5.4'` is true for 5. We take only what is exactly of the type.
    const TextStyle style = {.zone = HasZone(to) ? std::optional(options.zone) : std::nullopt};
    const arrow::Result<ArrayPtr> parsed =
        ParseStrings(*ArrayOf(arrow::utf8(), *value->value()).ValueOrDie(), to, style);
    if (!parsed.ok()) return RefusedError(WithPlace(parsed.status().message(), text, value->position));
    Values one(1);
    ReadCells(*(*parsed)->data(), 0, one);
    value = ConstantNode(to, one.cells[0], value->position);
    return absl::OkStatus();
  }
  const bool fits = value->type->Equals(*to) || IsUntyped(value->type) || IsImplicit(value->type, to);
  return fits || reads_text() ? Cast(argument, to) : RefuseTypes();
}

absl::Status Call::Cast(size_t argument, const TypePtr& to) {
  NodePtr cast = CastNode(arguments[argument], to, options.zone, position);
  if (!cast) return RefuseTypes();
  arguments[argument] = std::move(cast);
  return absl::OkStatus();
}

absl::StatusOr<TypePtr> Call::Unify(const std::vector<size_t>& which) {
  std::vector<NodePtr> nodes;
  nodes.reserve(which.size());
  for (const size_t argument : which) nodes.push_back(arguments[argument]);
  TypePtr common = CommonType(nodes, reads_text());
  if (!common || common->num_fields() > 0) return RefuseTypes();
  // Text must not be rounded to the type of the number that it meets.
  const auto is_text = [](const NodePtr& node) { return IsText(node->type) && !node->is_literal; };
  if (IsNumber(common) && std::ranges::any_of(nodes, is_text))
    common = IsInteger(common) ? arrow::decimal128(kMaxDecimalDigits, 18) : arrow::float64();
  for (const size_t argument : which) HEADRACE_RETURN_IF_ERROR(Coerce(argument, common));
  return common;
}

absl::StatusOr<TypePtr> Call::Unify() {
  std::vector<size_t> all(arguments.size());
  std::iota(all.begin(), all.end(), 0);
  return Unify(all);
}

absl::StatusOr<std::string> Call::ConstantText(size_t argument) const {
  const Node& node = *arguments[argument];
  if (node.constant && IsText(node.type)) return node.bytes;
  return Refuse(absl::StrCat("argument ", argument + 1, " of ", name, " must be constant text"));
}

NodePtr Call::Make(TypePtr result, Kernel kernel, bool keeps_order) const {
  return Folded({.name = name,
                 .type = std::move(result),
                 .position = position,
                 .arguments = arguments,
                 .kernel = std::move(kernel),
                 .keeps_order = keeps_order});
}

BindResult Call::As(std::string_view function, std::vector<NodePtr> with) const {
  return BindCall({std::string(function), position, std::move(with), text, options},
                  FunctionsOf(Dialect::kDuckDb));
}

void Functions::Add(Names names, size_t fewest, size_t most, const Binder& bind) {
  for (const std::string_view name : names) overloads_.emplace(name, Overload{fewest, most, bind});
}

void Functions::Add(Names names, const std::vector<TypePtr>& parameters, const TypePtr& result,
                    const Kernel& kernel) {
  Add(names, parameters.size(), parameters.size(), [=](Call& call) -> BindResult {
    for (size_t i = 0; i < parameters.size(); ++i) HEADRACE_RETURN_IF_ERROR(call.Coerce(i, parameters[i]));
    return call.Make(result, kernel);
  });
}

void Functions::AddMacro(Names names, size_t count, std::string_view expansion) {
  Add(names, count, count, [expansion](Call& call) -> BindResult {
    HEADRACE_ASSIGN_OR_RETURN(const Syntax syntax, Parse(expansion));
    return BindSyntax(syntax, call, /*is_macro=*/true,
                      [&](const Syntax& name) { return call.arguments.at(name.name[0] - 'a'); });
  });
}

const Functions::Binder* Functions::Find(const std::string& name, size_t count) const {
  for (auto [overload, end] = overloads_.equal_range(name); overload != end; ++overload) {
    if (count >= overload->second.fewest && count <= overload->second.most) return &overload->second.bind;
  }
  return nullptr;
}

}  // namespace headrace::expr
