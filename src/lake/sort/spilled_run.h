// A sorted run in a file without a name, which the system removes however the process ends.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <arrow/io/type_fwd.h>

#include "lake/sort/gather.h"

namespace headrace::lake {

// Append all the batches, and then read them with Next, whose first call closes the file for writing. Read
// works at any time. For one thread at a time.
class SpilledRun {
 public:
  static absl::StatusOr<std::shared_ptr<SpilledRun>> Create(const std::string& folder);

  absl::Status Append(const arrow::RecordBatch& rows);
  // As BatchSource.
  absl::StatusOr<BatchPtr> Next();
  // Any batch so far, counted from 0.
  absl::StatusOr<BatchPtr> Read(size_t number) const;

  int64_t bytes() const { return starts_.back(); }
  int64_t largest_batch() const { return largest_batch_; }

 private:
  std::string folder_;
  std::shared_ptr<arrow::io::OutputStream> out_;
  std::shared_ptr<arrow::io::RandomAccessFile> in_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int64_t> starts_ = {0};  // Of each batch, and of the next to be appended.
  size_t next_ = 0;
  int64_t largest_batch_ = 0;
};

}  // namespace headrace::lake
