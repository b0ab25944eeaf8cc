// The server's side of one stream, as a state machine. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "headrace.pb.h"
#include "server/ledger.h"
#include "server/reassembly.h"

namespace headrace::server {

// Drops resent messages, gives credit and loans, decides what to spill, and checks the totals. After any call
// that changes something, and when the ledger gains room while it is hungry(), the driver calls Balance.
class Intake {
 public:
  // Disk work for the driver: one at a time, answered by SpillDone.
  struct SpillJob {
    Stamp stamp;
    std::vector<Chunk> chunks;  // To write. Empty: read them back.
  };

  Intake(Ledger& ledger, bool ordered, size_t batch_bytes);

  // A message's control part has arrived. Checks and charges it. False: it is held already, so drop and ack
  // it.
  absl::StatusOr<bool> Admit(const pb::Data& data, size_t payload_bytes);
  // So has its payload. False: another copy came first.
  absl::StatusOr<bool> Accept(const pb::Data& data, std::vector<Chunk> chunks);
  void OnLoanRequest(const pb::LoanRequest& request);
  absl::Status OnFinalize(const pb::Finalize& finalize);

  absl::Status Balance();
  // Whether it waits for room that other streams may return.
  bool hungry() const { return hungry_; }
  // Whether there is credit or a loan that the client has not been told of. Reading resets it.
  bool TakeNews() { return std::exchange(news_, false); }
  void FillAck(pb::Ack& ack) const;

  std::optional<SpillJob> TakeSpillJob() { return std::exchange(spill_job_, std::nullopt); }
  absl::Status SpillDone(std::vector<Chunk> read_back);

  bool has_ready() const { return reassembly_.has_ready(); }
  std::optional<ReadyBatch> Claim();
  // The sink has let go of a claimed batch. May come after Close.
  void Release(Charge charge);
  // Whether rows wait to be coalesced; Flush ends their wait.
  bool lingering() const { return reassembly_.has_unflushed() && !reassembly_.has_ready(); }
  void Flush() { reassembly_.Flush(); }

  bool finalized() const { return totals_.has_value(); }
  // Finalized, and every batch claimed.
  bool drained() const { return finalized() && reassembly_.prefix_empty() && spilled_.empty(); }
  // Once drained: whether what was claimed is what the client sent.
  absl::Status CheckDelivered() const;
  const pb::Finalize& totals() const { return *totals_; }

  // Returns all that the sink does not hold. Only Release may follow.
  void Close();

 private:
  enum class Slot { kNone, kLent, kLentForSpill, kWriting, kHeld };

  bool Holds(uint64_t number) const { return number < held_below_ || held_above_.contains(number); }
  absl::Status CheckShape(const pb::Data& data, size_t payload_bytes) const;
  absl::Status Place(const pb::Data& data, Fragment fragment);
  void Grant();
  absl::Status Lend();
  void ReadBack();
  void TakeSlot(Slot use);
  void ReturnSlot();

  Ledger& ledger_;
  Reassembly reassembly_;
  const size_t batch_bytes_;
  bool closed_ = false;
  bool hungry_ = false;
  bool news_ = false;

  uint64_t held_below_ = 0;
  std::set<uint64_t> held_above_;
  std::map<uint64_t, size_t> arriving_;  // Charged, by number, but not here in full.
  uint64_t rows_ = 0;
  uint64_t bytes_ = 0;
  uint64_t watermark_ = 0;
  std::optional<pb::Finalize> totals_;

  uint64_t granted_ = 0;
  uint64_t spent_ = 0;
  size_t head_credit_ = 0;
  size_t credit_held_ = 0;  // What the ledger counts for this stream: unspent credit too.
  Charge with_sink_;

  std::optional<pb::LoanRequest> request_;
  uint64_t request_serial_ = 0;
  Slot slot_ = Slot::kNone;
  pb::LoanRequest loan_;  // While the slot is lent.

  std::map<Stamp, size_t> spilled_;  // Their charges.
  uint64_t spill_held_ = 0;
  std::optional<SpillJob> spill_job_;
  std::optional<Charge> reading_back_;
};

}  // namespace headrace::server
