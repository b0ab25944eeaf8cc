#include "lake/ingest/lake_insert.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <set>

#include <absl/strings/ascii.h>

#include "base/outcome.h"
#include "base/status.h"
#include "base/text.h"
#include "lake/ingest/replace_where.h"
#include "lake/ingest/table_insert.h"

namespace headrace::lake {
namespace {

// A load needs a new plan only after another writer has changed a table, so some writer always gets on.
constexpr int kMaxPlansOfALoad = 100;

absl::Status LoadHasEnded() { return absl::FailedPreconditionError("the load has ended"); }

// Gives each batch to its table, and ends them all in one transaction. Commit, Prepare and Abort take no
// lock, and rely on the writes having ended.
class LakeInsert final : public Insert {
 public:
  LakeInsert(std::shared_ptr<OpenLake> store, std::shared_ptr<PlanCache> plans, OnSmallCommit on_small_commit)
      : store_(std::move(store)),
        plans_(std::move(plans)),
        began_(store_->watchdog.Mark()),
        on_small_commit_(std::move(on_small_commit)) {}

  absl::Status Plan(const InsertContext& context) {
    const LoadSpec& spec = context.spec;
    if (spec.more_tables.empty()) return tables_.emplace_back(*store_, *plans_, context, began_).Plan();

    std::set<std::string> names;
    for (size_t i = 0; i < spec.table_count(); ++i) {
      TableInsert& table = tables_.emplace_back(
          *store_, *plans_,
          InsertContext{spec.ForTable(i), context.budget, context.max_writers, context.stop}, began_);
      HEADRACE_RETURN_IF_ERROR(Naming(table, table.Plan()));
      const std::string name = table.plan().name.ToString();
      if (!names.insert(absl::AsciiStrToLower(name)).second) return TableIsNamedTwice(name);
    }
    return absl::OkStatus();
  }

  Concurrency concurrency() const override { return Concurrency::kParallelOrdered; }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    if (ended_) return LoadHasEnded();
    return std::make_unique<LakeWriter>(*this);
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker& waker) override {
    HEADRACE_RETURN_IF_ERROR(Admit(waker));
    return End(loads, std::nullopt);
  }

  absl::Status Prepare(PendingLoad& load, absl::Time expires, const Waker& waker) override {
    if (tables_[0].plan().replaced || !tables_[0].context().spec.parts.empty())
      return RefusedError("a load that replaces some rows, or has parts, cannot be prepared");
    for (size_t i = 0; i < tables_.size(); ++i) {
      const LoadSpec& spec = tables_[i].context().spec;
      if (spec.recreate || (i > 0 && spec.position))
        return RefusedError(
            "a load that recreates a table, or has a position for a further table, cannot be prepared");
    }
    HEADRACE_RETURN_IF_ERROR(Admit(waker));  // Wait for the publisher now, since CommitPrepared cannot wait.
    return End({&load, 1}, expires);
  }

  void Abort(const absl::Status&) override {
    ended_ = true;
    for (TableInsert& table : tables_) table.Release();
  }

 private:
  class LakeWriter final : public Writer {
   public:
    explicit LakeWriter(LakeInsert& insert) : insert_(insert) {}

    absl::Status Write(Batch& batch, const Waker& waker) override {
      TableInsert& table = insert_.tables_.at(batch.table);
      return insert_.NamingIfSeveral(table, table.Write(batch, waker));
    }

    absl::Status Close() override {
      for (TableInsert& table : insert_.tables_)
        HEADRACE_RETURN_IF_ERROR(insert_.NamingIfSeveral(table, table.Close()));
      return absl::OkStatus();
    }

   private:
    LakeInsert& insert_;
  };

  // A message about a row or a column does not tell its table by itself.
  static absl::Status Naming(const TableInsert& table, const absl::Status& status) {
    return absl::IsInvalidArgument(status) ? Annotate(status, "table " + Quoted(table.context().spec.table))
                                           : status;
  }
  absl::Status NamingIfSeveral(const TableInsert& table, const absl::Status& status) const {
    return tables_.size() > 1 ? Naming(table, status) : status;
  }

  // Blocks while too many of the table's versions wait for their publish. A replace is let through, since it
  // supersedes them, and so is a transaction, which publishes them.
  absl::Status Admit(const Waker& waker) const {
    const WritePlan& plan = tables_[0].plan();
    if (tables_.size() > 1 || !plan.key || !plan.table_id || ended_ || tables_[0].context().spec.replace)
      return absl::OkStatus();
    return store_->publisher.Admit(*plan.table_id, waker);
  }

  absl::Status End(std::span<PendingLoad> loads, std::optional<absl::Time> expires) {
    if (ended_.exchange(true)) return LoadHasEnded();
    const auto attempt = [&] {
      return CatchExceptions("the lake", [&] { return TryToEnd(loads, expires); });
    };
    const bool follows_any_change = std::ranges::all_of(tables_, &TableInsert::follows_any_change);
    absl::Status status = attempt();
    for (int plans = 1; plans < kMaxPlansOfALoad; ++plans) {
      const bool is_refused = absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status);
      if (!IsConflict(status) && !(follows_any_change && is_refused)) break;
      const absl::StatusOr<bool> followed = CatchExceptions("the lake", [&] { return FollowTables(); });
      if (!followed.ok()) status = followed.status();
      if (!followed.value_or(false)) break;
      if (is_refused) finished_.clear();  // Their files went with the commit that failed.
      status = attempt();
    }

