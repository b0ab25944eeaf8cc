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
#include "columnar/sql_parser.h"
#include "lake/schema/column.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

class Parser final : public SqlParser {
 public:
  explicit Parser(std::string_view text) : SqlParser(text) {}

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

  // NOT NULL and DEFAULT, in either order.
  absl::Status ReadConstraints(std::shared_ptr<arrow::Field>& field) override {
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
    Parser typed(rest_);
    if (const absl::StatusOr<TypePtr> named = typed.ReadType(1); named.ok() && (*named)->Equals(type))
      rest_ = typed.rest_;
    SkipSpace();
    if (rest_.starts_with('\'')) return ReadQuotedValue();
    std::string number(rest_.substr(0, rest_.find_first_not_of("0123456789+-.eE")));
    if (double value = 0; !absl::SimpleAtod(number, &value))
      return Expected("a constant after DEFAULT, such as 0, TRUE or '2026-01-31',");
    rest_.remove_prefix(number.size());
    return number;
  }
};

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::Schema>> ParseColumns(const std::string& definitions) {
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector fields, Parser(definitions).ReadColumns());
  std::shared_ptr<arrow::Schema> schema = arrow::schema(std::move(fields));
  HEADRACE_RETURN_IF_ERROR(lake::ColumnsFor(*schema, true).status());
  return schema;
}

absl::StatusOr<SortOrder> ParseSortOrder(const std::string& keys) { return Parser(keys).ReadSortOrder(); }

absl::StatusOr<ScanFilter> ParseFilter(const std::string& condition) {
  return Parser(condition).ReadFilter();
}

}  // namespace headrace
