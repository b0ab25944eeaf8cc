// A condition on a table's rows: which meet it, and what statistics say of whole files and row groups.
#pragma once

#include <string>
#include <vector>

#include "headrace/lake.h"
#include "lake/catalog/files.h"
#include "lake/schema/row_expression.h"
#include "lake/sort/gather.h"

namespace parquet {
class RowGroupMetaData;
}  // namespace parquet

namespace headrace::lake {

using expr::Verdict;

// Immutable, and so thread-safe.
class Filter {
 public:
  static absl::StatusOr<Filter> Make(const ScanFilter& filter, const Columns& columns);

  const RowExpression& condition() const { return condition_; }

  // `columns`, and after them those that the condition also needs.
  Columns AddedTo(Columns columns) const;

  // Gives the table's files the statistics that the next two calls use.
  absl::Status ReadStats(Connection& db, const Table& table, std::vector<ListedFile>& files) const;
  Verdict Judge(const ListedFile& file) const;
  bool MayMatch(const parquet::RowGroupMetaData& group, const ListedFile& file) const;

  // The rows that meet it. Refuses them all if it fails for one.
  absl::StatusOr<BatchPtr> Apply(const BatchPtr& rows) const;

 private:
  // One of the condition's inputs.
  struct Input {
    int64_t column_id = 0;
    TypePtr type;  // Null if it has children.
  };

  RowExpression condition_;
  std::vector<Input> inputs_;
};

}  // namespace headrace::lake
