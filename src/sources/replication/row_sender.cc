#include "sources/replication/row_sender.h"

#include <string>
#include <utility>

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/columnar.h"
#include "sources/replication/big_endian.h"

namespace headrace::replication {
namespace {

constexpr char kUnfitUrl[] = "headrace/unfit-column";
constexpr size_t kBatchBytes = size_t{1} << 20;
constexpr size_t kBytesOfAnyValue = 4;  // Even a NULL takes an offset, or its type's width.

absl::Status UnfitError(const SourceTable& table, const SourceColumn& column, const absl::Status& cause) {
  absl::Status status =
      Annotate(cause, absl::StrCat("table ", Quoted(table.lake_name), ", column ", Quoted(column.name)));
  if (!absl::IsInvalidArgument(cause)) return status;
  std::string payload;
  AppendBigEndian(table.oid, payload);
  AppendBigEndian<int32_t>(column.number, payload);
  status.SetPayload(kUnfitUrl, absl::Cord(payload));
  return status;
}

}  // namespace

std::optional<UnfitColumn> UnfitColumn::Of(const absl::Status& status) {
  const std::string payload(status.GetPayload(kUnfitUrl).value_or(absl::Cord()));
  if (payload.empty()) return std::nullopt;
  FieldReader fields(payload);
  return UnfitColumn{fields.Number<Oid>(), fields.Number<int32_t>()};
}

RowSender::RowSender(const TablePlan& plan, Origin origin, Producer& producer, uint32_t place)
    : plan_(plan),
      schema_(plan.Schema()),
      producer_(producer),
      place_(place),
      has_operation_column_(plan.has_operation_column()),
      has_keep_column_(plan.has_keep_column()) {
  using Form = ColumnBuilder::Form;
  for (const SourceColumn& column : plan.table.columns) {
    const bool is_binary = origin == Origin::kCopy && column.type.copy == ColumnType::Copy::kBinary;
    columns_.emplace_back(column.type.type, is_binary ? Form::kBinary : Form::kText);
  }
  for (int i = static_cast<int>(width()); i < schema_->num_fields(); ++i)
    columns_.emplace_back(schema_->field(i)->type(), Form::kBinary);
}

absl::Status RowSender::EndRow(size_t source_bytes, bool is_delete, std::string_view kept_names) {
  const char operation = is_delete ? 1 : 0;
  if (has_operation_column_) columns_[width()].Add({&operation, 1});
  if (has_keep_column_) columns_.back().Add(kept_names);
  ++rows_;
  held_bytes_ += source_bytes + kept_names.size() + kBytesOfAnyValue * columns_.size();
  return held_bytes_ < kBatchBytes ? absl::OkStatus() : Flush();
}

absl::Status RowSender::Flush() {
  if (rows_ == 0) return absl::OkStatus();
  arrow::ArrayVector arrays;
  for (size_t i = 0; i < columns_.size(); ++i) {
    absl::StatusOr<ArrayPtr> array = columns_[i].Finish();
    if (!array.ok())
      return i < width() ? UnfitError(plan_.table, plan_.table.columns[i], array.status()) : array.status();
    arrays.push_back(*std::move(array));
  }
  held_bytes_ = 0;
  const auto batch = arrow::RecordBatch::Make(schema_, std::exchange(rows_, 0), std::move(arrays));
  const absl::Status status = Append(producer_, *batch, place_);
  return absl::IsInvalidArgument(status) ? Annotate(status, "table " + Quoted(plan_.table.lake_name))
                                         : status;
}

}  // namespace headrace::replication
