#include "lake/catalog/table_stats.h"

#include <cmath>
#include <map>

#include <absl/numeric/int128.h>
#include <absl/strings/numbers.h>
#include <arrow/type.h>
#include <arrow/util/decimal.h>
#include <arrow/util/value_parsing.h>

#include "base/status.h"

namespace headrace::lake {
namespace {

using arrow::Type;
using Text = std::optional<std::string>;
using Comparable = std::variant<absl::int128, double, std::string>;

std::optional<Comparable> Parse(const arrow::DataType& type, const std::string& text) {
  if (type.id() == Type::BOOL && (text == "false" || text == "true"))
    return absl::int128(text == "true" ? 1 : 0);
  if (type.id() == Type::BOOL || arrow::is_integer(type.id())) {
    absl::int128 number;
    return absl::SimpleAtoi(text, &number) ? std::optional<Comparable>(number) : std::nullopt;
  }
  if (arrow::is_floating(type.id())) {
    double number = 0;
    return absl::SimpleAtod(text, &number) && !std::isnan(number) ? std::optional<Comparable>(number)
                                                                  : std::nullopt;
  }
  if (type.id() == Type::DECIMAL128) {
    arrow::Decimal128 number;
    int digits = 0;
    int scale = 0;
    if (!arrow::Decimal128::FromString(text, &number, &digits, &scale).ok() || std::abs(scale) > 38)
      return std::nullopt;
    const auto scaled = number.Rescale(scale, static_cast<const arrow::DecimalType&>(type).scale());
    if (!scaled.ok()) return std::nullopt;
    return absl::MakeInt128(scaled->high_bits(), scaled->low_bits());
  }
  if (type.id() == Type::DATE32 || type.id() == Type::TIMESTAMP) {
    const auto unit = type.id() == Type::DATE32 ? arrow::TimeUnit::SECOND
                                                : static_cast<const arrow::TimestampType&>(type).unit();
    int64_t ticks = 0;
    if (!arrow::internal::ParseTimestampISO8601(text.data(), text.size(), unit, &ticks)) return std::nullopt;
    return absl::int128(ticks);
  }
  return text;  // Times of day and UUIDs sort as their text does.
}

Text Outer(const arrow::DataType& type, const Text& old_text, const Text& new_text, bool is_max) {
  if (!old_text || !new_text) return std::nullopt;
  const std::optional<Comparable> old_value = Parse(type, *old_text);
  const std::optional<Comparable> new_value = Parse(type, *new_text);
  if (!old_value || !new_value) return std::nullopt;
  return (is_max ? *old_value > *new_value : *old_value < *new_value) ? old_text : new_text;
}

void IndexById(const Columns& columns, std::map<int64_t, const Column*>& index) {
  for (const Column& column : columns) {
    index[column.id] = &column;
    IndexById(column.children, index);
  }
}

// Missing bounds mean either that they are unknown, or that there has been nothing but NULL.
absl::StatusOr<bool> MayHaveValues(Connection& db, const Table& table, const Column& column) {
  if (column.initial_default) return true;
  return db.Any(
      "SELECT 1 FROM ducklake_inlined_data_tables WHERE table_id = ?1 UNION ALL "
      "SELECT 1 FROM ducklake_file_column_stats WHERE table_id = ?1 AND column_id = ?2 AND "
      "coalesce(value_count, 1) > 0 "
      "UNION ALL SELECT 1 FROM ducklake_data_file WHERE table_id = ?1 AND data_file_id NOT IN "
      "(SELECT data_file_id FROM ducklake_file_column_stats WHERE table_id = ?1 AND column_id = ?2) LIMIT 1",
      {table.id, column.id});
}

absl::Status Widen(Connection& db, const Table& table, const Column& column, const ColumnStats& file,
                   bool first_rows) {
  // DuckDB spells a table's blob bounds in two ways, so neither is safe to write.
  const Text file_min = column.type == "blob" ? Text() : file.min;
  const Text file_max = column.type == "blob" ? Text() : file.max;
  HEADRACE_ASSIGN_OR_RETURN(const Rows rows,
                            db.Query("SELECT min_value, max_value, contains_null, contains_nan "
                                     "FROM ducklake_table_column_stats WHERE table_id = ? AND column_id = ?",
                                     {table.id, column.id}));
  if (rows.empty()) {
    // Otherwise the column is newer than some rows, of which nothing is known.
    if (!first_rows) return absl::OkStatus();
    return db.Run("INSERT INTO ducklake_table_column_stats VALUES (?, ?, ?, ?, ?, ?, NULL)",
                  {table.id, column.id, file.nulls > 0, file.has_nan, file_min, file_max});
  }
  const Row& old = rows[0];
  Text min = old[0].optional_text();
  Text max = old[1].optional_text();
  if (!min && !max && (file_min || file_max)) {
    HEADRACE_ASSIGN_OR_RETURN(const bool unknown, MayHaveValues(db, table, column));
    if (!unknown) std::tie(min, max) = std::pair(file_min, file_max);
  } else if (file.values > 0) {
    HEADRACE_ASSIGN_OR_RETURN(const auto type, ArrowTypeOf(column));
    min = Outer(*type, min, file_min, false);
    max = Outer(*type, max, file_max, true);
  }
  return db.Run(
      "UPDATE ducklake_table_column_stats SET min_value = ?, max_value = ?, contains_null = ?, contains_nan "
      "= ? "
      "WHERE table_id = ? AND column_id = ?",
      {min, max, file.nulls > 0 ? Value(true) : old[2], file.has_nan.value_or(false) ? Value(true) : old[3],
       table.id, column.id});
}

}  // namespace

absl::Status WidenTableStats(Connection& db, const Table& table, const std::vector<ColumnStats>& file,
                             bool first_rows) {
  std::map<int64_t, const Column*> columns;
  IndexById(table.columns, columns);
  for (const ColumnStats& stats : file) {
    HEADRACE_RETURN_IF_ERROR(Widen(db, table, *columns.at(stats.column_id), stats, first_rows));
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
