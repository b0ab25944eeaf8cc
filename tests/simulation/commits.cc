#include "simulation/commits.h"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "simulation/faulty_sink.h"
#include "sink/commit_groups.h"
#include "sink/committer.h"

namespace headrace::test {
namespace {

constexpr int kServers = 3;
constexpr int kMaxCommitSteps = 100'000;

// A load of one row, which is its attempt id. Rivals share a label, and so have equal totals.
struct Job {
  uint64_t id = 0;
  std::string label;
  bool is_bad = false;
  bool in_doubt = false;  // An earlier try had an unknown outcome.
  int tries = 0;
  std::optional<absl::StatusOr<Receipt>> answer;
};

sink::SmallLoad LoadOf(const Job& job) {
  const uint64_t row = job.is_bad ? FaultySink::kBadRow : job.id;
  return {.spec = {.table = "t", .label = job.label, .attempt = job.id},
          .chunk = Chunk::FromString(1, std::string(reinterpret_cast<const char*>(&row), sizeof row)),
          .client = 1 + job.id % 2,
          .in_doubt = job.in_doubt};
}

// What a server's threads do with its small loads, one step at a time.
struct MergingServer {
  sink::CommitGroups groups;
  std::optional<sink::Committer> committer;
  bool is_blocked = false;
  std::map<uint64_t, std::vector<uint64_t>> arrivals;  // The ids from each client.
};

// And with a stream.
struct OpenStream {
  enum class Next { kBegin, kWrite, kClose, kCommit };

  OpenStream(FaultySink& sink, sink::SmallLoad sent)
      : load(std::move(sent)),
        transaction(sink, sink.capabilities(), {.spec = load.spec, .max_writers = 2}) {}

  absl::Status Call(const Waker& waker) {
    Batch batch{.rows = 1, .chunks = {load.chunk}};
    if (next == Next::kBegin) return transaction.Begin(waker);
    if (next == Next::kWrite) return transaction.Write(1, batch, waker);
    if (next == Next::kClose) return transaction.Close(1);
    return transaction.Commit({&pending, 1}, std::nullopt, {}, waker);
  }

  const sink::SmallLoad load;
  sink::Transaction transaction;
  PendingLoad pending{.receipt = load.BareReceipt()};
  Next next = Next::kBegin;
  bool is_blocked = false;
};

class Cluster {
 public:
  Cluster(uint64_t seed, std::map<std::string, uint64_t>& seen) : dice_(seed), seen_(seen) {
    for (uint64_t id = 1, count = 1 + dice_.Below(30); id <= count; ++id) {
      const uint64_t label = dice_.OneIn(3) ? 1 + dice_.Below(id) : id;
      jobs_.push_back({.id = id, .label = absl::StrCat(label), .is_bad = dice_.OneIn(10)});
      unsent_.push_back(id);
    }
  }

  absl::Status Run() {
    for (int step = 0; step < kMaxCommitSteps; ++step) {
      Step();
      HEADRACE_RETURN_IF_ERROR(broken_);
      HEADRACE_RETURN_IF_ERROR(sink_.misuse);
      if (std::ranges::all_of(jobs_, [](const Job& job) { return job.answer.has_value(); })) {
        CheckEnding();
        return broken_;
      }
    }
    return absl::InternalError("a load got no answer");
  }

 private:
  void Step() {
    const uint64_t server = dice_.Below(kServers);
    const uint64_t action = dice_.Below(6);
    if (action < 3 && !unsent_.empty()) Send(server);
    if (action == 3) StepSmallLoads(servers_[server]);
    if (action == 4) StepStream(streams_[server]);
    if (action == 5 && !sink_.wakers.empty()) {
      std::swap(sink_.wakers[dice_.Below(sink_.wakers.size())], sink_.wakers.back());
      sink_.wakers.back()();
      sink_.wakers.pop_back();
    }
  }

  void Send(uint64_t index) {
    Job& job = jobs_[unsent_.front() - 1];
    unsent_.pop_front();
    ++job.tries;
    sink::SmallLoad load = LoadOf(job);
    if (!streams_[index] && dice_.OneIn(4)) {
      streams_[index].emplace(sink_, std::move(load));
      return;
    }
    // Loads with different options cannot share a group, so the order between groups is tested too.
    load.spec.create_if_missing = !dice_.OneIn(4);
    servers_[index].arrivals[load.client].push_back(job.id);
    const bool alone = !sink::CanMerge(sink_.capabilities(), load.spec);
    servers_[index].groups.Add(std::move(load), alone, absl::Time());
  }

