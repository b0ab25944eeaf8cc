// Deciding when to flush, compact and expire.

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include <absl/cleanup/cleanup.h>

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
// Only a compaction waits long for what obstructs it, because its work would be lost.
constexpr Timeouts kCompactionTimeouts = {.readers = absl::Minutes(1)};
// While another program reads the catalog, rows have to be flushed twice (see flush.h). So the limits on
// their number and age are then this many times higher.
constexpr int kFlushDelayBesideReaders = 8;

// Tells which tables to look at again, so that tables at rest cost nothing.
class ChangedTables {
 public:
  // Adds to `ids` the tables that may have changed since the last call. The first call adds all.
  absl::Status AddTo(std::set<int64_t>& ids, Connection& db) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t newest, ResolveSnapshot(db));
    HEADRACE_ASSIGN_OR_RETURN(Rows settings, ReadAutoCompactSettings(db));
    if (newest == seen_ && settings == settings_) return absl::OkStatus();
    std::optional<std::set<int64_t>> changed;
    if (seen_ && settings == settings_) {
      HEADRACE_ASSIGN_OR_RETURN(changed, TablesChangedBetween(db, *seen_, newest));
    }
    if (changed) {
      ids.merge(*changed);
    } else {
      HEADRACE_ASSIGN_OR_RETURN(const auto all, ListLiveTables(db));
      for (const auto& [id, name] : all) ids.insert(id);
    }
    seen_ = newest;
    settings_ = std::move(settings);
    return absl::OkStatus();
  }

 private:
  std::optional<int64_t> seen_;  // The newest snapshot at the last call.
  Rows settings_;
};

// Runs the maintenance jobs of one thread. Each thread has its own Scheduler, so it needs no lock. A job that
// fails is reported, and not tried again for a while.
class Scheduler {
 public:
  Scheduler(OpenLake& store, const UpkeepOptions& options, std::stop_token stop)
      : store_(store), options_(options), stop_(std::move(stop)) {}

  // Calls `round` until the stop, and pauses unless it says that there is more to do.
  void Repeat(bool (Scheduler::*round)()) {
    while (!stop_.stop_requested()) {
      RepeatWhileBusy(round);
      Sleep(std::max(options_.interval, absl::Milliseconds(1)), stop_);
    }
  }

  void RepeatWhileBusy(bool (Scheduler::*round)()) {
    for (bool busy = true; busy;) {
      busy = false;
      Try("upkeep", [&] {
        busy = (this->*round)();
        return absl::OkStatus();
      });
    }
  }

  bool FlushWhatIsDue() {
    Try("publishing", [&] { return TakeOverPublishes(); });
    std::map<int64_t, TableName> due;
    const bool beside_readers = store_.catalog.OtherReadersSince().has_value();
    Try("looking for inlined rows", [&] {
      return store_.catalog.Read([&](Connection& db) { return FindFlushes(db, beside_readers, due); });
    });
    for (const auto& [id, name] : due) {
      RewriteResult result;
      Try("flushing table " + Quoted(name.ToString()), [&] {
        return UnderLease(LeaseOf(name), [&] {
          return FlushTable(store_, name, {options_.memory_bytes / 4, 1, stop_}, result, kBriefTimeouts);
        });
      });
      if (result.rows_flushed > 0) inlined_.erase(id);
      to_look_at_.insert(id);
    }
    return false;
  }

  bool CompactAndExpire() {
    std::vector<Uncompacted> tables;
    Try("looking for files",
        [&] { return store_.catalog.Read([&](Connection& db) { return FindChangedTables(db, tables); }); });
    // Half the cores, so that loads keep the rest.
    const RewriteOptions rewrite = {options_.memory_bytes / 4 * 3, std::max(CoreCount() / 2, 1), stop_};
    bool busy = false;
    for (const auto& [id, name, mark] : tables) {
      Try("compacting table " + Quoted(name.ToString()), [&] {
        RewriteResult result;
        absl::Status status = UnderLease(LeaseOf(name), [&] {
          return CompactTable(store_, name, Effort::kTiered, rewrite, result, kCompactionTimeouts);
        });
        busy |= result.files_replaced > 0;
        if (absl::IsUnimplemented(status) || (status.ok() && result.files_replaced == 0)) {
          compacted_[id] = mark;
          to_look_at_.erase(id);
        }
        return status;
      });
    }
    if (SteadyNow() >= next_expiry_) {
      Try("upgrading the lake's files", [&] { return UpgradeFiles({store_, rewrite, kBriefTimeouts}); });
      Try("expiring snapshots", [&] {
        return UnderLease(
            "expiry", [&] { return ExpireLake(store_, options_.expire, stop_, kBriefTimeouts).status(); });
      });
      if (options_.on_storage) Try("measuring the tables", [&] { return ReportStorage(); });
      next_expiry_ = SteadyNow() + std::min({kLongestExpiryInterval, options_.expire.retain / 2,
                                             options_.expire.keep_files / 2});
    }
    return busy;
  }

