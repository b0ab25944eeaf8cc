#include "lake/catalog/table_stats.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/catalog/inlined.h"
#include "lake/schema/bound.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

using Text = std::optional<std::string>;

Text WiderBound(const arrow::DataType& type, const Text& old_text, const Text& new_text, bool is_max) {
  if (!old_text || !new_text) return std::nullopt;
  if (old_text == new_text) return old_text;
  const std::optional<Bound> old_value = ParseBound(type, *old_text);
  const std::optional<Bound> new_value = ParseBound(type, *new_text);
  if (!old_value || !new_value) return std::nullopt;
  const bool old_is_wider = is_max ? *old_value > *new_value : *old_value < *new_value;
  return old_is_wider ? old_text : new_text;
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
  HEADRACE_ASSIGN_OR_RETURN(
      const bool in_files,
      db.Any("SELECT 1 FROM ducklake_file_column_stats WHERE table_id = ?1 AND column_id = ?2 AND "
             "coalesce(value_count, 1) > 0 "
             "UNION ALL SELECT 1 FROM ducklake_data_file WHERE table_id = ?1 AND data_file_id NOT IN "
             "(SELECT data_file_id FROM ducklake_file_column_stats WHERE table_id = ?1 AND column_id = ?2) "
             "LIMIT 1",
             {table.id, column.id}));
  if (in_files) return true;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> inlined, ListInlinedTables(db, table.id));
  for (const InlinedTable& part : inlined) {
    HEADRACE_ASSIGN_OR_RETURN(const Columns columns, part.ReadColumns(db));
    for (const Column& top : columns) {
      std::map<int64_t, const Column*> below;
      IndexById(top.children, below);
      if (top.id != column.id && !below.contains(column.id)) continue;
      HEADRACE_ASSIGN_OR_RETURN(const bool any, db.Any("SELECT 1 FROM " + part.sql_name + " WHERE " +
                                                           SqlIdentifier(top.name) + " IS NOT NULL LIMIT 1",
                                                       {}));
      if (any) return true;
    }
  }
  return false;
}

// `old` is the column's id, min_value, max_value, contains_null and contains_nan, if it has those.
absl::Status Widen(Connection& db, const Table& table, const Column& column, const Row* old,
                   const ColumnStats& added, bool first_rows) {
  // DuckDB formats a table's blob bounds in two ways, so neither is safe to write.
  // It also misreads one bound without the other.
  const bool is_bounded = column.type != TypeId::kBlob && added.min && added.max;
  const Text added_min = is_bounded ? added.min : Text();
  const Text added_max = is_bounded ? added.max : Text();
  if (old == nullptr) {
    // If the table has earlier rows, nothing is known of their values in this column, so it gets no
    // statistics.
    if (!first_rows) return absl::OkStatus();
    return db.Run("INSERT INTO ducklake_table_column_stats VALUES (?, ?, ?, ?, ?, ?, NULL)",
                  {table.id, column.id, added.nulls > 0, added.has_nan, added_min, added_max});
  }
  Text min = (*old)[1].optional_text();
  Text max = (*old)[2].optional_text();
  if (!min && !max && is_bounded) {
    HEADRACE_ASSIGN_OR_RETURN(const bool unknown, MayHaveValues(db, table, column));
    if (!unknown) std::tie(min, max) = std::pair(added_min, added_max);
  } else if (added.values > 0) {
    HEADRACE_ASSIGN_OR_RETURN(const auto type, ArrowTypeOf(column));
    min = WiderBound(*type, min, added_min, false);
    max = WiderBound(*type, max, added_max, true);
    if (!min || !max) {
      min.reset();
      max.reset();
    }
  }
  const Value has_null = added.nulls > 0 ? Value(true) : (*old)[3];
  const Value has_nan = added.has_nan.value_or(false) ? Value(true) : (*old)[4];
  if (Value(min) == (*old)[1] && Value(max) == (*old)[2] && has_null == (*old)[3] && has_nan == (*old)[4]) {
    return absl::OkStatus();
  }
  return db.Run(
      "UPDATE ducklake_table_column_stats SET min_value = ?, max_value = ?, contains_null = ?, "
      "contains_nan = ? WHERE table_id = ? AND column_id = ?",
      {min, max, has_null, has_nan, table.id, column.id});
}

}  // namespace

