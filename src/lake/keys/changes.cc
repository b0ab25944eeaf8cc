#include "lake/keys/changes.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/keyed_table.h"
#include "lake/parquet/column_encoder.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

// Packed rows are held in memory whole.
constexpr int64_t kMaxPackedWeight = int64_t{8} << 20;
// A file takes two more syncs, but SQLite writes each page of a value twice, and reads it again to delete
// it.
constexpr size_t kLeastStagedBytes = size_t{256} << 10;

absl::StatusOr<ArrayPtr> ConvertColumn(const WritePlan& plan, const Piece& piece, int column) {
  return plan.conversion.Apply(*piece.batch, column, piece.offset, piece.count, piece.rows_before);
}

absl::StatusOr<bool> IsDeleteAt(const arrow::Array& operations, int64_t row) {
  if (operations.IsNull(row)) return false;
  if (operations.type_id() == arrow::Type::BOOL)
    return static_cast<const arrow::BooleanArray&>(operations).Value(row);
  std::string shown;
  if (operations.type_id() == arrow::Type::INT64) {
    const int64_t number = static_cast<const arrow::Int64Array&>(operations).Value(row);
    if (number == 0 || number == 1) return number == 1;
    shown = absl::StrCat(number);
  } else {
    const std::string_view text = static_cast<const arrow::StringArray&>(operations).GetView(row);
    if (const std::optional<bool> is_delete = IsDeleteOperation(text)) return *is_delete;
    shown = Quoted(text);
  }
  return RefusedError(shown + " is none of 0, 1, upsert and delete");
}

absl::Status CheckKeySizes(const WritePlan& plan, const Piece& piece) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  std::vector<KeyPart> parts;
  const std::vector<KeyPart> key = plan.key->KeyParts(plan.columns);
  if (std::ranges::none_of(key, [&](const KeyPart& part) {
        return plan.columns[part.column].type == "varchar" || plan.columns[part.column].type == "blob";
      })) {
    return absl::OkStatus();
  }
  for (const KeyPart& part : key) {
    parts.push_back({static_cast<int>(arrays.size())});
    HEADRACE_ASSIGN_OR_RETURN(arrays.emplace_back(), ConvertColumn(plan, piece, part.column));
    fields.push_back(arrow::field("", arrays.back()->type()));
  }
  HEADRACE_ASSIGN_OR_RETURN(
      const Keys keys,
      Keys::Encode(*arrow::RecordBatch::Make(arrow::schema(fields), piece.count, arrays), parts));
  for (uint32_t row = 0; row < keys.size(); ++row) {
    if (keys[row].size() <= kMaxKeyBytes) continue;
    return RefusedError(absl::StrCat("row ", piece.rows_before + row + 1, ": its key takes ",
                                     keys[row].size(), " bytes, and a key may take ", kMaxKeyBytes));
  }
  return absl::OkStatus();
}

absl::StatusOr<BatchPtr> ConvertPiece(const WritePlan& plan, const Piece& piece) {
  arrow::ArrayDataVector columns;
  for (int i = 0; i <= std::ssize(plan.columns); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, i < std::ssize(plan.columns)
                                                         ? ConvertColumn(plan, piece, i)
                                                         : DeleteFlags(plan, piece));
    columns.push_back(column->data());
  }
  // What a Parquet file would refuse must be refused now.
  Shreds shreds;
  for (const Leaf& leaf : plan.schema.leaves) {
    shreds.Clear();
    const auto& column = columns[leaf.top_column];
    if (Shred(leaf, *column, 0, piece.count, shreds).ok()) continue;
    return FindRefusedRow(leaf, plan.change_schema->field(leaf.top_column)->name(),
                          {column, 0, piece.count, piece.rows_before}, 0);
  }
  return Relabelled(plan.change_schema, piece.count, columns);
}

int64_t ChecksumOfPacked(std::string_view packed) {
  return static_cast<int64_t>(XXH3_64bits(packed.data(), packed.size()));
}

// The batches point into `packed`.
absl::StatusOr<std::vector<BatchPtr>> UnpackChanges(std::shared_ptr<arrow::Buffer> packed,
                                                    const Version& version) {
  if (version.checksum && *version.checksum != ChecksumOfPacked(std::string_view(*packed)))
    return absl::DataLossError("its checksum is wrong");
  const int64_t rows = version.rows;
  arrow::ipc::IpcReadOptions options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  const auto input = std::make_shared<arrow::io::BufferReader>(std::move(packed));
  HEADRACE_ASSIGN_OR_RETURN(const auto reader,
                            FromArrow(arrow::ipc::RecordBatchStreamReader::Open(input, options)));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<BatchPtr> batches, FromArrow(reader->ToRecordBatches()));
  int64_t found = 0;
  for (const BatchPtr& batch : batches) {
    HEADRACE_RETURN_IF_ERROR(FromArrow(batch->ValidateFull()));
    found += batch->num_rows();
  }
  if (found == rows) return batches;
  return absl::DataLossError(absl::StrCat("it has ", found, " rows, and the catalog says ", rows));
}

