// The part of reader.h that fits a batch of Parquet or Arrow IPC to the load.
#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/expanded_size.h"
#include "columnar/validate.h"
#include "formats/column_names.h"
#include "formats/reader.h"
#include "types/value_text.h"

namespace headrace::formats {
namespace {

// Dictionaries and runs are undone for about this many bytes at a time.
constexpr int64_t kCastBytes = 4 << 20;

class BatchCaster {
 public:
  BatchCaster(const std::string& file, const arrow::RecordBatch& batch, uint64_t rows_before,
              const Layout& layout, const Block::Emit& emit, std::vector<BadRow>& rejected)
      : file_(file),
        batch_(batch),
        rows_before_(rows_before),
        layout_(layout),
        emit_(emit),
        rejected_(rejected) {}

  absl::Status Run(int64_t offset, int64_t count) {
    if (count > 1 && IsLarge(offset, count)) {
      HEADRACE_RETURN_IF_ERROR(Run(offset, count / 2));
      return Run(offset + count / 2, count - count / 2);
    }
    int column = 0;
    const absl::StatusOr<arrow::ArrayVector> arrays = Cast(offset, count, column);
    if (arrays.ok()) return emit_(*arrow::RecordBatch::Make(layout_.schema, count, *arrays), 0);
    if (!absl::IsInvalidArgument(arrays.status())) return Annotate(arrays.status(), file_);
    if (count == 1) return Reject(offset, column, arrays.status());
    // Each failure searches for its row, so few and wide steps down are cheapest.
    const int64_t step = std::max<int64_t>(1, count / 32);
    for (int64_t done = 0; done < count; done += step) {
      HEADRACE_RETURN_IF_ERROR(Run(offset + done, std::min(step, count - done)));
    }
    return absl::OkStatus();
  }

 private:
  bool IsLarge(int64_t offset, int64_t count) const {
    int64_t bytes = 0;
    for (int i = 0; i < batch_.num_columns() && bytes <= kCastBytes; ++i) {
      if (!layout_.conversion->is_identity(i))
        bytes += ExpandedSize(*batch_.column_data(i), offset, count, kCastBytes);
    }
    return bytes > kCastBytes;
  }

  // On failure, `column` is the one to blame.
  absl::StatusOr<arrow::ArrayVector> Cast(int64_t offset, int64_t count, int& column) const {
    arrow::ArrayVector arrays;
    for (column = 0; column < batch_.num_columns(); ++column) {
      HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(),
                                layout_.conversion->Apply(batch_, column, offset, count, 0));
      if (!layout_.schema->field(column)->nullable() && arrays.back()->null_count() > 0) {
        return RefusedError("it is NULL, but the column is NOT NULL");
      }
    }
    return arrays;
  }

  absl::Status Reject(int64_t row, int column, const absl::Status& cause) {
    BadRow& bad = rejected_.emplace_back(file_, rows_before_ + row + 1, batch_.column_name(column));
    bad.cause = absl::StripPrefix(cause.message(), PlaceOfValue(0, bad.column) + ": ");
    if (batch_.column(column)->IsValid(row)) AppendText(*batch_.column(column), row, bad.value);
    for (int i = 0; i < batch_.num_columns(); ++i) {
      AppendJsonText(batch_.column_name(i), bad.text += i == 0 ? '{' : ',');
      AppendJson(*batch_.column(i), row, bad.text += ':');
    }
    bad.text += '}';
    return rejected_.size() > layout_.max_bad_rows ? RefusedError(DescribeRejected(bad, "row"))
                                                   : absl::OkStatus();
  }

  const std::string& file_;
  const arrow::RecordBatch& batch_;
  const uint64_t rows_before_;
  const Layout& layout_;
  const Block::Emit& emit_;
  std::vector<BadRow>& rejected_;
};

}  // namespace

std::shared_ptr<arrow::DataType> WithFieldNames(const std::shared_ptr<arrow::DataType>& type) {
  if (type->id() != arrow::Type::STRUCT && type->id() != arrow::Type::LIST) return type;
  arrow::FieldVector fields = type->fields();
  std::vector<std::string> names = arrow::Schema(fields).field_names();
  if (type->id() == arrow::Type::STRUCT) names = FitNames(std::move(names), {});
  bool changed = false;
  for (size_t i = 0; i < fields.size(); ++i) {
    const std::shared_ptr<arrow::DataType> inner = WithFieldNames(fields[i]->type());
    changed |= inner != fields[i]->type() || names[i] != fields[i]->name();
    fields[i] = fields[i]->WithName(names[i])->WithType(inner);
  }
  if (!changed) return type;
  return type->id() == arrow::Type::STRUCT ? arrow::struct_(fields) : arrow::list(fields[0]);
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> Arrange(const arrow::RecordBatch& batch,
                                                           const Layout& layout) {
  // Encoding follows offsets, which a damaged file can point anywhere.
  if (const absl::Status valid = columnar::ValidateBatch(batch); !valid.ok())
    return arrow::Status::Invalid(valid.message());
  arrow::ArrayVector columns;
  arrow::FieldVector fields = layout.schema->fields();
  for (size_t i = 0; i < fields.size(); ++i) {
    ArrayPtr& column = columns.emplace_back(batch.column(layout.file_columns[i]));
    const TypePtr type = layout.conversion ? WithFieldNames(column->type()) : fields[i]->type();
    if (!type->Equals(*column->type())) {
      ARROW_ASSIGN_OR_RAISE(column, column->View(type));
    }
    if (layout.conversion) fields[i] = fields[i]->WithType(type);
  }
  return arrow::RecordBatch::Make(layout.conversion ? arrow::schema(fields) : layout.schema, batch.num_rows(),
                                  std::move(columns));
}

absl::Status EmitTypedRows(const std::string& file, const arrow::RecordBatch& batch, uint64_t rows_before,
                           uint64_t stored_bytes, const Layout& layout, const Block::Emit& emit,
                           std::vector<BadRow>& rejected) {
  const auto arranged = FromArrow(Arrange(batch, layout));
  if (!arranged.ok()) return Annotate(arranged.status(), absl::StrCat(file, " from row ", rows_before + 1));
  if (!layout.conversion) return emit(**arranged, stored_bytes);
  if (batch.num_rows() == 0) return absl::OkStatus();
  const Block::Emit counted = [&](const arrow::RecordBatch& part, uint64_t) {
    return emit(part, std::exchange(stored_bytes, 0));
  };
  return BatchCaster(file, **arranged, rows_before, layout, counted, rejected).Run(0, batch.num_rows());
}

}  // namespace headrace::formats
