// The header "where", and the expressions in the header "columns".
//
// A body is decoded as if the table had the columns that the expressions use, and lacked those that they
// compute. A pipeline::Transform then makes the table's columns of those.
#pragma once

#include <absl/status/statusor.h>

#include "http/load_options.h"
#include "http/table_info.h"
#include "pipeline/transform.h"

namespace headrace::http {

class BodyTransform {
 public:
  // `typed` are the columns of a Parquet or Arrow body, and empty for text. The references must outlive it.
  static absl::StatusOr<BodyTransform> Make(const LoadOptions& options, const TableInfo& table,
                                            const arrow::FieldVector& typed);

  // The table for which to map and decode the body.
  const TableInfo& table_for_body() const { return *table_for_body_; }
  // `columns` are from that table. The result has the transform in its mapping, and the load's schema.
  absl::StatusOr<BodyColumnsPtr> AddTo(const BodyColumns& columns) const;

 private:
  const TableInfo* table_ = nullptr;
  bool adds_columns_ = false;
  pipeline::TransformPlan plan_;
  TableInfoPtr table_for_body_;
};

}  // namespace headrace::http
