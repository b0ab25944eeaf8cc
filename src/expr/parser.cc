// A recursive-descent parser for expressions. The operators bind as they do in DuckDB.

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/names.h"
#include "columnar/sql_parser.h"
#include "expr/syntax.h"
#include "headrace/load.h"

namespace headrace::expr {
namespace {

using Kind = Syntax::Kind;
using Parsed = absl::StatusOr<Syntax>;

struct Operator {
  std::string_view mark;
  std::string_view function;
};

// Within a list, a mark comes before any that it starts with.
constexpr Operator kComparisons[] = {{"<=>", "is not distinct from"},
                                     {"==", "="},
                                     {"=", "="},
                                     {"!=", "<>"},
                                     {"<>", "<>"},
                                     {"<=", "<="},
                                     {">=", ">="},
                                     {"<", "<"},
                                     {">", ">"}};
// DuckDB stores LIKE and ILIKE as ~~ and ~~*.
constexpr Operator kTextOperators[] = {{"||", "||"},     {"!~~*", "not ilike"}, {"!~~", "not like"},
                                       {"~~*", "ilike"}, {"~~", "like"},        {"~", "regexp_full_match"}};
constexpr Operator kSums[] = {{"+", "+"}, {"-", "-"}};
constexpr Operator kProducts[] = {{"*", "*"}, {"//", "//"}, {"/", "/"}, {"%", "%"}};
constexpr Operator kPowers[] = {{"^", "pow"}, {"**", "pow"}};
// From the loosest to the tightest. All group from the left.
constexpr std::span<const Operator> kLevels[] = {kTextOperators, kSums, kProducts, kPowers};

// Words that end an expression, and so are never taken for a column.
constexpr std::string_view kKeywords[] = {"and", "or",   "not",  "is",   "in",  "like", "ilike", "between",
                                          "as",  "when", "then", "else", "end", "from", "select"};
constexpr std::string_view kIntervalUnits[] = {"year",   "month",  "week",        "day",        "hour",
                                               "minute", "second", "millisecond", "microsecond"};

template <typename... Arguments>
std::vector<Syntax> ListOf(Arguments... arguments) {
  std::vector<Syntax> list;
  (list.push_back(std::move(arguments)), ...);
  return list;
}

class Parser final : public SqlParser {
 public:
  Parser(std::string_view text, Dialect dialect) : SqlParser(text), text_(text), dialect_(dialect) {}

  // Reads one expression, and with `whole` makes sure that nothing follows it.
  Parsed Read(bool whole) {
    if (text_.size() > kMaxTextBytes)
      return RefusedError("the expression is longer than the limit of " + ByteSize(kMaxTextBytes));
    Parsed syntax = ReadOr();
    if (syntax.ok() && whole && Here() < text_.size()) return Refuse("expected an operator or the end");
    return syntax;
  }

  size_t Here() {
    SkipSpace();
    return text_.size() - rest_.size();
  }

 private:
  absl::Status Refuse(std::string_view cause) { return RefusedError(WithPlace(cause, text_, Here())); }
  absl::Status Expected(std::string_view what) const override {
    return RefusedError(WithPlace(absl::StrCat("expected ", what), text_, text_.size() - rest_.size()));
  }
  absl::Status NeedWord(std::string_view word) {
    return TakeWords({word}) ? absl::OkStatus() : Refuse("expected " + absl::AsciiStrToUpper(word));
  }
  absl::Status TooDeep() {
    return Refuse(absl::StrCat("the expression is nested deeper than the limit of ", kMaxNesting));
  }

  Parsed Make(Syntax syntax) {
    for (const Syntax& argument : syntax.arguments) syntax.depth = std::max(syntax.depth, argument.depth + 1);
    if (syntax.depth > kMaxNesting) return TooDeep();
    return syntax;
  }
  Parsed Call(std::string_view name, size_t position, std::vector<Syntax> arguments) {
    return Make({Kind::kCall, std::string(name), position, std::move(arguments)});
  }
  Parsed Cast(std::string_view name, size_t position, Syntax value, TypePtr type) {
    return Make({Kind::kCast, std::string(name), position, ListOf(std::move(value)), std::move(type)});
  }
  Parsed NotIf(bool negates, size_t position, Parsed test) {
    return negates && test.ok() ? Call("not", position, ListOf(*std::move(test))) : std::move(test);
  }

