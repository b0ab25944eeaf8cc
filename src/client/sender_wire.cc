// What a stream says to the server and hears from it. sender.cc has the rest of the class.
#include <algorithm>
#include <utility>

#include "client/sender.h"
#include "wire/convert.h"
#include "wire/frame.h"

namespace headrace::client {

void Sender::OnFrame(const pb::Frame& frame) {
  if (ended()) return;
  if (frame.has_ended()) return OnEnded(frame.ended());
  if (frame.has_opened()) resuming_ = false;
  if (frame.has_opened() && phase_ == Phase::kOpening) {
    phase_ = Phase::kOpen;
    max_charge_ = std::min(shared_.max_message_bytes, shared_.memory.max_charge());
    timer_.NoteProgress();
    shared_.Wake(phase_waiters_);
  }
  if (!frame.has_ack()) return;
  std::vector<Message> held = outbox_.OnAck(frame.ack());
  if (held.empty()) return;
  for (const Message& message : held) {
    for (const auto& chunk : message.frame.data().chunks()) shared_.stats.bytes_acked += chunk.bytes();
  }
  timer_.NoteProgress();
  const size_t before = usage_.bytes;
  Retire(std::move(held));
  // Waking producers for every message would cost more than their appends. While more acks are sure to come,
  // they sleep until there is room for many.
  freed_unannounced_ += before - usage_.bytes;
  if (freed_unannounced_ < usage_.bytes / 4 && !outbox_.nothing_in_flight()) return;
  freed_unannounced_ = 0;
  shared_.WakeMemoryWaiters();
}

void Sender::OnEnded(const pb::Ended& ended) {
  if (ended.forgotten() && phase_ == Phase::kFinalizing) {
    // "Forgotten" answers a frame from before Finalize, and does not tell whether the load has committed.
    // Send Finalize again: a server that has lost the stream answers that by asking the sink.
    control_due_ = true;
    return;
  }
  if (!ended.has_receipt()) return End(wire::FromWire(ended.error()));
  Receipt receipt = wire::FromWire(ended.receipt());
  if (phase_ == Phase::kOpening && receipt.duplicate) {
    duplicate_ = receipt;
    duplicate_is_prepared_ = ended.prepared();
  } else if (phase_ != Phase::kFinalizing) {
    return End(absl::InternalError("the server sent a receipt for a load that was not finished"));
  }
  End(std::move(receipt));
}

void Sender::OnLinkLost(int link) {
  outbox_.OnLinkLost(link);
  // The lost connection may have carried the control frame, the loan request, or their answers. Repeat both.
  control_due_ = resuming_ = true;
  request_stands_ = false;
}

pb::LoanRequest::Stall Sender::Stall() const {
  const Message* starved = outbox_.Starved(Head());
  if (starved == nullptr || starved->frame.data().batch() <= Head()) return pb::LoanRequest::NO_STALL;
  const auto waits_behind_head = [&](const Producer& producer) {
    return WaitsForMemory(*producer) && producer->cursor.batch != Head();
  };
  if (!producers_.empty() && std::ranges::all_of(producers_, waits_behind_head) &&
      outbox_.nothing_in_flight()) {
    return pb::LoanRequest::DECLARED;
  }
  // The starved batches matter only if they hold someone up: a producer of any stream that waits for memory,
  // or one of this stream that waits in Flush.
  const auto flushes = [](const Producer& producer) { return !producer->flush_waiters.empty(); };
  const bool in_the_way = !shared_.memory_waiters.empty() || std::ranges::any_of(producers_, flushes);
  return timer_.head_is_silent() && in_the_way ? pb::LoanRequest::SUSPECTED : pb::LoanRequest::NO_STALL;
}

const Message* Sender::LoanRequestDue() const {
  const Message* starved = outbox_.Starved(Head());
  if (starved == nullptr || !request_stands_) return starved;
  const pb::LoanRequest::Stall stall = Stall();
  const bool same = last_request_.number() == starved->frame.data().number() &&
                    last_request_.stall() == stall &&
                    (stall == pb::LoanRequest::NO_STALL || last_request_.head() == Head());
  return same ? nullptr : starved;
}

bool Sender::FinalizeDue() const {
  return phase_ == Phase::kDraining && !resuming_ && is_all_acknowledged() && !stamper_.has_skips();
}

bool Sender::has_output() const {
  if (ended()) return false;
  return control_due_ || stamper_.has_skips() || outbox_.CanSend(Head()) || LoanRequestDue() != nullptr ||
         FinalizeDue() || outbox_.has_refund();
}

pb::Frame Sender::ControlFrame() {
  pb::Frame frame;
  frame.set_stream(id_);
  if (FinalizeDue()) {
    phase_ = Phase::kFinalizing;
    control_due_ = true;
  }
  const bool is_loan_request = !control_due_;
  control_due_ = false;
  if (is_loan_request) {
    const Message& starved = *LoanRequestDue();
    const pb::Data& data = starved.frame.data();
    last_request_.set_serial(last_request_.serial() + 1);
    last_request_.set_number(data.number());
    last_request_.set_batch(data.batch());
    last_request_.set_sequence(data.sequence());
    last_request_.set_charge(starved.charge);
    last_request_.set_stall(Stall());
    last_request_.set_head(Head());
    request_stands_ = true;
    *frame.mutable_loan_request() = last_request_;
  } else if (phase_ == Phase::kOpening) {
    server_knows_ = true;
    *frame.mutable_open() = wire::ToWire(spec_);
  } else if (phase_ == Phase::kFinalizing) {
    pb::Finalize& finalize = *frame.mutable_finalize();
    finalize.set_messages(outbox_.added());
    finalize.set_rows(rows_);
    finalize.set_bytes(bytes_);
    finalize.set_watermark(stamper_.watermark());
    if (prepare_for_)
      finalize.set_prepare_for_ms(std::max<int64_t>(1, absl::ToInt64Milliseconds(*prepare_for_)));
    finalize.set_table(spec_.table);
    finalize.set_label(spec_.label);
    finalize.set_fingerprint(fingerprint_);
    finalize.set_attempt(spec_.attempt);
  } else {
    frame.mutable_resume();
  }
  return frame;
}

void Sender::Pull(int link, wire::FrameWriter& writer) {
  if (stamper_.has_skips()) {
    // The message of skips is made only now, so that adjacent ranges which came while the connections were
    // busy go as one.
    Message skips;
    skips.frame.set_stream(id_);
    pb::Data& data = *skips.frame.mutable_data();
    data.set_watermark(stamper_.watermark());
    for (const ingest::SkipRange& range : stamper_.TakeSkips(wire::kMaxSkipsPerMessage)) {
      pb::Data::Skip& skip = *data.add_skips();
      skip.set_from(range.from);
      skip.set_to(range.to);
    }
    outbox_.Add(std::move(skips));
  }
  if (outbox_.has_refund()) {
    pb::Frame refund;
    refund.set_stream(id_);
    refund.mutable_refund()->set_credit(outbox_.TakeRefund());
    return writer.Add(refund);
  }
  const Message* message = control_due_ ? nullptr : outbox_.Next(link, Head());
  if (message == nullptr) return writer.Add(ControlFrame());
  ++(message->sends == 1 ? shared_.stats.messages_sent : shared_.stats.messages_resent);
  if (message->payload != nullptr) shared_.stats.bytes_sent += message->payload->size;
  writer.Add(message->frame, message->payload);
}

std::string Sender::WaitingFor() const {
  if (ended()) return "";
  if (resuming_ && (phase_ == Phase::kOpening || phase_ == Phase::kFinalizing)) return "the server to answer";
  if (phase_ == Phase::kOpening) return "the sink to begin the load";
  if (phase_ == Phase::kFinalizing) return "the sink to commit";
  const auto waits = [&](const Producer& p) { return WaitsForMemory(*p) || !p->flush_waiters.empty(); };
  if (phase_ == Phase::kOpen && std::ranges::none_of(producers_, waits)) return "";
  if (resuming_) return "a connection to the server";
  if (outbox_.empty()) return "memory that other streams of this client hold";
  const Message* starved = outbox_.Starved(Head());
  if (starved == nullptr) return "the server to acknowledge messages";
  if (starved->frame.data().batch() <= Head()) return "the sink to make room on the server";
  return ingest::DescribeMissingHead(Head());
}

void Sender::Tick(absl::Time now) {
  if (ended()) return;
  if (phase_ == Phase::kOpen && shared_.wire_version >= wire::kVersionWithRefunds) outbox_.RefundIfIdle();
  FailIfError(timer_.Tick(now, WaitingFor())).IgnoreError();
}

}  // namespace headrace::client
