#include "lake/ingest/lake_insert.h"

#include <algorithm>
#include <atomic>

#include "base/demands.h"
#include "base/mutex.h"
#include "base/status.h"
#include "columnar/small_chunks.h"
#include "lake/ingest/arrange.h"
#include "lake/ingest/changes.h"
#include "lake/ingest/commit.h"
#include "lake/ingest/ordered_writer.h"
#include "lake/ingest/reload.h"
#include "lake/ingest/replace_where.h"
#include "lake/keys/versions.h"

namespace headrace::lake {
namespace {

constexpr uint64_t kMaxMergedInlinedRows = 16384;
// A load needs a new plan only after another writer has changed the table, so some writer always gets on.
constexpr int kMaxPlansOfALoad = 100;
constexpr size_t kMaxHeldBytes = size_t{16} << 20;

absl::Status LoadHasEnded() { return absl::FailedPreconditionError("the load has ended"); }

// An insert is in one of three states:
// - Holding: it keeps the first batches in `held_`, in case they are few enough to inline or, for a table
//   with a primary key, to pack.
// - Writing files: a batch could not be held, so `writer_` is set, and all rows go to staged files.
// - Ended: Commit, Prepare or Abort has set `ended_`.
//
// Several threads call Write at once. They hold `mutex_` to hold a batch or to start the files, but not to
// call `writer_`, which is thread-safe. Commit, Prepare and Abort take no lock, and rely on the writes having
// ended.
class LakeInsert final : public Insert {
 public:
  LakeInsert(std::shared_ptr<OpenLake> store, std::shared_ptr<PlanCache> plans, InsertContext context,
             OnSmallCommit on_small_commit)
      : store_(std::move(store)),
        plans_(std::move(plans)),

        began_(store_->watchdog.Mark()),
        context_(std::move(context)),
        on_small_commit_(std::move(on_small_commit)) {}

  absl::Status Plan() {
    if (!context_.spec.replace_where.empty()) return PlanReplacing();
    if (is_merged()) plan_ = plans_->Find(context_.spec);
    plan_is_cached_ = plan_ != nullptr;
    return plan_ ? absl::OkStatus() : Replan();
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
    if (plan_->replaced || !context_.spec.parts.empty())
      return RefusedError("a load that replaces some rows, or has parts, cannot be prepared");
    HEADRACE_RETURN_IF_ERROR(Admit(waker));  // Wait for the publisher now, since CommitPrepared cannot wait.
    return End({&load, 1}, expires);
  }

  void Abort(const absl::Status&) override {
    ended_ = true;
    Release();
  }

 private:
  class LakeWriter final : public Writer {
   public:
    explicit LakeWriter(LakeInsert& insert) : insert_(insert) {}
    absl::Status Write(Batch& batch, const Waker& waker) override { return insert_.Write(batch, waker); }
    absl::Status Close() override { return insert_.writer_ ? insert_.writer_->Close() : absl::OkStatus(); }

   private:
    LakeInsert& insert_;
  };

  bool is_merged() const { return context_.spec.label.empty() && !HasDemands(context_.spec); }

  absl::Status PlanReplacing() {
    HEADRACE_RETURN_IF_ERROR(Replan());
    // What has committed by now is replaced like any other row, though it may not be visible yet.
    if (plan_->key && plan_->table_id) {
      HEADRACE_RETURN_IF_ERROR(store_->publisher.Drain(*plan_->table_id));
      HEADRACE_RETURN_IF_ERROR(Replan());
    }
    replaces_up_to_ = plan_->snapshot;
    return absl::OkStatus();
  }

  // Blocks while too many of the table's versions wait for their publish. A replace is let through, since it
  // supersedes them.
  absl::Status Admit(const Waker& waker) const {
    if (!plan_->key || !plan_->table_id || ended_ || context_.spec.replace) return absl::OkStatus();
    return store_->publisher.Admit(*plan_->table_id, waker);
  }

  absl::Status Replan() {
    plan_is_cached_ = false;
    HEADRACE_ASSIGN_OR_RETURN(WritePlan plan, WritePlan::Make(store_->catalog, context_.spec));
    plan_ = std::make_shared<const WritePlan>(std::move(plan));
    if (is_merged()) plans_->Keep(context_.spec, plan_);
    return absl::OkStatus();
  }