  // Every path of the recursion passes through here.
  Parsed Nested(Parsed (Parser::*read)()) {
    if (++nesting_ > kMaxNesting) return TooDeep();
    Parsed syntax = (this->*read)();
    --nesting_;
    return syntax;
  }
  Parsed ReadInner() { return Nested(&Parser::ReadOr); }

  // A chain of ANDs or ORs is one call, so that its length does not count as depth.
  Parsed ReadChain(std::string_view word, Parsed (Parser::*read)()) {
    const size_t position = Here();
    std::vector<Syntax> terms;
    do {
      HEADRACE_ASSIGN_OR_RETURN(terms.emplace_back(), (this->*read)());
    } while (TakeWords({word}));
    if (terms.size() == 1) return std::move(terms[0]);
    return Call(word, position, std::move(terms));
  }
  Parsed ReadOr() { return ReadChain("or", &Parser::ReadAnd); }
  Parsed ReadAnd() { return ReadChain("and", &Parser::ReadNot); }

  Parsed ReadNot() {
    const size_t position = Here();
    return TakeWords({"not"}) ? NotIf(true, position, Nested(&Parser::ReadNot)) : ReadIs();
  }

  Parsed ReadIs() {
    Parsed value = ReadComparison();
    for (size_t position = Here(); value.ok() && TakeWords({"is"}); position = Here()) {
      const bool negates = TakeWords({"not"});
      if (TakeWords({"null"})) {
        value = NotIf(negates, position, Call("is null", position, ListOf(*std::move(value))));
        continue;
      }
      const bool is_distinct = TakeWords({"distinct", "from"});
      const bool is_truth = absl::StartsWithIgnoreCase(text_.substr(Here()), "true") ||
                            absl::StartsWithIgnoreCase(rest_, "false");
      if (!is_distinct && !is_truth) return Refuse("expected NULL, TRUE, FALSE or DISTINCT FROM");
      HEADRACE_ASSIGN_OR_RETURN(Syntax other, is_distinct ? ReadComparison() : ReadPrimary());
      value = NotIf(negates != is_distinct, position,
                    Call("is not distinct from", position, ListOf(*std::move(value), std::move(other))));
    }
    return value;
  }

  const Operator* TakeOperator(std::span<const Operator> operators) {
    // In SQL these start a comment. To read `a --1` as a sum would change its meaning.
    SkipSpace();
    if (rest_.starts_with("--") || rest_.starts_with("/*")) return nullptr;
    // To StarRocks and Doris, || means OR and ^ means XOR.
    if (dialect_ == Dialect::kStreamLoad && (rest_.starts_with("||") || rest_.starts_with('^')))
      return nullptr;
    const auto found =
        std::ranges::find_if(operators, [&](const Operator& each) { return TakeMark(each.mark); });
    return found == operators.end() ? nullptr : &*found;
  }

  Parsed ReadComparison() {
    HEADRACE_ASSIGN_OR_RETURN(Syntax left, ReadTest());
    const size_t position = Here();
    // To DuckDB, the first of them is a distance between vectors.
    const Operator* const comparison =
        TakeOperator(std::span(kComparisons).subspan(dialect_ == Dialect::kDuckDb ? 1 : 0));
    if (comparison == nullptr) return left;
    HEADRACE_ASSIGN_OR_RETURN(Syntax right, ReadTest());
    return Call(comparison->function, position, ListOf(std::move(left), std::move(right)));
  }