  void StepSmallLoads(MergingServer& server) {
    if (server.groups.empty() || server.is_blocked) return;
    if (!server.committer)
      server.committer.emplace(sink_, sink_.capabilities(), InsertContext(), server.groups.Front().loads);
    const auto progress = server.committer->Step(nullptr, [&server] { server.is_blocked = false; });
    server.is_blocked = progress.blocked;
    if (progress.split) ++seen_["split"];
    if (progress.committed && progress.finished.size() > 1) ++seen_["merge"];
    for (const sink::SmallLoad& load : progress.finished) {
      server.groups.Forget(load);
      TakeAnswer(load.spec.attempt, load.result);
    }
    if (!server.committer->done()) return;
    server.committer.reset();
    server.groups.Pop();
  }

  void StepStream(std::optional<OpenStream>& stream) {
    if (!stream || stream->is_blocked) return;
    const absl::Status status = stream->Call([&stream] { stream->is_blocked = false; });
    stream->is_blocked = IsBlocked(status);
    if (stream->is_blocked) return;
    if (status.ok() && stream->next != OpenStream::Next::kCommit) {
      stream->next = static_cast<OpenStream::Next>(static_cast<int>(stream->next) + 1);
      return;
    }
    const Attempt attempt{.receipt = stream->load.BareReceipt(), .in_doubt = stream->load.in_doubt};
    const sink::Ending ending = stream->transaction.EndingOf(attempt, status, stream->pending);
    if (stream->next != OpenStream::Next::kCommit)
      Require(OutcomeOf(ending.result) != Outcome::kUnknown, "a failure before the commit was unknown");
    stream->transaction.End(status).IgnoreError();
    TakeAnswer(attempt.receipt.attempt, ending.result);
    stream.reset();
  }

  // As a client would: it sends a load again if that is safe and may help.
  void TakeAnswer(uint64_t id, const absl::StatusOr<Receipt>& result) {
    Job& job = jobs_[id - 1];
    const Outcome outcome = OutcomeOf(result);
    constexpr std::array kNames = {"committed", "duplicate", "refused", "failed", "unknown"};
    ++seen_[kNames[static_cast<int>(outcome)]];
    const bool is_stored = std::ranges::count(sink_.rows, id) > 0;
    if (result.ok()) Require(is_stored != result->duplicate, "a load mistook whose commit it was");
    if (outcome == Outcome::kDuplicate)
      Require(sink_.stored.labels.contains(job.label), "a duplicate of nothing");
    if (outcome == Outcome::kRefused) Require(job.is_bad, "a good load was refused with a bad one");
    if (outcome == Outcome::kFailed) Require(!is_stored || job.in_doubt, "a load that failed has committed");
    job.in_doubt |= outcome == Outcome::kUnknown;
    if (outcome == Outcome::kFailed || (outcome == Outcome::kUnknown && sink_.capabilities().labels)) {
      unsent_.push_back(id);
    } else {
      job.answer = result;
    }
  }

  void CheckEnding() {
    Require(sink_.open_inserts == 0, "an insert was left open");
    std::map<std::string, int> commits;
    std::map<uint64_t, size_t> places;
    for (const uint64_t id : sink_.rows) {
      Require(places.emplace(id, places.size()).second, "a row was stored twice");
      Require(++commits[jobs_[id - 1].label] == 1 || !sink_.capabilities().labels, "a label committed twice");
    }
    for (const MergingServer& server : servers_) {
      for (auto [client, ids] : server.arrivals) {
        std::erase_if(ids, [&](uint64_t id) { return jobs_[id - 1].tries > 1 || !places.contains(id); });
        Require(std::ranges::is_sorted(ids, {}, [&](uint64_t id) { return places[id]; }),
                "one client's loads were reordered");
      }
    }
  }

  void Require(bool condition, const char* what) {
    if (!condition) broken_.Update(absl::InternalError(what));
  }

  Dice dice_;
  std::map<std::string, uint64_t>& seen_;
  FaultySink sink_{dice_, seen_};
  std::vector<Job> jobs_;
  std::deque<uint64_t> unsent_;
  std::array<MergingServer, kServers> servers_;
  std::array<std::optional<OpenStream>, kServers> streams_;
  absl::Status broken_;
};

}  // namespace

absl::Status SimulateCommits(uint64_t seed, std::map<std::string, uint64_t>& seen) {
  return Cluster(seed, seen).Run();
}

}  // namespace headrace::test