  absl::Status Write(Batch& batch, const Waker& waker) {
    {
      const MutexLock lock(mutex_);
      HEADRACE_RETURN_IF_ERROR(error_);
      if (!writer_) {
        if (Hold(batch)) return absl::OkStatus();
        error_ = CatchExceptions("the lake", [&] { return StartFiles(); });
        held_ = {};
        reservations_.clear();
        HEADRACE_RETURN_IF_ERROR(error_);
      }
    }
    return writer_->Write(batch, waker);
  }

  bool Hold(Batch& batch) {
    const uint64_t limit = is_merged() && plan_->inline_rows > 0
                               ? std::max(plan_->inline_rows, kMaxMergedInlinedRows)
                               : plan_->inline_rows;
    size_t bytes = 0;
    for (const Chunk& chunk : batch.chunks) bytes += chunk.size() + sizeof chunk;
    if (batch.ordinal != held_batches_ || (held_.rows + batch.rows > limit && !plan_->key) ||
        held_.bytes + bytes > kMaxHeldBytes) {
      return false;
    }
    if (context_.budget) {
      absl::StatusOr<Reservation> reservation = context_.budget->TryReserve(bytes, nullptr);
      // Streams may have filled the budget. Small loads come as one batch and commit at once, so they can
      // stay in the server's memory.
      if (!reservation.ok() && is_merged() && held_batches_ == 0 && batch.reservation)
        reservation = batch.reservation;
      if (!reservation.ok()) return false;
      reservations_.push_back(*std::move(reservation));
    }
    ++held_batches_;
    held_.rows += batch.rows;
    held_.bytes += bytes;
    std::ranges::move(batch.chunks, std::back_inserter(held_.chunks));
    batch.chunks.clear();
    batch.Detach();
    return true;
  }

  absl::Status OpenFiles(uint64_t first_ordinal) {
    HEADRACE_ASSIGN_OR_RETURN(RowChecks checks, RowChecks::Make(*plan_));
    staging_ = std::make_unique<Staging>(*store_);
    writer_.emplace(*plan_, std::move(checks), *staging_, context_, first_ordinal);
    return absl::OkStatus();
  }

  // Creates the writer, and gives it the held rows as one batch. That write is never Blocked, because it is
  // the batch that the writer needs next and no other thread is using the writer yet.
  absl::Status StartFiles() {
    if (plan_is_cached_) HEADRACE_RETURN_IF_ERROR(Replan());
    HEADRACE_RETURN_IF_ERROR(OpenFiles(held_batches_ > 0 ? held_batches_ - 1 : 0));
    if (held_batches_ == 0) return absl::OkStatus();
    Batch batch = held_;
    batch.ordinal = held_batches_ - 1;
    return writer_->Write(batch, nullptr);
  }

  absl::Status End(std::span<PendingLoad> loads, std::optional<absl::Time> expires) {
    if (ended_.exchange(true)) return LoadHasEnded();
    HEADRACE_RETURN_IF_ERROR(error_);
    const auto attempt = [&] {
      return CatchExceptions("the lake", [&] { return TryToEnd(loads, expires); });
    };
    const bool holds_rows = !writer_;
    // Small loads are not bound to the table as it was at Begin, so they follow any change to it.
    const bool follows_any_change = is_merged() && holds_rows;
    absl::Status status = attempt();
    for (int plans = 1; plans < kMaxPlansOfALoad; ++plans) {
      const bool is_refused = absl::IsInvalidArgument(status) || absl::IsFailedPrecondition(status);
      if (!IsConflict(status) && !(follows_any_change && is_refused)) break;
      const absl::StatusOr<bool> followed =
          CatchExceptions("the lake", [&] { return FollowTable(holds_rows, follows_any_change); });
      if (!followed.ok()) status = followed.status();
      if (!followed.value_or(false)) break;
      status = attempt();
    }
    // A retry of a load that has committed must say so, even if its rows no longer fit the table.
    if (loads.size() == 1 && absl::IsInvalidArgument(status) &&
        AnswerIfCommitted(*store_, plan_->name, loads[0])) {
      status = absl::OkStatus();
    }
    const size_t held_bytes = held_.bytes;
    Release();
    if (status.ok() && held_bytes > 0) on_small_commit_(*plan_, held_bytes);
    return status;
  }

