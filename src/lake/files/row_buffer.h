// Rows that wait for a later step of a publish.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <arrow/record_batch.h>

#include "base/mutex.h"
#include "base/status.h"
#include "lake/files/staging.h"
#include "lake/sort/spilled_run.h"

namespace headrace::lake {

// One unnamed temporary file for all the RowBuffers of a publish or a compaction, however many tablets it
// has. Their rows must have the same columns. Thread-safe: `mutex_` is held for each whole write or read.
class SharedSpill {
 public:
  explicit SharedSpill(Staging& staging) : staging_(staging) {}

  // Returns the number by which to read them.
  absl::StatusOr<size_t> Append(const arrow::RecordBatch& rows) {
    const MutexLock lock(mutex_);
    if (!run_) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string folder, staging_.Folder());
      HEADRACE_ASSIGN_OR_RETURN(run_, SpilledRun::Create(folder));
    }
    HEADRACE_RETURN_IF_ERROR(run_->Append(rows));
    return batches_++;
  }

  absl::StatusOr<BatchPtr> Read(size_t number) {
    const MutexLock lock(mutex_);
    return run_->Read(number);
  }

 private:
  Staging& staging_;
  Mutex mutex_;
  std::shared_ptr<SpilledRun> run_ ABSL_GUARDED_BY(mutex_);
  size_t batches_ ABSL_GUARDED_BY(mutex_) = 0;
};

// Holds rows in memory up to a limit, and the rest in a SharedSpill. One thread at a time may use it.
class RowBuffer {
 public:
  RowBuffer(SharedSpill& spill, int64_t memory_bytes) : spill_(&spill), memory_bytes_(memory_bytes) {}

  bool empty() const { return bytes_ == 0; }
  int64_t bytes() const { return bytes_; }

  absl::Status Append(BatchPtr rows) {
    bytes_ += BytesOf(*rows) + 1;
    if (bytes_ <= memory_bytes_) {
      held_.push_back(std::move(rows));
      return absl::OkStatus();
    }
    HEADRACE_ASSIGN_OR_RETURN(spilled_.emplace_back(), spill_->Append(*rows));
    return absl::OkStatus();
  }

  // Reads the rows in order, from the first. The buffer must outlive the result.
  BatchSource Read() const {
    return [this, next = size_t{0}]() mutable -> absl::StatusOr<BatchPtr> {
      if (next < held_.size()) return held_[next++];
      if (next - held_.size() == spilled_.size()) return nullptr;
      return spill_->Read(spilled_[next++ - held_.size()]);
    };
  }

 private:
  SharedSpill* spill_;
  int64_t memory_bytes_;
  int64_t bytes_ = 0;
  std::vector<BatchPtr> held_;
  std::vector<size_t> spilled_;
};

}  // namespace headrace::lake
