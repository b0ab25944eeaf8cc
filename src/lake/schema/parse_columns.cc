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
#include "expr/syntax.h"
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
      HEADRACE_ASSIGN_OR_RETURN(order.emplace_back(), ReadSortKey());
      SortKey& key = order.back();
      key.descending = !TakeWords({"asc"}) && TakeWords({"desc"});
      key.nulls_first = !TakeWords({"nulls", "last"}) && TakeWords({"nulls", "first"});
    } while (TakeMark(","));
    if (!rest_.empty()) return Expected("ASC, DESC, NULLS FIRST, NULLS LAST or a comma");
    return order;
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

  // A name alone is a column's, even if it is a word of SQL.
  absl::StatusOr<SortKey> ReadSortKey() {
    Parser ahead(rest_);
    const absl::StatusOr<std::string> name = ahead.ReadName();
    const std::string_view after_name = ahead.rest_;
    if (name.ok() && (ahead.TakeWords({"asc"}) || ahead.TakeWords({"desc"}) || ahead.TakeWords({"nulls"}) ||
                      ahead.TakeMark(",") || ahead.rest_.empty())) {
      rest_ = after_name;
      return SortKey{.column = *name};
    }
    HEADRACE_ASSIGN_OR_RETURN(std::string expression, expr::TakeExpression(rest_));
    return SortKey{.expression = std::move(expression)};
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

}  // namespace headrace
