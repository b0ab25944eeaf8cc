#include "cli/upkeep.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/log.h"
#include "cli/values.h"

namespace headrace::cli {

void UpkeepArguments::Declare(std::vector<Option>& options) {
  for (const Option& option : ExpiryOptions()) options.push_back(option);
  options.push_back(
      {"--flush-after", "TIME", "The longest that rows stay inlined in the catalog", &flush_after});
}

std::vector<Option> UpkeepArguments::ExpiryOptions() {
  return {
      {"--retain", "TIME", "Expire snapshots older than this (default: the lake's option, or keep all)",
       &retain},
      {"--keep-files", "TIME",
       "How long an unlisted file stays for its readers (default: the lake's option, or 1h)", &keep_files}};
}

absl::StatusOr<UpkeepOptions> UpkeepArguments::Read() const {
  UpkeepOptions options;
  if (retain) {
    HEADRACE_ASSIGN_OR_RETURN(options.expire.retain, ParseAge("--retain", *retain));
    options.expire.retain_is_chosen = true;
  }
  if (keep_files) {
    HEADRACE_ASSIGN_OR_RETURN(options.expire.keep_files, ParseAge("--keep-files", *keep_files));
    options.expire.keep_files_is_chosen = true;
  }
  HEADRACE_ASSIGN_OR_RETURN(options.flush_after, ParseAge("--flush-after", flush_after));
  return options;
}

void UpkeepReport::Watch(UpkeepOptions& options) {
  options.on_storage = std::bind_front(&UpkeepReport::OnStorage, this);
  options.on_error = [this](const absl::Status& error) {
    Log(LogLevel::kWarning, MessageOf(error));
    const MutexLock lock(mutex_);
    ++failures_;
  };
}

void UpkeepReport::OnStorage(const std::vector<TableStorage>& tables) {
  const MutexLock lock(mutex_);
  heavy_tables_ = 0;
  live_bytes_ = history_bytes_ = 0;
  for (const auto& [table, live, history] : tables) {
    live_bytes_ += live;
    history_bytes_ += history;
    if (history <= live) continue;
    ++heavy_tables_;
    // A table may cross the line at each compaction. So repeat the warning only once its history has doubled.
    uint64_t& warned_at = history_at_warning_[table];
    if (history < 2 * warned_at) continue;
    warned_at = history;
    Log(LogLevel::kWarning,
        absl::StrCat("table ", Quoted(table), " keeps ", ByteSize(history), " of history for ",
                     ByteSize(live), " of live data; --retain TIME expires old snapshots"));
  }
}

std::vector<Metric> UpkeepReport::Metrics() const {
  const MutexLock lock(mutex_);
  return {
      {"upkeep_failures_total", failures_, "Flushes, compactions and other maintenance jobs that failed."},
      {"live_bytes", live_bytes_, "The size of the data files that the newest snapshot reads."},
      {"history_bytes", history_bytes_, "The size of the data files that only earlier snapshots read."},
      {"tables_with_more_history_than_data", heavy_tables_,
       "Tables whose history outweighs their live data."},
  };
}

std::vector<Metric> LakeMetrics(const Lake& lake, const UpkeepReport& upkeep) {
  const PublishStats stats = lake.publish_stats();
  std::vector<Metric> metrics = {
      {"versions_published_total", stats.versions_published,
       "Commits to tables with a primary key that became visible."},
      {"publishes_total", stats.publishes, "Transactions that made those visible."},
      {"publish_failures_total", stats.failures, "Publishes that failed, and are tried again."},
      {"publish_conflicts_total", stats.conflicts,
       "Publishes that were redone because their table had changed."},
      {"publish_writer_waits_total", stats.writer_waits, "Times that a commit waited for earlier versions."},
      {"versions_waiting", stats.waiting_versions, "Commits that readers do not see yet."},
      {"key_index_memory_bytes", stats.index_memory_bytes, "Memory that caches the indexes of keys."},
      {"key_index_read_bytes_total", stats.index_bytes_read, "Bytes read from stored indexes of keys."},
      {"key_index_rows_total", stats.rows_indexed, "Rows whose keys were read from data files."},
  };
  std::ranges::move(upkeep.Metrics(), std::back_inserter(metrics));
  return metrics;
}

}  // namespace headrace::cli
