#include "lake/ingest/table_insert.h"

#include <algorithm>

#include "base/status.h"
#include "columnar/small_chunks.h"
#include "lake/ingest/arrange.h"
#include "lake/ingest/changes.h"
#include "lake/ingest/reload.h"
#include "lake/ingest/sorted_load.h"
#include "lake/keys/versions.h"

namespace headrace::lake {
namespace {

constexpr uint64_t kMaxMergedInlinedRows = 16384;
constexpr size_t kMaxHeldBytes = size_t{16} << 20;

}  // namespace

absl::Status TableInsert::Plan() {
  if (is_merged()) plan_ = plans_.Find(context_.spec);
  plan_is_cached_ = plan_ != nullptr;
  if (!plan_) HEADRACE_RETURN_IF_ERROR(Replan());
  // What has committed by now is replaced like any other row, though it may not be visible yet.
  if (plan_->replaced && plan_->key && plan_->table_id) {
    HEADRACE_RETURN_IF_ERROR(store_.publisher.Drain(*plan_->table_id));
    HEADRACE_RETURN_IF_ERROR(Replan());
  }
  replaces_up_to_ = plan_->snapshot;
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<const WritePlan>> TableInsert::MakePlan() const {
  // Rows that are only in files are read back, and so come with the columns of the plan that wrote them.
  HEADRACE_ASSIGN_OR_RETURN(const LoadSpec spec,
                            holds_rows_ ? context_.spec : SpecForReload(*plan_, context_.spec));
  HEADRACE_ASSIGN_OR_RETURN(WritePlan made, WritePlan::Make(store_.catalog, spec));
  auto plan = std::make_shared<const WritePlan>(std::move(made));
  if (follows_any_change()) plans_.Keep(context_.spec, plan);
  return plan;
}

absl::Status TableInsert::Replan() {
  plan_is_cached_ = false;
  HEADRACE_ASSIGN_OR_RETURN(plan_, MakePlan());
  return absl::OkStatus();
}

absl::Status TableInsert::Write(Batch& batch, const Waker& waker) {
  const uint64_t rows = batch.rows;
  {
    const MutexLock lock(mutex_);
    HEADRACE_RETURN_IF_ERROR(error_);
    if (!writer_) {
      if (Hold(batch)) {
        rows_ += rows;
        return absl::OkStatus();
      }
      error_ = CatchExceptions("the lake", [&] { return StartFiles(); });
      holds_rows_ = false;
      held_ = {};
      reservations_.clear();
      HEADRACE_RETURN_IF_ERROR(error_);
    }
  }
  HEADRACE_RETURN_IF_ERROR(writer_->Write(batch, waker));
  rows_ += rows;
  return absl::OkStatus();
}

bool TableInsert::Hold(Batch& batch) {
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

absl::Status TableInsert::OpenFiles(uint64_t first_ordinal) {
  HEADRACE_ASSIGN_OR_RETURN(RowChecks checks, RowChecks::Make(*plan_));
  staging_ = std::make_unique<Staging>(store_);
  writer_.emplace(*plan_, std::move(checks), *staging_, context_, first_ordinal);
  return absl::OkStatus();
}

// Creates the writer, and gives it the held rows as one batch. That write is never Blocked, because it is
// the batch that the writer needs next and no other thread is using the writer yet.
absl::Status TableInsert::StartFiles() {
  if (plan_is_cached_) HEADRACE_RETURN_IF_ERROR(Replan());
  HEADRACE_RETURN_IF_ERROR(OpenFiles(held_batches_ > 0 ? held_batches_ - 1 : 0));
  if (held_batches_ == 0) return absl::OkStatus();
  Batch batch = held_;
  batch.ordinal = held_batches_ - 1;
  return writer_->Write(batch, nullptr);
}

absl::Status TableInsert::Finish(const Ending& ending, const Commit& commit) {
  HEADRACE_RETURN_IF_ERROR(error_);
  LoadedRows loaded = {.began = began_, .replace = context_.spec.replace, .parts = context_.spec.parts};
  if (plan_->replaced || writer_ || (ending.prepares && rows_ > 0))
    return FinishFiles(loaded, ending, commit);
  if (ending.prepares) return commit(loaded);

  HEADRACE_ASSIGN_OR_RETURN(const bool needs_no_file,
                            plan_->key ? TryToPack(loaded) : TryToInline(loaded, ending.loads));
  if (!needs_no_file) return FinishFiles(loaded, ending, commit);
  if (plan_->key) HEADRACE_RETURN_IF_ERROR(MakeVersion(loaded, ending));
  return commit(loaded);
}

absl::StatusOr<bool> TableInsert::TryToPack(LoadedRows& loaded) const {
  HEADRACE_ASSIGN_OR_RETURN(const RowChecks checks, RowChecks::Make(*plan_));
  HEADRACE_ASSIGN_OR_RETURN(auto changes, ConvertChanges(*plan_, checks, held_));
  if (!changes) return false;
  loaded.batches = *std::move(changes);
  loaded.needs_stored_rows = checks.needs_stored_rows();
  return true;
}

absl::StatusOr<bool> TableInsert::TryToInline(LoadedRows& loaded, size_t loads) const {
  if (held_.rows == 0) return true;
  if (held_.rows > plan_->inline_rows * loads) return false;
  HEADRACE_ASSIGN_OR_RETURN(std::vector<BatchPtr> batches, DecodeTogether(plan_->decoder, held_.chunks));
  if (plan_->IsTooLargeToInline(batches, loads)) return false;
  HEADRACE_ASSIGN_OR_RETURN(auto inlined,
                            InlineRows::Build(plan_->columns, plan_->schema, &plan_->conversion, batches));
  if (!inlined || std::cmp_not_equal(inlined->cells().rows, held_.rows) ||
      inlined->MisleadDuckDb(plan_->partitioning, plan_->columns, store_.catalog.dialect())) {
    return false;
  }
  loaded.batches = std::move(batches);
  loaded.inlined = std::move(inlined);
  return true;
}

absl::Status TableInsert::FinishFiles(LoadedRows& loaded, const Ending& ending, const Commit& commit) {
  if (!writer_) HEADRACE_RETURN_IF_ERROR(StartFiles());
  HEADRACE_ASSIGN_OR_RETURN(files_, writer_->Finish(rows_));
  const std::optional<Partition> partition = writer_->checks().OnlyPartition();
  loaded.needs_stored_rows = writer_->checks().needs_stored_rows();
  const bool skips_publish = writer_->checks().skips_publish() && !ending.prepares;
  writer_.reset();
  loaded.files = files_;
  loaded.staging = staging_.get();
  if (skips_publish) {
    HEADRACE_RETURN_IF_ERROR(CommitFilesAsTheyAre(store_, *plan_, context_.stop, loaded));
    return commit(loaded);
  }
  if (plan_->key && !ending.prepares) HEADRACE_RETURN_IF_ERROR(MakeVersion(loaded, ending));
  // The rows of a prepared load go to their partitions when it commits, since their ids follow that order.
  if (plan_->key || rows_ == 0 || (ending.prepares && !plan_->partitioning.empty())) return commit(loaded);

  if (plan_->sort.empty() && partition) {
    for (DataFile& file : loaded.files) {
      file.partition = *partition;
      if (partition->by && plan_->options.hive_file_pattern)
        file.name = staging_->PutInto(partition->Folder(), file.name);
    }
    return commit(loaded);
  }

  Arrangement arrangement = {plan_->table_id, plan_->columns, plan_->sort,       plan_->partitioning,
                             plan_->options,  partition,      plan_->next_row_id};
  arrangement.reserves_row_ids = ending.has_other_tables;
  for (const DataFile& file : files_) arrangement.files.push_back(StagedFile(store_, staging_->id(), file));
  return ArrangeAndCommit(arrangement, context_, *staging_, [&](const AddedRun& run) {
    loaded.files.clear();
    for (const AddedFile& added : run.files) loaded.files.push_back(added.file);
    loaded.own_row_ids = run.own_row_ids;
    return commit(loaded);
  });
}

absl::Status TableInsert::MakeVersion(LoadedRows& loaded, const Ending& ending) {
  Version& version = loaded.version = {.replace = loaded.replace,
                                       .loads = static_cast<int64_t>(ending.loads),
                                       .rows = static_cast<int64_t>(rows_),
                                       .is_partial = plan_->is_partial()};
  HEADRACE_RETURN_IF_ERROR(PackChanges(loaded.batches, version));
  for (const DataFile& file : loaded.files) version.files.push_back({staging_->id(), file.name, file.rows});

  const bool is_stored = !ending.has_other_tables && !loaded.needs_stored_rows;
  if (!is_stored || !plan_->table_id || !IsBetterStaged(store_, version)) return absl::OkStatus();
  staging_ = std::make_unique<Staging>(store_);
  loaded.staging = staging_.get();
  HEADRACE_ASSIGN_OR_RETURN(loaded.packed_file, StagePacked(version, *staging_));
  return absl::OkStatus();
}

absl::StatusOr<bool> TableInsert::FollowTable() {
  HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<const WritePlan> plan, MakePlan());
  if (plan->IsForSameTable(*plan_)) return false;
  if (!follows_any_change())
    HEADRACE_RETURN_IF_ERROR(
        plan_->CheckCanFollow(plan->table_id, plan->found_columns, plan->key.has_value()));

  writer_.reset();
  const std::unique_ptr<Staging> old_staging = std::move(staging_);
  const std::shared_ptr<const WritePlan> old_plan = std::exchange(plan_, std::move(plan));
  plan_is_cached_ = false;
  if (holds_rows_) return true;
  HEADRACE_RETURN_IF_ERROR(OpenFiles(/*first_ordinal=*/0));
  HEADRACE_RETURN_IF_ERROR(Reload(*old_plan, *old_staging, files_, *writer_));
  return true;
}

void TableInsert::Release() {
  writer_.reset();
  staging_.reset();
  held_ = {};
  reservations_.clear();
}

}  // namespace headrace::lake
