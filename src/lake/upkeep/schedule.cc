#include "lake/upkeep/schedule.h"

#include <algorithm>
#include <map>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/format.h"
#include "lake/catalog/inlined.h"
#include "lake/compact/compact.h"
#include "lake/compact/flush.h"
#include "lake/compact/repair.h"
#include "lake/keys/publisher.h"
#include "lake/upkeep/expire.h"

namespace headrace::lake {
namespace {

constexpr absl::Duration kPauseAfterError = absl::Minutes(1);
constexpr absl::Duration kLongestExpiryInterval = absl::Minutes(1);
// What other programs obstruct comes round again, so only a compaction, whose work would be lost, waits long.
constexpr Timeouts kBriefTimeouts = {.readers = absl::Milliseconds(500), .locks = absl::ZeroDuration()};
constexpr Timeouts kCompactionTimeouts = {.readers = absl::Minutes(1)};
// A flush beside another program's readers has to be done twice, so it lets this many times as much gather.
constexpr int kFlushDelayBesideReaders = 8;

// One thread's chores.
class Chores {
 public:
  Chores(Store& store, const UpkeepOptions& options, std::stop_token stop)
      : store_(store), options_(options), stop_(std::move(stop)) {}

  // Calls `round` until the stop, and pauses unless it says that there is more to do.
  void Repeat(bool (Chores::*round)()) {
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
        bool is_wanted = false;
        HEADRACE_RETURN_IF_ERROR(store_.catalog.Read([&](Connection& db) -> absl::Status {
          HEADRACE_ASSIGN_OR_RETURN(is_wanted, AutoCompacts(db, name));
          return absl::OkStatus();
        }));
        if (!is_wanted) return absl::OkStatus();
        absl::Status status = UnderLease(LeaseOf(name), [&] {
          return CompactTable(store_, name, Effort::kTiered, rewrite, result, kCompactionTimeouts);
        });
        busy |= result.files_replaced > 0;
        if (absl::IsUnimplemented(status) || (status.ok() && result.files_replaced == 0))
          settled_[name.ToString()] = mark;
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

  // The lease only spares servers the same work. What a chore commits is checked in its transaction.
  absl::Status UnderLease(const std::string& name, const std::function<absl::Status()>& chore) {
    HEADRACE_ASSIGN_OR_RETURN(const std::shared_ptr<Lease> lease, store_.leases.TryAcquire(name));
    return lease ? chore() : ConflictError("another process is at it");
  }

  // A live process publishes its commits at once, so those that have waited may be a dead one's.
  absl::Status TakeOverPublishes() {
    const absl::Time since =
        std::exchange(has_looked_, true) ? WallNow() - options_.interval : absl::InfiniteFuture();
    std::vector<int64_t> tables;
    HEADRACE_RETURN_IF_ERROR(store_.catalog.Read([&](Connection& db) -> absl::Status {
      HEADRACE_ASSIGN_OR_RETURN(tables, TablesWaitingSince(db, since));
      return absl::OkStatus();
    }));
    for (const int64_t id : tables) {
      store_.publisher->Schedule(id);
      Try("publishing the table with the id " + std::to_string(id),
          [&] { return store_.publisher->FailureOf(id); });
    }
    return absl::OkStatus();
  }

  void Try(const std::string& what, const std::function<absl::Status()>& chore) {
    const auto paused = paused_until_.find(what);
    if (stop_.stop_requested() || (paused != paused_until_.end() && SteadyNow() < paused->second)) return;
    const absl::Status status = CatchExceptions("the lake", chore);
    // A table may be dropped, or be rewritten by another process, at any time.
    if (status.ok() || stop_.stop_requested() || absl::IsNotFound(status) || IsConflict(status) ||
        IsObstructed(status))
      return;
    paused_until_[what] = SteadyNow() + kPauseAfterError;
    IgnoreExceptions([&] {
      if (options_.on_error) options_.on_error(Annotate(status, what));
    });
  }

  // Each has the table's id, its schema's name, its own, and then `more`.
  static absl::StatusOr<Rows> LiveTables(Connection& db, const std::string& more) {
    return db.Query("SELECT table_id, schema_name, table_name" + more +
                        " FROM ducklake_table t JOIN ducklake_schema s "
                        "USING (schema_id) WHERE t.end_snapshot IS NULL AND s.end_snapshot IS NULL",
                    {});
  }

  static absl::StatusOr<bool> AutoCompacts(Connection& db, const TableName& name) {
    HEADRACE_ASSIGN_OR_RETURN(const Table table, GetTable(db, name));
    const absl::StatusOr<FileOptions> options = FileOptions::From(table.options);
    return !options.ok() || options->auto_compact;  // The work itself reports a bad option.
  }

  absl::Status FindFlushes(Connection& db, bool beside_readers, std::vector<TableName>& due) {
    const int delay = beside_readers ? kFlushDelayBesideReaders : 1;
    const char* flushable = beside_readers ? " WHERE end_snapshot IS NULL" : "";
    HEADRACE_ASSIGN_OR_RETURN(const Rows tables, LiveTables(db, ""));
    std::map<std::string, absl::Time> since;
    for (const Row& row : tables) {
      HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> parts,
                                ListInlinedTables(db, row[0].integer()));
      uint64_t rows = 0;
      for (const InlinedTable& part : parts) {
        HEADRACE_ASSIGN_OR_RETURN(const int64_t count,
                                  db.Number("SELECT count(*) FROM " + part.sql_name + flushable));
        rows += count;
      }
      if (rows == 0) continue;
      const TableName name = {row[1].text(), row[2].text()};
      const absl::Time first_seen = since[name.ToString()] =
          inlined_since_.try_emplace(name.ToString(), SteadyNow()).first->second;
      if (rows / delay < options_.flush_rows && (SteadyNow() - first_seen) / delay < options_.flush_after)
        continue;
      // The work itself reports a table that cannot be read.
      if (AutoCompacts(db, name).value_or(true)) due.push_back(name);
    }
    inlined_since_.swap(since);
    return absl::OkStatus();
  }

