// The calls that every Ingest, Stream and Producer derives from its few virtual ones.
#include "headrace/ingest.h"

#include <utility>

#include "base/mutex.h"
#include "base/wait.h"
#include "ingest/question.h"

namespace headrace {
namespace {

using absl::StatusOr;
using ingest::Answer;
using Kind = ingest::Question::Kind;

// A callback for an answer, which gives `done` the part that `pick` takes from it.
template <typename Result, typename Pick>
Ingest::Callback<StatusOr<Answer>> Picking(Ingest::Callback<Result> done, Pick pick) {
  return [done = std::move(done), pick](StatusOr<Answer> answer) {
    done(answer.ok() ? Result(std::move(std::invoke(pick, *answer))) : Result(answer.status()));
  };
}

}  // namespace

absl::Status Producer::Flush() {
  return WaitWhileBlocked([&](const Waker& waker) { return TryFlush(waker); });
}

StatusOr<Receipt> Stream::TryCommit(const Waker& waker) { return TryFinish(std::nullopt, waker); }

StatusOr<Receipt> Stream::TryPrepare(absl::Duration keep_for, const Waker& waker) {
  return TryFinish(keep_for, waker);
}

StatusOr<Receipt> Stream::Commit() {
  return WaitWhileBlocked([&](const Waker& waker) { return TryCommit(waker); });
}

StatusOr<Receipt> Stream::Prepare(absl::Duration keep_for) {
  return WaitWhileBlocked([&](const Waker& waker) { return TryPrepare(keep_for, waker); });
}

void Ingest::Describe(const std::string& table, Callback<StatusOr<TableSchema>> done) {
  Ask({Kind::kDescribe, table}, Picking(std::move(done), &Answer::schema));
}

void Ingest::Lookup(const std::string& table, const std::string& label, Callback<StatusOr<LoadState>> done) {
  const auto first = [](const Answer& answer) {
    return answer.loads.empty() ? LoadState() : answer.loads[0];
  };
  Ask({Kind::kLookup, table, {label}}, Picking(std::move(done), first));
}

void Ingest::LookupParts(const std::string& table, const std::vector<std::string>& names,
                         Callback<StatusOr<std::vector<LoadState>>> done) {
  Ask({Kind::kLookupParts, table, names}, Picking(std::move(done), &Answer::loads));
}

void Ingest::ReadPosition(const std::string& table, const std::string& name,
                          Callback<StatusOr<std::optional<std::string>>> done) {
  Ask({Kind::kReadPosition, table, {name}}, Picking(std::move(done), &Answer::position));
}

void Ingest::CommitPrepared(const std::string& table, const std::vector<std::string>& labels,
                            Callback<StatusOr<std::vector<Receipt>>> done) {
  Ask({Kind::kCommitPrepared, table, labels}, Picking(std::move(done), &Answer::receipts));
}

void Ingest::AbortPrepared(const std::string& table, const std::string& label, Callback<absl::Status> done) {
  Ask({Kind::kAbortPrepared, table, {label}},
      [done = std::move(done)](const StatusOr<Answer>& answer) { done(answer.status()); });
}

void Ingest::ListPrepared(const std::string& table, Callback<StatusOr<std::vector<LoadState>>> done) {
  Ask({Kind::kListPrepared, table}, Picking(std::move(done), &Answer::loads));
}

void Ingest::ListLoads(Callback<StatusOr<std::vector<LoadActivity>>> done) {
  Ask({Kind::kListLoads, "*"}, Picking(std::move(done), &Answer::activity));
}

StatusOr<Receipt> Ingest::Load(LoadSpec spec, Chunk chunk, MergeOptions merge) {
  return WaitForCallback<StatusOr<Receipt>>(
      [&](const auto& done) { Load(std::move(spec), std::move(chunk), merge, done); });
}

StatusOr<std::unique_ptr<Stream>> Ingest::OpenStream(LoadSpec spec) {
  return WaitForCallback<StatusOr<std::unique_ptr<Stream>>>(
      [&](const auto& done) { OpenStream(std::move(spec), done); });
}

struct OpeningStream::State {
  void Finish(StatusOr<std::unique_ptr<Stream>> opened) {
    MutexLock lock(mutex);
    result = std::move(opened);
    const std::vector<Waker> woken = std::exchange(wakers, {});
    lock.Unlock();
    for (const Waker& waker : woken) waker();
  }

  std::once_flag started;
  Mutex mutex;
  StatusOr<std::unique_ptr<Stream>> result ABSL_GUARDED_BY(mutex) = Blocked();
  std::vector<Waker> wakers ABSL_GUARDED_BY(mutex);
};

OpeningStream::OpeningStream() : state_(std::make_shared<State>()) {}

StatusOr<std::unique_ptr<Stream>> Ingest::TryOpenStream(const LoadSpec& spec, OpeningStream& opening,
                                                        const Waker& waker) {
  OpeningStream::State& state = *opening.state_;
  std::call_once(state.started, [&] {
    OpenStream(spec, [weak = std::weak_ptr(opening.state_)](StatusOr<std::unique_ptr<Stream>> opened) {
      if (const auto still_wanted = weak.lock()) still_wanted->Finish(std::move(opened));
    });
  });
  const MutexLock lock(state.mutex);
  if (IsBlocked(state.result) && waker) state.wakers.push_back(waker);
  if (!state.result.ok()) return state.result.status();
  return std::exchange(state.result, absl::FailedPreconditionError("an earlier try has taken the stream"));
}

StatusOr<TableSchema> Ingest::Describe(const std::string& table) {
  return WaitForCallback<StatusOr<TableSchema>>([&](const auto& done) { Describe(table, done); });
}

StatusOr<LoadState> Ingest::Lookup(const std::string& table, const std::string& label) {
  return WaitForCallback<StatusOr<LoadState>>([&](const auto& done) { Lookup(table, label, done); });
}

StatusOr<std::vector<LoadState>> Ingest::LookupParts(const std::string& table,
                                                     const std::vector<std::string>& names) {
  return WaitForCallback<StatusOr<std::vector<LoadState>>>(
      [&](const auto& done) { LookupParts(table, names, done); });
}

StatusOr<std::optional<std::string>> Ingest::ReadPosition(const std::string& table, const std::string& name) {
  return WaitForCallback<StatusOr<std::optional<std::string>>>(
      [&](const auto& done) { ReadPosition(table, name, done); });
}

StatusOr<std::vector<Receipt>> Ingest::CommitPrepared(const std::string& table,
                                                      const std::vector<std::string>& labels) {
  return WaitForCallback<StatusOr<std::vector<Receipt>>>(
      [&](const auto& done) { CommitPrepared(table, labels, done); });
}

absl::Status Ingest::AbortPrepared(const std::string& table, const std::string& label) {
  return WaitForCallback<absl::Status>([&](const auto& done) { AbortPrepared(table, label, done); });
}

StatusOr<std::vector<LoadState>> Ingest::ListPrepared(const std::string& table) {
  return WaitForCallback<StatusOr<std::vector<LoadState>>>(
      [&](const auto& done) { ListPrepared(table, done); });
}

StatusOr<std::vector<LoadActivity>> Ingest::ListLoads() {
  return WaitForCallback<StatusOr<std::vector<LoadActivity>>>([&](const auto& done) { ListLoads(done); });
}

}  // namespace headrace
