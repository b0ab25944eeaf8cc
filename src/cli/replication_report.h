// Showing a replication: on the terminal, in the log and as metrics.
#pragma once

#include <string>
#include <vector>

#include "base/mutex.h"
#include "cli/progress_bar.h"
#include "headrace/http.h"
#include "headrace/replicate.h"

namespace headrace::cli {

// On a terminal, the progress is one line that is drawn over. Otherwise the log gets it once a minute.
// Thread-safe.
class ReplicationReport {
 public:
  ReplicationReport();

  // Sets the callbacks of `options`, which must not be used after this object is gone.
  void Watch(ReplicationOptions& options);
  std::vector<Metric> Metrics() const;
  // Erases the line.
  void End();

 private:
  void OnProgress(const ReplicationProgress& progress);

  mutable Mutex mutex_;
  ReplicationProgress progress_ ABSL_GUARDED_BY(mutex_);
  ProgressBar bar_ ABSL_GUARDED_BY(mutex_);
  absl::Time last_logged_ ABSL_GUARDED_BY(mutex_);
};

// Such as " at 0/16B3748: 4 tables, 100,000 rows copied, 7 changes in 2 transactions".
std::string Summary(const ReplicationProgress& progress);

}  // namespace headrace::cli
