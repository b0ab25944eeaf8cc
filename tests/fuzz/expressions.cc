// The parser, the binder and the kernels of expressions.
#include <absl/strings/str_cat.h>
#include <arrow/array.h>
#include <arrow/builder.h>

#include "expr/expression.h"
#include "fuzz/fuzz.h"
#include "types/parse_values.h"

namespace headrace::test {
namespace {

struct ExtremeRows {
  ExtremeRows() {
    Add("i", arrow::int64(), {"-9223372036854775808", "0", "9223372036854775807"});
    Add("d", arrow::float64(), {"NaN", "-0.0", "1e308"});
    Add("n", arrow::decimal128(38, 2), {"-999999999999999999999999999999999999.99", "0", "1.25"});
    Add("s", arrow::utf8(), {"", "2026-01-31", "İß😀"});
    Add("day", arrow::date32(), {"0001-01-01", "2024-02-29", "9999-12-31"});
    Add("ts", arrow::timestamp(arrow::TimeUnit::NANO), {"1678-01-01", "1970-01-01", "2262-01-01"});
  }

  void Add(const char* name, const TypePtr& type, const std::vector<std::string>& texts) {
    arrow::StringBuilder builder;
    Require(builder.AppendValues(texts).ok() && builder.AppendNull().ok(), "the values can be built");
    columns.push_back(ParseStrings(**builder.Finish(), type).ValueOrDie());
    fields.push_back(arrow::field(name, type));
  }

  arrow::FieldVector fields;
  arrow::ArrayVector columns;
};

void FuzzExpression(std::string_view text) {
  static const ExtremeRows kRows;
  const int64_t count = kRows.columns[0]->length();
  for (const expr::Dialect dialect : {expr::Dialect::kDuckDb, expr::Dialect::kStreamLoad}) {
    const auto bound = expr::Expression::Bind(text, arrow::Schema(kRows.fields), {.dialect = dialect});
    Require(bound.ok() || absl::IsInvalidArgument(bound.status()), absl::StrCat("it is refused: ", text));
    if (!bound.ok()) continue;
    std::vector<expr::Fault> faults;
    const absl::StatusOr<ArrayPtr> values = bound->Evaluate(kRows.columns, count, faults);
    if (!values.ok()) continue;
    const arrow::Array& array = **values;
    Require(array.ValidateFull().ok() && array.length() == count && array.type()->Equals(bound->type()),
            absl::StrCat("its values are valid: ", text));
    for (const expr::Fault& fault : faults) Require(array.IsNull(fault.row), "a row that fails is NULL");
    if (bound->type()->id() != arrow::Type::BOOL) continue;
    const int64_t met = static_cast<const arrow::BooleanArray&>(array).true_count();
    const expr::Verdict verdict = bound->Judge(std::vector<expr::Range>(bound->inputs().size()));
    Require(verdict == expr::Verdict::kSome || !faults.empty() ||
                met == (verdict == expr::Verdict::kAll ? count : 0),
            absl::StrCat("its verdict holds: ", text));
  }
}

std::vector<std::string> ExpressionSamples() {
  return {"i + 1 > d AND NOT s IS NULL OR n BETWEEN -1 AND 2e3",
          "CASE i WHEN 0 THEN 'a''b' ELSE \"s\" || i END",
          "-i // 7 % 2 * n / 0.5",
          "round(n, -1)::DECIMAL(9,2) + abs(i)",
          "s NOT LIKE '%\\_' ESCAPE '\\' AND s IN ('a', NULL)",
          "regexp_replace(lower(s), '(a+)*$', '\\1', 'g')",
          "lpad(substr(s, i, -2), 9, left(s, i))",
          "date_trunc('week', ts) + INTERVAL 3 MONTH - to_days(i)",
          "date_diff('hour', day, TIMESTAMP '2026-01-31 10:00')",
          "strftime(day + 1, '%Y-%m-%d %j') || epoch_ms(ts)",
          "try_strptime(s, '%Y-%m-%d')",
          "make_timestamp(i) < to_timestamp(d)",
          "TRY_CAST(s AS DATE) IS DISTINCT FROM day",
          "extract(year FROM ts) = coalesce(d::INTEGER, 1)",
          "from_unixtime(`i`, \"%Y%m%d\")",
          "str_to_date(s, '%Y-%m-%d')"};
}

const RegisterFuzzTarget kExpression("expression", FuzzExpression, ExpressionSamples, 30'000);

}  // namespace
}  // namespace headrace::test
