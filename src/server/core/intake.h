// The server's side of one stream, as a state machine. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "server/core/ledger.h"
#include "server/core/reassembly.h"

namespace headrace::server {

// Drops resent messages, gives credit and loans, decides what to spill, and checks the totals.
//
// A message is first *admitted*, which charges it, and then *accepted* with its chunks. It is charged to the
// stream's credit or, if that has run out and the stream cannot go on without it, to a slot of the server's
// reserve. A stream has at most one slot, which goes through the states of `Slot`.
//
// The driver must call Balance after any call that changes something, and when the ledger gains room while
// needs_room() is true. There is no lock here: callers hold the server's.
class Intake {
 public:
  // Disk work for the driver: one at a time, answered by SpillDone.
  struct SpillJob {
    Stamp stamp;
    std::vector<Chunk> chunks;  // To write. Empty: read them back.
  };

  Intake(Ledger& ledger, bool ordered, size_t batch_bytes);

  // Checks and charges a message. Returns false if the server already holds it; the caller then drops and
  // acknowledges this copy.
  absl::StatusOr<bool> Admit(const Message& message);
  // Replaces Admit and OnLoanRequest for a sender in this process. Returns false if there is no room now: try
  // again after a credit update, or when another message has been admitted. May set `message.on_loan`.
  absl::StatusOr<bool> TryAdmit(Message& message, uint64_t head, Stall stall);
  // Takes the chunks of an admitted message. Returns false if another copy was accepted first.
  absl::StatusOr<bool> Accept(const Message& message, std::vector<Chunk> chunks);
  // Requests may overtake each other. The one with the highest `serial` counts.
  void OnLoanRequest(uint64_t serial, const LoanRequest& request);
  // The sender has fallen idle, and gives up its unspent credit. `total` is all that it has given up so far,
  // so the highest counts. It gets no more until it sends a message or asks.
  absl::Status OnRefund(uint64_t total);
  // The same for a sender in this process, which has no message on its way.
  void TakeCreditBack() { OnRefund(refunded_ + unspent_credit()).IgnoreError(); }
  absl::Status OnFinalize(const Totals& totals);

  // Does what has become possible: reads spilled messages back, grants credit, and lends a slot.
  absl::Status Balance();
  // Whether the last Balance lacked credit, a slot or spill quota, which other streams may return.
  bool needs_room() const { return needs_room_; }
  // Whether there is credit or a loan that the client has not been told of. Reading resets it.
  bool TakeCreditUpdate() { return std::exchange(credit_updated_, false); }
  Credit credit() const;
  size_t unspent_credit() const { return granted_ - spent_; }

  std::optional<SpillJob> TakeSpillJob() { return std::exchange(spill_job_, std::nullopt); }
  absl::Status SpillDone(std::vector<Chunk> read_back);

  bool has_ready() const { return reassembly_.has_ready(); }
  std::optional<ReadyBatch> Claim();
  // The sink has let go of a claimed batch. May come after Close.
  void Release(Charge charge);
  // Whether rows wait to be coalesced; Flush ends their wait.
  bool lingering() const { return reassembly_.has_unflushed() && !reassembly_.has_ready(); }
  void Flush() { reassembly_.Flush(); }

  // Of the messages that have been accepted.
  uint64_t rows() const { return rows_; }
  uint64_t bytes() const { return bytes_; }
  // The batch that later ones have arrived ahead of, if any have.
  std::optional<uint64_t> missing_batch() const {
    return reassembly_.waiting() > 0 ? std::optional(reassembly_.cursor().batch) : std::nullopt;
  }

  bool finalized() const { return totals_.has_value(); }
  // Finalized, and every batch claimed.
  bool drained() const { return finalized() && reassembly_.prefix_empty() && spilled_.empty(); }
  // Once drained: whether what was claimed is what the client sent.
  absl::Status CheckDelivered() const;
  const Totals& totals() const { return *totals_; }

  // Gives back to the ledger all that the sink does not hold. Only Release may be called afterwards.
  void Close();

 private:
  enum class Slot {
    kNone,
    kLent,          // For the message `loan_`, which the cursor needs.
    kLentForSpill,  // For the message `loan_`, which is to go to disk.
    kWriting,       // That message is being written.
    kHeld,          // It holds a batch until the sink lets go of that.
  };

  bool Holds(uint64_t number) const { return number < held_below_ || held_above_.contains(number); }
  bool IsLent() const { return slot_ == Slot::kLent || slot_ == Slot::kLentForSpill; }
  bool IsLentFor(const Message& message) const;
  bool HasCreditFor(const LoanRequest& request) const;
  absl::Status Place(uint64_t number, Fragment fragment);
  void ReturnUnspent(size_t credit);
  void Grant();
  absl::Status Lend();
  void ReadBack();
  void TakeSlot(Slot use);
  void ReturnSlot();

  Ledger& ledger_;
  Reassembly reassembly_;
  const size_t batch_bytes_;
  bool closed_ = false;
  bool needs_room_ = false;
  bool credit_updated_ = false;

  // The accepted messages: every number below `held_below_`, and those in `held_above_`.
  uint64_t held_below_ = 0;
  std::set<uint64_t> held_above_;
  // The charges of messages that are admitted but not accepted, by number.
  std::map<uint64_t, size_t> arriving_;
  uint64_t rows_ = 0;
  uint64_t bytes_ = 0;
  uint64_t watermark_ = 0;
  std::optional<Totals> totals_;

  uint64_t granted_ = 0;
  uint64_t spent_ = 0;  // Includes what is refunded.
  uint64_t refunded_ = 0;
  uint64_t spent_before_pause_ = 0;
  bool is_idle_ = false;  // It has sent nothing since its last refund.
  size_t head_credit_ = 0;
  size_t credit_held_ = 0;  // What the ledger counts for this stream: unspent credit too.
  Charge with_sink_;

  std::optional<LoanRequest> request_;
  uint64_t request_serial_ = 0;
  Slot slot_ = Slot::kNone;
  LoanRequest loan_;  // While the slot is lent.

  std::map<Stamp, size_t> spilled_;  // The charges of the messages that are spilled.
  uint64_t spill_held_ = 0;
  std::optional<SpillJob> spill_job_;
  std::optional<Charge> reading_back_;
};

}  // namespace headrace::server
