// The client's side of one stream, as a state machine. No threads, clocks or I/O.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "client/memory.h"
#include "client/outbox.h"
#include "headrace/client.h"
#include "ingest/stall_timer.h"
#include "ingest/stamper.h"
#include "wire/frame_writer.h"
#include "wire/payload.h"

namespace headrace::client {

// What the streams and the small loads of one client share. Guarded by the engine's lock.
struct SharedState {
  explicit SharedState(ClientOptions client_options) : options(std::move(client_options)) {}

  // Moves `waiters` to `due`.
  void Wake(std::vector<Waker>& waiters);
  void WakeMemoryWaiters();

  const ClientOptions options;
  Memory memory{options.memory_bytes};
  size_t max_message_bytes = 0;  // The server's, from the handshake.
  uint32_t wire_version = 0;     // Likewise.
  ClientStats stats;
  std::vector<Waker> memory_waiters;
  uint64_t memory_epoch = 1;  // Rises each time that `memory_waiters` are woken.

  // Calling a waker or destroying a message runs the host's code, so the engine does both only after it has
  // released its lock.
  std::vector<Waker> due;
  std::vector<Message> done;
};

struct ProducerState {
  ingest::Stamper::Cursor cursor;
  Message gathering;  // Collects appended chunks, until it is sealed and goes to the outbox.
  size_t unacked = 0;
  uint64_t waiting_in_epoch = 0;  // The producer waits for memory if this equals SharedState::memory_epoch.
  std::vector<Waker> flush_waiters;
  std::atomic<bool> in_append = false;  // Set without the lock, for all of a blocking Append.
};

// Producers gather chunks into messages. A message that is full or has lingered is *sealed*: it gets its
// stamp and joins the Outbox, from which connections pull. A stream goes through these phases:
//
//   kOpening     Open is sent, and the sink has not yet begun the load.
//   kOpen        Producers may append.
//   kDraining    The host has asked to commit or prepare. Every message must first be acknowledged.
//   kFinalizing  Finalize is sent, so a failure on this side now leaves the outcome unknown.
//   kEnded       `result_` is set. A failure leads here from any phase, and a duplicate label from kOpening.
//
// It has no lock of its own: callers hold the engine's, through Engine::With. No call waits. A Try call that
// cannot finish keeps its waker and returns Blocked().
class Sender {
 public:
  using Producer = std::shared_ptr<ProducerState>;

  Sender(uint64_t id, LoadSpec spec, SharedState& shared);

  // From the host. These mean what they do in headrace/client.h.
  absl::Status TryOpen(const Waker& waker);
  Producer AddProducer();
  void RemoveProducer(const Producer& producer);
  absl::Status BeginBatch(const Producer& producer, uint64_t index, uint64_t watermark);
  absl::Status EndBatch(const Producer& producer, uint64_t watermark);
  absl::Status AdvanceWatermark(uint64_t watermark);
  absl::Status SetFingerprint(std::string fingerprint);
  // Moves from `chunk` if it succeeds.
  absl::Status TryAppend(const Producer& producer, wire::PackedChunk& chunk, const Waker& waker);
  absl::Status TryFlush(const Producer& producer, const Waker& waker);
  // Commits, or prepares if `prepare_for` is set.
  absl::StatusOr<Receipt> TryFinish(std::optional<absl::Duration> prepare_for, const Waker& waker);
  // Does nothing if the stream has ended. Returns the error that it ended with.
  absl::Status Fail(const absl::Status& cause);

  // From the connections.
  void OnFrame(const pb::Frame& frame);
  void OnLinkLost(int link);
  bool has_output() const;
  // Adds one frame. Only if has_output().
  void Pull(int link, wire::FrameWriter& writer);

  // From the clock. Call SealGathered when `linger` has passed since gathering() became true, and Tick
  // periodically.
  bool gathering() const { return gathering_ > 0; }
  void SealGathered();
  void Tick(absl::Time now);

  // What the stream is waiting for, in words for the user. Empty if it is not waiting.
  std::string WaitingFor() const;
  std::optional<std::string> TakeWarning() { return timer_.TakeWarning(); }

  uint64_t id() const { return id_; }
  const std::string& label() const { return spec_.label; }
  size_t table_count() const { return spec_.table_count(); }
  size_t max_charge() const { return max_charge_; }
  bool is_all_acknowledged() const { return outbox_.empty(); }
  bool opening() const { return phase_ == Phase::kOpening; }
  bool ended() const { return phase_ == Phase::kEnded; }
  const std::optional<Receipt>& duplicate() const { return duplicate_; }
  // The error to send in an Abort, if the stream failed on this side after Open was sent. Otherwise OK.
  const absl::Status& abort_due() const { return abort_due_; }

 private:
  enum class Phase { kOpening, kOpen, kDraining, kFinalizing, kEnded };

  uint64_t Head() const { return stamper_.head(); }
  absl::Status CheckAppendable();
  absl::Status CheckStamping(const char* call);
  absl::Status FailIfError(const absl::Status& status);
  void CloseBatch(const Producer& producer);
  void Seal(const Producer& producer, bool last);
  void NoteHead();
  void Retire(std::vector<Message> messages);
  void End(absl::StatusOr<Receipt> result);
  void OnEnded(const pb::Ended& ended);

  bool WaitsForMemory(const ProducerState& producer) const;
  pb::LoanRequest::Stall Stall() const;
  const Message* LoanRequestDue() const;
  bool FinalizeDue() const;
  pb::Frame ControlFrame();

  const uint64_t id_;
  const LoadSpec spec_;
  SharedState& shared_;

  Phase phase_ = Phase::kOpening;
  bool control_due_ = true;    // The phase's own frame must be sent: Open, Resume or Finalize.
  bool server_knows_ = false;  // Open has been sent.
  // A connection was lost, and the server has not said since that it still has the stream. Finalize waits for
  // that: sent to a server that has restarted, it would turn a plain failure into an unknown outcome.
  bool resuming_ = false;
  size_t max_charge_ = 0;
  std::vector<Waker> phase_waiters_;
  std::string fingerprint_ = spec_.fingerprint;
  std::optional<absl::Duration> prepare_for_;
  absl::StatusOr<Receipt> result_;
  std::optional<Receipt> duplicate_;
  bool duplicate_is_prepared_ = false;
  absl::Status abort_due_;

  std::vector<Producer> producers_;
  size_t gathering_ = 0;  // How many producers have an unsealed message.
  ingest::Stamper stamper_{spec_.order};
  Outbox outbox_;
  Memory::Usage usage_;
  size_t freed_unannounced_ = 0;  // Bytes freed since acks last woke the producers that wait for memory.
  uint64_t rows_ = 0;
  uint64_t bytes_ = 0;
  pb::LoanRequest last_request_;
  bool request_stands_ = false;  // `last_request_` was sent, and no connection has been lost since.

  ingest::StallTimer timer_{spec_.table, shared_.options.timeout, shared_.options.stall_delay};
  uint64_t noted_head_ = 0;
};

}  // namespace headrace::client
