// The options for a lake's upkeep.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "cli/command.h"
#include "headrace/http.h"
#include "headrace/lake.h"

namespace headrace::cli {

struct UpkeepArguments {
  void Declare(std::vector<Option>& options);
  // The part of Declare's options that concerns expiry.
  std::vector<Option> ExpiryOptions();
  absl::StatusOr<UpkeepOptions> Read() const;

  std::optional<std::string> retain;
  std::optional<std::string> keep_files;
  std::string flush_after = "1m";
};

// Turns what a server's upkeep reports into its log and its metrics. Thread-safe.
class UpkeepReport {
 public:
  // Sets the callbacks of `options`, which must not be used after this object is gone.
  void Watch(UpkeepOptions& options);
  std::vector<Metric> Metrics() const;

 private:
  void OnStorage(const std::vector<TableStorage>& tables);

  mutable Mutex mutex_;
  uint64_t failures_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t live_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t history_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t heavy_tables_ ABSL_GUARDED_BY(mutex_) = 0;  // Whose history outweighs their live data.
  std::map<std::string, uint64_t> history_at_warning_ ABSL_GUARDED_BY(mutex_);  // By table.
};

// Those of its publishes, and of its upkeep.
std::vector<Metric> LakeMetrics(const Lake& lake, const UpkeepReport& upkeep);

}  // namespace headrace::cli
