#include "server/core/intake.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::server {
namespace {

// A stream's unspent credit starts at kFirstWindow and grows with use to kFullWindow, so that a slow stream
// ties up little.
constexpr size_t kFirstWindow = size_t{1} << 20;
constexpr size_t kFullWindow = size_t{32} << 20;

// Limits the number of waiting messages, because credit does not bound those without a charge, such as skips.
constexpr size_t kMaxWaiting = size_t{1} << 21;

}  // namespace

Intake::Intake(Ledger& ledger, bool ordered, size_t batch_bytes)
    : ledger_(ledger), reassembly_(ordered, batch_bytes), batch_bytes_(batch_bytes) {
  ledger_.AddStream();
}

bool Intake::IsLentFor(const Message& message) const {
  return IsLent() && loan_.number == message.number && loan_.stamp == message.stamp &&
         loan_.charge == message.charge;
}

bool Intake::HasCreditFor(const LoanRequest& request) const {
  const size_t kept_for_head = request.stamp.batch > request.head ? head_credit_ : 0;
  return request.charge + kept_for_head <= unspent_credit();
}

absl::StatusOr<bool> Intake::Admit(const Message& message) {
  if (Holds(message.number)) return false;
  if (finalized()) return Violation("a new message came after FINALIZE");
  const size_t charge = message.charge;
  if (const size_t limit = ledger_.plan().max_message_bytes; charge > limit) {
    return RefusedError(absl::StrCat("a message of ", ByteSize(charge),
                                     " (decompressed) is over the limit of ", ByteSize(limit),
                                     " (max_message_bytes)"));
  }
  if (reassembly_.waiting() + held_above_.size() + arriving_.size() >= kMaxWaiting) {
    return absl::ResourceExhaustedError(absl::StrCat("over ", kMaxWaiting, " messages are waiting for batch ",
                                                     reassembly_.cursor().batch,
                                                     "; raise the watermark sooner"));
  }
  if (const auto earlier = arriving_.find(message.number); earlier != arriving_.end()) {
    if (earlier->second != charge) return Violation("a message changed when it was sent again");
    return true;
  }

  if (message.on_loan) {
    if (!IsLentFor(message)) return Violation("a message came on a loan that it was not given");
  } else {
    if (charge > unspent_credit()) return Violation("a message came without credit");
    spent_ += charge;
    if (IsLent() && loan_.number == message.number) ReturnSlot();
  }
  if (request_ && request_->number == message.number) request_.reset();
  is_idle_ = false;
  arriving_.emplace(message.number, charge);
  return true;
}

absl::StatusOr<bool> Intake::TryAdmit(Message& message, uint64_t head, Stall stall) {
  // Take back an unused loan, because the producer that asked for it may never try again.
  if (IsLent() && !arriving_.contains(loan_.number)) ReturnSlot();
  const LoanRequest request = {message.number, message.stamp, message.charge, stall, head};
  if (!HasCreditFor(request)) {
    // A stream has one loan request. Keep that of the waiting producer with the lowest stamp, unless this one
    // reports a stall.
    if (!request_ || message.stamp <= request_->stamp || stall != Stall::kNone) request_ = request;
    HEADRACE_RETURN_IF_ERROR(Balance());
    message.on_loan = IsLentFor(message);
    if (!message.on_loan && !HasCreditFor(request)) return false;
  }
  return Admit(message);
}

absl::StatusOr<bool> Intake::Accept(const Message& message, std::vector<Chunk> chunks) {
  const auto arrival = arriving_.extract(message.number);
  if (arrival.empty()) return false;
  if (message.number == held_below_) {
    for (++held_below_; held_above_.erase(held_below_) > 0;) ++held_below_;
  } else {
    held_above_.insert(message.number);
  }
  watermark_ = std::max(watermark_, message.watermark);

  for (const ingest::SkipRange& skip : message.skips)
    HEADRACE_RETURN_IF_ERROR(reassembly_.Skip(skip.from, skip.to));
  if (!message.skips.empty()) return true;  // Skips travel without chunks.

  Fragment fragment{.stamp = message.stamp,
                    .last = message.last,
                    .chunks = std::move(chunks),
                    .charge = {.credit = arrival.mapped()}};
  for (const Chunk& chunk : fragment.chunks) {
    fragment.rows += chunk.rows;
    fragment.bytes += chunk.size();
  }
  rows_ += fragment.rows;
  bytes_ += fragment.bytes;
  HEADRACE_RETURN_IF_ERROR(Place(message.number, std::move(fragment)));
  return true;
}

