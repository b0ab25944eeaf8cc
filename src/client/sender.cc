// What the host does to a stream. sender_wire.cc has the rest of the class.
#include "client/sender.h"

#include <algorithm>
#include <iterator>

#include "base/outcome.h"
#include "base/status.h"
#include "ingest/limits.h"

namespace headrace::client {
namespace {

absl::Status Block(std::vector<Waker>& waiters, const Waker& waker) {
  if (waker) waiters.push_back(waker);
  return Blocked();
}

}  // namespace

void SharedState::Wake(std::vector<Waker>& waiters) {
  std::ranges::move(waiters, std::back_inserter(due));
  waiters.clear();
}

void SharedState::WakeMemoryWaiters() {
  ++memory_epoch;
  Wake(memory_waiters);
}

Sender::Sender(uint64_t id, LoadSpec spec, SharedState& shared)
    : id_(id), spec_(std::move(spec)), shared_(shared) {
  shared_.memory.AddStream();
}

absl::Status Sender::TryOpen(const Waker& waker) {
  if (phase_ == Phase::kOpening) return Block(phase_waiters_, waker);
  return ended() ? result_.status() : absl::OkStatus();
}

Sender::Producer Sender::AddProducer() {
  FailIfError(stamper_.CheckCanAddProducer(producers_.size())).IgnoreError();
  return producers_.emplace_back(std::make_shared<ProducerState>());
}

void Sender::RemoveProducer(const Producer& producer) {
  if (phase_ == Phase::kOpen) FailIfError(stamper_.CheckCanDrop(producer->cursor)).IgnoreError();
  if (phase_ == Phase::kOpen) CloseBatch(producer);
  shared_.Wake(producer->flush_waiters);
  std::erase(producers_, producer);
}

absl::Status Sender::FailIfError(const absl::Status& status) { return status.ok() ? status : Fail(status); }

absl::Status Sender::CheckAppendable() {
  if (phase_ == Phase::kOpen) return absl::OkStatus();
  if (ended() && !result_.ok()) return result_.status();
  return phase_ == Phase::kDraining ? Fail(ingest::StreamIsFinished()) : ingest::StreamIsFinished();
}

absl::Status Sender::CheckStamping(const char* call) {
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  return FailIfError(stamper_.CheckIsParallel(call));
}

absl::Status Sender::BeginBatch(const Producer& producer, uint64_t index, uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("BeginBatch"));
  CloseBatch(producer);
  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.BeginBatch(producer->cursor, index)));
  return AdvanceWatermark(watermark);
}

absl::Status Sender::EndBatch(const Producer& producer, uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("EndBatch"));
  CloseBatch(producer);
  return AdvanceWatermark(watermark);
}

absl::Status Sender::AdvanceWatermark(uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("AdvanceWatermark"));
  stamper_.RaiseWatermark(watermark);
  NoteHead();
  return absl::OkStatus();
}

absl::Status Sender::SetFingerprint(std::string fingerprint) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  if (shared_.wire_version == 1 && fingerprint != fingerprint_)
    return absl::UnimplementedError(
        "the server is of release 0.1.0, which takes a fingerprint only before the rows");
  fingerprint_ = std::move(fingerprint);
  return FailIfError(ingest::CheckFingerprint(fingerprint_));
}

void Sender::CloseBatch(const Producer& producer) {
  Seal(producer, /*last=*/producer->cursor.has_rows);
  stamper_.EndBatch(producer->cursor);
  producer->waiting_in_epoch = 0;
  NoteHead();
}

void Sender::NoteHead() {
  const uint64_t head = Head();
  if (head == noted_head_) return;
  noted_head_ = head;
  timer_.NoteProgress();
  timer_.NoteHeadActive();
  // The producer of the new head may now use the room that is kept for it.
  const auto waits = [&](const Producer& producer) {
    return producer->cursor.batch == head && WaitsForMemory(*producer);
  };
  if (std::ranges::any_of(producers_, waits)) shared_.WakeMemoryWaiters();
}

bool Sender::WaitsForMemory(const ProducerState& producer) const {
  return producer.waiting_in_epoch == shared_.memory_epoch;
}

