#include "lake/keys/watcher.h"

#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "lake/catalog/format.h"
#include "lake/catalog/tables.h"

namespace headrace::lake {

void Watcher::WhenVisible(const std::string& table, const std::string& label, Done done) {
  const MutexLock lock(mutex_);
  Start();
  arrived_[table].push_back({label, std::move(done)});
  if (!std::exchange(needs_check_, true)) changed_.NotifyOne();
}

void Watcher::Wake(std::vector<Waker> wakers) {
  const MutexLock lock(mutex_);
  if (!wakers.empty()) Start();
  std::ranges::move(wakers, std::back_inserter(wakers_));
  if (!std::exchange(needs_check_, true)) changed_.NotifyOne();
}

void Watcher::Start() {
  if (!stopped_ && !thread_.joinable()) thread_ = StartThread("hr-visible", [this] { Run(); });
}

void Watcher::Stop() {
  MutexLock lock(mutex_);
  stopped_ = true;
  std::thread thread = std::move(thread_);
  lock.Unlock();
  changed_.NotifyOne();
  if (thread.get_id() == std::this_thread::get_id()) {
    *destroyed_ = true;
    thread.detach();
  } else if (thread.joinable()) {
    thread.join();
  }
}

void Watcher::Run() {
  std::map<std::string, std::vector<Waiter>> waiting;
  for (const std::shared_ptr<bool> destroyed = destroyed_; !*destroyed;) {
    MutexLock lock(mutex_);
    while (!needs_check_ && !stopped_) changed_.Wait(mutex_);
    if (stopped_) return;
    needs_check_ = false;
    Calls calls = std::exchange(wakers_, {});
    auto arrived = std::exchange(arrived_, {});
    lock.Unlock();
    for (auto& [table, waiters] : arrived) std::ranges::move(waiters, std::back_inserter(waiting[table]));
    for (auto& [table, waiters] : waiting) Answer(table, waiters, calls);
    std::erase_if(waiting, [](const auto& table) { return table.second.empty(); });
    for (const auto& call : calls) IgnoreExceptions(call);
  }
}

void Watcher::Answer(const std::string& table, std::vector<Waiter>& waiters, Calls& calls) {
  std::vector<std::string_view> labels;
  labels.reserve(waiters.size());
  for (const Waiter& waiter : waiters) labels.push_back(waiter.label);
  std::map<size_t, LoadState> states;
  int64_t table_id = 0;
  const absl::Status status = store_.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    HEADRACE_ASSIGN_OR_RETURN(const Table found, GetTable(db, name));
    table_id = found.id;
    HEADRACE_ASSIGN_OR_RETURN(const bool has_own, found.key ? true : HasOwnTables(db));
    if (!has_own) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(states, store_.labels.Find(db, table_id, labels));
    return absl::OkStatus();
  });
  std::vector<Waiter> left;
  for (size_t i = 0; i < waiters.size(); ++i) {
    const auto state = states.find(i);
    if (state != states.end() && state->second.phase == LoadState::Phase::kCommitted) {
      left.push_back(std::move(waiters[i]));
      continue;
    }
    absl::StatusOr<Receipt> answer;
    if (state != states.end()) {
      answer = std::move(state->second.receipt);
    } else {
      answer = status.ok() ? absl::NotFoundError("no load has committed with the label " + Quoted(labels[i]))
                           : status;
    }
    calls.emplace_back([done = std::move(waiters[i].done), answer = std::move(answer)] { done(answer); });
  }
  waiters.swap(left);
  // Schedule a publish for the labels that still wait, since the process that committed them may be gone.
  if (!waiters.empty()) publish_(table_id);
}

}  // namespace headrace::lake
