#include "lake/read/scan.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/io/file.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"

namespace headrace::lake {
namespace {

constexpr int64_t kBatchBytes = int64_t{4} << 20;
constexpr int64_t kMaxBatchRows = 16384;

// The same buffers under a type that differs only in the names and metadata of its fields.
std::shared_ptr<arrow::ArrayData> Retyped(const arrow::ArrayData& data, const TypePtr& type) {
  std::shared_ptr<arrow::ArrayData> result = data.Copy();
  result->type = type;
  for (int i = 0; i < type->num_fields(); ++i) {
    result->child_data[i] = Retyped(*data.child_data[i], type->field(i)->type());
  }
  return result;
}

class FileScan final : public arrow::RecordBatchReader {
 public:
  FileScan(std::shared_ptr<arrow::Schema> schema, std::shared_ptr<arrow::Schema> with_ids,
           std::vector<ListedFile> files)
      : schema_(std::move(schema)), with_ids_(std::move(with_ids)), files_(std::move(files)) {}

  std::shared_ptr<arrow::Schema> schema() const override { return schema_; }

  arrow::Status ReadNext(std::shared_ptr<arrow::RecordBatch>* batch) override {
    batch->reset();
    while (error_.ok() && !*batch && index_ < files_.size()) {
      error_ = CatchExceptions("the Parquet reader", [&] { return Step(*batch); });
    }
    if (error_.ok()) return arrow::Status::OK();
    const auto code =
        absl::IsUnimplemented(error_) ? arrow::StatusCode::NotImplemented : arrow::StatusCode::IOError;
    return {code, absl::StrCat("cannot read ", Printable(files_[index_].path), ": ", MessageOf(error_))};
  }

 private:
  // Reads a batch, or moves on to the next row group or file.
  absl::Status Step(std::shared_ptr<arrow::RecordBatch>& batch) {
    if (const auto stored = files_[index_].inlined) {
      HEADRACE_ASSIGN_OR_RETURN(conversion_, Conversion::Make(*stored->schema(), *with_ids_,
                                                              {.match_by_id = true, .ignore_extra = true}));
      HEADRACE_RETURN_IF_ERROR(Convert(stored, batch));
      ++index_;
      return absl::OkStatus();
    }
    if (!file_) return OpenFile();
    if (!group_) return next_group_ < file_->num_row_groups() ? OpenGroup() : CloseFile();
    HEADRACE_ASSIGN_OR_RETURN(const auto stored, FromArrow(group_->Next()));
    if (!stored) {
      group_.reset();
      return absl::OkStatus();
    }
    return Convert(stored, batch);
  }

  absl::Status Convert(const std::shared_ptr<arrow::RecordBatch>& stored,
                       std::shared_ptr<arrow::RecordBatch>& batch) {
    arrow::ArrayDataVector columns;
    for (int i = 0; i < schema_->num_fields(); ++i) {
      HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column,
                                conversion_.Apply(*stored, i, 0, stored->num_rows(), rows_read_));
      columns.push_back(Retyped(*column->data(), schema_->field(i)->type()));
    }
    rows_read_ += stored->num_rows();
    batch = arrow::RecordBatch::Make(schema_, stored->num_rows(), std::move(columns));
    return absl::OkStatus();
  }

  absl::Status OpenFile() {
    HEADRACE_ASSIGN_OR_RETURN(const auto input,
                              FromArrow(arrow::io::ReadableFile::Open(files_[index_].path)));
    parquet::ReaderProperties properties;
    properties.enable_buffered_stream();
    parquet::ArrowReaderProperties arrow_properties;
    arrow_properties.set_pre_buffer(false);
    arrow_properties.set_arrow_extensions_enabled(true);
    parquet::arrow::FileReaderBuilder builder;
    HEADRACE_RETURN_IF_ERROR(FromArrow(builder.Open(input, properties)));
    HEADRACE_ASSIGN_OR_RETURN(file_, FromArrow(builder.properties(arrow_properties)->Build()));

    const parquet::schema::GroupNode& root = *file_->parquet_reader()->metadata()->schema()->group_node();
    for (int i = 0; i < root.field_count(); ++i) {
      if (root.field(i)->field_id() == kRowIdField) {
        return absl::UnimplementedError(
            "it is a rewritten file, which carries its own row ids; DuckDB can read it");
      }
    }
    std::shared_ptr<arrow::Schema> stored;
    HEADRACE_RETURN_IF_ERROR(FromArrow(file_->GetSchema(&stored)));
    HEADRACE_ASSIGN_OR_RETURN(
        conversion_, Conversion::Make(*stored, *with_ids_, {.match_by_id = true, .ignore_extra = true}));
    next_group_ = 0;
    rows_read_ = 0;
    return absl::OkStatus();
  }

  absl::Status OpenGroup() {
    const auto group = file_->parquet_reader()->metadata()->RowGroup(next_group_);
    const int64_t row_bytes =
        std::max<int64_t>(group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1),
                          int64_t{8} * group->num_columns());
    file_->set_batch_size(
        std::clamp<int64_t>(kBatchBytes / std::max<int64_t>(row_bytes, 1), 1, kMaxBatchRows));
    HEADRACE_ASSIGN_OR_RETURN(group_, FromArrow(file_->GetRecordBatchReader({next_group_++})));
    return absl::OkStatus();
  }

  absl::Status CloseFile() {
    if (rows_read_ != files_[index_].rows) {
      return absl::DataLossError(
          absl::StrCat("it has ", rows_read_, " rows, and the catalog says ", files_[index_].rows));
    }
    file_.reset();
    ++index_;
    return absl::OkStatus();
  }

  const std::shared_ptr<arrow::Schema> schema_;
  const std::shared_ptr<arrow::Schema> with_ids_;
  const std::vector<ListedFile> files_;
  size_t index_ = 0;
  absl::Status error_;

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> group_;  // Points into `file_`.
  Conversion conversion_;
  int next_group_ = 0;
  int64_t rows_read_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> ScanFiles(const Columns& columns,
                                                                    std::vector<ListedFile> files) {
  HEADRACE_ASSIGN_OR_RETURN(auto schema, ArrowSchemaOf(columns, FieldUse::kPublic));
  HEADRACE_ASSIGN_OR_RETURN(auto with_ids, ArrowSchemaOf(columns, FieldUse::kReading));
  return std::make_shared<FileScan>(std::move(schema), std::move(with_ids), std::move(files));
}

}  // namespace headrace::lake
