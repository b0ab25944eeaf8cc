// An engine that drains a real PullSink under the least helpful scheduler.
#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "headrace/pull.h"
#include "simulation/dice.h"

namespace headrace::test {

// Each task pops a batch, writes it, and pops again. As in DuckDB when it is short of memory, a task is
// parked with its batch until no other task's last batch is lower. So the others all wait for one that has
// written its batch and waits for the next. A waiting task runs only after its waker has, and may be replaced
// meanwhile, which leaves a waker that does nothing. For one thread.
class ParkingEngine {
 public:
  explicit ParkingEngine(Dice& dice);

  // As the server's Write and Commit. The first returns whether the batch was taken, and the second whether
  // the engine has finished.
  bool Offer(Batch& batch);
  bool Commit();

  // Runs one task for a moment.
  absl::Status Step();

  uint64_t batches_written() const { return written_; }
  uint64_t times_parked() const { return parked_; }

 private:
  struct Task {
    int64_t last_ordinal = -1;
    std::optional<Batch> batch;
    std::shared_ptr<bool> may_run = std::make_shared<bool>(true);
    bool is_done = false;
  };

  absl::Status Pop(Task& task);

  Dice& dice_;
  PullSink sink_;
  std::unique_ptr<Insert> insert_;
  std::unique_ptr<Writer> writer_;
  std::shared_ptr<Incoming> load_;
  std::deque<Task> tasks_;
  uint64_t written_ = 0;
  uint64_t parked_ = 0;
};

}  // namespace headrace::test
