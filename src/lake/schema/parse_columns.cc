#include "lake/schema/parse_columns.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "lake/schema/column.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

// A recursive-descent parser. Each Read function consumes its piece from the front of `rest_`, or fails. Each
// Take function consumes its piece only if it is there.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  absl::StatusOr<arrow::FieldVector> ReadAll() {
    HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector fields, ReadFields(1));
    SkipSpace();
    if (!rest_.empty()) return Expected("a comma");
    return fields;
  }

  absl::StatusOr<SortOrder> ReadSortOrder() {
    SortOrder order;
    do {
      HEADRACE_ASSIGN_OR_RETURN(std::string name, ReadName());
      SortKey& key = order.emplace_back(SortKey{std::move(name)});
      key.descending = !TakeWords({"asc"}) && TakeWords({"desc"});
      key.nulls_first = !TakeWords({"nulls", "last"}) && TakeWords({"nulls", "first"});
    } while (TakeMark(","));
    if (!rest_.empty()) return Expected("ASC, DESC, NULLS FIRST, NULLS LAST or a comma");
    return order;
  }

  absl::StatusOr<ScanFilter> ReadFilter() {
    using enum ScanFilter::Op;
    constexpr std::pair<std::string_view, ScanFilter::Op> kOps[] = {
        {"==", kEqual},       {"=", kEqual}, {"!=", kNotEqual},       {"<>", kNotEqual},
        {"<=", kLessOrEqual}, {"<", kLess},  {">=", kGreaterOrEqual}, {">", kGreater}};
    HEADRACE_ASSIGN_OR_RETURN(std::string name, ReadName());
    const auto* op = std::ranges::find_if(kOps, [&](const auto& known) { return TakeMark(known.first); });
    if (op == std::end(kOps)) return Expected("=, !=, <, <=, > or >=");
    rest_ = absl::StripAsciiWhitespace(rest_);
    if (rest_.empty()) return Expected("a value");
    HEADRACE_ASSIGN_OR_RETURN(std::string text,
                              rest_.starts_with('\'') ? ReadQuotedValue() : ReadBareValue());
    SkipSpace();
    if (!rest_.empty()) return Expected("the end of the one comparison");
    return ScanFilter{std::move(name), op->second, std::move(text)};
  }

 private:
  absl::StatusOr<std::string> ReadQuotedValue() {
    std::string text;
    do {
      const size_t end = rest_.find('\'', 1);
      if (end == std::string_view::npos) return Expected("a value that ends in a single quote");
      text += rest_.substr(1, end);
      rest_.remove_prefix(end + 1);
    } while (rest_.starts_with('\''));
    text.pop_back();
    return text;
  }

  // A value without quotes may have spaces, as a timestamp does. It ends before an AND or an OR.
  absl::StatusOr<std::string> ReadBareValue() {
    static constexpr std::string_view kSpaces = " \t\r\n";
    size_t end = rest_.find_first_of(kSpaces);
    for (; end != std::string_view::npos;
         end = rest_.find_first_of(kSpaces, rest_.find_first_not_of(kSpaces, end))) {
      if (Parser next(rest_.substr(end)); next.TakeWords({"and"}) || next.TakeWords({"or"})) break;
    }
    std::string text(rest_.substr(0, end));
    // Ask for quotes around anything that looks like SQL. Otherwise a mistyped condition on a column of text
    // would be taken for one long value, and silently match nothing.
    if (text.find_first_of("\"'=<>;&|") != std::string::npos || absl::AsciiStrToLower(text) == "null")
      return Expected("a value in single quotes");
    rest_.remove_prefix(text.size());
    return text;
  }

  absl::StatusOr<std::string> ReadName() {
    SkipSpace();
    std::optional<std::string> name = headrace::TakeQuotedName(rest_);
    if (!name) name = TakeWord();
    if (name->empty()) return Expected("a name");
    return *std::move(name);
  }

  absl::StatusOr<arrow::FieldVector> ReadFields(int depth) {
    arrow::FieldVector fields;
    do {
      HEADRACE_ASSIGN_OR_RETURN(const std::string name, ReadName());
      absl::StatusOr<TypePtr> type = ReadType(depth);
      if (!type.ok()) return depth == 1 ? Annotate(type.status(), "column " + Quoted(name)) : type.status();
      fields.push_back(arrow::field(name, *type));
      if (depth == 1) HEADRACE_RETURN_IF_ERROR(ReadConstraints(fields.back()));
      if (depth > 1) TakeWords({"null"});
    } while (TakeMark(","));
    return fields;
  }

  // NOT NULL and DEFAULT, in either order.
  absl::Status ReadConstraints(std::shared_ptr<arrow::Field>& field) {
    while (true) {
      if (TakeWords({"not", "null"})) {
        field = field->WithNullable(false);
      } else if (!field->HasMetadata() && TakeWords({"default"})) {
        if (TakeWords({"null"})) continue;
        HEADRACE_ASSIGN_OR_RETURN(const std::string text, ReadConstant(*field->type()));
        field = field->WithMetadata(arrow::key_value_metadata({kDefaultKey}, {text}));
      } else if (!TakeWords({"null"})) {
        return absl::OkStatus();
      }
    }
  }

  // A number, TRUE, FALSE, or a value in single quotes, which may follow the name of `type`.
  absl::StatusOr<std::string> ReadConstant(const arrow::DataType& type) {
    if (TakeWords({"true"})) return "true";
    if (TakeWords({"false"})) return "false";
    Parser typed = *this;
    if (const absl::StatusOr<TypePtr> named = typed.ReadType(1); named.ok() && (*named)->Equals(type))
      *this = typed;
    SkipSpace();
    if (rest_.starts_with('\'')) return ReadQuotedValue();
    const std::string number(rest_.substr(0, rest_.find_first_not_of("0123456789+-.eE")));
    if (double value = 0; !absl::SimpleAtod(number, &value))
      return Expected("a constant after DEFAULT, such as 0, TRUE or '2026-01-31',");
    rest_.remove_prefix(number.size());
    return number;
  }

  absl::StatusOr<TypePtr> ReadType(int depth) {
    if (depth > lake::kMaxDepth) return TooDeep();
    HEADRACE_ASSIGN_OR_RETURN(TypePtr type, ReadElementType(depth));
    while (TakeMark("[")) {
      if (++depth > lake::kMaxDepth) return TooDeep();
      HEADRACE_RETURN_IF_ERROR(Need("]"));
      type = arrow::list(type);
    }
    return type;
  }

  absl::StatusOr<TypePtr> ReadElementType(int depth) {
    if (TakeWords({"struct"})) {
      HEADRACE_RETURN_IF_ERROR(Need("("));
      HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector fields, ReadFields(depth + 1));
      HEADRACE_RETURN_IF_ERROR(Need(")"));
      return arrow::struct_(fields);
    }
    if (TakeWords({"map"})) {
      HEADRACE_RETURN_IF_ERROR(Need("("));
      HEADRACE_ASSIGN_OR_RETURN(const TypePtr key, ReadType(depth + 1));
      HEADRACE_RETURN_IF_ERROR(Need(","));
      HEADRACE_ASSIGN_OR_RETURN(const TypePtr value, ReadType(depth + 1));
      HEADRACE_RETURN_IF_ERROR(Need(")"));
      return arrow::map(key, value);
    }
    const std::string word = TakeWord();
    if (word.empty()) return Expected("a type");
    LogicalType type = LogicalType::FromSqlName(word);
    if (type.id() == TypeId::kDecimal && TakeMark("(")) return ReadDecimalDigits();
    if (type == TypeId::kDouble) TakeWords({"precision"});
    if (type == TypeId::kTimestamp && TakeWords({"with", "time", "zone"})) type = TypeId::kTimestampTz;
    if (type == TypeId::kTimestamp) TakeWords({"without", "time", "zone"});
    if (type == TypeId::kVarchar && TakeMark("(")) {  // As in DuckDB, the length means nothing.
      TakeWord();
      HEADRACE_RETURN_IF_ERROR(Need(")"));
    }
    if (TypePtr leaf = type.ToArrow()) return leaf;
    return RefusedError(absl::StrCat(Quoted(word),
                                     " is not a type that a table can have, such as BIGINT, DOUBLE, ",
                                     "DECIMAL(18,3), VARCHAR, BOOLEAN, DATE or TIMESTAMP"));
  }

  absl::StatusOr<TypePtr> ReadDecimalDigits() {
    int digits = 0;
    int scale = 0;
    if (!absl::SimpleAtoi(TakeWord(), &digits)) digits = -1;
    if (TakeMark(",") && !absl::SimpleAtoi(TakeWord(), &scale)) scale = -1;
    HEADRACE_RETURN_IF_ERROR(Need(")"));
    if (const std::optional<LogicalType> type = LogicalType::Decimal(digits, scale)) return type->ToArrow();
    return RefusedError("a DECIMAL has 1 to 38 digits, and a scale of at most that many");
  }

  void SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

  bool TakeMark(std::string_view mark) {
    SkipSpace();
    return absl::ConsumePrefix(&rest_, mark);
  }

  std::string TakeWord() {
    SkipSpace();
    const auto in_word = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c >= 0x80; };
    const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, in_word));
    rest_.remove_prefix(word.size());
    return word;
  }

  // Takes all of them, or none.
  bool TakeWords(std::initializer_list<std::string_view> words) {
    const std::string_view start = rest_;
    const bool found = std::ranges::all_of(
        words, [&](std::string_view word) { return absl::AsciiStrToLower(TakeWord()) == word; });
    if (!found) rest_ = start;
    return found;
  }

  absl::Status Need(std::string_view mark) {
    return TakeMark(mark) ? absl::OkStatus() : Expected(Quoted(mark));
  }

  absl::Status Expected(std::string_view what) const {
    return RefusedError(
        absl::StrCat("expected ", what, " at ", rest_.empty() ? "the end" : Quoted(rest_, 40)));
  }

  static absl::Status TooDeep() {
    return RefusedError(absl::StrCat("types may be nested at most ", lake::kMaxDepth, " deep"));
  }

  std::string_view rest_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::Schema>> ParseColumns(const std::string& definitions) {
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector fields, Parser(definitions).ReadAll());
  std::shared_ptr<arrow::Schema> schema = arrow::schema(std::move(fields));
  HEADRACE_RETURN_IF_ERROR(lake::ColumnsFor(*schema, true).status());
  return schema;
}

absl::StatusOr<SortOrder> ParseSortOrder(const std::string& keys) { return Parser(keys).ReadSortOrder(); }

absl::StatusOr<ScanFilter> ParseFilter(const std::string& condition) {
  return Parser(condition).ReadFilter();
}

}  // namespace headrace
