#include "lake/read/file_rows.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/reader.h>
#include <parquet/metadata.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/expanded_size.h"
#include "lake/read/mapped_file.h"
#include "lake/read/parquet_file.h"

namespace headrace::lake {
namespace {

// A file's size does not tell how long its rows are, because of dictionaries. So the first batch is small,
// and its size decides the number of rows in the next.
constexpr int64_t kFirstBatchRows = 64;
constexpr int64_t kMaxBatchRows = 65536;
constexpr int64_t kMostBatchGrowth = 16;  // For a wide table. A batch is usually a 256th of the memory.
constexpr ConversionOptions kById = {.match_by_id = true, .ignore_extra = true};

std::shared_ptr<arrow::ArrayData> Retyped(const std::shared_ptr<arrow::ArrayData>& data,
                                          const TypePtr& type) {
  if (data->type == type) return data;
  std::shared_ptr<arrow::ArrayData> result = data->Copy();
  result->type = type;
  for (int i = 0; i < type->num_fields(); ++i) {
    result->child_data[i] = Retyped(data->child_data[i], type->field(i)->type());
  }
  return result;
}

absl::StatusOr<BatchPtr> KeepRows(const BatchPtr& rows, const std::vector<bool>& keep) {
  std::vector<Pick> picks;
  for (uint32_t row = 0; row < keep.size(); ++row) {
    if (keep[row]) picks.push_back({0, row});
  }
  return GatherRows({&rows, 1}, picks);
}

// Reads one data file, for one thread at a time. Each Step does the next thing that is due:
//
//   no `opened_`   Open the file, and choose the Parquet columns to read.
//   no `group_`    Start the next row group, skip it if the filter rules it out, or set `done_` at the end.
//                  If only a few of its rows are wanted, pick them in one go instead.
//   otherwise      Read a batch, Convert it to the table's columns, and Select the rows that are visible.
//
// `position_` counts every row of the file so far, skipped and deleted ones too, because deletes and row ids
// go by position.
class FileRows {
 public:
  FileRows(std::shared_ptr<const ReadPlan> plan, ListedFile file, Stripe stripe = {},
           std::optional<Positions> only = std::nullopt)
      : plan_(std::move(plan)), file_(std::move(file)), stripe_(stripe), only_(std::move(only)) {
    if (plan_->ignores_deletes || only_) deleted_.emplace();
  }

  absl::StatusOr<BatchPtr> Next() {
    if (!deleted_) {
      HEADRACE_ASSIGN_OR_RETURN(deleted_, ReadDeletes(file_, plan_->snapshot));
      // Don't open a file without live rows. It may have a column's type from before that was retyped.
      done_ = std::ssize(*deleted_) == file_.rows;
    }
    BatchPtr batch;
    while (!done_ && (!batch || batch->num_rows() == 0)) {
      HEADRACE_RETURN_IF_ERROR(
          CannotRead(file_.path, CatchExceptions("the Parquet reader", [&] { return Step(batch); })));
      if (!batch || !plan_->filter) continue;
      HEADRACE_ASSIGN_OR_RETURN(batch, plan_->filter->Apply(batch));
    }
    return done_ ? nullptr : batch;
  }

 private:
  // A compaction may have put rows of several snapshots into the file, and some after the one being read.
  bool has_later_rows() const { return !only_ && file_.placement.partial_max > plan_->snapshot; }

  // The deleted positions among the next `count` rows.
  std::span<const int64_t> DeletedAhead(int64_t count) const {
    return {std::ranges::lower_bound(*deleted_, position_),
            std::ranges::lower_bound(*deleted_, position_ + count)};
  }

  absl::Status Step(BatchPtr& batch) {
    if (!opened_) return Open();
    if (!group_) return NextGroup(batch);
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr stored, FromArrow(group_->Next(batch_rows_)));
    if (!stored) {
      group_.reset();
      return absl::OkStatus();
    }
    HEADRACE_ASSIGN_OR_RETURN(batch, Convert(*stored));
    batch_rows_ = std::clamp<int64_t>(
        plan_->batch_bytes * batch->num_rows() / (arrow::util::TotalBufferSize(*batch) + 1), 1,
        kMaxBatchRows);
    HEADRACE_ASSIGN_OR_RETURN(batch, Select(*stored, batch));
    position_ += stored->num_rows();
    return absl::OkStatus();
  }

