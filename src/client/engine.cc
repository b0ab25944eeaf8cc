#include "client/engine.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "base/status.h"
#include "ingest/limits.h"
#include "wire/convert.h"
#include "wire/frame.h"
#include "wire/logger.h"

namespace headrace::client {
namespace {

// Pull stops at about this many bytes, so that the other connections get a share of the output.
constexpr size_t kPullBytes = size_t{512} << 10;

// How long Close waits for the server to confirm aborts, which may be queued behind a large message.
constexpr absl::Duration kAbortTimeout = absl::Milliseconds(500);

absl::Status Closed() { return absl::CancelledError("the client was closed"); }

}  // namespace

Engine::Engine(ClientOptions options, std::vector<LinkPool::Route> routes)
    : shared_(std::move(options)), links_(shared_.options, std::move(routes), *this) {
  Exclusively([&] { ScheduleTick(); });
}

void Engine::Exclusively(const std::function<void()>& step) {
  const Lock lock(*this);
  step();
}

void Engine::Unlock() {
  links_.Kick();
  const std::vector<Waker> due = std::exchange(shared_.due, {});
  std::vector<Message> done = std::exchange(shared_.done, {});
  mutex_.Unlock();
  done.clear();  // Free the payloads before the wakers tell producers that there is room.
  for (const Waker& waker : due) {
    IgnoreExceptions([&] { waker(); });
  }
}

void Engine::Review(Sender& sender) {
  if (sender.ended()) {
    if (senders_.contains(sender.id()) && !sender.abort_due().ok()) {
      Abort& abort = aborts_[sender.id()];
      abort.label = sender.label();
      abort.frame.set_stream(sender.id());
      *abort.frame.mutable_abort() = wire::ToWire(sender.abort_due());
      aborts_due_ = true;
    }
    senders_.erase(sender.id());
    return;
  }
  if (sender.has_output() && has_turn_.insert(sender.id()).second) turns_.push_back(senders_.at(sender.id()));
  if (sender.gathering() && !std::exchange(linger_armed_, true)) {
    links_.timer_loop().PostAfter(options().linger, [this] {
      const Lock lock(*this);
      linger_armed_ = false;
      ReviewAll([](Sender& each) { each.SealGathered(); });
    });
  }
}

void Engine::ReviewAll(const std::function<void(Sender&)>& step) {
  for (auto next = senders_.begin(); next != senders_.end();) {
    const std::shared_ptr<Sender> sender = (next++)->second;
    step(*sender);
    Review(*sender);
  }
}

std::shared_ptr<Sender> Engine::Open(LoadSpec spec) {
  const absl::Status valid = ingest::CheckLimits(spec);
  const Lock lock(*this);
  auto sender = std::make_shared<Sender>(next_id_++, std::move(spec), shared_);
  senders_.emplace(sender->id(), sender);
  if (closed_ || !valid.ok()) sender->Fail(closed_ ? Closed() : valid).IgnoreError();
  Review(*sender);
  return sender;
}

absl::Status Engine::TryLoad(LoadQueue::Load& load, const Waker& waker) {
  const Lock lock(*this);
  return closed_ ? Closed() : small_loads_.TryAdd(load, waker);
}

absl::Status Engine::TryLoadHere(LoadQueue::Load& load) {
  std::shared_ptr<wire::Channel> link;
  {
    const Lock lock(*this);
    const bool is_alone = small_loads_.empty() && senders_.empty();
    HEADRACE_RETURN_IF_ERROR(closed_ ? Closed() : small_loads_.TryAdd(load, {}));
    if (is_alone) link = links_.TakeLinkToWrite();
  }
  if (link != nullptr) link->WriteHere();
  return absl::OkStatus();
}

void Engine::AwaitHandshake(std::function<void(absl::Status)> done) {
  Exclusively([&] { handshake_waiters_.push_back(std::move(done)); });
}

void Engine::Ask(pb::Request request, OnResponse done) {
  const Lock lock(*this);
  const uint64_t id = next_id_++;
  Question& question = questions_[id];
  question.frame.set_stream(id);
  *question.frame.mutable_request() = std::move(request);
  question.weight = wire::WeightOfRequest(question.frame.ByteSizeLong());
  question.done = std::move(done);
  question.deadline = SteadyNow() + options().timeout;
  if (closed_) return FailQuestion(id, Closed());
  unsent_questions_.push_back(id);
}

void Engine::Answer(uint64_t id, absl::StatusOr<pb::Response> response) {
  auto question = questions_.extract(id);
  if (question.empty()) return;
  if (question.mapped().link != Message::kUnsent) questions_weight_ -= question.mapped().weight;
  shared_.due.emplace_back(
      [done = std::move(question.mapped().done), response = std::move(response)] { done(response); });
}

void Engine::FailQuestion(uint64_t id, const absl::Status& cause) {
  const Question& question = questions_.at(id);
  if (question.sends > 0 && question.frame.request().kind() == pb::Request::COMMIT_PREPARED) {
    return Answer(id, UnknownOutcomeError("the outcome of CommitPrepared is unknown (" + MessageOf(cause) +
                                          "); it is safe to repeat"));
  }
  Answer(id, cause);
}

bool Engine::NeedsServer() const {
  return !senders_.empty() || !questions_.empty() || !small_loads_.empty() || !handshake_waiters_.empty();
}

bool Engine::CanAsk() const {
  // Leave room for the largest possible request, so that the next one fits whatever its size.
  return !unsent_questions_.empty() && questions_weight_ < wire::kMaxRequestWeight - wire::kMaxControlBytes;
}

bool Engine::HasOutput(int link) const {
  return !turns_.empty() || aborts_due_ || CanAsk() || small_loads_.HasOutput(link);
}

void Engine::PullQuestions(int link, wire::FrameWriter& writer) {
  for (; CanAsk(); unsent_questions_.pop_front()) {
    const auto found = questions_.find(unsent_questions_.front());
    if (found == questions_.end()) continue;
    Question& question = found->second;
    question.link = link;
    ++question.sends;
    questions_weight_ += question.weight;
    writer.Add(question.frame);
  }
}

void Engine::Pull(int link, wire::FrameWriter& writer) {
  if (std::exchange(aborts_due_, false)) {
    for (auto& [id, abort] : aborts_) {
      if (!std::exchange(abort.sent, true)) writer.Add(abort.frame);
    }
  }
  PullQuestions(link, writer);
  // Small loads get an allowance on top of what is already queued. Under a fixed limit, a busy stream could
  // keep the queue too full for them ever to be sent.
  for (const size_t limit = writer.queued_bytes() + kPullBytes / 2;
       small_loads_.HasOutput(link) && writer.queued_bytes() < limit;) {
    small_loads_.Pull(link, writer);
  }
  while (!turns_.empty() && writer.queued_bytes() < kPullBytes) {
    const std::shared_ptr<Sender> sender = std::move(turns_.front());
    turns_.pop_front();
    // A retry must not overtake, on this connection, the abort that frees its label.
    if (sender->opening()) {
      for (const auto& [id, abort] : aborts_) {
        if (abort.label == sender->label()) writer.Add(abort.frame);
      }
    }
    if (sender->has_output()) sender->Pull(link, writer);
    if (sender->has_output()) {
      turns_.push_back(sender);
    } else {
      has_turn_.erase(sender->id());
    }
  }
}

void Engine::OnWelcome(int link, const pb::Welcome& welcome) {
  small_loads_.OnWelcome(link, welcome);
  shared_.wire_version = welcome.version();
  shared_.max_message_bytes = std::min<uint64_t>(welcome.max_message_bytes(), INT32_MAX);
  for (auto& done : std::exchange(handshake_waiters_, {})) {
    shared_.due.emplace_back([done = std::move(done)] { done(absl::OkStatus()); });
  }
  // The running timer was set before the server's lease was known, and may be too slow for a short one.
  if (links_.tick_period() < absl::Seconds(1)) ScheduleTick();
}

void Engine::OnFrame(const pb::Frame& frame) {
  if (frame.has_loaded()) return small_loads_.OnLoaded(frame.stream(), frame.loaded());
  if (frame.has_busy()) {
    if (const auto pause = small_loads_.OnBusy(frame.stream(), frame.busy())) {
      links_.timer_loop().PostAfter(*pause, [this] { Exclusively([&] { small_loads_.Resume(); }); });
    }
    return;
  }
  if (frame.has_response()) {
    const pb::Response& response = frame.response();
    if (!response.has_error()) return Answer(frame.stream(), response);
    // If the question was sent more than once, this error does not tell how the first try ended. FailQuestion
    // then reports a CommitPrepared as an unknown outcome.
    const auto question = questions_.find(frame.stream());
    const absl::Status error = wire::FromWire(response.error());
    const bool repeated = question != questions_.end() && question->second.sends > 1;
    return repeated ? FailQuestion(frame.stream(), error) : Answer(frame.stream(), error);
  }
  if (frame.has_ended() && aborts_.erase(frame.stream()) > 0) aborts_changed_.NotifyAll();
  if (const auto found = senders_.find(frame.stream()); found != senders_.end()) {
    const std::shared_ptr<Sender> sender = found->second;
    sender->OnFrame(frame);
    Review(*sender);
  }
}

void Engine::OnLinkLost(int link) {
  ReviewAll([&](Sender& sender) { sender.OnLinkLost(link); });
  small_loads_.OnLinkLost(link);
  for (auto& [id, question] : questions_) {
    if (question.link != link) continue;
    question.link = Message::kUnsent;
    questions_weight_ -= question.weight;
    unsent_questions_.push_back(id);
  }
  for (auto& [id, abort] : aborts_) abort.sent = false;
  aborts_due_ = !aborts_.empty();
  aborts_changed_.NotifyAll();
}

void Engine::OnUnreachable(const absl::Status& cause) {
  ReviewAll([&](Sender& sender) { sender.Fail(cause).IgnoreError(); });
  small_loads_.FailAll(cause);
  turns_.clear();
  has_turn_.clear();
  while (!questions_.empty()) FailQuestion(questions_.begin()->first, cause);
  unsent_questions_.clear();
  for (auto& done : std::exchange(handshake_waiters_, {})) {
    shared_.due.emplace_back([done = std::move(done), cause] { done(cause); });
  }
}

void Engine::ScheduleTick() {
  const absl::Duration period =
      std::clamp(std::min({links_.tick_period(), options().timeout / 4, options().connect_timeout / 4,
                           options().stall_delay / 2}),
                 absl::Milliseconds(1), absl::Seconds(1));
  links_.timer_loop().PostAfter(period, [this, serial = ++tick_serial_] {
    const Lock lock(*this);
    if (serial == tick_serial_ && !closed_) Tick();
  });
}

void Engine::Tick() {
  const absl::Time now = SteadyNow();
  ReviewAll([&](Sender& sender) {
    sender.Tick(now);
    if (const auto note = sender.TakeWarning()) wire::Log(options().log, LogLevel::kWarning, *note);
  });
  small_loads_.Tick(now);
  for (auto next = questions_.begin(); next != questions_.end() && next->second.deadline < now;) {
    FailQuestion((next++)->first, absl::DeadlineExceededError("the sink gave no answer for " +
                                                              absl::FormatDuration(options().timeout)));
  }
  std::vector<uint64_t> streams;
  streams.reserve(senders_.size());
  for (const auto& [id, sender] : senders_) streams.push_back(id);
  links_.Tick(now, streams);
  ScheduleTick();
}

ClientStats Engine::stats() {
  const MutexLock lock(mutex_);
  ClientStats stats = shared_.stats;
  stats.reconnects = links_.reconnects();
  stats.memory_used = shared_.memory.used();
  stats.memory_peak = shared_.memory.peak();
  stats.wire_version = shared_.wire_version;
  return stats;
}

void Engine::Close() {
  std::call_once(close_once_, [this] {
    Exclusively([&] {
      closed_ = true;
      OnUnreachable(Closed());
    });
    {
      const Lock lock(*this);
      aborts_changed_.WaitFor(mutex_, kAbortTimeout, [&] { return aborts_.empty() || !links_.connected(); });
      links_.Close();
    }
    links_.Join();
  });
}

}  // namespace headrace::client