  // Those whose files, deletes or sort order have changed since nothing was found to do, each with a mark of
  // that.
  absl::Status FindChangedTables(Connection& db, std::vector<std::pair<TableName, std::string>>& changed) {
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows tables,
        LiveTables(db,
                   ", (SELECT max(data_file_id) FROM ducklake_data_file WHERE table_id = t.table_id)"
                   ", (SELECT CAST(sum(delete_count) AS BIGINT) FROM ducklake_delete_file WHERE table_id = "
                   "t.table_id)"
                   ", (SELECT max(coalesce(end_snapshot, begin_snapshot)) FROM ducklake_sort_info WHERE "
                   "table_id = t.table_id)"));
    // A publish may add nothing but inlined deletes.
    std::map<int64_t, std::string> published;
    HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
    HEADRACE_ASSIGN_OR_RETURN(
        const Rows keyed,
        has_own ? db.Query("SELECT table_id, published_version FROM headrace_key", {}) : Rows());
    for (const Row& row : keyed) published[row[0].integer()] = row[1].text();
    std::map<std::string, std::string> settled;
    for (const Row& row : tables) {
      const TableName name = {row[1].text(), row[2].text()};
      const std::string mark =
          row[3].text() + " " + row[4].text() + " " + row[5].text() + " " + published[row[0].integer()];
      if (row[3].is_null() || settled_[name.ToString()] == mark) {
        settled[name.ToString()] = mark;
      } else {
        changed.emplace_back(name, mark);
      }
    }
    settled_.swap(settled);
    return absl::OkStatus();
  }

  Store& store_;
  const UpkeepOptions& options_;
  const std::stop_token stop_;
  std::map<std::string, absl::Time> paused_until_;   // By chore.
  std::map<std::string, absl::Time> inlined_since_;  // By table.
  std::map<std::string, std::string> settled_;
  bool has_looked_ = false;
  absl::Time next_expiry_ = absl::InfinitePast();
};

}  // namespace

void RunSchedule(Store& store, const UpkeepOptions& options, const std::stop_token& stop) {
  std::thread compactor =
      StartThread("hr-compact", [&] { Chores(store, options, stop).Repeat(&Chores::CompactAndExpire); });
  Chores(store, options, stop).Repeat(&Chores::FlushWhatIsDue);
  compactor.join();
}

}  // namespace headrace::lake