absl::Status Sender::TryAppend(const Producer& producer, wire::PackedChunk& chunk, const Waker& waker) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.CheckCanAppend(producer->cursor)));
  if (chunk.header.rows() == 0) return absl::OkStatus();

  const size_t charge = wire::ChargeOf(chunk.header);
  Message& message = producer->gathering;
  if (message.charge + charge > max_charge_) Seal(producer, /*last=*/false);
  const bool for_head = stamper_.IsHead(producer->cursor);
  if (!shared_.memory.TryCharge(charge, for_head, usage_, message.usage)) {
    SealGathered();
    if (producer->waiting_in_epoch == 0) ++shared_.stats.budget_waits;
    producer->waiting_in_epoch = shared_.memory_epoch;
    // Add a waiter even if there is no waker, because Stall looks at that list to see whether anyone waits.
    return Block(shared_.memory_waiters, waker ? waker : [] {});
  }
  producer->waiting_in_epoch = 0;
  if (for_head) timer_.NoteHeadActive();

  if (message.payload == nullptr) {
    message.payload = std::make_shared<wire::Payload>();
    ++gathering_;
  }
  rows_ += chunk.header.rows();
  bytes_ += chunk.header.bytes();
  message.charge += charge;
  message.payload->Add(std::move(chunk.chunk));
  pb::Data& data = *message.frame.mutable_data();
  *data.add_chunks() = std::move(chunk.header);

  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.NoteRows(producer->cursor)));
  if (message.charge >= shared_.options.message_bytes || data.chunks_size() == wire::kMaxChunksPerMessage) {
    Seal(producer, /*last=*/false);
  }
  return absl::OkStatus();
}

void Sender::Seal(const Producer& producer, bool last) {
  if (producer->gathering.payload == nullptr && !last) return;
  Message message = std::exchange(producer->gathering, {});
  if (message.payload != nullptr) --gathering_;
  message.frame.set_stream(id_);
  pb::Data& data = *message.frame.mutable_data();
  const ingest::Stamp stamp = stamper_.TakeStamp(producer->cursor);
  data.set_batch(stamp.batch);
  data.set_sequence(stamp.sequence);
  data.set_last(last || spec_.order == Order::kSerial);
  data.set_watermark(stamper_.watermark());
  message.producer = producer;
  ++producer->unacked;
  outbox_.Add(std::move(message));
}

void Sender::SealGathered() {
  if (gathering_ == 0) return;
  for (const Producer& producer : producers_) Seal(producer, /*last=*/false);
}

absl::Status Sender::TryFlush(const Producer& producer, const Waker& waker) {
  if (ended()) return result_.status();
  Seal(producer, /*last=*/false);
  return producer->unacked == 0 ? absl::OkStatus() : Block(producer->flush_waiters, waker);
}

absl::StatusOr<Receipt> Sender::TryFinish(std::optional<absl::Duration> prepare_for, const Waker& waker) {
  if (duplicate_is_prepared_ && !prepare_for) return LabelIsPrepared(label());
  if (phase_ == Phase::kOpen) {
    if (std::ranges::any_of(producers_, [](const Producer& each) { return each->in_append.load(); }))
      return Fail(ingest::AppendIsUnderWay());
    HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.Close()));
    SealGathered();
    prepare_for_ = prepare_for;
    phase_ = Phase::kDraining;
    timer_.NoteProgress();
  }
  if (!duplicate_ && (!ended() || result_.ok()) && prepare_for.has_value() != prepare_for_.has_value()) {
    return ingest::CommittedOrPrepared();
  }
  if (ended()) return result_;
  return Block(phase_waiters_, waker);
}

absl::Status Sender::Fail(const absl::Status& cause) {
  if (ended()) return result_.ok() ? cause : result_.status();
  const absl::Status error = ingest::FailureFrom(cause);
  if (server_knows_) abort_due_ = error;
  End(phase_ == Phase::kFinalizing ? UnknownOutcomeOf(label(), error) : error);
  return result_.status();
}

void Sender::End(absl::StatusOr<Receipt> result) {
  SealGathered();
  phase_ = Phase::kEnded;
  result_ = std::move(result);
  Retire(outbox_.TakeAll());
  shared_.memory.RemoveStream();
  shared_.WakeMemoryWaiters();
  shared_.Wake(phase_waiters_);
}

void Sender::Retire(std::vector<Message> messages) {
  for (Message& message : messages) {
    shared_.memory.Release(message.usage, usage_);
    if (message.producer != nullptr && --message.producer->unacked == 0) {
      shared_.Wake(message.producer->flush_waiters);
    }
    shared_.done.push_back(std::move(message));
  }
}

}  // namespace headrace::client
