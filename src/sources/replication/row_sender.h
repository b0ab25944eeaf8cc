// Gathering one table's rows into record batches, and appending those to a stream.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "headrace/ingest.h"
#include "sources/replication/column_builder.h"
#include "sources/replication/table_plan.h"

namespace headrace::replication {

// A column whose type in the lake cannot hold one of its values.
struct UnfitColumn {
  // Unset unless `status` is RowSender's error for that.
  static std::optional<UnfitColumn> Of(const absl::Status& status);

  Oid table = 0;
  int number = 0;
};

// To add a row, add a value to each of the table's columns and call EndRow. For one thread at a time.
class RowSender {
 public:
  enum class Origin { kStream, kCopy };  // The stream sends every value as text.
  // `place` is the table's in the load, as in Chunk::table. The plan and the producer must outlive the
  // sender.
  RowSender(const TablePlan& plan, Origin origin, Producer& producer, uint32_t place);

  ColumnBuilder& column(size_t index) { return columns_[index]; }
  size_t width() const { return plan_.table.columns.size(); }

  // `source_bytes` is about what the row took to send. `kept_names` is a value of kKeepColumn.
  absl::Status EndRow(size_t source_bytes, bool is_delete = false, std::string_view kept_names = "");
  // Sends the rows that it holds, as EndRow does once they are many.
  absl::Status Flush();

  size_t held_bytes() const { return held_bytes_; }

 private:
  const TablePlan& plan_;
  const std::shared_ptr<arrow::Schema> schema_;
  Producer& producer_;
  const uint32_t place_;
  const bool has_operation_column_;
  const bool has_keep_column_;
  std::vector<ColumnBuilder> columns_;
  int64_t rows_ = 0;
  size_t held_bytes_ = 0;
};

}  // namespace headrace::replication
