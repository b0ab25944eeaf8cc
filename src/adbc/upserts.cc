#include "adbc/upserts.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/substitute.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"

namespace headrace::adbc {
namespace {

constexpr char kShapeColumn[] = "headrace_shape";
constexpr int64_t kDeleteShape = -1;
// With more steps than this, an index is quicker than reading all the rows for each.
constexpr size_t kMostStepsWithoutIndex = 16;

// Of the changes to one key, these count: the last delete; the first upsert after it, which may have to
// create the row; and the last of each shape. The first half of the UNION has no rows. It gives the key's
// columns the collation that they have in the table, so that the same keys are equal here as there.
//
// $0: the staged columns. $1 and $2: the key in the table and in the stage. $3: its names. $4: table. $5:
// stage.
constexpr char kStepsSql[] = R"(
  SELECT $0, row_number() OVER (PARTITION BY $3 ORDER BY headrace_ordinal) AS headrace_round
  FROM (
    SELECT *,
      min(CASE WHEN headrace_shape >= 0 THEN headrace_ordinal END) OVER (PARTITION BY $3) AS headrace_first,
      max(headrace_ordinal) OVER (PARTITION BY $3, headrace_shape) AS headrace_last
    FROM (
      SELECT *,
        max(CASE WHEN headrace_shape < 0 THEN headrace_ordinal ELSE 0 END) OVER (PARTITION BY $3)
          AS headrace_delete
      FROM (SELECT $1, s.* FROM $4 t, $5 s WHERE false UNION ALL SELECT $2, s.* FROM $5 s) keyed
    ) with_deletes
    WHERE headrace_ordinal >= headrace_delete
  ) since_deletes
  WHERE headrace_ordinal IN (headrace_first, headrace_last))";

std::string Commas(const std::vector<std::string>& parts) { return absl::StrJoin(parts, ", "); }

}  // namespace

absl::StatusOr<int64_t> Upserts::NumberOfShape(std::string_view kept_names) {
  if (const auto known = shape_of_names_.find(kept_names); known != shape_of_names_.end())
    return known->second;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> names, ParseKeptNames(kept_names));
  Shape shape(sent_.size(), true);
  for (const std::string& name : names) {
    auto column = std::ranges::find(sent_, name, &Column::name);
    if (column == sent_.end())
      column = std::ranges::find_if(
          sent_, [&](const Column& each) { return absl::EqualsIgnoreCase(each.name, name); });
    if (column == sent_.end()) return RefusedError("the load has no column " + Quoted(name));
    if (std::ranges::count(key_, column - sent_.begin()) > 0)
      return RefusedError(Quoted(name) + " is a key column, which every row must give");
    shape[column - sent_.begin()] = false;
  }
  shapes_.push_back(std::move(shape));
  return shape_of_names_[std::string(kept_names)] = std::ssize(shapes_) - 1;
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> Upserts::WithShapes(const arrow::RecordBatch& rows,
                                                                        const arrow::BooleanArray& is_delete,
                                                                        const arrow::StringArray& kept,
                                                                        uint64_t rows_before) {
  std::vector<int64_t> shapes(rows.num_rows(), kDeleteShape);
  for (int64_t row = 0; row < rows.num_rows(); ++row) {
    if (is_delete.Value(row)) continue;
    const absl::StatusOr<int64_t> shape = NumberOfShape(kept.IsValid(row) ? kept.GetView(row) : "");
    if (!shape.ok()) return Annotate(shape.status(), PlaceOfValue(rows_before + row, kKeepColumn));
    shapes[row] = *shape;
  }
  const auto column =
      std::make_shared<arrow::Int64Array>(rows.num_rows(), arrow::Buffer::FromVector(std::move(shapes)));
  return FromArrow(rows.AddColumn(rows.num_columns(), kShapeColumn, column));
}

std::string Upserts::StepsSql(const TableName& table, const std::string& stage) const {
  std::vector<std::string> in_table;
  std::vector<std::string> in_stage;
  std::vector<std::string> names;
  for (const size_t place : key_) {
    names.push_back(absl::StrCat("headrace_key_", place));
    in_table.push_back(absl::StrCat("t.", SqlIdentifier(sent_[place].name), " AS ", names.back()));
    in_stage.push_back(StagedValue(sent_[place]));
  }
  return absl::Substitute(kStepsSql,
                          absl::StrCat(ColumnList(sent_), ", ", kShapeColumn, ", ", kOrdinalColumn),
                          Commas(in_table), Commas(in_stage), Commas(names), table.sql, stage);
}