    // A retry of a load that has committed must say so, even if its rows no longer fit the table.
    const auto has_committed = [&](const TableInsert& table) {
      PendingLoad copy = loads[0];
      return AnswerIfCommitted(*store_, table.plan().name, copy);
    };
    if (loads.size() == 1 && absl::IsInvalidArgument(status) &&
        std::all_of(tables_.begin() + 1, tables_.end(), has_committed) &&
        AnswerIfCommitted(*store_, tables_[0].plan().name, loads[0])) {
      status = absl::OkStatus();
    }

    finished_.clear();
    for (TableInsert& table : tables_) {
      const size_t held_bytes = table.held_bytes();
      table.Release();
      if (status.ok() && held_bytes > 0) on_small_commit_(table.plan(), held_bytes);
    }
    return status;
  }

  // Returns whether any table has changed.
  absl::StatusOr<bool> FollowTables() {
    bool any = false;
    for (size_t i = 0; i < tables_.size(); ++i) {
      const absl::StatusOr<bool> changed = tables_[i].FollowTable();
      HEADRACE_RETURN_IF_ERROR(NamingIfSeveral(tables_[i], changed.status()));
      if (*changed) finished_.erase(i);
      any |= *changed;
    }
    return any;
  }

  absl::Status TryToEnd(std::span<PendingLoad> loads, std::optional<absl::Time> expires) {
    // Apply checks this too. Checking early only saves the work.
    HEADRACE_RETURN_IF_ERROR(began_.CheckNotFrozenSince());
    uint64_t rows = 0;
    for (const PendingLoad& load : loads) {
      if (load.first_row != rows) return absl::InternalError("the loads of a commit must follow each other");
      rows += load.receipt.rows;
    }
    for (const TableInsert& table : tables_) rows -= table.rows();
    if (rows != 0)
      return absl::InternalError("the loads of a commit do not add up to the rows that were written");

    const TableInsert::Ending ending = {loads.size(), expires.has_value(), tables_.size() > 1};
    if (tables_.size() == 1)
      return tables_[0].Finish(ending,
                               [&](LoadedRows& loaded) { return EndOneTable(loaded, loads, expires); });

    std::vector<TableRows> all;
    for (size_t i = 0; i < tables_.size(); ++i) {
      const auto keep = [&](LoadedRows& loaded) {
        HEADRACE_RETURN_IF_ERROR(CheckCanPrepare(loaded, expires));
        finished_[i] = std::move(loaded);
        return absl::OkStatus();
      };
      if (!finished_.contains(i))
        HEADRACE_RETURN_IF_ERROR(Naming(tables_[i], tables_[i].Finish(ending, keep)));
      const std::optional<PositionMove>& position = tables_[i].context().spec.position;
      all.push_back({&tables_[i].plan(), &finished_[i], i > 0 && position ? &*position : nullptr});
    }
    if (expires) return EndLoads(*store_, all, loads, expires).status();
    return EndLoadsAndPublish(*store_, all, loads, tables_[0].context().stop);
  }

  static absl::Status CheckCanPrepare(const LoadedRows& loaded, std::optional<absl::Time> expires) {
    if (!expires || !loaded.needs_stored_rows) return absl::OkStatus();
    return RefusedError(
        "a partial update that leaves out a NOT NULL column without a default cannot be prepared, "
        "since its commit would fail for a new key; send that column too, or give it a default");
  }

  absl::Status EndOneTable(LoadedRows& loaded, std::span<PendingLoad> loads,
                           std::optional<absl::Time> expires) {
    HEADRACE_RETURN_IF_ERROR(CheckCanPrepare(loaded, expires));
    const TableInsert& table = tables_[0];
    const WritePlan& plan = table.plan();
    if (plan.replaced && plan.table_id)
      return EndReplacingLoad(*store_, plan, table.context(), table.replaces_up_to(), loaded, loads);
    if (loaded.needs_stored_rows)
      return EndLoadsAndPublish(*store_, {{&plan, &loaded}}, loads, table.context().stop);

    HEADRACE_RETURN_IF_ERROR(EndLoads(*store_, {{&plan, &loaded}}, loads, expires).status());
    // The loads have committed. If their publish fails, it goes on in the background.
    if (plan.key && plan.table_id && !expires && !plan.options.async_publish)
      PublishNow(*plan.table_id, loads).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status PublishNow(int64_t table_id, std::span<PendingLoad> loads) {
    HEADRACE_RETURN_IF_ERROR(store_->publisher.Drain(table_id));
    std::vector<std::string_view> labels;
    for (const PendingLoad& load : loads) labels.push_back(load.receipt.label);
    const auto find = [&](Connection& db) { return store_->labels.Find(db, table_id, labels); };
    HEADRACE_ASSIGN_OR_RETURN(const auto states, store_->catalog.Get(find));
    for (const auto& [i, state] : states) {
      loads[i].receipt.visible = state.receipt.visible;
      loads[i].receipt.snapshot = state.receipt.snapshot;
    }
    return absl::OkStatus();
  }

  const std::shared_ptr<OpenLake> store_;
  const std::shared_ptr<PlanCache> plans_;
  const Watchdog::Moment began_;
  const OnSmallCommit on_small_commit_;
  std::atomic<bool> ended_ = false;
  std::deque<TableInsert> tables_;
  std::map<size_t, LoadedRows> finished_;  // With several tables: the rows of those that are ready to commit.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<OpenLake> store,
                                                    std::shared_ptr<PlanCache> plans,
                                                    const InsertContext& context,
                                                    OnSmallCommit on_small_commit) {
  auto insert = std::make_unique<LakeInsert>(std::move(store), std::move(plans), std::move(on_small_commit));
  HEADRACE_RETURN_IF_ERROR(insert->Plan(context));
  return insert;
}

}  // namespace headrace::lake
