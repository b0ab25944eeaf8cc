// The client's small loads, from the call to the answer. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "base/backoff.h"
#include "client/sender.h"
#include "wire/payload.h"

namespace headrace::client {

// Loads travel in order on one connection, so the server sees them in the order of the calls. When that
// connection breaks, or the server is busy, the queue goes back and sends them again in a new *round*. Each
// frame carries its round, so that the server can drop what still arrives of an earlier one. Callers hold the
// engine's lock.
class LoadQueue {
 public:
  struct Load {
    pb::Frame frame;
    std::shared_ptr<wire::Payload> payload;
    size_t charge = 0;
    absl::Time deadline;
    std::function<void(absl::StatusOr<Receipt>)> done;

    Memory::Usage usage;
    std::optional<uint64_t> session;  // The server's session id when this was last sent. Unset if never sent.
  };

  explicit LoadQueue(SharedState& shared) : shared_(shared), servers_(shared.options.connections) {}

  // Moves from `load` if it succeeds. Returns Blocked() while the memory is full.
  absl::Status TryAdd(Load& load, const Waker& waker);
  bool empty() const { return loads_.empty(); }

  void OnWelcome(int link, const pb::Welcome& welcome) { servers_[link] = welcome; }
  bool HasOutput(int link) const;
  // Adds at most one frame. Only if HasOutput(link).
  void Pull(int link, wire::FrameWriter& writer);
  void OnLoaded(uint64_t id, const pb::Ended& ended);
  // Pauses the queue. Returns the delay after which the caller must call Resume, or nothing if the answer is
  // of an old round or the queue is already paused.
  std::optional<absl::Duration> OnBusy(uint64_t id, const pb::Busy& busy);
  void Resume() { paused_ = false; }
  void OnLinkLost(int link);

  void FailAll(const absl::Status& cause);
  void Tick(absl::Time now);

 private:
  using Loads = std::map<uint64_t, Load>;

  void Fail(Loads::iterator load, const absl::Status& cause);
  void Finish(Loads::iterator load, absl::StatusOr<Receipt> result);

  SharedState& shared_;
  std::vector<pb::Welcome> servers_;  // By link.
  Loads loads_;
  Memory::Usage usage_;
  uint64_t next_id_ = 1;
  uint64_t next_to_send_ = 1;
  uint64_t round_ = 0;
  // How many loads, counted from the oldest, may be in flight. It shrinks after a busy answer, so that each
  // round does not resend the whole queue.
  uint64_t window_ = wire::kMaxSmallLoadsInFlight;
  int link_ = Message::kUnsent;
  bool paused_ = false;
  Backoff backoff_{absl::Milliseconds(1), absl::Milliseconds(100)};
};

}  // namespace headrace::client