absl::Status Intake::Place(uint64_t number, Fragment fragment) {
  const bool lent = IsLent() && loan_.number == number;
  if (lent && slot_ == Slot::kLentForSpill) {
    slot_ = Slot::kWriting;
    spilled_.emplace(fragment.stamp, loan_.charge);
    spill_job_ = SpillJob{fragment.stamp, std::exchange(fragment.chunks, {})};
    fragment.spilled = true;
    fragment.charge = {};
  } else if (lent) {
    slot_ = Slot::kHeld;
    fragment.charge = {.slot = true};
  }
  return reassembly_.Add(std::move(fragment));
}

void Intake::OnLoanRequest(uint64_t serial, const LoanRequest& request) {
  if (serial <= request_serial_) return;
  request_serial_ = serial;
  request_.reset();
  // The message may have arrived before its request, on another connection, and then needs no loan.
  const bool open = !Holds(request.number) && !arriving_.contains(request.number);
  if (open && request.charge > 0 && request.charge <= ledger_.plan().max_message_bytes) request_ = request;
}

absl::Status Intake::OnFinalize(const Totals& totals) {
  if (finalized()) return absl::OkStatus();
  if (held_below_ != totals.messages || !held_above_.empty() || rows_ != totals.rows ||
      bytes_ != totals.bytes || watermark_ > totals.watermark) {
    return absl::DataLossError(absl::StrCat("the totals disagree: the client sent ", totals.messages,
                                            " messages, ", totals.rows, " rows and ", totals.bytes,
                                            " bytes; the server has ", held_below_ + held_above_.size(), ", ",
                                            rows_, " and ", bytes_));
  }
  totals_ = totals;
  request_.reset();
  ReturnUnspent(unspent_credit());
  return absl::OkStatus();
}

absl::Status Intake::OnRefund(uint64_t total) {
  if (finalized() || total <= refunded_) return absl::OkStatus();
  if (total - refunded_ > unspent_credit()) return Violation("it gave back credit that it did not have");
  ReturnUnspent(total - refunded_);
  refunded_ = total;
  spent_before_pause_ = spent_;
  is_idle_ = true;
  return absl::OkStatus();
}

void Intake::ReturnUnspent(size_t credit) {
  spent_ += credit;
  credit_held_ -= credit;
  ledger_.Return({.credit = credit});
}

absl::Status Intake::CheckDelivered() const {
  const bool at_end = !reassembly_.ordered() || reassembly_.cursor() == Stamp{totals_->watermark, 0};
  if (at_end && reassembly_.waiting() == 0 && reassembly_.rows_cut() == totals_->rows &&
      reassembly_.bytes_cut() == totals_->bytes) {
    return absl::OkStatus();
  }
  return absl::DataLossError(absl::StrCat("the stream is incomplete at batch ", reassembly_.cursor().batch,
                                          ": the sink was given ", reassembly_.rows_cut(), " of ",
                                          totals_->rows, " rows"));
}

absl::Status Intake::Balance() {
  needs_room_ = false;
  ReadBack();
  if (finalized()) {
    reassembly_.Flush();
    // All messages have come, so a gap before the spilled ones is final. CheckDelivered reports it.
    if (!spilled_.empty() && !reassembly_.SpilledAtCursor()) return CheckDelivered();
    return absl::OkStatus();
  }
  Grant();
  return Lend();
}

void Intake::Grant() {
  if (is_idle_ && !request_) return;
  // With this much ready, the sink is what limits the load, and more would only fill memory.
  const size_t full_window = std::max(kFullWindow, 2 * ledger_.plan().max_message_bytes);
  if (reassembly_.prefix_charge() >= std::max(full_window, 2 * batch_bytes_)) return;

  const size_t share = ledger_.share();
  const size_t asked = request_ ? request_->charge : 0;
  // The window grows with what the stream has used since its last pause, as in TCP's slow start.
  const size_t used = spent_ - spent_before_pause_;
  const size_t window = std::min({kFirstWindow + 2 * (used + asked), full_window, share});
  const size_t unspent = unspent_credit();
  if (unspent >= window || credit_held_ >= share) return;
  const size_t due = std::min(window - unspent, share - credit_held_);
  const size_t amount = std::min(due, ledger_.free_credit());
  if (amount < due && request_) needs_room_ = true;
  // A small grant is not worth an update, unless the client is waiting for credit.
  if (amount == 0 || (amount < window / 8 && !request_)) return;
  ledger_.Take({.credit = amount});
  credit_held_ += amount;
  granted_ += amount;
  head_credit_ = window / 4;
  credit_updated_ = true;
}