std::vector<std::string> Upserts::StatementsFor(const Dialect& dialect, const TableName& table, int64_t shape,
                                                const std::string& step) const {
  std::vector<std::string> key_names;
  std::vector<std::string> key_values;
  std::string same_key;
  for (const size_t place : key_) {
    key_names.push_back(SqlIdentifier(sent_[place].name));
    key_values.push_back(StagedValue(sent_[place]));
    absl::StrAppend(&same_key, same_key.empty() ? "" : " AND ", "t.", key_names.back(), " = ",
                    key_values.back());
  }
  if (shape == kDeleteShape)
    return {absl::StrCat("DELETE FROM ", table.sql, " WHERE (", Commas(key_names), ") IN (SELECT ",
                         Commas(key_values), step, ")")};

  std::vector<std::string> names;
  std::vector<std::string> values;
  std::vector<std::string> assignments;
  for (size_t i = 0; i < sent_.size(); ++i) {
    if (!shapes_[shape][i]) continue;
    names.push_back(SqlIdentifier(sent_[i].name));
    values.push_back(StagedValue(sent_[i]));
    if (std::ranges::count(key_, i) == 0)
      assignments.push_back(absl::StrCat(names.back(), " = ", values.back()));
  }
  for (const Column& column : reset_)
    assignments.push_back(absl::StrCat(SqlIdentifier(column.name), " = ", column.default_sql));

  // Not INSERT ... ON CONFLICT, which refuses a row that lacks a NOT NULL column even if its key is there.
  std::vector<std::string> statements;
  if (!assignments.empty())
    statements.push_back(
        absl::StrCat("UPDATE ", table.sql, " AS t SET ", Commas(assignments), step, " AND ", same_key));
  statements.push_back(absl::StrCat("INSERT INTO ", table.sql, " (", Commas(names), ")",
                                    dialect.traits.with_given_values, " SELECT ", Commas(values), step,
                                    " AND NOT EXISTS (SELECT 1 FROM ", table.sql, " t WHERE ", same_key,
                                    ") ORDER BY ", kOrdinalColumn));
  return statements;
}

absl::Status Upserts::Apply(const Dialect& dialect, Connection& db, const TableName& table,
                            const arrow::RecordBatchVector& rows) {
  std::vector<Column> staged = sent_;
  staged.push_back({kShapeColumn, arrow::int64()});
  staged.push_back({kOrdinalColumn, arrow::int64()});
  HEADRACE_ASSIGN_OR_RETURN(const arrow::RecordBatchVector counted, WithOrdinals(rows));
  HEADRACE_ASSIGN_OR_RETURN(const std::string stage, dialect.Stage(db, staged, counted));

  const std::string steps = stage + "_steps";
  HEADRACE_RETURN_IF_ERROR(
      db.Run(absl::StrCat("CREATE TEMPORARY TABLE IF NOT EXISTS ", steps, " AS SELECT *, ", kOrdinalColumn,
                          " AS headrace_round FROM ", stage, " WHERE false")));
  HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("INSERT INTO ", steps, StepsSql(table, stage))));
  HEADRACE_ASSIGN_OR_RETURN(const Rows all_steps,
                            db.Query(absl::StrCat("SELECT DISTINCT headrace_round, ", kShapeColumn, " FROM ",
                                                  steps, " ORDER BY 1, 2")));
  if (all_steps.size() > kMostStepsWithoutIndex && !dialect.traits.has_zone_maps) {
    HEADRACE_RETURN_IF_ERROR(db.Run(absl::StrCat("CREATE INDEX IF NOT EXISTS ", steps, "_in_order ON ", steps,
                                                 " (headrace_round, ", kShapeColumn, ")")));
  }

  for (const Row& row : all_steps) {
    const std::string step = absl::StrCat(" FROM ", steps, " s WHERE headrace_round = ", *row[0], " AND ",
                                          kShapeColumn, " = ", *row[1]);
    for (const std::string& statement : StatementsFor(dialect, table, std::stoll(*row[1]), step))
      HEADRACE_RETURN_IF_ERROR(db.Run(statement));
  }
  shapes_.clear();
  shape_of_names_.clear();
  HEADRACE_RETURN_IF_ERROR(dialect.CheckStaged(db, sent_, steps));
  HEADRACE_RETURN_IF_ERROR(dialect.EndStage(db, steps));
  return dialect.EndStage(db, stage);
}

}  // namespace headrace::adbc
