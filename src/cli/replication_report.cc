#include "cli/replication_report.h"

#include <functional>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/log.h"

namespace headrace::cli {
namespace {

constexpr absl::Duration kLogInterval = absl::Minutes(1);

std::string StatusLine(const ReplicationProgress& progress) {
  const std::string slot = "; the slot holds " + ByteSize(progress.slot_wal_bytes);
  if (progress.is_connected && progress.tables_to_copy > 0) {
    return absl::StrFormat("copying %s, %d%%; %s copied, %s to go%s", Printable(progress.copying),
                           static_cast<int>(100 * progress.copied_share),
                           CountOf(progress.rows_copied, "row"), CountOf(progress.tables_to_copy, "table"),
                           slot);
  }
  return absl::StrFormat("%s; %s and %.1fs behind%s",
                         progress.is_connected ? CountOf(progress.changes, "change") : "connecting",
                         ByteSize(progress.lag_bytes), absl::ToDoubleSeconds(progress.lag), slot);
}

}  // namespace

ReplicationReport::ReplicationReport() : last_logged_(SteadyNow()) {}

void ReplicationReport::Watch(ReplicationOptions& options) {
  options.on_progress = std::bind_front(&ReplicationReport::OnProgress, this);
  options.on_notice = [this](LogLevel level, const std::string& message) {
    End();
    Log(level, message);
  };
}

void ReplicationReport::OnProgress(const ReplicationProgress& progress) {
  const MutexLock lock(mutex_);
  progress_ = progress;
  if (bar_.is_enabled()) {
    bar_.Draw(StatusLine(progress));
  } else if (SteadyNow() - last_logged_ >= kLogInterval) {
    last_logged_ = SteadyNow();
    Log(LogLevel::kInfo, StatusLine(progress));
  }
}

void ReplicationReport::End() {
  const MutexLock lock(mutex_);
  bar_.Clear();
}

std::vector<Metric> ReplicationReport::Metrics() const {
  const MutexLock lock(mutex_);
  return {
      {"replication_connected", progress_.is_connected,
       "1 while it copies or follows, and 0 while it waits to try again."},
      {"replication_lag_bytes", progress_.lag_bytes, "The source's WAL that is not in the lake yet."},
      {"replication_lag_seconds", static_cast<uint64_t>(absl::ToInt64Seconds(progress_.lag)),
       "The age of the first commit that the lake lacks."},
      {"replication_slot_wal_bytes", progress_.slot_wal_bytes, "The WAL that the source keeps for the slot."},
      {"replication_tables", progress_.tables, "Tables that are replicated."},
      {"replication_tables_to_copy", progress_.tables_to_copy,
       "Tables that are being copied, or wait for that."},
      {"replication_copied_rows_total", progress_.rows_copied, "Rows that copies have read."},
      {"replication_changes_total", progress_.changes,
       "Inserts, updates, deletes and truncations that have committed."},
      {"replication_transactions_total", progress_.transactions, "The source's transactions that had those."},
      {"replication_reconnects_total", progress_.reconnects, "Times that it failed and tried again."},
  };
}

std::string Summary(const ReplicationProgress& progress) {
  return absl::StrCat(progress.lsn.empty() ? "" : " at ", progress.lsn, ": ",
                      CountOf(progress.tables, "table"), ", ", CountOf(progress.rows_copied, "row"),
                      " copied, ", CountOf(progress.changes, "change"), " in ",
                      CountOf(progress.transactions, "transaction"));
}

}  // namespace headrace::cli