absl::StatusOr<int64_t> AddToTableStats(Connection& db, const Table& table, int64_t rows, int64_t row_ids,
                                        int64_t file_bytes, const std::vector<ColumnStats>& added) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows next,
      db.Query("SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?", {table.id}));
  const int64_t row_id = next.empty() ? 0 : next[0][0].integer();
  HEADRACE_RETURN_IF_ERROR(db.Run(next.empty() ? "INSERT INTO ducklake_table_stats VALUES (?3, ?1, ?4, ?2)"
                                               : "UPDATE ducklake_table_stats SET record_count = "
                                                 "record_count + ?1, next_row_id = next_row_id + ?4, "
                                                 "file_size_bytes = file_size_bytes + ?2 WHERE table_id = ?3",
                                  {rows, file_bytes, table.id, row_ids}));
  HEADRACE_ASSIGN_OR_RETURN(const Rows stored,
                            db.Query("SELECT column_id, min_value, max_value, contains_null, contains_nan "
                                     "FROM ducklake_table_column_stats WHERE table_id = ? ORDER BY column_id",
                                     {table.id}));
  std::map<int64_t, const Column*> columns;
  IndexById(table.columns, columns);
  for (const ColumnStats& stats : added) {
    const auto id_of = [](const Row& row) { return row[0].integer(); };
    const auto old = std::ranges::lower_bound(stored, stats.column_id, {}, id_of);
    const bool found = old != stored.end() && id_of(*old) == stats.column_id;
    HEADRACE_RETURN_IF_ERROR(
        Widen(db, table, *columns.at(stats.column_id), found ? &*old : nullptr, stats, row_id == 0));
  }
  return row_id;
}

StatsSum::StatsSum(const Columns& columns) {
  std::map<int64_t, const Column*> all;
  IndexById(columns, all);
  for (const auto& [id, column] : all) {
    if (const TypePtr type = column->type.ToArrow()) types_[id] = type;
  }
}

void StatsSum::Add(const ColumnStats& more) {
  const auto type = types_.find(more.column_id);
  if (type == types_.end()) return;
  const auto [place, is_first] = sums_.emplace(more.column_id, more);
  if (is_first) return;
  ColumnStats& sum = place->second;
  if (more.values != 0) {
    sum.min = sum.values == 0 ? more.min : WiderBound(*type->second, sum.min, more.min, false);
    sum.max = sum.values == 0 ? more.max : WiderBound(*type->second, sum.max, more.max, true);
  }
  sum.values += more.values;
  sum.nulls += more.nulls;
  sum.has_nan = std::max(sum.has_nan, more.has_nan);
}

std::vector<ColumnStats> StatsSum::sums() const {
  std::vector<ColumnStats> sums;
  sums.reserve(sums_.size());
  for (const auto& [id, sum] : sums_) sums.push_back(sum);
  return sums;
}

absl::StatusOr<int64_t> ReserveRowIds(Connection& db, NewSnapshot& snapshot, int64_t table_id,
                                      int64_t count) {
  // Without a snapshot, DuckDB would go on from the next row id that it has cached.
  snapshot.Note(absl::StrCat("inserted_into_table:", table_id));
  snapshot.TakeFileId();
  HEADRACE_ASSIGN_OR_RETURN(const int64_t first, NextRowId(db, table_id));
  HEADRACE_RETURN_IF_ERROR(db.Run("UPDATE ducklake_table_stats SET next_row_id = ? WHERE table_id = ?",
                                  {first + count, table_id}));
  return first;
}

