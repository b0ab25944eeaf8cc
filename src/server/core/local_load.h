// The sending side of a stream whose producers are in the server's own process.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ingest/stall_timer.h"
#include "ingest/stamper.h"
#include "server/core/core.h"

namespace headrace::server {

// It does for a local stream what the client's Sender does for a remote one, and is much simpler because
// nothing is ever in flight: each chunk is one message, which the load admits while its producer waits. So
// there is no queue, no resend and no memory beside the server's.
//
// Called with the server's lock held. Its calls mean what they do in headrace/ingest.h.
class LocalLoad : public std::enable_shared_from_this<LocalLoad> {
 public:
  struct ProducerState {
    ingest::Stamper::Cursor cursor;
    bool waits = false;  // For room, and has not been woken since.
    int appends = 0;     // Calls that are under way.
  };

  LocalLoad(Core& core, const LoadSpec& spec);

  // `answered` runs once, without the lock, when the stream is open or has ended.
  void Open(LoadSpec spec, Waker answered);

  void AddProducer(ProducerState& producer);
  void RemoveProducer(ProducerState& producer);
  absl::Status BeginBatch(ProducerState& producer, uint64_t index, uint64_t watermark);
  absl::Status EndBatch(ProducerState& producer, uint64_t watermark);
  absl::Status AdvanceWatermark(uint64_t watermark);
  absl::Status SetFingerprint(std::string fingerprint);
  // Releases the lock while it copies a chunk that cannot be shared.
  absl::Status TryAppend(ProducerState& producer, const Chunk& chunk, const Waker& waker);
  absl::StatusOr<Receipt> TryFinish(std::optional<absl::Duration> prepare_for, const Waker& waker);
  // Returns the error that the stream has ended with.
  absl::Status Fail(const absl::Status& cause);
  std::string WaitingFor() const;

  // These two need no lock.
  const std::string& label() const { return label_; }
  size_t max_chunk_bytes() const;

  const std::optional<Receipt>& duplicate() const { return duplicate_; }
  // OK unless the stream has failed.
  absl::Status status() const { return ending_ ? ending_->result.status() : absl::OkStatus(); }

 private:
  absl::Status FailIfError(const absl::Status& status) { return status.ok() ? status : Fail(status); }
  absl::Status CheckAppendable();
  absl::Status CheckStamping(const char* call);
  // Tells the load of the end of the producer's batch, and of the skip ranges that follow from it.
  void CloseBatch(ProducerState& producer);
  void SendSkips();
  // For a message without chunks, which needs no room.
  void SendMarker(Message message);
  Stall StallSeenBy(const ProducerState& producer) const;
  absl::Status Block(const Waker& waker);
  void WakeAll();
  void End(sink::Ending ending);
  void Tick(absl::Time now);

  Core& core_;
  const std::string label_;
  const Order order_;
  const size_t tables_;
  std::shared_ptr<Load> load_;  // Null before Open and after the end.
  ingest::Stamper stamper_;
  ingest::StallTimer timer_;
  std::vector<ProducerState*> producers_;
  std::vector<Waker> waiters_;  // Of every blocked call. Any change wakes them all.
  Totals totals_;
  std::optional<uint64_t> messages_at_last_tick_;
  bool is_open_ = false;
  bool is_finishing_ = false;
  std::optional<sink::Ending> ending_;
  std::optional<Receipt> duplicate_;
};

}  // namespace headrace::server
