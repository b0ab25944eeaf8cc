// One stream on the server: its intake, its transaction in the sink, and the scan tasks between them.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "server/core/context.h"
#include "server/core/intake.h"
#include "server/core/spill_file.h"
#include "sink/transaction.h"

namespace headrace::server {

// Called with the server's lock held. A load goes through the values of Phase in order, except that a failure
// takes it straight to kEnding. Every event ends in Step, which starts whatever jobs have become possible.
// Jobs run on the scan threads, and release the lock around every call into the sink, destructors included.
class Load : public std::enable_shared_from_this<Load> {
 public:
  // How it tells its sender, who may be a client or in this process. These run with the lock held.
  struct Events {
    std::function<void()> opened;  // The sink has begun it.
    std::function<void()> got_credit;
    std::function<void(const sink::Ending&)> ended;
    // Whether the sender is out of reach, so that a retry may take the label over. May be empty.
    std::function<bool()> is_abandoned;
    std::function<void(absl::Time now)> tick;  // About once a second. May be empty.
  };

  // Keeps the list of loads.
  class Owner {
   public:
    virtual ~Owner() = default;
    // Its outcome is known. The owner passes it on to `ended`.
    virtual void OnConcluded(Load& load, sink::Ending ending, decltype(Events::ended) ended) = 0;
    // The sink is done with it.
    virtual void OnGone(Load& load) = 0;
  };

  Load(Context& context, Owner& owner, LoadSpec spec, Watchdog::Moment received, Events events);

  // The load has been given one of the sink's inserts.
  void Begin();

  // From the sender, as in Intake. The caller passes an error of the first two on to Fail.
  absl::StatusOr<bool> Admit(const Message& message);
  absl::StatusOr<bool> TryAdmit(Message& message, uint64_t head, Stall stall);
  void Accept(const Message& message, std::vector<Chunk> chunks);
  void OnLoanRequest(uint64_t serial, const LoanRequest& request);
  void OnRefund(uint64_t total);
  void TakeCreditBack();
  void OnFinalize(const Totals& totals);

  // Tells the sender at once, and rolls back as soon as the sink's calls return. Once the sink has been asked
  // to commit, only the sink can say how the load ends, and this does nothing.
  void Fail(const absl::Status& cause);
  // The server is stopping: also gives up on a commit that is blocked.
  void Halt(const absl::Status& cause);

  // Does whatever has become possible. Safe to call at any time.
  void Step();
  void Tick(absl::Time now);

  const LoadSpec& spec() const { return transaction_.spec(); }
  Credit credit() const { return phase_ == Phase::kRunning ? intake_->credit() : Credit(); }
  bool opened() const { return intake_.has_value(); }
  bool committing() const { return phase_ == Phase::kCommitting; }
  bool concluded() const { return phase_ > Phase::kCommitting; }
  bool is_abandoned() const { return events_.is_abandoned && events_.is_abandoned(); }
  // When the oldest of its calls into the sink that are under way began. The infinite future if there is
  // none.
  absl::Time in_sink_since() const;
  bool holds_insert() const { return holds_insert_; }
  LoadActivity Describe() const;

 private:
  enum class Phase { kQueued, kBeginning, kRunning, kClosing, kCommitting, kEnding, kGone };

  // A series of calls into the sink, any of which may answer Blocked(). It is then parked until its waker
  // fires.
  struct Caller {
    enum class State { kIdle, kBusy, kParked };
    State state = State::kIdle;
    bool woken = false;  // While busy.
    absl::Time in_sink_since = absl::InfiniteFuture();
    Waker waker;
  };

  // A scan task, which feeds one writer of the transaction.
  struct Task : Caller {
    size_t writer = 0;
    std::optional<Batch> batch;  // Claimed, and not yet written.
  };

  struct HeldCharge;

  void RunJob(std::function<void()> job);
  void RunAs(Caller& caller, std::function<void()> job);
  // Calls the sink without the lock, and again if it is blocked but already woken. If the result is
  // Blocked(), `caller` is parked.
  absl::Status CallSink(Caller& caller, const std::function<absl::Status()>& call);

  std::string WaitingFor() const;

  void RunBegin();
  void RunCommit();
  void RunEnd();
  void Conclude(sink::Ending ending);

  // In load_scan.cc.
  void StepRunning();
  bool StartTasks();
  bool ClaimFor(Task& task);
  void RunTask(Task& task);
  void RunClose(Task& task);
  void RunSpill(Intake::SpillJob& job);

  Context& context_;
  Owner& owner_;
  Events events_;  // Empty once the outcome is known.
  const Watchdog::Moment received_;
  const absl::Time began_;
  absl::Time commit_began_;
  std::stop_source stop_;

  Phase phase_ = Phase::kQueued;
  absl::Status failure_;
  bool halted_ = false;
  bool holds_insert_ = false;
  std::optional<Intake> intake_;
  bool waits_for_memory_ = false;
  bool linger_armed_ = false;
  int jobs_ = 0;    // Posted or running.
  Caller control_;  // For Begin and Commit.
  std::deque<Task> tasks_;

  // Used without the lock, by the jobs whose turn it is.
  sink::Transaction transaction_;
  std::unique_ptr<SpillFile> spill_;
};

}  // namespace headrace::server