  absl::Status Open() {
    HEADRACE_ASSIGN_OR_RETURN(opened_, OpenParquet(file_.storage.get(), file_.path));
    metadata_ = opened_->reader->parquet_reader()->metadata();
    if (metadata_->num_rows() != file_.rows) return Miscounted(metadata_->num_rows());
    std::set<int64_t> wanted;
    for (const Column& column : plan_->columns) wanted.insert(column.id);
    if (has_later_rows()) wanted.insert(kSnapshotField);
    if (!file_.placement.partial_max) wanted.erase(kSnapshotField);
    const parquet::SchemaDescriptor& schema = *metadata_->schema();
    for (int i = 0; i < schema.num_columns(); ++i) {
      const parquet::schema::Node& top = *schema.GetColumnRoot(i);
      const int64_t id = file_.mapping ? MappedFieldId(*file_.mapping, top.name()) : top.field_id();
      if (id < 0) return absl::DataLossError("its column " + top.name() + " has no field id");
      if (wanted.contains(id)) leaves_.push_back(i);
    }
    if (wanted.contains(kRowIdField) && !file_.placement.row_id_start &&
        LeavesOfField(*opened_->reader, kRowIdField).empty()) {
      return absl::DataLossError("neither it nor the catalog has its row ids");
    }
    if (has_later_rows() && LeavesOfField(*opened_->reader, kSnapshotField).empty()) {
      return absl::DataLossError("it has rows of later snapshots, and does not say which");
    }
    if (plan_->report) plan_->report->row_groups += metadata_->num_row_groups();
    return absl::OkStatus();
  }

  // Whether the wanted rows of `group_` can be had without the others.
  bool CanPick() const {
    const auto is_computed = [](const Column& column) {
      return column.id == kRowIdField || column.id == kPositionField || column.id == kFileIdField ||
             column.id == kSnapshotField;
    };
    return only_ && group_->can_pick() && std::ranges::none_of(plan_->columns, is_computed);
  }

  // The wanted rows of `group_`, which has `count`. Null if they are too many for one batch.
  absl::StatusOr<BatchPtr> PickWanted(int64_t count) const {
    constexpr int64_t kValueBytes = 8;
    const int64_t most_rows = plan_->batch_bytes / (kValueBytes * std::ssize(plan_->columns));
    std::vector<uint32_t> rows;
    auto next = only_->begin();
    for (next.move_equalorlarger(position_); next != only_->end() && *next < position_ + count; ++next) {
      if (std::ssize(rows) == most_rows) return nullptr;
      rows.push_back(*next - position_);
    }
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr stored, FromArrow(group_->Pick(rows, plan_->batch_bytes)));
    if (!stored) return nullptr;
    return Convert(*stored);
  }

  absl::Status NextGroup(BatchPtr& batch) {
    if (next_group_ == metadata_->num_row_groups()) {
      done_ = true;
      opened_.reset();
      metadata_.reset();
      deleted_->clear();
      return position_ == file_.rows ? absl::OkStatus() : Miscounted(position_);
    }
    const int index = next_group_++;
    const auto group = metadata_->RowGroup(index);
    const bool is_unwanted = index % stripe_.count != stripe_.first ||
                             (only_ && only_->rank(position_ + group->num_rows() - 1) ==
                                           (position_ == 0 ? 0 : only_->rank(position_ - 1)));
    if (is_unwanted || (plan_->filter && !plan_->filter->MayMatch(*group, file_))) {
      position_ += group->num_rows();
      if (plan_->report) ++plan_->report->row_groups_skipped;
      return absl::OkStatus();
    }
    const int64_t row_bytes = group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1);
    batch_rows_ = std::clamp<int64_t>(plan_->batch_bytes / std::max<int64_t>(row_bytes, 1), 1, batch_rows_);
    HEADRACE_RETURN_IF_ERROR(OpenGroup(index));
    if (!CanPick()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(batch, PickWanted(group->num_rows()));
    group_.reset();
    if (!batch) return OpenGroup(index);
    position_ += group->num_rows();
    return absl::OkStatus();
  }