  // Makes a plan for the table as it is now, and readies the rows for another try. False if it is the same.
  absl::StatusOr<bool> FollowTable(bool holds_rows, bool follows_any_change) {
    writer_.reset();
    const std::unique_ptr<Staging> old_staging = std::move(staging_);
    const std::shared_ptr<const WritePlan> old_plan = plan_;
    if (holds_rows) {
      HEADRACE_RETURN_IF_ERROR(Replan());
    } else {
      HEADRACE_ASSIGN_OR_RETURN(const LoadSpec spec, SpecForReload(*old_plan, context_.spec));
      HEADRACE_ASSIGN_OR_RETURN(WritePlan plan, WritePlan::Make(store_->catalog, spec));
      plan_ = std::make_shared<const WritePlan>(std::move(plan));
    }
    if (plan_->IsForSameTable(*old_plan)) return false;
    if (!follows_any_change)
      HEADRACE_RETURN_IF_ERROR(
          old_plan->CheckCanFollow(plan_->table_id, plan_->found_columns, plan_->key.has_value()));
    if (holds_rows) return true;

    HEADRACE_RETURN_IF_ERROR(OpenFiles(/*first_ordinal=*/0));
    HEADRACE_RETURN_IF_ERROR(Reload(*old_plan, *old_staging, files_, *writer_));
    return true;
  }

  absl::Status TryToEnd(std::span<PendingLoad> loads, std::optional<absl::Time> expires) {
    // Apply checks this too. Checking early only saves the work.
    HEADRACE_RETURN_IF_ERROR(began_.CheckNotFrozenSince());
    uint64_t rows = 0;
    for (const PendingLoad& load : loads) {
      if (load.first_row != rows) return absl::InternalError("the loads of a commit must follow each other");
      rows += load.receipt.rows;
    }
    LoadedRows loaded = {.began = began_, .replace = context_.spec.replace, .parts = context_.spec.parts};
    if (plan_->replaced) return EndWithFiles(loaded, rows, loads, expires);
    if (plan_->key && !writer_ && !expires && rows == held_.rows) {
      HEADRACE_ASSIGN_OR_RETURN(auto changes, ConvertChanges(*plan_, held_));
      if (changes) {
        loaded.batches = *std::move(changes);
        return EndKeyed(loaded, loads);
      }
    }
    if (!writer_ && rows == 0 && held_.rows == 0) return EndLoads(*store_, *plan_, loaded, loads, expires);
    if (!plan_->key && !writer_ && !expires && rows == held_.rows &&
        rows <= plan_->inline_rows * loads.size()) {
      HEADRACE_ASSIGN_OR_RETURN(loaded.batches, DecodeTogether(plan_->decoder, held_.chunks));
      if (!plan_->IsTooLargeToInline(loaded.batches, loads.size())) {
        HEADRACE_ASSIGN_OR_RETURN(loaded.inlined, InlineRows::Build(plan_->columns, plan_->schema,
                                                                    &plan_->conversion, loaded.batches));
      }
      if (loaded.inlined && std::cmp_equal(loaded.inlined->cells().rows, rows) &&
          !loaded.inlined->MisleadDuckDb(plan_->partitioning, plan_->columns, store_->catalog.dialect())) {
        return EndLoads(*store_, *plan_, loaded, loads, expires);
      }
      loaded.inlined.reset();
      loaded.batches.clear();
    }
    return EndWithFiles(loaded, rows, loads, expires);
  }

  absl::Status EndWithFiles(LoadedRows& loaded, uint64_t rows, std::span<PendingLoad> loads,
                            std::optional<absl::Time> expires) {
    if (!writer_) HEADRACE_RETURN_IF_ERROR(StartFiles());
    HEADRACE_ASSIGN_OR_RETURN(files_, writer_->Finish(rows));
    const std::optional<Partition> partition = writer_->checks().OnlyPartition();
    writer_.reset();
    loaded.files = files_;
    loaded.staging = staging_.get();
    if (plan_->key && !expires) return EndKeyed(loaded, loads);
    // The rows of a prepared load go to their partitions when it commits, since their ids follow that order.
    if (plan_->key || rows == 0 || (expires && !plan_->partitioning.empty()))
      return EndInOrder(loaded, loads, expires);

    if (plan_->sort.empty() && partition) {
      for (DataFile& file : loaded.files) {
        file.partition = *partition;
        if (partition->by && plan_->options.hive_file_pattern)
          file.name = staging_->PutInto(partition->Folder(), file.name);
      }
      return EndInOrder(loaded, loads, expires);
    }
    Arrangement arrangement = {plan_->table_id, plan_->columns, plan_->sort,       plan_->partitioning,
                               plan_->options,  partition,      plan_->next_row_id};
    for (const DataFile& file : files_)
      arrangement.files.push_back(StagedFile(*store_, staging_->id(), file));
    return ArrangeAndCommit(arrangement, context_, *staging_, [&](const AddedRun& run) {
      loaded.files.clear();
      for (const AddedFile& added : run.files) loaded.files.push_back(added.file);
      loaded.own_row_ids = run.own_row_ids;
      return EndInOrder(loaded, loads, expires);
    });
  }

