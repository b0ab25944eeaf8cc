// Rows that wait for a later step of a publish.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/sort/spilled_run.h"
#include "lake/write/staging.h"

namespace headrace::lake {

// In memory up to a limit, and past it in a file without a name. One thread at a time may use it.
class RowBuffer {
 public:
  RowBuffer(Staging& staging, int64_t memory_bytes) : staging_(&staging), memory_bytes_(memory_bytes) {}

  bool empty() const { return bytes_ == 0; }
  int64_t bytes() const { return bytes_; }

  // Not after Read.
  absl::Status Append(BatchPtr rows) {
    bytes_ += BytesOf(*rows) + 1;
    if (bytes_ <= memory_bytes_) {
      held_.push_back(std::move(rows));
      return absl::OkStatus();
    }
    if (!spilled_) {
      HEADRACE_ASSIGN_OR_RETURN(const std::string folder, staging_->Folder());
      HEADRACE_ASSIGN_OR_RETURN(spilled_, SpilledRun::Create(folder));
    }
    return spilled_->Append(*rows);
  }

  // From the first row. An earlier source must not be used again.
  BatchSource Read() const {
    if (spilled_) spilled_->Rewind();
    return [held = held_, spilled = spilled_, next = size_t{0}]() mutable -> absl::StatusOr<BatchPtr> {
      if (next < held.size()) return std::move(held[next++]);
      return spilled ? spilled->Next() : BatchPtr();
    };
  }

 private:
  Staging* staging_;
  int64_t memory_bytes_;
  int64_t bytes_ = 0;
  std::vector<BatchPtr> held_;
  std::shared_ptr<SpilledRun> spilled_;
};

}  // namespace headrace::lake
