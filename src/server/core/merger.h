// Drives the merging of small loads: their memory, their commit groups, and the jobs that commit them.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/pacer.h"
#include "server/core/context.h"
#include "server/core/visibility.h"
#include "sink/commit_groups.h"
#include "sink/committer.h"

namespace headrace::server {

// Called with the server's lock held. A load's `done` runs without it.
//
// Each table with small loads has a queue of commit groups, and one job that commits them in turn. The job
// takes one of the sink's inserts, and gives it up between groups if others are waiting. While the sink
// answers Blocked(), the queue is *parked* and has no job. After a slow commit it also parks for a moment,
// until the clients that it has answered have sent again.
//
// A transaction of several tables joins the queue of its first. So a load may have to follow loads of other
// queues, to keep the order of its client's loads and of async ones. It is then *held* until those have their
// results, and so are the client's later loads.
class Merger {
 public:
  Merger(Context& context, Visibility& visibility) : context_(context), visibility_(visibility) {}

  size_t max_load_bytes() const;

  // Takes memory for a load, and returns its charge. ResourceExhausted means that the memory is full now.
  absl::StatusOr<size_t> Reserve(const LoadSpec& spec, size_t chunk_bytes);
  void Release(size_t charge) { context_.ledger.ReturnForSmallLoad(charge); }

  // Takes the load and its charge. Returns the answer to an async load, whose `done` is not called.
  std::optional<Receipt> Submit(sink::SmallLoad&& load);

  bool IsRunning(const std::string& table, const std::string& label) const;
  // Runs `then` once the spec's tables have no load left that is answered now but not committed.
  void AfterAnswered(const LoadSpec& spec, const std::function<void()>& then);

  // Whether every load that has come has its result.
  bool drained() const { return context_.ledger.small_loads_used() == 0; }
  // How long the oldest load without a result has waited.
  absl::Duration LongestWait(absl::Time now) const;
  // Adds an entry for each table that has loads without a result.
  void Describe(std::vector<LoadActivity>& loads) const;
  // Fails whatever the sink has not been asked to commit.
  void Halt();

 private:
  struct KeptCharge;

  // Exists while it has groups, or is gathering.
  struct Queue {
    std::string table;
    sink::CommitGroups groups;
    std::multimap<uint64_t, std::function<void()>> waiters;  // Each for the group with that number.
    size_t charged = 0;
    int64_t unanswered = 0;            // Loads.
    std::shared_ptr<KeptCharge> kept;  // The reservation of the oldest group's batches.
    bool parked = false;
    bool woken = false;
    bool gathering = false;  // It is parked for the pacer.
    Pacer pacer{/*shortest=*/absl::Milliseconds(1), /*longest=*/absl::Milliseconds(5)};
    absl::Time started;  // When the oldest group's commit began.
    Waker waker;
    std::optional<sink::Committer> committer;  // Used without the lock, by the queue's one job.
  };

  // Groups that have not gone yet, each by its queue and its number.
  using Groups = std::vector<std::pair<Queue*, uint64_t>>;

  // Adds the table's last group that has a load of `client`, or with `async` one that has been answered.
  void NoteLastGroup(const std::string& table, uint64_t client, bool async, Groups& groups) const;
  Groups GroupsToFollow(const sink::SmallLoad& load) const;
  static void After(const Groups& groups, const std::function<void()>& then);
  void Hold(sink::SmallLoad&& load);
  // Lets the client's held loads into their queues, up to the first that must wait again.
  void ReleaseHeld(uint64_t client);
  void AddToQueue(sink::SmallLoad&& load);

  void Enqueue(const std::shared_ptr<Queue>& queue);
  void Wake(const std::shared_ptr<Queue>& queue);
  void StartJob(const std::shared_ptr<Queue>& queue);
  void Run(const std::shared_ptr<Queue>& queue);
  void NoteActivity(const Queue& queue, std::span<const sink::SmallLoad> loads, absl::Time now);
  void Answer(Queue& queue, std::span<sink::SmallLoad> loads);
  // Returns whether to go on with the next group in the same job.
  bool FinishGroup(const std::shared_ptr<Queue>& queue);
  // The same, between groups.
  bool GoOn(const std::shared_ptr<Queue>& queue);
  // How much longer the queue should wait for further loads.
  absl::Duration TimeToGather(const Queue& queue, absl::Time now) const;

  Context& context_;
  Visibility& visibility_;
  std::map<std::string, std::shared_ptr<Queue>> queues_;  // By table.
  std::map<uint64_t, std::deque<sink::SmallLoad>> held_;  // By client, oldest first.
  std::map<uint64_t, std::string>
      transaction_queues_;  // For each client, the queue that has its transactions.
  std::stop_source stop_;
  bool halted_ = false;
};

}  // namespace headrace::server
