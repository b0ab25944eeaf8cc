#include "http/labels.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::http {
namespace {

constexpr char kJobStatusUrl[] = "headrace/existing-job-status";
constexpr char kJobIdUrl[] = "headrace/existing-job-id";

LoadState Running(const Labels::Holder& holder) {
  return {.phase = LoadState::Phase::kRunning, .receipt = {.attempt = holder.attempt}};
}

}  // namespace

absl::Status LabelTaken(std::string_view label, const LoadState& state) {
  const char* how = " has already been used in this database";
  const char* job_status = "FINISHED";
  if (state.phase == LoadState::Phase::kRunning) {
    how = " is in use by a running load";
    job_status = "RUNNING";
  } else if (state.phase == LoadState::Phase::kPrepared) {
    how = " belongs to a prepared transaction";
    job_status = "PRECOMMITTED";
  }
  absl::Status status = absl::AlreadyExistsError("the label " + Quoted(label) + how);
  status.SetPayload(kJobStatusUrl, absl::Cord(job_status));
  status.SetPayload(kJobIdUrl, absl::Cord(absl::StrCat(state.receipt.attempt)));
  return status;
}

std::string ExistingJobStatus(const absl::Status& status) {
  const auto payload = status.GetPayload(kJobStatusUrl);
  return payload ? std::string(*payload) : "";
}

std::string ExistingJobId(const absl::Status& status) {
  return std::string(status.GetPayload(kJobIdUrl).value_or(absl::Cord()));
}

std::string LabelKey(std::string_view db, std::string_view label) {
  return absl::StrCat(db.size(), " ", absl::AsciiStrToLower(db), label);
}

Labels::Labels(Ingest& ingest, const HttpOptions& options, size_t memory_bytes)
    : ingest_(ingest), find_labels_(options.find_labels), recent_(memory_bytes) {}

Async<Labels::Claim> Labels::Take(Fiber& fiber, const std::string& db, const std::string& label,
                                  Holder holder, absl::Time deadline) {
  const std::string key = LabelKey(db, label);
  {
    const MutexLock lock(mutex_);
    const auto [claimed, is_new] = claimed_.try_emplace(key);
    if (!is_new) co_return LabelTaken(label, Running(claimed->second.holder));
    claimed->second.holder = std::move(holder);
  }
  Claim claim(this, [this, key](const void*) {
    const MutexLock lock(mutex_);
    const auto claimed = claimed_.extract(key);
    for (const auto& waiter : claimed.mapped().waiters) waiter(absl::OkStatus());
  });

  HEADRACE_CO_ASSIGN_OR_RETURN(const Found found, co_await FindUnclaimed(fiber, db, label, deadline));
  if (found.state.phase != LoadState::Phase::kAbsent) co_return LabelTaken(label, found.state);
  co_return claim;
}

Step Labels::Cancel(Fiber& fiber, const std::string& db, const std::string& label, const std::string& user,
                    absl::Time deadline) {
  const auto cancel = [&](std::function<void(absl::Status)> done) {
    const MutexLock lock(mutex_);
    const auto claimed = claimed_.find(LabelKey(db, label));
    if (claimed == claimed_.end() || !claimed->second.holder.fiber || claimed->second.holder.user != user)
      return done(absl::OkStatus());
    claimed->second.holder.fiber->Cancel();
    claimed->second.waiters.push_back(std::move(done));
  };
  co_return co_await fiber.Call<absl::Status>(deadline, cancel);
}

Async<Labels::Found> Labels::Find(Fiber& fiber, const std::string& db, const std::string& label,
                                  absl::Time deadline) {
  std::optional<Found> running;
  {
    const MutexLock lock(mutex_);
    if (const auto claimed = claimed_.find(LabelKey(db, label)); claimed != claimed_.end())
      running = {claimed->second.holder.table, Running(claimed->second.holder)};
  }

  HEADRACE_CO_ASSIGN_OR_RETURN(Found found, co_await FindUnclaimed(fiber, db, label, deadline));
  // What the sink says comes first, since the claim may be that of a retry which is about to be refused.
  co_return found.state.phase > LoadState::Phase::kRunning ? found : running.value_or(found);
}

Async<Labels::Found> Labels::FindUnclaimed(Fiber& fiber, const std::string& db, const std::string& label,
                                           absl::Time deadline) {
  Found found;
  // Look among the recent loads before the sink. A load that commits meanwhile moves from them to the sink,
  // and in the other order it could be missed in both.
  if (const std::optional<RecentLoad> recent = recent_.Find(LabelKey(db, label))) {
    found.table = recent->table;
    if (!found.table.empty()) {
      HEADRACE_CO_ASSIGN_OR_RETURN(found.state, co_await Lookup(fiber, found.table, label, deadline));
    }
    if (found.state.phase != LoadState::Phase::kAbsent) co_return found;
    if (!recent->failure.ok()) found.state.failure = recent->failure;
  }
  if (!find_labels_) co_return found;
  const auto search = [&](std::function<void(absl::StatusOr<std::string>)> done) {
    const MutexLock lock(mutex_);
    searches_.push_back({db, label, std::move(done)});
    if (searches_.size() == 1) searcher_.Post([this] { SearchAll(); });
  };
  HEADRACE_CO_ASSIGN_OR_RETURN(std::string table,
                               co_await fiber.Call<absl::StatusOr<std::string>>(deadline, search));
  if (table.empty()) co_return found;
  found.table = std::move(table);
  HEADRACE_CO_ASSIGN_OR_RETURN(found.state, co_await Lookup(fiber, found.table, label, deadline));
  co_return found;
}

Async<LoadState> Labels::Lookup(Fiber& fiber, const std::string& table, const std::string& label,
                                absl::Time deadline) {
  const auto ask = [&](auto done) { ingest_.Lookup(table, label, std::move(done)); };
  absl::StatusOr<LoadState> state = co_await fiber.Call<absl::StatusOr<LoadState>>(deadline, ask);
  if (absl::IsUnimplemented(state.status())) state = LoadState();  // The sink keeps no labels.
  co_return state;
}

void Labels::Note(const std::string& db, const std::string& label, const std::string& table,
                  const absl::Status& outcome, bool stored) {
  if (!ExistingJobStatus(outcome).empty()) return;  // A refused duplicate says nothing of the first load.
  if (stored && find_labels_) return recent_.Erase(LabelKey(db, label));
  recent_.Put(LabelKey(db, label), {table, IsUnknownOutcome(outcome) ? absl::OkStatus() : outcome},
              recent_.kEntryBytes + db.size() + label.size() + table.size() + outcome.message().size());
}

void Labels::SearchAll() {
  std::map<std::string, std::vector<Search>> by_db;
  {
    const MutexLock lock(mutex_);
    for (Search& search : std::exchange(searches_, {})) by_db[search.db].push_back(std::move(search));
  }
  for (const auto& [db, searches] : by_db) {
    std::vector<std::string> labels;
    labels.reserve(searches.size());
    for (const Search& search : searches) labels.push_back(search.label);
    auto tables = CatchExceptions("find_labels", [&] { return find_labels_(db, labels); });
    if (tables.ok() && tables->size() != labels.size()) {
      tables = absl::InternalError("find_labels did not return one table for each label");
    }
    for (size_t i = 0; i < searches.size(); ++i) {
      tables.ok() ? searches[i].done((*tables)[i]) : searches[i].done(tables.status());
    }
  }
}

}  // namespace headrace::http
