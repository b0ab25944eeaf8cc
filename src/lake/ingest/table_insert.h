// The rows that one insert has for one table, from their arrival until they are ready to commit.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/demands.h"
#include "base/mutex.h"
#include "lake/ingest/commit.h"
#include "lake/ingest/ordered_writer.h"
#include "lake/ingest/plan_cache.h"

namespace headrace::lake {

// It is in one of two states:
// - Holding: it keeps the first batches in `held_`, in case they are few enough to inline or, for a table
// with
//   a primary key, to pack.
// - Writing files: a batch could not be held, so `writer_` is set, and all rows go to staged files.
//
// Several threads call Write at once. They hold `mutex_` to hold a batch or to start the files, but not to
// call `writer_`, which is thread-safe. The other calls take no lock, and rely on the writes having ended.
class TableInsert {
 public:
  // How the insert ends.
  struct Ending {
    size_t loads = 1;
    bool prepares = false;
    bool has_other_tables = false;
  };
  using Commit = std::function<absl::Status(LoadedRows&)>;

  // The context's spec is that of this table alone.
  TableInsert(OpenLake& store, PlanCache& plans, InsertContext context, Watchdog::Moment began)
      : store_(store), plans_(plans), context_(std::move(context)), began_(began) {}

  absl::Status Plan();
  const WritePlan& plan() const { return *plan_; }
  const InsertContext& context() const { return context_; }
  int64_t replaces_up_to() const { return replaces_up_to_; }

  // As those of Writer.
  absl::Status Write(Batch& batch, const Waker& waker);
  absl::Status Close() { return writer_ ? writer_->Close() : absl::OkStatus(); }

  uint64_t rows() const { return rows_; }
  size_t held_bytes() const { return held_.bytes; }

  // Brings the rows into the form in which they commit, and gives them to `commit`. With other tables, that
  // is called once, and may take them for later. They are valid until FollowTable returns true.
  absl::Status Finish(const Ending& ending, const Commit& commit);

  // Small loads are not bound to the table as it was at Begin, so they follow any change to it.
  bool follows_any_change() const { return is_merged() && holds_rows_; }
  // Makes a plan for the table as it is now, and readies the rows for another Finish. False if it is the
  // same.
  absl::StatusOr<bool> FollowTable();

  // Drops the rows, and the files that have not committed.
  void Release();

 private:
  bool is_merged() const { return context_.spec.label.empty() && !HasDemands(context_.spec); }
  absl::StatusOr<std::shared_ptr<const WritePlan>> MakePlan() const;
  absl::Status Replan();
  bool Hold(Batch& batch);
  absl::Status OpenFiles(uint64_t first_ordinal);
  absl::Status StartFiles();

  // Each returns false if the held rows are too many or too large for it.
  absl::StatusOr<bool> TryToPack(LoadedRows& loaded) const;
  absl::StatusOr<bool> TryToInline(LoadedRows& loaded, size_t loads) const;
  absl::Status FinishFiles(LoadedRows& loaded, const Ending& ending, const Commit& commit);
  absl::Status MakeVersion(LoadedRows& loaded, const Ending& ending);

  OpenLake& store_;
  PlanCache& plans_;
  const InsertContext context_;
  const Watchdog::Moment began_;
  std::atomic<uint64_t> rows_ = 0;

  Mutex mutex_;  // Guards the members below during writes, until `writer_` is set.
  std::shared_ptr<const WritePlan> plan_;
  bool plan_is_cached_ = false;  // A cached plan may be out of date, which the commit will notice.
  int64_t replaces_up_to_ = 0;   // The snapshot at which a load that replaces some rows began.
  absl::Status error_;
  bool holds_rows_ = true;  // `held_` has them all, even if Finish has also written them to files.
  Batch held_;
  uint64_t held_batches_ = 0;
  std::vector<Reservation> reservations_;
  std::unique_ptr<Staging> staging_;
  std::vector<DataFile> files_;  // In `staging_` and in source order, once the writer has finished.
  std::optional<OrderedWriter> writer_;
};

}  // namespace headrace::lake