class PackedRows {
 public:
  PackedRows(const Store& store, std::shared_ptr<const ReadPlan> plan, const Version& version,
             int64_t first_row)
      : store_(store), plan_(std::move(plan)), version_(version), next_row_(first_row) {}

  absl::StatusOr<BatchPtr> operator()() {
    if (next_batch_ == 0) HEADRACE_RETURN_IF_ERROR(Open());
    if (next_batch_ == batches_.size()) return nullptr;
    const BatchPtr stored = std::move(batches_[next_batch_++]);
    const int64_t rows = stored->num_rows();
    arrow::ArrayDataVector columns;
    for (int i = 0; i + 1 < plan_->schema->num_fields(); ++i) {
      HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr column, conversion_.Apply(*stored, i, 0, rows, 0));
      columns.push_back(column->data());
    }
    std::vector<int64_t> numbers(rows);
    std::iota(numbers.begin(), numbers.end(), std::exchange(next_row_, next_row_ + rows));
    columns.push_back(arrow::ArrayData::Make(arrow::int64(), rows,
                                             {nullptr, arrow::Buffer::FromVector(std::move(numbers))}, 0));
    return Relabelled(plan_->schema, rows, columns);
  }

 private:
  absl::Status Open() {
    HEADRACE_ASSIGN_OR_RETURN(batches_, ReadPacked(store_, version_));
    // By id, since the table's columns may have changed after the commit.
    HEADRACE_ASSIGN_OR_RETURN(conversion_, Conversion::Make(*batches_[0]->schema(), *plan_->schema,
                                                            {.match_by_id = true, .ignore_extra = true}));
    return absl::OkStatus();
  }

  const Store& store_;
  std::shared_ptr<const ReadPlan> plan_;
  const Version& version_;  // It has rows.
  int64_t next_row_;
  std::vector<BatchPtr> batches_;
  size_t next_batch_ = 0;
  Conversion conversion_;
};

}  // namespace

std::shared_ptr<arrow::Field> OperationField(const arrow::Schema& source) {
  const auto found = std::ranges::find_if(source.fields(),
                                          [](const auto& field) { return IsOperationColumn(field->name()); });
  const arrow::Type::type type =
      found == source.fields().end() ? arrow::Type::BOOL : DecodedType((*found)->type())->id();
  return arrow::field(kOperationColumn, type == arrow::Type::BOOL ? arrow::boolean()
                                        : arrow::is_numeric(type) ? arrow::int64()
                                                                  : arrow::utf8());
}

absl::StatusOr<ArrayPtr> DeleteFlags(const WritePlan& plan, const Piece& piece) {
  const int width = static_cast<int>(plan.columns.size());
  HEADRACE_ASSIGN_OR_RETURN(const auto bits, FromArrow(arrow::AllocateEmptyBitmap(piece.count)));
  if (plan.conversion.source_of(width) >= 0) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr operations, ConvertColumn(plan, piece, width));
    for (int64_t row = 0; row < piece.count; ++row) {
      const absl::StatusOr<bool> is_delete = IsDeleteAt(*operations, row);
      if (!is_delete.ok())
        return Annotate(is_delete.status(), PlaceOfValue(piece.rows_before + row, kOperationColumn));
      arrow::bit_util::SetBitTo(bits->mutable_data(), row, *is_delete);
    }
  }
  auto flags = std::make_shared<arrow::BooleanArray>(piece.count, bits, nullptr, 0);
  for (int i = 0; i < width; ++i) {
    if (plan.columns[i].nullable || plan.key->Uses(plan.columns[i].id)) continue;
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, ConvertColumn(plan, piece, i));
    for (int64_t row = 0; values->null_count() > 0 && row < piece.count; ++row) {
      if (values->IsValid(row) || flags->Value(row)) continue;
      return RefusedError(PlaceOfValue(piece.rows_before + row, plan.columns[i].name) +
                          ": the column is NOT NULL, and only a delete may leave it NULL");
    }
  }
  HEADRACE_RETURN_IF_ERROR(CheckKeySizes(plan, piece));
  return flags;
}