  // BETWEEN, IN and LIKE, each perhaps after NOT.
  Parsed ReadTest() {
    std::vector<Syntax> arguments(1);
    HEADRACE_ASSIGN_OR_RETURN(arguments[0], ReadLevel(0));
    const size_t position = Here();
    for (const std::string_view test : {"between", "in", "like", "ilike", "regexp"}) {
      const bool negates = TakeWords({"not", test});
      if (!negates && !TakeWords({test})) continue;
      if (test == "in") {
        HEADRACE_RETURN_IF_ERROR(Need("("));
        HEADRACE_RETURN_IF_ERROR(ReadArguments(arguments));
      } else {
        HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadLevel(0));
      }
      if (test == "between") HEADRACE_RETURN_IF_ERROR(NeedWord("and"));
      if (test == "between" || (test.ends_with("like") && TakeWords({"escape"}))) {
        HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadLevel(0));
      }
      return NotIf(negates, position, Call(test, position, std::move(arguments)));
    }
    return std::move(arguments[0]);
  }

  Parsed ReadLevel(size_t level) {
    if (level == std::size(kLevels)) return ReadSigned();
    Parsed left = ReadLevel(level + 1);
    while (left.ok()) {
      const size_t position = Here();
      const Operator* const taken = TakeOperator(kLevels[level]);
      if (taken == nullptr) break;
      HEADRACE_ASSIGN_OR_RETURN(Syntax right, ReadLevel(level + 1));
      left = Call(taken->function, position, ListOf(*std::move(left), std::move(right)));
    }
    return left;
  }

  Parsed ReadSigned() {
    const size_t position = Here();
    const Operator* const sign = TakeOperator(kSums);
    if (sign == nullptr) return ReadPostfix();
    HEADRACE_ASSIGN_OR_RETURN(Syntax value, Nested(&Parser::ReadSigned));
    if (sign->mark == "+") return value;
    if (value.kind == Kind::kNumber && !value.name.starts_with('-'))
      return Syntax{Kind::kNumber, "-" + value.name, position};
    return Call("-", position, ListOf(std::move(value)));
  }

  Parsed ReadPostfix() {
    Parsed value = ReadPrimary();
    while (value.ok()) {
      const size_t position = Here();
      if (TakeMark("::")) {
        HEADRACE_ASSIGN_OR_RETURN(TypePtr type, ReadCastType());
        value = Cast("cast", position, *std::move(value), std::move(type));
      } else if (TakeMark(".")) {
        HEADRACE_ASSIGN_OR_RETURN(std::string name, ReadName());
        value = Make({Kind::kField, std::move(name), position + 1, ListOf(*std::move(value))});
      } else {
        break;
      }
    }
    return value;
  }

  absl::StatusOr<TypePtr> ReadCastType() {
    const size_t position = Here();
    if (dialect_ == Dialect::kStreamLoad && TakeWords({"signed"})) return arrow::int64();
    // DuckDB stores the names of some types in quotes.
    const std::optional<std::string> quoted = TakeQuotedName(rest_);
    absl::StatusOr<TypePtr> type = quoted ? Parser(*quoted, dialect_).ReadType(1) : ReadType(1);
    if (type.ok() || absl::StartsWith(type.status().message(), "expected")) return type;
    return RefusedError(WithPlace(type.status().message(), text_, position));
  }

