// Filters a load's rows and computes its derived columns, between the decoder and the Ingest.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "expr/expression.h"
#include "formats/text_columns.h"
#include "headrace/files.h"

namespace headrace::pipeline {

// A RowTransform whose syntax has been checked. It tells how to read the input, whose columns are not yet
// known.
class TransformPlan {
 public:
  static absl::StatusOr<TransformPlan> Make(RowTransform transform, expr::Options options = {});

  bool Uses(const std::string& column) const;  // Whether an expression does.
  bool Derives(const std::string& column) const;
  bool Excludes(const std::string& column) const;
  // The columns that the input must have.
  std::vector<std::string> NeededColumns() const;

  // The table as the decoder should see it. It lacks the columns whose values in the input need not fit the
  // table, and has no NOT NULL, since the filter may yet remove such rows.
  std::shared_ptr<arrow::Schema> TableForInput(const arrow::Schema& table) const;

  // For the digest of a source. Empty if the transform is.
  std::string Digest() const;

 private:
  friend class Transform;

  RowTransform transform_;
  expr::Options options_;
  std::vector<std::string> used_;
  // The filter runs after this many derived columns, which is as soon as it can. So it guards the others.
  size_t derived_before_filter_ = 0;
};

// Immutable, and so thread-safe.
class Transform {
 public:
  struct Target {
    const arrow::Schema* table = nullptr;  // Null if the load is to create it.
    OnNewColumn on_new_column = OnNewColumn::kFail;
    std::vector<std::string> skipped;  // Columns of the input that are not read.
    std::vector<std::string> untyped;  // Columns of only NULLs, which are to fit wherever NULL does.
  };
  static absl::StatusOr<std::shared_ptr<const Transform>> Make(const TransformPlan& plan,
                                                               const arrow::Schema& input,
                                                               const Target& target);

  const std::shared_ptr<arrow::Schema>& schema() const { return schema_; }

  // As Mapping::transform. The batch has the input's columns.
  absl::Status Apply(formats::ParsedRows& rows) const;
  // The same for rows of which none may be bad. `rows_before` is for the message.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> ApplyToAll(std::shared_ptr<arrow::RecordBatch> rows,
                                                                 uint64_t rows_before) const;

 private:
  struct Derived {
    std::string name;
    expr::Expression expression;
    size_t place = 0;  // Among the working columns: those of the input, and then the new ones.
  };
  class Work;

  absl::Status ChooseOutput(const TransformPlan& plan, const arrow::FieldVector& working,
                            const Target& target);

  std::vector<size_t> untyped_;  // Their places.
  std::vector<Derived> derived_;
  std::optional<expr::Expression> filter_;
  size_t derived_before_filter_ = 0;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<size_t> places_;  // Of each column of `schema_`, among the working columns.
  bool truncate_times_ = false;
};

// Splits "NAME = EXPRESSION". The name may be in double quotes.
absl::StatusOr<std::pair<std::string, std::string>> ParseDerivation(std::string_view text);

}  // namespace headrace::pipeline