absl::StatusOr<std::optional<std::vector<BatchPtr>>> ConvertChanges(const WritePlan& plan,
                                                                    const Batch& batch) {
  std::vector<BatchPtr> batches;
  if (batch.rows == 0) return batches;
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<Piece> pieces, plan.Split(batch, kMaxPackedWeight / 4));
  int64_t weight = 0;
  for (const Piece& piece : pieces) weight += piece.weight;
  if (weight > kMaxPackedWeight) return std::nullopt;
  for (const Piece& piece : pieces) {
    HEADRACE_ASSIGN_OR_RETURN(batches.emplace_back(), ConvertPiece(plan, piece));
  }
  return batches;
}

void SliceChanges(std::span<const BatchPtr> batches, int64_t first, int64_t count,
                  std::vector<BatchPtr>& slices) {
  for (const BatchPtr& batch : batches) {
    const int64_t taken = std::min(count, batch->num_rows() - first);
    if (taken > 0) {
      slices.push_back(batch->Slice(first, taken));
      count -= taken;
    }
    first = std::max<int64_t>(first - batch->num_rows(), 0);
  }
}

absl::Status PackChanges(std::span<const BatchPtr> batches, Version& version) {
  if (batches.empty()) return absl::OkStatus();
  int64_t bytes = 4096;
  for (const BatchPtr& batch : batches) bytes += BytesOf(*batch);
  HEADRACE_ASSIGN_OR_RETURN(
      const auto out, FromArrow(arrow::io::BufferOutputStream::Create(std::min(bytes, kMaxPackedWeight))));
  HEADRACE_ASSIGN_OR_RETURN(const auto writer,
                            FromArrow(arrow::ipc::MakeStreamWriter(out, batches[0]->schema())));
  for (const BatchPtr& batch : batches) HEADRACE_RETURN_IF_ERROR(FromArrow(writer->WriteRecordBatch(*batch)));
  HEADRACE_RETURN_IF_ERROR(FromArrow(writer->Close()));
  HEADRACE_ASSIGN_OR_RETURN(const auto packed, FromArrow(out->Finish()));
  version.packed = packed->ToString();
  version.checksum = ChecksumOfPacked(version.packed);
  return absl::OkStatus();
}

bool IsBetterStaged(const Store& store, const Version& version) {
  return !store.is_shared && version.packed.size() >= kLeastStagedBytes;
}

absl::StatusOr<std::string> StagePacked(const Version& version, Staging& staging) {
  std::string name;
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<NewFile> out, staging.CreateFile(name, ".arrows"));
  HEADRACE_RETURN_IF_ERROR(out->Append(version.packed));
  HEADRACE_RETURN_IF_ERROR(out->Finish());
  return name;
}

absl::StatusOr<std::vector<BatchPtr>> ReadPacked(const Store& store, const Version& version) {
  const bool in_catalog = version.files.empty();
  const std::string path = in_catalog ? absl::StrCat("version ", version.number, " in the catalog")
                                      : store.Absolute(version.files[0].name);
  const auto read = [&]() -> absl::StatusOr<std::vector<BatchPtr>> {
    if (in_catalog) return UnpackChanges(std::make_shared<arrow::Buffer>(version.packed), version);
    HEADRACE_ASSIGN_OR_RETURN(const auto input, store.storage->Open(path));
    HEADRACE_ASSIGN_OR_RETURN(const int64_t size, FromArrow(input->GetSize()));
    HEADRACE_ASSIGN_OR_RETURN(auto packed, FromArrow(input->ReadAt(0, size)));
    return UnpackChanges(std::move(packed), version);
  };
  absl::StatusOr<std::vector<BatchPtr>> batches = read();
  HEADRACE_RETURN_IF_ERROR(CannotRead(path, batches.status()));
  return batches;
}

BatchSource ReadChanges(const Store& store, const std::shared_ptr<const ReadPlan>& plan,
                        std::span<const Version> versions) {
  std::vector<BatchSource> sources;
  int64_t rows = 0;
  for (const Version& version : versions) {
    if (version.superseded || version.rows == 0) continue;
    if (version.is_packed()) {
      sources.emplace_back(PackedRows(store, plan, version, std::exchange(rows, rows + version.rows)));
      continue;
    }
    for (const VersionFile& file : version.files) {
      ListedFile staged = StagedFile(store, file.staging_id, {file.name, file.rows});
      staged.placement.row_id_start = std::exchange(rows, rows + file.rows);
      sources.push_back(ReadFile(plan, std::move(staged)));
    }
  }
  return Concatenated(std::move(sources));
}

}  // namespace headrace::lake