  Parsed ReadPrimary() {
    const size_t position = Here();
    if (TakeMark("(")) {
      HEADRACE_ASSIGN_OR_RETURN(Syntax inner, ReadInner());
      HEADRACE_RETURN_IF_ERROR(Need(")"));
      return inner;
    }
    if (StartsText()) return ReadText();
    const std::string_view digits = absl::StripPrefix(rest_, ".");
    if (!digits.empty() && absl::ascii_isdigit(digits[0])) return ReadNumber();
    if (rest_.starts_with('`') && dialect_ == Dialect::kStreamLoad) {
      HEADRACE_ASSIGN_OR_RETURN(Syntax name, ReadText());
      return Syntax{Kind::kColumn, std::move(name.name), position};
    }
    // DuckDB stores some functions with their schema, and some with their names in quotes.
    const std::string_view start = rest_;
    if (absl::ConsumePrefix(&rest_, "main.") && !(ReadName().ok() && TakeMark("("))) rest_ = start;
    if (rest_ != start) rest_ = absl::StripPrefix(start, "main.");
    const bool is_quoted = rest_.starts_with('"');
    const absl::StatusOr<std::string> name = ReadName();
    const std::string word = is_quoted ? "" : absl::AsciiStrToLower(name.value_or(""));
    if (!name.ok() || std::ranges::count(kKeywords, word) > 0) {
      rest_ = start;
      return Refuse("expected a value");
    }
    if (word == "null") return Syntax{Kind::kNull, "", position};
    if (word == "true" || word == "false")
      return Cast("cast", position, {Kind::kText, word}, arrow::boolean());
    if (word == "case") return ReadCase(position);
    if (word == "interval" && StartsAmount()) return ReadInterval(position);
    if (TakeMark("(")) return ReadCall(absl::AsciiStrToLower(*name), position);
    if (word == "current_date" || word == "current_timestamp") return Call(word, position, {});
    if (const TypePtr type = LogicalType::FromSqlName(word).ToArrow(); type && StartsText()) {
      HEADRACE_ASSIGN_OR_RETURN(Syntax text, ReadText());
      return Cast("cast", position, std::move(text), type);
    }
    return Syntax{Kind::kColumn, *name, position};
  }

  bool StartsText() {
    SkipSpace();
    return rest_.starts_with('\'') || (rest_.starts_with('"') && dialect_ == Dialect::kStreamLoad);
  }

  // What stands between the quote that `rest_` starts with and the next. Two of them in a row stand for one.
  Parsed ReadText() {
    Syntax text = {Kind::kText, "", Here()};
    const char quote = rest_[0];
    for (size_t i = 1; i < rest_.size(); ++i) {
      const char next = i + 1 < rest_.size() ? rest_[i + 1] : '\0';
      if (rest_[i] == '\\' && dialect_ == Dialect::kStreamLoad && quote != '`') {
        constexpr std::string_view kLetters = "nrt";
        const size_t letter = kLetters.find(next);
        if (next == '%' || next == '_') text.name += '\\';  // LIKE needs these escapes.
        text.name += letter == std::string_view::npos ? next : "\n\r\t"[letter];
        ++i;
      } else if (rest_[i] != quote) {
        text.name += rest_[i];
      } else if (next == quote) {
        text.name += rest_[++i];
      } else {
        rest_.remove_prefix(i + 1);
        return text;
      }
    }
    return Refuse("a quote is never closed");
  }

  Parsed ReadNumber() {
    const size_t position = Here();
    const auto skip_digits = [&] {
      rest_.remove_prefix(std::min(rest_.find_first_not_of("0123456789"), rest_.size()));
    };
    skip_digits();
    if (absl::ConsumePrefix(&rest_, ".")) skip_digits();
    if (absl::ConsumePrefix(&rest_, "e") || absl::ConsumePrefix(&rest_, "E")) {
      if (!absl::ConsumePrefix(&rest_, "-")) absl::ConsumePrefix(&rest_, "+");
      if (rest_.empty() || !absl::ascii_isdigit(rest_[0]))
        return Refuse("expected the digits of an exponent");
      skip_digits();
    }
    return Syntax{Kind::kNumber, std::string(text_.substr(position, text_.size() - rest_.size() - position)),
                  position};
  }

