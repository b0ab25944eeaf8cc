// Applies upserts and deletes to a table by its primary key, with the effect that they have in source order.
//
// A statement may change a row only once, and sets the same columns in every row. So the rows are staged,
// each with its *shape*: a delete, or the set of columns that it gives. The database then sorts them into
// *rounds*, in each of which a key occurs once, and each shape of each round takes one or two statements.
// Rows that a later one overwrites are left out, so a key that changes very often makes no more rounds than
// it has shapes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include <arrow/array.h>

#include "adbc/dialect.h"

namespace headrace::adbc {

// For one thread at a time.
class Upserts {
 public:
  // `sent` are the columns that the load has, and `key` the places of the key among them. `reset` are the
  // columns that it lacks and sets to their defaults.
  Upserts(std::vector<Column> sent, std::vector<size_t> key, std::vector<Column> reset)
      : sent_(std::move(sent)), key_(std::move(key)), reset_(std::move(reset)) {}

  // Adds their shapes to encoded rows, as a last column. `kept` is the load's kKeepColumn.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> WithShapes(const arrow::RecordBatch& rows,
                                                                 const arrow::BooleanArray& is_delete,
                                                                 const arrow::StringArray& kept,
                                                                 uint64_t rows_before);

  // `rows` are all that WithShapes has returned since the last call. The caller must keep other writers out
  // of the table, since one could add a key between the UPDATE and the INSERT.
  absl::Status Apply(const Dialect& dialect, Connection& db, const TableName& table,
                     const arrow::RecordBatchVector& rows);

 private:
  using Shape = std::vector<bool>;  // For each sent column, whether the row gives it.

  absl::StatusOr<int64_t> NumberOfShape(std::string_view kept_names);
  // A query for the staged rows that count, each with its round.
  std::string StepsSql(const TableName& table, const std::string& stage) const;
  // `step` is the FROM and WHERE of the rows of one round and shape, whose alias is `s`.
  std::vector<std::string> StatementsFor(const Dialect& dialect, const TableName& table, int64_t shape,
                                         const std::string& step) const;

  std::vector<Column> sent_;
  std::vector<size_t> key_;
  std::vector<Column> reset_;
  std::vector<Shape> shapes_;
  std::map<std::string, int64_t, std::less<>> shape_of_names_;
};

}  // namespace headrace::adbc
