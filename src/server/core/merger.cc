#include "server/core/merger.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "ingest/limits.h"

namespace headrace::server {
namespace {

// A commit that takes less than this for each load is mostly work on the loads, so a larger group saves
// little.
constexpr absl::Duration kLeastTimePerLoadToGather = absl::Microseconds(100);

}  // namespace

// The charges of loads that are answered while the sink still holds their batch.
struct Merger::KeptCharge {
  explicit KeptCharge(Merger& owner) : merger(owner), mailbox(owner.context_.mailbox) {}
  KeptCharge(const KeptCharge&) = delete;
  KeptCharge& operator=(const KeptCharge&) = delete;

  ~KeptCharge() {
    if (charge > 0) mailbox.Post([&owner = merger, bytes = charge] { owner.Release(bytes); });
  }

  Merger& merger;
  const Context::Mailbox mailbox;
  size_t charge = 0;
};

size_t Merger::max_load_bytes() const {
  const MemoryPlan& plan = context_.ledger.plan();
  return std::min({ingest::kMaxSmallLoadBytes, plan.max_message_bytes, plan.credit_bytes / 4});
}

absl::StatusOr<size_t> Merger::Reserve(const LoadSpec& spec, size_t chunk_bytes) {
  HEADRACE_RETURN_IF_ERROR(ingest::CheckSmallLoad(chunk_bytes, max_load_bytes()));
  Ledger& ledger = context_.ledger;
  const size_t charge = ingest::ChargeOfSmallLoad(spec, chunk_bytes);
  if (charge > ledger.plan().credit_bytes / 2) {
    return RefusedError("with its schema and metadata, the load is over the limit of " +
                        ByteSize(ledger.plan().credit_bytes / 2) + " that the server's memory allows");
  }
  // A table whose sink is stuck may fill only half of the small loads' share.
  const auto queue = queues_.find(spec.table);
  const size_t held_by_table = queue == queues_.end() ? 0 : queue->second->charged;
  const bool table_has_room = held_by_table == 0 || held_by_table + charge <= ledger.small_load_share() / 2;
  if (!table_has_room || !ledger.TryTakeForSmallLoad(charge)) {
    ++context_.stats.busy_answers;
    return absl::ResourceExhaustedError("busy, retry: the server's memory for small loads is full");
  }
  return charge;
}

std::optional<Receipt> Merger::Submit(sink::SmallLoad&& load) {
  if (held_.contains(load.client) && (load.client != 0 || !load.spec.more_tables.empty())) {
    Hold(std::move(load));
    return std::nullopt;
  }
  if (const Groups groups = GroupsToFollow(load); !groups.empty()) {
    After(groups, [this, client = load.client] { ReleaseHeld(client); });
    Hold(std::move(load));
    return std::nullopt;
  }

  std::optional<Receipt> answer;
  if (load.options.mode == MergeOptions::Mode::kAsync) {
    answer = load.BareReceipt();
    answer->durable = answer->visible = false;
    load.done = nullptr;
  }
  AddToQueue(std::move(load));
  return answer;
}

void Merger::Hold(sink::SmallLoad&& load) {
  // No queue knows of it yet, so nothing could keep later loads behind it if it were answered now.
  if (load.options.mode == MergeOptions::Mode::kAsync) load.options.mode = MergeOptions::Mode::kSync;
  held_[load.client].push_back(std::move(load));
}

void Merger::NoteLastGroup(const std::string& table, uint64_t client, bool async, Groups& groups) const {
  const auto found = queues_.find(table);
  if (found == queues_.end()) return;
  Queue& queue = *found->second;
  const uint64_t last = std::max(queue.groups.LastOfClient(client), async ? queue.groups.last_async() : 0);
  if (!queue.groups.IsDone(last)) groups.emplace_back(&queue, last);
}

Merger::Groups Merger::GroupsToFollow(const sink::SmallLoad& load) const {
  Groups groups;
  for (const TableLoad& more : load.spec.more_tables)
    NoteLastGroup(more.table, load.client, /*async=*/true, groups);
  const auto home = transaction_queues_.find(load.client);
  if (home != transaction_queues_.end() && home->second != load.spec.table)
    NoteLastGroup(home->second, load.client, /*async=*/false, groups);
  return groups;
}

void Merger::After(const Groups& groups, const std::function<void()>& then) {
  if (groups.empty()) return then();
  const auto left = std::make_shared<size_t>(groups.size());
  for (const auto& [queue, number] : groups) {
    queue->waiters.emplace(number, [left, then] {
      if (--*left == 0) then();
    });
  }
}

void Merger::ReleaseHeld(uint64_t client) {
  std::deque<sink::SmallLoad>& held = held_.at(client);
  while (true) {
    AddToQueue(std::move(held.front()));
    held.pop_front();
    if (held.empty()) break;
    if (const Groups groups = GroupsToFollow(held.front()); !groups.empty())
      return After(groups, [this, client] { ReleaseHeld(client); });
  }
  held_.erase(client);
}

void Merger::AddToQueue(sink::SmallLoad&& load) {
  if (load.client != 0 && !load.spec.more_tables.empty()) transaction_queues_[load.client] = load.spec.table;
  std::shared_ptr<Queue>& queue = queues_[load.spec.table];
  const bool fresh = queue == nullptr;
  if (fresh) {
    queue = std::make_shared<Queue>();
    context_.BeginWork();
    queue->table = load.spec.table;
    queue->waker = [this, mailbox = context_.mailbox, weak = std::weak_ptr(queue)] {
      mailbox.Post([this, weak] { Wake(weak.lock()); });
    };
  }
  queue->charged += load.charge;
  const bool alone = !sink::CanMerge(context_.capabilities, load.spec);
  const absl::Time now = SteadyNow();
  queue->groups.Add(std::move(load), alone, now);
  ++queue->unanswered;
  if (fresh) Enqueue(queue);
  if (queue->gathering && TimeToGather(*queue, now) <= absl::ZeroDuration()) Wake(queue);
}

bool Merger::IsRunning(const std::string& table, const std::string& label) const {
  const auto found = queues_.find(table);
  if (found != queues_.end() && found->second->groups.HasLabel(label)) return true;
  const auto is_it = [&](const sink::SmallLoad& load) {
    return load.spec.label == label && load.spec.table == table;
  };
  return std::ranges::any_of(held_,
                             [&](const auto& held) { return std::ranges::any_of(held.second, is_it); });
}

void Merger::AfterAnswered(const LoadSpec& spec, const std::function<void()>& then) {
  Groups groups;
  NoteLastGroup(spec.table, /*client=*/0, /*async=*/true, groups);
  for (const TableLoad& more : spec.more_tables)
    NoteLastGroup(more.table, /*client=*/0, /*async=*/true, groups);
  After(groups, then);
}

absl::Duration Merger::LongestWait(absl::Time now) const {
  absl::Time oldest = now;
  for (const auto& [table, queue] : queues_) oldest = std::min(oldest, queue->groups.waiting_since());
  return now - oldest;
}

void Merger::Describe(std::vector<LoadActivity>& loads) const {
  for (const auto& [table, queue] : queues_) {
    if (queue->unanswered == 0) continue;
    loads.push_back({.table = table,
                     .loads = static_cast<uint64_t>(queue->unanswered),
                     .time = WallNow() - (SteadyNow() - queue->groups.waiting_since()),
                     .waiting_for = "a merged commit"});
  }
}

void Merger::Halt() {
  if (std::exchange(halted_, true)) return;
  // The stop comes first, since the executor runs its tasks in order.
  context_.RequestStop(stop_);
  context_.mailbox.Post([this] {
    for (const auto& [name, queue] : queues_) Wake(queue);
  });
}

void Merger::Enqueue(const std::shared_ptr<Queue>& queue) {
  context_.inserts.Acquire(queue.get(), [this, queue] { StartJob(queue); });
}

void Merger::Wake(const std::shared_ptr<Queue>& queue) {
  if (queue == nullptr) return;
  queue->woken = true;
  if (std::exchange(queue->parked, false)) StartJob(queue);
}

void Merger::StartJob(const std::shared_ptr<Queue>& queue) {
  context_.RunJob([this, queue] { Run(queue); }, TaskPool::Pace::kUrgent);
}

void Merger::Run(const std::shared_ptr<Queue>& queue) {
  std::optional<sink::Committer>& committer = queue->committer;
  if (std::exchange(queue->gathering, false) && !GoOn(queue)) return;
  while (true) {
    if (!committer) {
      queue->started = SteadyNow();
      queue->kept = std::make_shared<KeptCharge>(*this);
      committer.emplace(*context_.sink, context_.capabilities,
                        InsertContext{.budget = context_.sink_budget, .stop = stop_.get_token()},
                        queue->groups.Front().loads);
    }
    queue->woken = false;
    const sink::Committer::Progress progress =
        context_.Unlocked([&] { return committer->Step(queue->kept, queue->waker); });
    context_.stats.merged_commits += progress.committed ? 1 : 0;
    context_.stats.merge_splits += progress.split ? 1 : 0;
    context_.stats.sink_waits += progress.blocked ? 1 : 0;
    if (progress.blocked && !queue->woken) {
      queue->parked = true;
      return;
    }
    if (!progress.finished.empty()) Answer(*queue, progress.finished);
    if (committer->done() && !FinishGroup(queue)) return;
  }
}

void Merger::NoteActivity(const Queue& queue, std::span<const sink::SmallLoad> loads, absl::Time now) {
  ingest::TableStats* stats = nullptr;
  for (const sink::SmallLoad& load : loads) {
    if (!load.result.ok()) {
      context_.activity.NoteFailure(ActivityOf(load.spec), load.result.status());
    } else if (!load.result->duplicate) {
      if (stats == nullptr) stats = &context_.activity.StatsOf(queue.table);
      stats->rows += load.result->rows;
      stats->small_loads.Add(now - load.queued);
    }
  }
  if (stats != nullptr) stats->commits.Add(now - queue.started);
}

void Merger::Answer(Queue& queue, std::span<sink::SmallLoad> loads) {
  ServerStats& stats = context_.stats;
  const absl::Time now = SteadyNow();
  const bool is_slow = now - queue.started >= std::ssize(loads) * kLeastTimePerLoadToGather;
  queue.pacer.NoteEnd(queue.started, now, is_slow ? queue.unanswered : 0);
  queue.unanswered -= std::ssize(loads);
  NoteActivity(queue, loads, now);
  for (sink::SmallLoad& load : loads) {
    queue.groups.Forget(load);
    load.chunk = {};
    queue.charged -= load.charge;
    if (queue.kept.use_count() > 1) {
      queue.kept->charge += load.charge;
    } else {
      Release(load.charge);
    }
    context_.NoteOutcome(queue.table, load.spec.label, load.result.status());
    if (load.result.ok()) {
      stats.loads_committed += load.result->duplicate ? 0 : 1;
      if (!load.result->visible && load.done) {
        visibility_.Await(queue.table, *load.result, load.spec.visible_timeout,
                          std::exchange(load.done, nullptr));
      }
      continue;
    }
    ++stats.loads_failed;
    // Log only the async loads. The others' clients get the error, and at their rate a log would be flooded.
    if (load.options.mode != MergeOptions::Mode::kAsync) continue;
    ++stats.async_loads_failed;
    context_.Log(LogLevel::kError,
                 absl::StrCat("load ", Quoted(load.spec.label), " into ", Quoted(queue.table),
                              " was accepted, and then failed: ", MessageOf(load.result.status())));
  }
  context_.Unlocked([&] {
    for (sink::SmallLoad& load : loads) {
      if (load.done) IgnoreExceptions([&] { load.done(std::move(load.result)); });
      load = {};
    }
  });
}

bool Merger::FinishGroup(const std::shared_ptr<Queue>& queue) {
  queue->committer.reset();
  queue->kept.reset();
  queue->groups.Pop();
  std::erase_if(transaction_queues_, [&](const auto& home) {
    return home.second == queue->table && queue->groups.LastOfClient(home.first) == 0;
  });
  for (auto& waiters = queue->waiters; !waiters.empty() && queue->groups.IsDone(waiters.begin()->first);)
    waiters.extract(waiters.begin()).mapped()();
  const absl::Duration wait = TimeToGather(*queue, SteadyNow());
  if (wait <= absl::ZeroDuration()) return GoOn(queue);
  queue->parked = queue->gathering = true;
  context_.mailbox.Post(
      [this, weak = std::weak_ptr(queue), started = queue->started] {
        if (const auto still = weak.lock(); still && still->gathering && still->started == started)
          Wake(still);
      },
      wait);
  return false;
}

absl::Duration Merger::TimeToGather(const Queue& queue, absl::Time now) const {
  const absl::Time start = queue.pacer.EarliestStart(queue.unanswered);
  const bool may_wait =
      start > now && !halted_ && !context_.inserts.has_waiters() && queue.groups.MayGrowUntil(start);
  return may_wait ? start - now : absl::ZeroDuration();
}

bool Merger::GoOn(const std::shared_ptr<Queue>& queue) {
  const bool others_wait = context_.inserts.has_waiters() || context_.tasks.has_backlog();
  if (!queue->groups.empty() && !others_wait) return true;
  context_.inserts.Release();
  if (queue->groups.empty()) {
    queues_.erase(queue->table);
    context_.EndWork();
  } else {
    Enqueue(queue);
  }
  return false;
}

}  // namespace headrace::server
