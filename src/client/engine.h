// Joins the streams of a client to its connections and its clock, under one lock.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "base/label.h"
#include "base/mutex.h"
#include "client/link_pool.h"
#include "client/load_queue.h"
#include "client/sender.h"

namespace headrace::client {

// Drives the client's state machines: a Sender for each stream, the LoadQueue, and the questions to the sink.
// Calls come from the host's threads, and from the event loops of the LinkPool, which also run the timers.
//
// Thread-safe. One lock, `mutex_`, guards the engine, its Senders, its LoadQueue and its LinkPool. The public
// methods take it, and the other private ones need it, apart from Exclusively. It is held for bookkeeping
// only: payloads are compressed, checksummed and written outside it. Wakers and callbacks are queued in
// SharedState::due, and run when the lock is released. Only the log callback runs with the lock held.
//
// The engine does not push frames. It notes which streams have output, and a connection that has room calls
// Pull, which serves those streams round-robin.
class Engine final : private LinkPool::Owner {
 public:
  using OnResponse = std::function<void(absl::StatusOr<pb::Response>)>;

  Engine(ClientOptions options, std::vector<LinkPool::Route> routes);

  const ClientOptions& options() const { return shared_.options; }

  LabelSeries& labels() { return labels_; }

  void AwaitHandshake(std::function<void(absl::Status)> done);
  void Ask(pb::Request request, OnResponse done);
  std::shared_ptr<Sender> Open(LoadSpec spec);
  // Queues a small load, as LoadQueue::TryAdd does.
  absl::Status TryLoad(LoadQueue::Load& load, const Waker& waker);
  // The same for a thread that will wait for the answer, and so is inside no callback. If the load is the
  // only one, this thread writes it, which is quicker than waking another.
  absl::Status TryLoadHere(LoadQueue::Load& load);

  // Runs `step` with the lock held, and then acts on what it has changed in `sender`. Code outside the engine
  // must make its calls to a Sender through this.
  template <typename Step>
  auto With(Sender& sender, Step&& step) {
    const Lock lock(*this);
    const absl::Cleanup review = [&] { Review(sender); };
    return step();
  }

  ClientStats stats();
  void Close();

 private:
  // Holds the lock for a scope. At its end, it starts the writes and runs the wakers that have become due.
  class ABSL_SCOPED_LOCKABLE Lock {
   public:
    explicit Lock(Engine& engine) ABSL_EXCLUSIVE_LOCK_FUNCTION(engine.mutex_) : engine_(engine) {
      engine.mutex_.Lock();
    }
    ~Lock() ABSL_UNLOCK_FUNCTION() { engine_.Unlock(); }
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;

   private:
    Engine& engine_;
  };

  struct Question {
    pb::Frame frame;
    OnResponse done;
    absl::Time deadline;
    int link = Message::kUnsent;
    int sends = 0;
    size_t weight = 0;
  };

  // The abort of a stream, which is kept and resent until the server confirms it.
  struct Abort {
    pb::Frame frame;
    std::string label;
    bool sent = false;
  };

  void Exclusively(const std::function<void()>& step) override;
  bool NeedsServer() const override;
  bool HasStreams() const override { return !senders_.empty(); }
  bool HasOutput(int link) const override;
  void Pull(int link, wire::FrameWriter& writer) override;
  void OnWelcome(int link, const pb::Welcome& welcome) override;
  void OnFrame(const pb::Frame& frame) override;
  void OnLinkLost(int link) override;
  void OnUnreachable(const absl::Status& cause) override;

  // Call this after any change to `sender`. It forgets one that has ended and queues its abort, gives one
  // with output a turn, and starts the linger timer for one that is gathering chunks.
  void Review(Sender& sender);
  void ReviewAll(const std::function<void(Sender&)>& step);
  void Unlock() ABSL_UNLOCK_FUNCTION(mutex_);
  void Answer(uint64_t id, absl::StatusOr<pb::Response> response);
  void FailQuestion(uint64_t id, const absl::Status& cause);
  bool CanAsk() const;
  void PullQuestions(int link, wire::FrameWriter& writer);
  void ScheduleTick();
  void Tick();

  LabelSeries labels_;
  std::once_flag close_once_;
  Mutex mutex_;  // Guards all below.
  SharedState shared_;
  LoadQueue small_loads_{shared_};
  bool closed_ = false;
  uint64_t next_id_ = 1;
  std::map<uint64_t, std::shared_ptr<Sender>> senders_;  // Those that have not ended.
  // The senders that had output when last reviewed, in the order in which Pull serves them.
  std::deque<std::shared_ptr<Sender>> turns_;
  std::set<uint64_t> has_turn_;  // The ids of the senders in `turns_`.
  std::map<uint64_t, Question> questions_;
  std::deque<uint64_t> unsent_questions_;
  size_t questions_weight_ = 0;  // The total weight of the questions that are sent and unanswered.
  std::map<uint64_t, Abort> aborts_;
  bool aborts_due_ = false;
  CondVar aborts_changed_;  // Notified when an abort is confirmed or a connection is lost.
  std::vector<std::function<void(absl::Status)>> handshake_waiters_;
  bool linger_armed_ = false;
  uint64_t tick_serial_ = 0;  // Timers cannot be cancelled, so one with an older serial does nothing.
  LinkPool links_;
};

}  // namespace headrace::client