absl::Status NarrowBounds(Connection& db, const Table& table, StatsSum inlined) {
  StatsSum all = std::move(inlined);
  const Cell which[] = {Cell::Integer(table.id)};
  HEADRACE_RETURN_IF_ERROR(
      db.Each("SELECT column_id, coalesce(value_count, 1), min_value, max_value FROM "
              "ducklake_file_column_stats WHERE table_id = ?",
              which, [&](Cells row) {
                all.Add({.column_id = row[0].integer,
                         .values = row[1].integer,
                         .min = row[2].ToValue().optional_text(),
                         .max = row[3].ToValue().optional_text()});
                return true;
              }));
  std::map<int64_t, const Column*> columns;
  IndexById(table.columns, columns);
  for (const auto& [id, column] : columns) {
    const Text& filled = column->initial_default;
    all.Add({.column_id = id, .values = filled ? 1 : 0, .min = filled, .max = filled});
  }
  const std::vector<ColumnStats> sums = all.sums();
  HEADRACE_ASSIGN_OR_RETURN(
      const std::vector<int64_t> bounded,
      db.Numbers(
          "SELECT column_id FROM ducklake_table_column_stats WHERE table_id = ? AND min_value IS NOT NULL",
          {table.id}));
  for (const int64_t id : bounded) {
    // A file that is older than the column has only its default. Any other without statistics may hold
    // anything.
    HEADRACE_ASSIGN_OR_RETURN(
        const bool is_unknown,
        db.Any("SELECT 1 FROM ducklake_data_file WHERE table_id = ?1 AND coalesce(partial_max, "
               "begin_snapshot) >= "
               "(SELECT min(begin_snapshot) FROM ducklake_column WHERE table_id = ?1 AND column_id = ?2) "
               "AND data_file_id NOT IN (SELECT data_file_id FROM ducklake_file_column_stats "
               "WHERE table_id = ?1 AND column_id = ?2) LIMIT 1",
               {table.id, id}));
    const auto sum = std::ranges::lower_bound(sums, id, {}, &ColumnStats::column_id);
    if (is_unknown || sum == sums.end() || sum->column_id != id ||
        (sum->values > 0 && !(sum->min && sum->max))) {
      HEADRACE_RETURN_IF_ERROR(ForgetColumnBounds(db, table.id, id));
      continue;
    }
    HEADRACE_RETURN_IF_ERROR(
        db.Run("UPDATE ducklake_table_column_stats SET min_value = ?, max_value = ? WHERE table_id = ? AND "
               "column_id = ?",
               {sum->min, sum->max, table.id, id}));
  }
  return absl::OkStatus();
}

absl::Status ForgetColumnBounds(Connection& db, int64_t table_id, int64_t column_id) {
  HEADRACE_RETURN_IF_ERROR(db.Run(
      "DELETE FROM ducklake_table_column_stats WHERE table_id = ? AND column_id = ?", {table_id, column_id}));
  // DuckDB fails on a table that has statistics but none for any column. It skips those of an unknown column.
  return db.Run(
      "INSERT INTO ducklake_table_column_stats (table_id, column_id) SELECT table_id, 0 "
      "FROM ducklake_table_stats WHERE table_id = ?1 "
      "AND NOT EXISTS (SELECT 1 FROM ducklake_table_column_stats WHERE table_id = ?1)",
      {table_id});
}

absl::Status AddFileBytes(Connection& db, int64_t table_id, int64_t bytes) {
  return db.Run(
      "UPDATE ducklake_table_stats SET file_size_bytes = CASE WHEN file_size_bytes + ?1 > 0 THEN "
      "file_size_bytes + ?1 ELSE 0 END WHERE table_id = ?2",
      {bytes, table_id});
}

absl::StatusOr<int64_t> NextRowId(Connection& db, int64_t table_id) {
  return db.Number("SELECT next_row_id FROM ducklake_table_stats WHERE table_id = ?", {table_id});
}

}  // namespace headrace::lake
