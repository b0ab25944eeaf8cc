// What a load's rows are checked for as they arrive, so that a load which cannot commit ends early.
#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "lake/ingest/sorted_load.h"
#include "lake/ingest/write_plan.h"
#include "lake/schema/partitioner.h"

namespace headrace::lake {

inline constexpr PartitionLimits kPartitionsOfALoad = {.partitions = 10'000, .value_bytes = 1024};

// Thread-safe. It serves one load, or the loads of one commit.
class RowChecks {
 public:
  static absl::StatusOr<RowChecks> Make(const WritePlan& plan);

  // Refuses a row that is not among those that the load replaces, and partitions past the limits.
  absl::Status Check(const Piece& piece) const;

  // For a table without a key: the partition of all the rows so far. Unset if they are of several.
  std::optional<Partition> OnlyPartition() const;

  // Whether NeedsStoredRows was true of any piece.
  bool needs_stored_rows() const { return *needs_stored_rows_; }

  // Whether the plan may skip its publish, and the keys allow that.
  bool skips_publish() const { return rising_keys_ && rising_keys_->do_rise(); }

 private:
  const WritePlan* plan_ = nullptr;
  std::shared_ptr<Partitioner> partitioner_;
  std::shared_ptr<RisingKeys> rising_keys_;
  Columns columns_;  // Those that the checks read.
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<std::atomic<bool>> needs_stored_rows_ = std::make_shared<std::atomic<bool>>();
};

}  // namespace headrace::lake
