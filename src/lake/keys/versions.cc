#include "lake/keys/versions.h"

#include <xxhash.h>

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "lake/read/parquet_file.h"
#include "lake/read/row_order.h"

namespace headrace::lake {
namespace {

// From this size on, a file is quicker than a value in the catalog. A file takes two more syncs, but SQLite
// writes each page of a value twice, and reads it again to delete it.
constexpr size_t kLeastStagedBytes = size_t{256} << 10;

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
    HEADRACE_ASSIGN_OR_RETURN(columns.emplace_back(), Sequence(next_row_, 1, rows));
    next_row_ += rows;
    return Relabelled(plan_->schema, rows, columns);
  }

 private:
  absl::Status Open() {
    HEADRACE_ASSIGN_OR_RETURN(batches_, ReadPacked(store_, version_));
    // Match the columns by id, since the table's may have changed after the commit.
    HEADRACE_ASSIGN_OR_RETURN(conversion_, Conversion::Make(*batches_[0]->schema(), *plan_->schema,
                                                            {.match_by_id = true, .ignore_extra = true}));
    return absl::OkStatus();
  }

  const Store& store_;
  std::shared_ptr<const ReadPlan> plan_;
  const Version& version_;  // Must have at least one row.
  int64_t next_row_;
  std::vector<BatchPtr> batches_;
  size_t next_batch_ = 0;
  Conversion conversion_;
};

}  // namespace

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
      sources.emplace_back(PackedRows(store, plan, version, rows));
      rows += version.rows;
      continue;
    }
    for (const VersionFile& file : version.files) {
      ListedFile staged = StagedFile(store, file.staging_id, {file.name, file.rows});
      staged.placement.row_id_start = rows;
      rows += file.rows;
      sources.push_back(ReadFile(plan, std::move(staged)));
    }
  }
  return Concatenated(std::move(sources));
}

}  // namespace headrace::lake