absl::Status Intake::Lend() {
  if (!request_ || slot_ != Slot::kNone || reading_back_) return absl::OkStatus();
  if (HasCreditFor(*request_)) return absl::OkStatus();
  // Lend nothing while the prefix has rows. Draining it frees credit, and a slot that queued behind it would
  // be held for longer.
  if (!reassembly_.prefix_empty()) {
    reassembly_.Flush();
    return absl::OkStatus();
  }

  const bool needed = reassembly_.Needs(request_->stamp);
  const bool stalled = request_->stall != Stall::kNone && !reassembly_.SpilledAtCursor() &&
                       reassembly_.cursor().batch == request_->head;
  if (!needed && !stalled) return absl::OkStatus();
  const bool over_quota = !needed && request_->charge > ledger_.free_spill();
  if (over_quota && request_->stall == Stall::kDeclared) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "batch ", request_->head,
        " is missing, and the batches after it have filled the memory and the spill quota of ",
        ByteSize(ledger_.plan().spill_bytes), "; send that batch earlier, or raise the watermark past it"));
  }
  if (over_quota || !ledger_.has_free_slot()) {
    needs_room_ = true;
    return absl::OkStatus();
  }
  loan_ = *std::exchange(request_, std::nullopt);
  if (!needed) {
    ledger_.TakeSpill(loan_.charge);
    spill_held_ += loan_.charge;
  }
  TakeSlot(needed ? Slot::kLent : Slot::kLentForSpill);
  credit_updated_ = true;
  return absl::OkStatus();
}

void Intake::ReadBack() {
  if (!reassembly_.SpilledAtCursor() || reading_back_ || slot_ == Slot::kWriting) return;
  // A slot that is lent for spill comes with a write, and there is one disk job at a time.
  if (slot_ == Slot::kLentForSpill || reassembly_.prefix_charge() >= 2 * batch_bytes_) return;
  const size_t charge = spilled_.at(reassembly_.cursor());
  if (charge <= ledger_.free_credit()) {
    reading_back_ = Charge{.credit = charge};
    ledger_.Take(*reading_back_);
    credit_held_ += charge;
  } else if (slot_ == Slot::kNone && ledger_.has_free_slot() && reassembly_.prefix_empty()) {
    reading_back_ = Charge{.slot = true};
    TakeSlot(Slot::kHeld);
  } else {
    reassembly_.Flush();
    needs_room_ = true;
    return;
  }
  spill_job_ = SpillJob{.stamp = reassembly_.cursor()};
}

absl::Status Intake::SpillDone(std::vector<Chunk> read_back) {
  if (!reading_back_) {
    ReturnSlot();
    return absl::OkStatus();
  }
  const size_t charge = spilled_.extract(reassembly_.cursor()).mapped();
  spill_held_ -= charge;
  ledger_.ReturnSpill(charge);
  return reassembly_.Restore(std::move(read_back), *std::exchange(reading_back_, std::nullopt));
}

void Intake::TakeSlot(Slot use) {
  ledger_.Take({.slot = true});
  slot_ = use;
}

void Intake::ReturnSlot() {
  if (slot_ == Slot::kLentForSpill) {
    ledger_.ReturnSpill(loan_.charge);
    spill_held_ -= loan_.charge;
  }
  ledger_.Return({.slot = true});
  slot_ = Slot::kNone;
}

Credit Intake::credit() const {
  return {granted_, head_credit_, IsLent() ? std::optional(loan_.number) : std::nullopt};
}

std::optional<ReadyBatch> Intake::Claim() {
  std::optional<ReadyBatch> ready = reassembly_.Cut();
  if (ready) {
    with_sink_.credit += ready->charge.credit;
    with_sink_.slot |= ready->charge.slot;
  }
  return ready;
}

void Intake::Release(Charge charge) {
  with_sink_.credit -= charge.credit;
  credit_held_ -= charge.credit;
  ledger_.Return({.credit = charge.credit});
  if (charge.slot) {
    with_sink_.slot = false;
    ReturnSlot();
  }
}

void Intake::Close() {
  if (std::exchange(closed_, true)) return;
  reassembly_.Clear();
  spill_job_.reset();
  ledger_.Return({.credit = credit_held_ - with_sink_.credit});
  credit_held_ = with_sink_.credit;
  if (slot_ != Slot::kNone && !with_sink_.slot) ReturnSlot();
  ledger_.ReturnSpill(std::exchange(spill_held_, 0));
  ledger_.RemoveStream();
  needs_room_ = false;
}

}  // namespace headrace::server