  absl::Status OpenGroup(int index) {
    HEADRACE_ASSIGN_OR_RETURN(group_, FromArrow(pages::RowGroupReader::Open(*opened_, index, leaves_)));
    if (conversion_) return absl::OkStatus();
    std::shared_ptr<arrow::Schema> source = group_->schema();
    std::shared_ptr<arrow::Schema> target = plan_->schema;
    if (file_.mapping) {
      source = arrow::schema(WithMappedIds(source->fields(), *file_.mapping));
      HEADRACE_ASSIGN_OR_RETURN(target, WithPartitionValues(*target, *file_.mapping, file_.path));
    }
    HEADRACE_ASSIGN_OR_RETURN(conversion_, Conversion::Make(*source, *target, kById));
    return absl::OkStatus();
  }

  absl::StatusOr<BatchPtr> Convert(const arrow::RecordBatch& stored) const {
    arrow::ArrayDataVector columns;
    for (int i = 0; i < std::ssize(plan_->columns); ++i) {
      HEADRACE_ASSIGN_OR_RETURN(columns.emplace_back(), ConvertColumn(*conversion_, stored, i));
    }
    return Relabelled(plan_->schema, stored.num_rows(), columns);
  }

  absl::StatusOr<std::shared_ptr<arrow::ArrayData>> ConvertColumn(const Conversion& conversion,
                                                                  const arrow::RecordBatch& stored,
                                                                  int index) const {
    const int64_t rows = stored.num_rows();
    // Bookkeeping columns that the file does not store are computed.
    const int64_t id = conversion.source_of(index) < 0 ? plan_->columns[index].id : 0;
    if (id == kRowIdField) return Sequence(*file_.placement.row_id_start + position_, 1, rows);
    if (id == kPositionField) return Sequence(position_, 1, rows);
    if (id == kFileIdField) return Sequence(file_.id, 0, rows);
    if (id == kSnapshotField) return Sequence(file_.placement.begin_snapshot, 0, rows);
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, conversion.Apply(stored, index, 0, rows, position_));
    return column->data();
  }

  absl::StatusOr<BatchPtr> Select(const arrow::RecordBatch& stored, const BatchPtr& rows) const {
    const int64_t count = rows->num_rows();
    const std::span<const int64_t> gone = DeletedAhead(count);
    if (gone.empty() && !has_later_rows() && !only_) return rows;
    std::vector<bool> keep(count, true);
    for (const int64_t position : gone) keep[position - position_] = false;
    for (int64_t row = 0; only_ && row < count; ++row)
      keep[row] = only_->contains(static_cast<uint32_t>(position_ + row));
    if (has_later_rows()) {
      const ArrayPtr added = stored.GetColumnByName(SnapshotColumn().name);
      if (!added || added->type_id() != arrow::Type::INT64)
        return absl::DataLossError("its snapshot column is malformed");
      for (int64_t row = 0; row < count; ++row) {
        if (added->data()->GetValues<int64_t>(1)[row] > plan_->snapshot) keep[row] = false;
      }
    }
    return KeepRows(rows, keep);
  }

  absl::Status Miscounted(int64_t rows) const {
    return absl::DataLossError(absl::StrCat("it has ", rows, " rows, and the catalog says ", file_.rows));
  }

  const std::shared_ptr<const ReadPlan> plan_;
  const ListedFile file_;
  const Stripe stripe_;
  const std::optional<Positions> only_;  // If set, it alone decides which rows are visible.
  std::optional<std::vector<int64_t>> deleted_;
  std::unique_ptr<pages::ParquetFile> opened_;
  std::shared_ptr<parquet::FileMetaData> metadata_;
  std::unique_ptr<pages::RowGroupReader> group_;  // Points into `opened_`.
  std::optional<Conversion> conversion_;
  std::vector<int> leaves_;

  int next_group_ = 0;
  int64_t position_ = 0;
  int64_t batch_rows_ = kFirstBatchRows;
  bool done_ = false;
};

}  // namespace

