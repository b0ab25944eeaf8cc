#include "sources/arrow_source.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <absl/strings/match.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "headrace/columnar.h"
#include "pipeline/load.h"
#include "pipeline/read_rows.h"
#include "pipeline/transform.h"

namespace headrace {
namespace sources {
namespace {

// A batch that needs no decoding, and has no bad rows. The sink fits it to the table.
class BatchBlock final : public formats::Block {
 public:
  BatchBlock(std::shared_ptr<const formats::Mapping> mapping, std::shared_ptr<arrow::RecordBatch> batch)
      : Block({.unit = "row"}, std::move(mapping)), batch_(std::move(batch)) {}

  absl::StatusOr<formats::ParsedRows> Next() override {
    return formats::ParsedRows{.batch = std::move(batch_)};
  }
  absl::Status Survey(formats::TypeGuess&) override { return absl::OkStatus(); }  // It has its types.
  bool done() const override { return true; }
  size_t memory_bytes() const override { return 0; }  // With one thread, there is one block at a time.

 private:
  std::shared_ptr<arrow::RecordBatch> batch_;
};

class ArrowSource final : public pipeline::Source {
 public:
  ArrowSource(arrow::RecordBatchReader& rows, OnNewColumn on_new_column, const FileOptions& options)
      : rows_(rows), on_new_column_(on_new_column), options_(options) {}

  absl::StatusOr<std::unique_ptr<pipeline::BlockReader>> Open(std::shared_ptr<arrow::Schema> table) override {
    HEADRACE_RETURN_IF_ERROR(BindTransform(table.get()));
    return std::make_unique<Blocks>(*this);
  }
  absl::Status Revise(const absl::Status& wrong_guess) override { return wrong_guess; }
  void EnableDigest() override { digest_.emplace(*schema_); }
  std::optional<uint64_t> total_bytes() const override { return std::nullopt; }
  int threads() const override { return 1; }

  absl::StatusOr<std::string> Digest() override {
    transform_.reset();  // The rows that are left are only to be digested.
    while (!ended_) HEADRACE_RETURN_IF_ERROR(NextBatch().status());
    return digest_->Text() + plan_.Digest();
  }

  absl::Status BindTransform(const arrow::Schema* table) {
    if (options_.transform.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(plan_, pipeline::TransformPlan::Make(options_.transform));
    HEADRACE_ASSIGN_OR_RETURN(transform_,
                              pipeline::Transform::Make(plan_, *schema_, {table, on_new_column_}));
    load_schema_ = transform_->schema();
    return absl::OkStatus();
  }
  const std::shared_ptr<arrow::Schema>& load_schema() const { return load_schema_; }

  // Null at the end.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> NextBatch() {
    if (options_.stop.stop_requested()) return pipeline::LoadStopped();
    HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<arrow::RecordBatch> batch, FromArrow(rows_.Next()));
    ended_ = batch == nullptr;
    if (ended_) return batch;
    if (!batch->schema()->Equals(*schema_)) return RefusedError("a batch does not have its reader's columns");
    if (digest_) HEADRACE_RETURN_IF_ERROR(digest_->Add(*batch));
    const uint64_t rows_before = std::exchange(rows_read_, rows_read_ + batch->num_rows());
    return transform_ ? transform_->ApplyToAll(std::move(batch), rows_before) : batch;
  }

 private:
  class Blocks final : public pipeline::BlockReader {
   public:
    explicit Blocks(ArrowSource& source)
        : source_(source),
          mapping_(std::make_shared<formats::Mapping>(formats::Mapping{.schema = source.load_schema_})) {}

    const std::shared_ptr<arrow::Schema>& schema() const override { return source_.load_schema_; }
    const std::string& description() const override { return description_; }
    void Stop() override {}  // The one thread is never reading when its own block fails.

    absl::StatusOr<std::unique_ptr<formats::Block>> Next() override {
      HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<arrow::RecordBatch> batch, source_.NextBatch());
      if (batch == nullptr) return nullptr;
      return std::make_unique<BatchBlock>(mapping_, std::move(batch));
    }

   private:
    ArrowSource& source_;
    const std::shared_ptr<const formats::Mapping> mapping_;
    const std::string description_ = "Arrow data";
  };

  arrow::RecordBatchReader& rows_;
  const std::shared_ptr<arrow::Schema> schema_ = rows_.schema();
  const OnNewColumn on_new_column_;
  const FileOptions& options_;
  pipeline::TransformPlan plan_;
  std::shared_ptr<const pipeline::Transform> transform_;
  std::shared_ptr<arrow::Schema> load_schema_ = schema_;  // After the transform.
  uint64_t rows_read_ = 0;
  std::optional<RowDigest> digest_;
  bool ended_ = false;
};

// The columns of `table` that `source` fills.
absl::StatusOr<arrow::FieldVector> FilledColumns(const arrow::Schema& source, const arrow::Schema& table,
                                                 OnNewColumn on_new_column) {
  arrow::FieldVector filled;
  for (const auto& field : source.fields()) {
    if (const int known = IndexOfField(table.fields(), field->name()); known >= 0) {
      filled.push_back(table.field(known));
    } else if (on_new_column == OnNewColumn::kFail && !IsMarkerColumn(field->name(), &table)) {
      return RefusedError("the table has no column " + Quoted(field->name()) + "; see --on-new-column");
    }
  }
  return filled;
}

}  // namespace
}  // namespace sources

absl::StatusOr<Receipt> LoadArrow(Ingest& ingest, arrow::RecordBatchReader& rows, LoadSpec spec,
                                  const FileOptions& options) {
  return CatchExceptions("loading Arrow data", [&] {
    sources::ArrowSource source(rows, spec.on_new_column, options);
    return pipeline::Load(ingest, source, std::move(spec), options);
  });
}

absl::StatusOr<FilePreview> PreviewArrow(arrow::RecordBatchReader& rows, const arrow::Schema* table,
                                         OnNewColumn on_new_column, const FileOptions& options) {
  constexpr uint64_t kFirstRows = 10;
  sources::ArrowSource source(rows, on_new_column, options);
  HEADRACE_RETURN_IF_ERROR(source.BindTransform(table));
  FilePreview preview{.format = "query", .schema = source.load_schema()};
  arrow::FieldVector filled;
  if (table != nullptr) {
    HEADRACE_ASSIGN_OR_RETURN(filled, sources::FilledColumns(*preview.schema, *table, on_new_column));
  }
  HEADRACE_ASSIGN_OR_RETURN(const Conversion conversion,
                            Conversion::Make(*preview.schema, arrow::Schema(filled), {.ignore_extra = true}));
  while (true) {
    HEADRACE_ASSIGN_OR_RETURN(const auto batch, source.NextBatch());
    if (batch == nullptr) return preview;
    for (int column = 0; column < std::ssize(filled); ++column)
      HEADRACE_RETURN_IF_ERROR(conversion.Apply(*batch, column, 0, batch->num_rows(), preview.rows).status());
    if (preview.rows < kFirstRows)
      preview.first_rows.push_back(batch->Slice(0, static_cast<int64_t>(kFirstRows - preview.rows)));
    preview.rows += batch->num_rows();
  }
}

}  // namespace headrace
