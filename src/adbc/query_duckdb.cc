// DuckDB exports most types as they are. It gives UUID and JSON as plain text, and a few others in a form
// that loses or garbles their values.
#include <algorithm>

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arrow/extension/json.h>
#include <arrow/extension/uuid.h>

#include "adbc/dialect.h"
#include "adbc/query_plan.h"
#include "base/status.h"
#include "base/text.h"

namespace headrace::adbc {
namespace {

// For UUID and JSON, and lists of them. Otherwise null.
TypePtr TypeExportedAsText(std::string_view declared) {
  if (declared == "UUID") return arrow::extension::uuid();
  if (declared == "JSON") return arrow::extension::json();
  if (!absl::ConsumeSuffix(&declared, "[]")) return nullptr;
  const TypePtr element = TypeExportedAsText(declared);
  return element ? arrow::list(element) : nullptr;
}

// Whether a list, struct or map has a part that would be exported wrongly.
bool NestsGarbledType(std::string_view declared) {
  if (declared.starts_with("ENUM(")) return false;
  const std::vector<std::string_view> parts = absl::StrSplit(declared, absl::ByAnyChar("(),["));
  return std::ranges::any_of(parts, [](std::string_view part) {
    const std::string_view last_word = part.substr(part.rfind(' ') + 1);
    return part.ends_with("TIME WITH TIME ZONE") || last_word == "UHUGEINT" || IsDuckDbTextType(last_word);
  });
}

}  // namespace

absl::StatusOr<QueryPlan> PlanDuckDbQuery(Connection& db, const std::string& subquery) {
  HEADRACE_RETURN_IF_ERROR(db.Run("BEGIN"));
  HEADRACE_ASSIGN_OR_RETURN(const Rows described, db.Query("DESCRIBE SELECT * FROM " + subquery));
  QueryPlan plan;
  for (const Row& row : described) {
    const std::string& declared = *row[1];
    QueryColumn column = {*row[0], ColumnAlias(plan.columns.size()), TypeExportedAsText(declared)};
    if (IsDuckDbTextType(declared)) {
      column.expression += "::VARCHAR";
    } else if (declared == "HUGEINT" || declared == "UHUGEINT") {
      column.expression += "::DECIMAL(38,0)";  // The export has this type too, but does not check the digits.
    } else if (NestsGarbledType(declared)) {
      return RefusedError("column " + Quoted(column.name) + ": DuckDB cannot export a " +
                          Printable(declared) + " unchanged; cast it to another type in the query");
    }
    plan.columns.push_back(std::move(column));
  }
  plan.sql = SelectColumns(plan.columns, subquery);
  // A thread of DuckDB that fails interrupts the others, and the one that hands out rows may report just
  // that. The probe computes every value before it has a row to hand out.
  plan.vague_error = "INTERRUPT Error";
  plan.probe = "SELECT max(hash(COLUMNS(*))) FROM (" + plan.sql + ")";
  return plan;
}

}  // namespace headrace::adbc
