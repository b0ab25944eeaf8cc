#include "http/labels.h"

#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::http {
namespace {

constexpr char kJobStatusUrl[] = "headrace/existing-job-status";

}  // namespace

absl::Status LabelTaken(std::string_view label, LoadState::Phase phase) {
  const char* how = " has already been used in this database";
  const char* job_status = "FINISHED";
  if (phase == LoadState::Phase::kRunning) {
    how = " is in use by a running load";
    job_status = "RUNNING";
  } else if (phase == LoadState::Phase::kPrepared) {
    how = " belongs to a prepared transaction";
    job_status = "PRECOMMITTED";
  }
  absl::Status status = absl::AlreadyExistsError("the label " + Quoted(label) + how);
  status.SetPayload(kJobStatusUrl, absl::Cord(job_status));
  return status;
}

std::string ExistingJobStatus(const absl::Status& status) {
  const auto payload = status.GetPayload(kJobStatusUrl);
  return payload ? std::string(*payload) : "";
}

std::string LabelKey(std::string_view db, std::string_view label) {
  return absl::StrCat(db.size(), " ", absl::AsciiStrToLower(db), label);
}

Labels::Labels(Ingest& ingest, const HttpOptions& options, size_t memory_bytes)
    : ingest_(ingest), find_labels_(options.find_labels), recent_(memory_bytes) {}

Async<Labels::Claim> Labels::Take(Fiber& fiber, const std::string& db, const std::string& label,
                                  const std::string& table, absl::Time deadline) {
  const std::string key = LabelKey(db, label);
  {
    const MutexLock lock(mutex_);
    if (!claimed_.emplace(key, table).second) co_return LabelTaken(label, LoadState::Phase::kRunning);
  }
  Claim claim(this, [this, key](const void*) {
    const MutexLock lock(mutex_);
    claimed_.erase(key);
  });
  HEADRACE_CO_ASSIGN_OR_RETURN(const Found found, co_await FindUnclaimed(fiber, db, label, deadline));
  if (found.state.phase != LoadState::Phase::kAbsent) co_return LabelTaken(label, found.state.phase);
  co_return claim;
}

Async<Labels::Found> Labels::Find(Fiber& fiber, const std::string& db, const std::string& label,
                                  absl::Time deadline) {
  Found running;
  {
    const MutexLock lock(mutex_);
    if (const auto claim = claimed_.find(LabelKey(db, label)); claim != claimed_.end())
      running.table = claim->second;
  }
  HEADRACE_CO_ASSIGN_OR_RETURN(Found found, co_await FindUnclaimed(fiber, db, label, deadline));
  // What the sink says comes first, since the claim may be that of a retry which is about to be refused.
  if (found.state.phase != LoadState::Phase::kAbsent || running.table.empty()) co_return found;
  running.state.phase = LoadState::Phase::kRunning;
  co_return running;
}

Async<Labels::Found> Labels::FindUnclaimed(Fiber& fiber, const std::string& db, const std::string& label,
                                           absl::Time deadline) {
  Found found;
  // Look among the recent loads before the sink. A load that commits meanwhile moves from them to the sink,
  // and in the other order it could be missed in both.
  if (const std::optional<RecentLoad> recent = recent_.Find(LabelKey(db, label))) {
    found.table = recent->table;
    HEADRACE_CO_ASSIGN_OR_RETURN(found.state, co_await Lookup(fiber, found.table, label, deadline));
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
