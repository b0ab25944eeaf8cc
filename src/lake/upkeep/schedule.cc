// Deciding when to flush, compact and expire.

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/inventory.h"
#include "lake/upkeep/flush.h"
#include "lake/upkeep/repair.h"
#include "lake/upkeep/upkeep.h"

namespace headrace::lake {
namespace {

constexpr absl::Duration kPauseAfterError = absl::Minutes(1);
constexpr absl::Duration kLongestExpiryInterval = absl::Minutes(1);
// Most obstructed jobs give up soon, since a later round tries them again. Only a compaction waits long,
// because its work would be lost.
constexpr Timeouts kBriefTimeouts = {.readers = absl::Milliseconds(500), .locks = absl::ZeroDuration()};
constexpr Timeouts kCompactionTimeouts = {.readers = absl::Minutes(1)};
// While another program reads the catalog, rows have to be flushed twice (see flush.h). So the limits on
// their number and age are then this many times higher.
constexpr int kFlushDelayBesideReaders = 8;

// Runs the maintenance jobs of one thread. Each thread has its own Scheduler, so it needs no lock. A job that
// fails is reported, and not tried again for a while.
class Scheduler {
 public:
  Scheduler(OpenLake& store, const UpkeepOptions& options, std::stop_token stop)
      : store_(store), options_(options), stop_(std::move(stop)) {}

  // Calls `round` until the stop, and pauses unless it says that there is more to do.
  void Repeat(bool (Scheduler::*round)()) {
    while (!stop_.stop_requested()) {
      bool busy = false;
      Try("upkeep", [&] {
        busy = (this->*round)();
        return absl::OkStatus();
      });
      if (!busy) Sleep(std::max(options_.interval, absl::Milliseconds(1)), stop_);
    }
  }

  bool FlushWhatIsDue() {
    Try("publishing", [&] { return TakeOverPublishes(); });
    std::vector<TableName> due;
    const bool beside_readers = store_.catalog.OtherReadersSince().has_value();
    Try("looking for inlined rows", [&] {
      return store_.catalog.Read([&](Connection& db) { return FindFlushes(db, beside_readers, due); });
    });
    for (const TableName& name : due) {
      RewriteResult result;
      Try("flushing table " + Quoted(name.ToString()), [&] {
        return UnderLease(LeaseOf(name), [&] {
          return FlushTable(store_, name, {options_.memory_bytes / 4, 1, stop_}, result, kBriefTimeouts);
        });
      });
      if (result.rows_flushed > 0) inlined_since_.erase(name.ToString());
    }
    return false;
  }

  bool CompactAndExpire() {
    std::vector<std::pair<TableName, std::string>> tables;
    Try("looking for files",
        [&] { return store_.catalog.Read([&](Connection& db) { return FindChangedTables(db, tables); }); });
    // Half the cores, so that loads keep the rest.
    const RewriteOptions rewrite = {options_.memory_bytes / 4 * 3, std::max(CoreCount() / 2, 1), stop_};
    bool busy = false;
    for (const auto& [name, mark] : tables) {
      Try("compacting table " + Quoted(name.ToString()), [&] {
        RewriteResult result;
        HEADRACE_ASSIGN_OR_RETURN(const bool is_wanted,
                                  store_.catalog.Get([&](Connection& db) { return AutoCompacts(db, name); }));
        if (!is_wanted) return absl::OkStatus();
        absl::Status status = UnderLease(LeaseOf(name), [&] {
          return CompactTable(store_, name, Effort::kTiered, rewrite, result, kCompactionTimeouts);
        });
        busy |= result.files_replaced > 0;
        if (absl::IsUnimplemented(status) || (status.ok() && result.files_replaced == 0))
          compacted_[name.ToString()] = mark;
        return status;
      });
    }
    if (SteadyNow() >= next_expiry_) {
      Try("upgrading the lake's files", [&] { return UpgradeFiles({store_, rewrite, kBriefTimeouts}); });
      Try("expiring snapshots", [&] {
        return UnderLease(
            "expiry", [&] { return ExpireLake(store_, options_.expire, stop_, kBriefTimeouts).status(); });
      });
      next_expiry_ = SteadyNow() + std::min({kLongestExpiryInterval, options_.expire.retain / 2,
                                             options_.expire.keep_files / 2});
    }
    return busy;
  }

 private:
  static std::string LeaseOf(const TableName& name) { return "upkeep/" + name.ToString(); }

  // Runs `job` unless another process holds the lease. The lease only keeps servers from doing the same work
  // twice. It is not needed for safety, since each job's transaction checks what it commits.
  absl::Status UnderLease(const std::string& name, const std::function<absl::Status()>& job) {
    HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<Lease> lease, store_.leases.TryAcquire(name));
    return lease ? job() : ConflictError("another process is at it");
  }

