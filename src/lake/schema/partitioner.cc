#include "lake/schema/partitioner.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/array.h>
#include <arrow/builder.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/schema/bucket_hash.h"
#include "lake/sort/keys.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

arrow::Result<ArrayPtr> BucketsOf(const arrow::Array& values, int buckets) {
  arrow::Int32Builder builder;
  ARROW_RETURN_NOT_OK(builder.Reserve(values.length()));
  for (const uint32_t hash : BucketHashes(values)) {
    if (values.IsNull(builder.length())) {
      builder.UnsafeAppendNull();
    } else {
      builder.UnsafeAppend(BucketOf(hash, buckets));
    }
  }
  return builder.Finish();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Partitioner>> Partitioner::Make(const Partitioning& fields,
                                                               const Columns& columns,
                                                               PartitionLimits limits) {
  if (fields.empty()) return nullptr;
  HEADRACE_RETURN_IF_ERROR(CheckPartitioning(fields, columns));
  auto partitioner = std::make_shared<Partitioner>();
  partitioner->fields_ = std::make_shared<const Partitioning>(fields);
  partitioner->limits_ = limits;
  for (const PartitionField& field : fields) {
    if (IndexOfId(partitioner->columns_, field.column_id) < 0)
      partitioner->columns_.push_back(columns[IndexOfId(columns, field.column_id)]);
    std::optional<RowExpression>& part = partitioner->parts_of_times_.emplace_back();
    if (!field.is_part_of_time()) continue;
    HEADRACE_ASSIGN_OR_RETURN(part, RowExpression::Bind(PartitioningAsSql({field}, columns), columns,
                                                        RowExpression::Use::kPlacement));
  }
  HEADRACE_ASSIGN_OR_RETURN(partitioner->schema_, ArrowSchemaOf(partitioner->columns_, FieldUse::kReading));
  return partitioner;
}

absl::StatusOr<BatchPtr> Partitioner::ValuesOf(const arrow::RecordBatch& rows) const {
  HEADRACE_ASSIGN_OR_RETURN(const arrow::ArrayVector columns, ColumnsById(rows, *schema_));
  arrow::ArrayVector values;
  arrow::FieldVector fields;
  for (const PartitionField& field : *fields_) {
    ArrayPtr value = columns[IndexOfId(columns_, field.column_id)];
    if (const std::optional<RowExpression>& part = parts_of_times_[values.size()]) {
      HEADRACE_ASSIGN_OR_RETURN(value, part->Evaluate(rows));
    } else if (field.buckets() > 0) {
      HEADRACE_ASSIGN_OR_RETURN(value, FromArrow(BucketsOf(*value, field.buckets())));
    }
    fields.push_back(arrow::field(field.name, value->type()));
    values.push_back(std::move(value));
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), rows.num_rows(), std::move(values));
}

absl::StatusOr<std::shared_ptr<arrow::Int32Array>> Partitioner::Number(const arrow::RecordBatch& rows) {
  HEADRACE_ASSIGN_OR_RETURN(const BatchPtr values, ValuesOf(rows));
  std::vector<KeyPart> parts(values->num_columns());
  for (int i = 0; i < values->num_columns(); ++i) parts[i].column = i;
  HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*values, parts));
  std::vector<int32_t> numbers(keys.size());

  const MutexLock lock(mutex_);
  for (uint32_t row = 0; row < keys.size(); ++row) {
    auto known = numbers_.find(keys[row]);
    if (known == numbers_.end()) {
      HEADRACE_RETURN_IF_ERROR(Add(*values, row));
      known = numbers_.emplace(keys[row], partitions_.size() - 1).first;
    }
    numbers[row] = known->second;
  }
  return std::make_shared<arrow::Int32Array>(rows.num_rows(), arrow::Buffer::FromVector(std::move(numbers)));
}

absl::Status Partitioner::Add(const arrow::RecordBatch& values, int64_t row) {
  if (partitions_.size() == limits_.partitions) {
    return RefusedError(absl::StrCat("the rows fall into more than ", limits_.partitions, " partitions by ",
                                     Printable(PartitioningAsSql(*fields_, columns_)),
                                     ", each of which takes a file; partition by something coarser, such "
                                     "as month(COLUMN) or bucket(N, COLUMN), or load fewer at a time"));
  }
  Partition partition = {fields_};
  for (int i = 0; i < values.num_columns(); ++i) {
    std::optional<std::string>& text = partition.values.emplace_back();
    if (values.column(i)->IsNull(row)) continue;
    AppendText(*values.column(i), row, text.emplace());
    if (text->size() > limits_.value_bytes) {
      return RefusedError(absl::StrCat("column ", Quoted(values.column_name(i)), " has the value ",
                                       Quoted(*text), ", and one that names a partition may take ",
                                       limits_.value_bytes, " bytes"));
    }
    // PostgreSQL's text cannot hold a NUL. No reader takes a row's value from its partition.
    absl::StrReplaceAll({{std::string_view("\0", 1), "\\x00"}}, &*text);
  }
  partitions_.push_back(std::move(partition));
  return absl::OkStatus();
}

size_t Partitioner::size() const {
  const MutexLock lock(mutex_);
  return partitions_.size();
}

Partition Partitioner::At(int32_t number) const {
  const MutexLock lock(mutex_);
  return partitions_[number];
}

absl::StatusOr<std::vector<PartitionRows>> SplitByPartition(const Partitioning& fields,
                                                            const Columns& columns, const BatchPtr& rows) {
  HEADRACE_ASSIGN_OR_RETURN(const auto partitioner, Partitioner::Make(fields, columns));
  if (!partitioner) return std::vector<PartitionRows>{{Partition(), rows}};
  HEADRACE_ASSIGN_OR_RETURN(const auto numbers, partitioner->Number(*rows));
  std::vector<std::vector<Pick>> picks(partitioner->size());
  for (uint32_t row = 0; row < rows->num_rows(); ++row) picks[numbers->Value(row)].push_back({0, row});
  std::vector<PartitionRows> parts;
  for (int32_t number = 0; number < std::ssize(picks); ++number) {
    HEADRACE_ASSIGN_OR_RETURN(BatchPtr own, picks.size() == 1 ? rows : GatherRows({&rows, 1}, picks[number]));
    parts.push_back({partitioner->At(number), std::move(own)});
  }
  return parts;
}

}  // namespace headrace::lake