 private:
  struct Inlined {
    absl::Time since;
    InlinedSize size;
  };
  struct Uncompacted {
    int64_t id = 0;
    TableName name;
    std::string mark;  // From ReadCompactionMark.
  };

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

  // Unset if the table has been dropped, or its option auto_compact is off.
  static absl::StatusOr<std::optional<TableName>> NameIfMaintained(Connection& db, int64_t id) {
    HEADRACE_ASSIGN_OR_RETURN(std::optional<TableName> name, FindTableName(db, id));
    if (!name) return name;
    // If the table or its options cannot be read, go on. The flush or compaction will report that.
    const absl::StatusOr<Table> table = GetTable(db, *name);
    const absl::StatusOr<FileOptions> options =
        table.ok() ? FileOptions::From(table->options) : table.status();
    if (options.ok() && !options->auto_compact) return std::nullopt;
    return name;
  }

  bool IsFlushDue(const Inlined& table, bool beside_readers) const {
    const int delay = beside_readers ? kFlushDelayBesideReaders : 1;
    const InlinedSize::Part& size = beside_readers ? table.size.live : table.size.all;
    if (size.rows == 0) return false;
    return std::cmp_greater_equal(size.rows / delay, options_.flush_rows) ||
           size.bytes / delay >= kInlinedBytesToFlush ||
           (SteadyNow() - table.since) / delay >= options_.flush_after;
  }

  absl::Status FindFlushes(Connection& db, bool beside_readers, std::map<int64_t, TableName>& due) {
    HEADRACE_RETURN_IF_ERROR(changes_.AddTo(to_look_at_, db));
    for (; !to_look_at_.empty(); to_look_at_.erase(to_look_at_.begin())) {
      const int64_t id = *to_look_at_.begin();
      absl::StatusOr<InlinedSize> size = MeasureInlined(db, id);
      // A damaged table must not keep the others from being flushed. Its own flush will report the damage.
      if (absl::IsDataLoss(size.status()) || absl::IsUnimplemented(size.status()))
        size = InlinedSize{{1}, {1}};
      HEADRACE_RETURN_IF_ERROR(size.status());
      if (size->all.rows == 0) {
        inlined_.erase(id);
      } else {
        inlined_.try_emplace(id, Inlined{SteadyNow()}).first->second.size = *size;
      }
    }
    for (auto next = inlined_.begin(); next != inlined_.end();) {
      const auto table = next++;
      if (!IsFlushDue(table->second, beside_readers)) continue;
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<TableName> name, NameIfMaintained(db, table->first));
      if (name) {
        due[table->first] = *name;
      } else {
        inlined_.erase(table);
      }
    }
    return absl::OkStatus();
  }

  // Finds the tables whose files, deletes or sort order have changed since compaction last found nothing to
  // do. They stay in `to_look_at_`.
  absl::Status FindChangedTables(Connection& db, std::vector<Uncompacted>& changed) {
    HEADRACE_RETURN_IF_ERROR(changes_.AddTo(to_look_at_, db));
    for (auto next = to_look_at_.begin(); next != to_look_at_.end();) {
      const int64_t id = *next++;
      HEADRACE_ASSIGN_OR_RETURN(std::string mark, ReadCompactionMark(db, id));
      std::optional<TableName> name;
      if (!mark.empty() && mark != compacted_[id]) {
        HEADRACE_ASSIGN_OR_RETURN(name, NameIfMaintained(db, id));
      }
      if (name) {
        changed.push_back({id, *std::move(name), std::move(mark)});
      } else {
        to_look_at_.erase(id);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ReportStorage() {
    const auto measure = [](Connection& db) { return MeasureStorage(db, std::nullopt); };
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<TableStorage> tables, store_.catalog.Get(measure));
    options_.on_storage(tables);
    return absl::OkStatus();
  }

  OpenLake& store_;
  const UpkeepOptions& options_;
  const std::stop_token stop_;
  std::map<std::string, absl::Time> paused_until_;  // By job.
  ChangedTables changes_;
  std::set<int64_t> to_look_at_;              // The ids of tables.
  std::map<int64_t, Inlined> inlined_;        // The tables that have inlined rows.
  std::map<int64_t, std::string> compacted_;  // By table, its mark when nothing was left to do.
  bool has_looked_ = false;
  absl::Time next_expiry_ = absl::InfinitePast();
};

}  // namespace

void RunSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop) {
  ++store.upkeep_threads;
  const absl::Cleanup count_end = [&] { --store.upkeep_threads; };
  std::thread compactor = StartThread(
      "hr-compact", [&] { Scheduler(store, options, stop).Repeat(&Scheduler::CompactAndExpire); });
  Scheduler(store, options, stop).Repeat(&Scheduler::FlushWhatIsDue);
  compactor.join();
}

void FinishSchedule(OpenLake& store, const UpkeepOptions& options, const std::stop_token& stop) {
  Scheduler(store, options, stop).RepeatWhileBusy(&Scheduler::FlushWhatIsDue);
  Scheduler(store, options, stop).RepeatWhileBusy(&Scheduler::CompactAndExpire);
}

}  // namespace headrace::lake
