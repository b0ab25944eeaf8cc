// From batches that arrive in any order, on many threads, to files in source order.
//
// Batches are put in order and cut into row groups. Any writer encodes any row group. The one whose turn it
// is writes straight to the file; the others encode into memory, and whoever finishes a turn appends those
// that follow. All that waits is counted against the budget.
//
// A full budget cannot stop a load. Once its earlier row groups are written, the lowest missing batch is
// taken even without room: it keeps the server's reservation, and ends a row group whose turn it is, which
// needs no memory for its output. So a load waits only for its own progress, and a small budget costs smaller
// row groups.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "headrace/sink.h"
#include "lake/files/file_series.h"
#include "lake/ingest/row_checks.h"
#include "lake/ingest/write_plan.h"
#include "lake/parquet/footer.h"

namespace headrace::lake {

struct RowGroup {
  uint64_t number = 0;  // 0, 1, 2... in source order.
  std::vector<Piece> pieces;
  int64_t rows = 0;
  int64_t weight = 0;
};

// Thread-safe. It has no threads of its own. After one error, every call returns that error.
//
// A batch waits in `early_` until all lower ones have come. Its rows then join `open_`, the row group that is
// filling. A finished row group waits in `cut_` for a thread to encode it, and if that is ahead of its turn,
// in `encoded_` afterwards. `mutex_` guards these queues. Decoding, encoding and writing happen outside it.
class OrderedWriter {
 public:
  OrderedWriter(const WritePlan& plan, RowChecks checks, Staging& staging, const InsertContext& context,
                uint64_t first_ordinal);

  // As Writer::Write.
  absl::Status Write(Batch& batch, const Waker& waker);

  // After the last Write: encodes what is left.
  absl::Status Close();

  // After the last Close. Fails unless the files hold exactly `rows`.
  absl::StatusOr<std::vector<DataFile>> Finish(uint64_t rows);

  const RowChecks& checks() const { return checks_; }

 private:
  struct Arrival {
    std::vector<Piece> pieces;
    bool borrowed = false;  // Counted by the server's reservation, and so must not wait for later batches.
  };
  struct Encoded {
    std::vector<std::string> blocks;
    RowGroupSummary summary;
    Reservation reservation;
  };

  absl::Status Admit(Batch& batch, const Waker& waker);
  void Order(uint64_t ordinal, Arrival arrival);
  void AddToOpenGroup(Piece piece) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CutOpenGroup() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status EncodeWhatIsCut();
  absl::Status EncodeInTurn(RowGroup group);
  absl::Status EncodeAhead(RowGroup group, Reservation reservation);
  absl::Status AppendInTurn(Encoded encoded);
  absl::Status EndTurn();
  // Remembers an error, and wakes the blocked writers so that they see it.
  absl::Status Guard(const std::function<absl::Status()>& work);
  void WakeWriters();

  const WritePlan& plan_;
  const RowChecks checks_;
  const std::shared_ptr<Budget> budget_;
  const std::stop_token stop_;
  const int64_t max_group_weight_;
  FileSeries files_;  // Needs no lock: only the thread with the row group `turn_` uses it.

  Mutex mutex_;  // Never held while a reservation is dropped or a waker runs.
  absl::Status error_ ABSL_GUARDED_BY(mutex_);
  std::vector<Waker> blocked_ ABSL_GUARDED_BY(mutex_);
  uint64_t next_ordinal_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint64_t, Arrival> early_ ABSL_GUARDED_BY(mutex_);
  RowGroup open_ ABSL_GUARDED_BY(mutex_);
  std::deque<RowGroup> cut_ ABSL_GUARDED_BY(mutex_);
  std::map<uint64_t, Encoded> encoded_ ABSL_GUARDED_BY(mutex_);
  uint64_t turn_ ABSL_GUARDED_BY(mutex_) = 0;  // The row group that the file needs next.
};

}  // namespace headrace::lake