  // Reads up to the closing parenthesis, and that too.
  absl::Status ReadArguments(std::vector<Syntax>& arguments) {
    do {
      HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadInner());
    } while (TakeMark(","));
    return TakeMark(")") ? absl::OkStatus() : Refuse("expected a comma or a closing parenthesis");
  }

  Parsed ReadCall(const std::string& name, size_t position) {
    if (name == "cast" || name == "try_cast") {
      HEADRACE_ASSIGN_OR_RETURN(Syntax value, ReadInner());
      HEADRACE_RETURN_IF_ERROR(NeedWord("as"));
      HEADRACE_ASSIGN_OR_RETURN(TypePtr type, ReadCastType());
      HEADRACE_RETURN_IF_ERROR(Need(")"));
      return Cast(name, position, std::move(value), std::move(type));
    }
    std::vector<Syntax> arguments;
    if (name == "extract") {
      const size_t part_position = Here();
      HEADRACE_ASSIGN_OR_RETURN(std::string part, ReadName());
      HEADRACE_RETURN_IF_ERROR(NeedWord("from"));
      arguments.push_back({Kind::kText, std::move(part), part_position});
    }
    if (!TakeMark(")")) HEADRACE_RETURN_IF_ERROR(ReadArguments(arguments));
    return Call(name, position, std::move(arguments));
  }

  // Its arguments are each condition with its result, and then the result for no match. The form with a
  // subject has that first, and values in place of the conditions.
  Parsed ReadCase(size_t position) {
    std::vector<Syntax> arguments;
    const bool has_subject = !TakeWords({"when"});
    if (has_subject) {
      HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadInner());
      HEADRACE_RETURN_IF_ERROR(NeedWord("when"));
    }
    do {
      HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadInner());
      HEADRACE_RETURN_IF_ERROR(NeedWord("then"));
      HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadInner());
    } while (TakeWords({"when"}));
    HEADRACE_ASSIGN_OR_RETURN(arguments.emplace_back(), TakeWords({"else"}) ? ReadInner() : Syntax());
    HEADRACE_RETURN_IF_ERROR(NeedWord("end"));
    return Call(has_subject ? "case of" : "case", position, std::move(arguments));
  }

  bool StartsAmount() {
    return StartsText() || (!rest_.empty() && (rest_[0] == '(' || absl::ascii_isdigit(rest_[0])));
  }

  // After INTERVAL: '1 day 2 hours', or an amount and a unit.
  Parsed ReadInterval(size_t position) {
    HEADRACE_ASSIGN_OR_RETURN(Syntax amount, Nested(&Parser::ReadPrimary));
    for (const std::string_view unit : kIntervalUnits) {
      const std::string plural = absl::StrCat(unit, "s");
      if (TakeWords({unit}) || TakeWords({plural}))
        return Call("to_" + plural, position, ListOf(std::move(amount)));
    }
    if (amount.kind != Kind::kText) return Refuse("expected a unit, such as DAY");
    return Cast("cast", position, std::move(amount), arrow::month_day_nano_interval());
  }

  const std::string_view text_;
  const Dialect dialect_;
  int nesting_ = 0;
};

void AddColumns(const Syntax& syntax, std::vector<std::string>& names) {
  if (syntax.kind == Kind::kColumn) names.push_back(syntax.name);
  for (const Syntax& argument : syntax.arguments) AddColumns(argument, names);
}

}  // namespace

absl::StatusOr<Syntax> Parse(std::string_view text, Dialect dialect) {
  return Parser(text, dialect).Read(/*whole=*/true);
}

absl::StatusOr<std::string> TakeExpression(std::string_view& text, Dialect dialect) {
  Parser parser(text, dialect);
  HEADRACE_RETURN_IF_ERROR(parser.Read(/*whole=*/false).status());
  std::string taken(absl::StripAsciiWhitespace(text.substr(0, parser.Here())));
  text.remove_prefix(parser.Here());
  return taken;
}

std::vector<std::string> ColumnsIn(const Syntax& syntax) {
  std::vector<std::string> names;
  AddColumns(syntax, names);
  return names;
}

bool UsesColumn(const Syntax& syntax, std::string_view name) {
  return std::ranges::any_of(ColumnsIn(syntax),
                             [&](const std::string& used) { return absl::EqualsIgnoreCase(used, name); });
}

std::string WithPlace(std::string_view cause, std::string_view text, size_t position) {
  if (position >= text.size()) return absl::StrCat(cause, ", at the end of ", Quoted(text, 60));
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  return absl::StrCat(cause, ", at character ",
                      std::ranges::count_if(text.substr(0, position), starts_character) + 1, ": ",
                      Quoted(text.substr(position), 40));
}

}  // namespace headrace::expr
