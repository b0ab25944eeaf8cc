#include "adbc/dialect.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"

namespace headrace::adbc {

absl::StatusOr<std::string> Dialect::Stage(Connection& db, const std::vector<Column>& /*columns*/,
                                           const arrow::RecordBatchVector& rows) const {
  std::string stage = "headrace_stage";
  HEADRACE_RETURN_IF_ERROR(db.Ingest({{ADBC_INGEST_OPTION_TARGET_TABLE, stage},
                                      {ADBC_INGEST_OPTION_TEMPORARY, ADBC_OPTION_VALUE_ENABLED},
                                      {ADBC_INGEST_OPTION_MODE, ADBC_INGEST_OPTION_MODE_CREATE}},
                                     rows));
  return stage;
}

absl::Status Dialect::CheckStaged(Connection& /*db*/, const std::vector<Column>& /*columns*/,
                                  const std::string& /*stage*/) const {
  return absl::OkStatus();
}

absl::Status Dialect::EndStage(Connection& db, const std::string& stage) const {
  return db.Run("DROP TABLE temp." + stage);
}

std::string StagedValue(const Column& column) {
  const std::string value = "s." + SqlIdentifier(column.name);
  return column.cast.empty() ? value : absl::StrCat("CAST(", value, " AS ", column.cast, ")");
}

absl::StatusOr<arrow::RecordBatchVector> WithOrdinals(arrow::RecordBatchVector rows) {
  int64_t count = 0;
  for (auto& batch : rows) {
    std::vector<int64_t> ordinals(batch->num_rows());
    for (int64_t& ordinal : ordinals) ordinal = ++count;
    const auto array = std::make_shared<arrow::Int64Array>(batch->num_rows(),
                                                           arrow::Buffer::FromVector(std::move(ordinals)));
    HEADRACE_ASSIGN_OR_RETURN(batch,
                              FromArrow(batch->AddColumn(batch->num_columns(), kOrdinalColumn, array)));
  }
  return rows;
}

std::string ColumnList(const std::vector<Column>& columns) {
  return absl::StrJoin(columns, ", ",
                       [](std::string* out, const Column& column) { *out += SqlIdentifier(column.name); });
}

bool ContainsAny(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return absl::StrContains(text, part); });
}

TypePtr DecimalOf(std::string_view declared) {
  const std::vector<std::string_view> parts = absl::StrSplit(declared, absl::ByAnyChar("(,)"));
  int digits = 0;
  int scale = 0;
  if (parts.size() != 4 || !absl::SimpleAtoi(parts[1], &digits) || !absl::SimpleAtoi(parts[2], &scale) ||
      scale < 0 || scale > digits) {
    return nullptr;
  }
  return arrow::Decimal128Type::Make(digits, scale).ValueOr(nullptr);
}

absl::Status CheckWholeMicroseconds(const arrow::Array& values) {
  switch (values.type_id()) {
    case arrow::Type::INTERVAL_MONTH_DAY_NANO: {
      const auto& intervals = static_cast<const arrow::MonthDayNanoIntervalArray&>(values);
      for (int64_t row = 0; row < values.length(); ++row) {
        if (values.IsValid(row) && intervals.Value(row).nanoseconds % 1000 != 0) {
          return RefusedError("the database keeps an INTERVAL in whole microseconds");
        }
      }
      return absl::OkStatus();
    }
    case arrow::Type::STRUCT:
      for (const ArrayPtr& field : static_cast<const arrow::StructArray&>(values).fields()) {
        HEADRACE_RETURN_IF_ERROR(CheckWholeMicroseconds(*field));
      }
      return absl::OkStatus();
    case arrow::Type::LIST:
    case arrow::Type::MAP: {
      const auto& lists = static_cast<const arrow::ListArray&>(values);
      const int64_t first = lists.value_offset(0);
      return CheckWholeMicroseconds(
          *lists.values()->Slice(first, lists.value_offset(lists.length()) - first));
    }
    default:
      return absl::OkStatus();
  }
}

}  // namespace headrace::adbc