absl::StatusOr<std::shared_ptr<ReadPlan>> ReadPlan::Make(Columns columns, int64_t snapshot,
                                                         int64_t batch_bytes) {
  HEADRACE_ASSIGN_OR_RETURN(auto schema, ArrowSchemaOf(columns, FieldUse::kReading));
  batch_bytes = BatchBytesFor(CountLeaves(columns), batch_bytes, kMostBatchGrowth * batch_bytes);
  return std::make_shared<ReadPlan>(ReadPlan{std::move(columns), std::move(schema), snapshot, batch_bytes});
}

BatchSource ReadFile(std::shared_ptr<const ReadPlan> plan, ListedFile file, Stripe stripe) {
  return
      [rows = std::make_shared<FileRows>(std::move(plan), std::move(file), stripe)] { return rows->Next(); };
}

BatchSource ReadPositions(std::shared_ptr<const ReadPlan> plan, ListedFile file, Positions positions,
                          Stripe stripe) {
  return [rows = std::make_shared<FileRows>(std::move(plan), std::move(file), stripe, std::move(positions))] {
    return rows->Next();
  };
}

absl::StatusOr<Positions> FindPositions(std::shared_ptr<const ReadPlan> plan, ListedFile file) {
  Positions positions;
  roaring::BulkContext context;
  for (FileRows source(std::move(plan), std::move(file));;) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source.Next());
    if (!rows) return positions;
    for (const int64_t position :
         std::span(rows->column_data().back()->GetValues<int64_t>(1), rows->num_rows()))
      positions.addBulk(context, static_cast<uint32_t>(position));
  }
}

absl::StatusOr<Positions> LivePositions(const ListedFile& file, int64_t snapshot) {
  if (file.newest_snapshot() > snapshot) {
    HEADRACE_ASSIGN_OR_RETURN(auto plan, ReadPlan::Make({PositionColumn()}, snapshot, kNarrowBatchBytes));
    return FindPositions(std::move(plan), file);
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> deleted, ReadDeletes(file, snapshot));
  Positions positions = PositionsOf(deleted);
  positions.flip(0, file.rows);
  return positions;
}

absl::StatusOr<BatchPtr> FitInlined(const ReadPlan& plan, const BatchPtr& stored, int64_t offset,
                                    int64_t count) {
  HEADRACE_ASSIGN_OR_RETURN(const Conversion conversion,
                            Conversion::Make(*stored->schema(), *plan.schema, kById));
  arrow::ArrayDataVector columns;
  for (int i = 0; i < plan.schema->num_fields(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, conversion.Apply(*stored, i, offset, count, offset));
    columns.push_back(column->data());
  }
  HEADRACE_ASSIGN_OR_RETURN(
      BatchPtr rows, KeepRows(Relabelled(plan.schema, count, columns), std::vector<bool>(count, true)));
  return plan.filter ? plan.filter->Apply(rows) : rows;
}

absl::StatusOr<std::shared_ptr<arrow::ArrayData>> Sequence(int64_t first, int64_t step, int64_t count) {
  HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<arrow::Buffer> buffer,
                            FromArrow(arrow::AllocateBuffer(8 * count)));
  auto* out = buffer->mutable_data_as<int64_t>();
  for (int64_t i = 0; i < count; ++i) out[i] = first + step * i;
  return arrow::ArrayData::Make(arrow::int64(), count, {nullptr, std::move(buffer)}, 0);
}

BatchPtr Relabelled(std::shared_ptr<arrow::Schema> schema, int64_t rows,
                    const arrow::ArrayDataVector& columns) {
  arrow::ArrayDataVector retyped;
  for (int i = 0; i < schema->num_fields(); ++i)
    retyped.push_back(Retyped(columns[i], schema->field(i)->type()));
  return arrow::RecordBatch::Make(std::move(schema), rows, std::move(retyped));
}

}  // namespace headrace::lake