  // Once the rows are in the form in which they commit.
  absl::Status EndInOrder(LoadedRows& loaded, std::span<PendingLoad> loads,
                          std::optional<absl::Time> expires) {
    if (!plan_->replaced || !plan_->table_id) return EndLoads(*store_, *plan_, loaded, loads, expires);
    return EndReplacingLoad(*store_, *plan_, context_, replaces_up_to_, loaded, loads);
  }

  absl::Status EndKeyed(LoadedRows& loaded, std::span<PendingLoad> loads) {
    Version& version = loaded.version = {.replace = loaded.replace, .loads = std::ssize(loads)};
    for (const PendingLoad& load : loads) version.rows += static_cast<int64_t>(load.receipt.rows);
    HEADRACE_RETURN_IF_ERROR(PackChanges(loaded.batches, version));
    for (const DataFile& file : loaded.files) version.files.push_back({staging_->id(), file.name, file.rows});
    if (plan_->table_id && IsBetterStaged(*store_, version)) {
      staging_ = std::make_unique<Staging>(*store_);
      loaded.staging = staging_.get();
      HEADRACE_ASSIGN_OR_RETURN(loaded.packed_file, StagePacked(version, *staging_));
    }
    HEADRACE_RETURN_IF_ERROR(EndInOrder(loaded, loads, std::nullopt));
    // The loads have committed. If their publish fails, it goes on in the background.
    if (!plan_->options.async_publish && plan_->table_id) PublishNow(loads).IgnoreError();
    return absl::OkStatus();
  }

  absl::Status PublishNow(std::span<PendingLoad> loads) {
    HEADRACE_RETURN_IF_ERROR(store_->publisher.Drain(*plan_->table_id));
    std::vector<std::string_view> labels;
    for (const PendingLoad& load : loads) labels.push_back(load.receipt.label);
    const auto find = [&](Connection& db) { return store_->labels.Find(db, *plan_->table_id, labels); };
    HEADRACE_ASSIGN_OR_RETURN(const auto states, store_->catalog.Get(find));
    for (const auto& [i, state] : states) {
      loads[i].receipt.visible = state.receipt.visible;
      loads[i].receipt.snapshot = state.receipt.snapshot;
    }
    return absl::OkStatus();
  }

  void Release() {
    writer_.reset();
    staging_.reset();
    held_ = {};
    reservations_.clear();
  }

  const std::shared_ptr<OpenLake> store_;
  const std::shared_ptr<PlanCache> plans_;
  const Watchdog::Moment began_;
  const InsertContext context_;
  const OnSmallCommit on_small_commit_;
  std::atomic<bool> ended_ = false;

  Mutex mutex_;  // Guards the members below during writes, until `writer_` is set.
  std::shared_ptr<const WritePlan> plan_;
  bool plan_is_cached_ = false;  // A cached plan may be out of date, which the commit will notice.
  int64_t replaces_up_to_ = 0;   // The snapshot at which a load that replaces some rows began.
  absl::Status error_;
  Batch held_;
  uint64_t held_batches_ = 0;
  std::vector<Reservation> reservations_;
  std::unique_ptr<Staging> staging_;
  std::vector<DataFile> files_;  // In `staging_` and in source order, once the writer has finished.
  std::optional<OrderedWriter> writer_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<OpenLake> store,
                                                    std::shared_ptr<PlanCache> plans,

                                                    const InsertContext& context,
                                                    OnSmallCommit on_small_commit) {
  auto insert =
      std::make_unique<LakeInsert>(std::move(store), std::move(plans), context, std::move(on_small_commit));
  HEADRACE_RETURN_IF_ERROR(insert->Plan());
  return insert;
}

}  // namespace headrace::lake