  // Schedules the publish of versions that have waited for a whole interval or, on the first call, of all
  // that wait. A live process publishes its commits at once, so these may be a dead one's.
  absl::Status TakeOverPublishes() {
    const absl::Time since = has_looked_ ? WallNow() - options_.interval : absl::InfiniteFuture();
    has_looked_ = true;
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> tables, store_.catalog.Get([&](Connection& db) {
      return TablesWaitingSince(db, since);
    }));
    for (const int64_t id : tables) {
      store_.publisher.Schedule(id);
      Try("publishing the table with the id " + std::to_string(id),
          [&] { return store_.publisher.FailureOf(id); });
    }
    return absl::OkStatus();
  }

  void Try(const std::string& what, const std::function<absl::Status()>& job) {
    const auto paused = paused_until_.find(what);
    if (stop_.stop_requested() || (paused != paused_until_.end() && SteadyNow() < paused->second)) return;
    const absl::Status status = CatchExceptions("the lake", job);
    // A table may be dropped, or be rewritten by another process, at any time.
    if (status.ok() || stop_.stop_requested() || absl::IsNotFound(status) || IsConflict(status) ||
        IsObstructed(status))
      return;
    paused_until_[what] = SteadyNow() + kPauseAfterError;
    IgnoreExceptions([&] {
      if (options_.on_error) options_.on_error(Annotate(status, what));
    });
  }

  static absl::StatusOr<bool> AutoCompacts(Connection& db, const TableName& name) {
    HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
    const absl::StatusOr<FileOptions> options = FileOptions::From(table.options);
    return !options.ok() || options->auto_compact;  // The flush or compaction will report a bad option.
  }

  absl::Status FindFlushes(Connection& db, bool beside_readers, std::vector<TableName>& due) {
    const int delay = beside_readers ? kFlushDelayBesideReaders : 1;
    HEADRACE_ASSIGN_OR_RETURN(const auto tables, ListLiveTables(db));
    std::map<std::string, absl::Time> since;
    for (const auto& [id, name] : tables) {
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts, ListInlinedTables(db, id));
      uint64_t rows = 0;
      for (const InlinedTable& part : parts) {
        HEADRACE_ASSIGN_OR_RETURN(const int64_t count, part.CountRows(db, /*live=*/beside_readers));
        rows += count;
      }
      if (rows == 0) continue;
      const absl::Time first_seen = since[name.ToString()] =
          inlined_since_.try_emplace(name.ToString(), SteadyNow()).first->second;
      if (rows / delay < options_.flush_rows && (SteadyNow() - first_seen) / delay < options_.flush_after)
        continue;
      // If the table cannot be read, try the flush anyway, which will report that.
      if (AutoCompacts(db, name).value_or(true)) due.push_back(name);
    }
    inlined_since_.swap(since);
    return absl::OkStatus();
  }

  // Finds the tables whose files, deletes or sort order have changed since compaction last found nothing to
  // do. Each comes with its mark from ReadCompactionMarks.
  absl::Status FindChangedTables(Connection& db, std::vector<std::pair<TableName, std::string>>& changed) {
    HEADRACE_ASSIGN_OR_RETURN(const auto tables, ListLiveTables(db));
    HEADRACE_ASSIGN_OR_RETURN(auto marks, ReadCompactionMarks(db));
    std::map<std::string, std::string> compacted;
    for (const auto& [id, name] : tables) {
      const std::string& mark = marks[id];
      if (mark.empty() || compacted_[name.ToString()] == mark) {
        compacted[name.ToString()] = mark;
      } else {
        changed.emplace_back(name, mark);
      }
    }
    compacted_.swap(compacted);
    return absl::OkStatus();
  }

  OpenLake& store_;
  const UpkeepOptions& options_;
  const std::stop_token stop_;
  std::map<std::string, absl::Time> paused_until_;   // By job.
  std::map<std::string, absl::Time> inlined_since_;  // By table.
  std::map<std::string, std::string> compacted_;     // By table, its mark when nothing was left to do.
  bool has_looked_ = false;
  absl::Time next_expiry_ = absl::InfinitePast();
};

}  // namespace

void RunSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop) {
  std::thread compactor = StartThread(
      "hr-compact", [&] { Scheduler(store, options, stop).Repeat(&Scheduler::CompactAndExpire); });
  Scheduler(store, options, stop).Repeat(&Scheduler::FlushWhatIsDue);
  compactor.join();
}

}  // namespace headrace::lake
