#include "server/core/local_load.h"

#include <algorithm>
#include <utility>

#include "base/joined_chunks.h"
#include "base/status.h"
#include "ingest/limits.h"

namespace headrace::server {
namespace {

// How long later batches wait for a silent head batch before they are spilled to disk.
constexpr absl::Duration kStallDelay = absl::Seconds(1);

}  // namespace

LocalLoad::LocalLoad(Core& core, const LoadSpec& spec)
    : core_(core),
      label_(spec.label),
      order_(spec.order),
      tables_(spec.table_count()),
      stamper_(spec.order),
      timer_(spec.table, core.context().options.timeout, kStallDelay) {}

void LocalLoad::Open(LoadSpec spec, Waker answered) {
  waiters_.push_back(std::move(answered));
  // The load keeps this object until it has ended, and this object keeps the load until then.
  Load::Events events = {
      .opened =
          [this] {
            is_open_ = true;
            timer_.NoteProgress();
            WakeAll();
          },
      .got_credit = [this] { WakeAll(); },
      .ended = [self = shared_from_this()](const sink::Ending& ending) { self->End(ending); },
      .tick = [self = shared_from_this()](absl::Time now) { self->Tick(now); }};
  if (const absl::Status valid = ingest::CheckLimits(spec); !valid.ok()) return End({valid});
  auto load = core_.Open(std::move(spec), core_.context().watchdog.Mark(), std::move(events));
  if (!load.ok()) return End({load.status()});
  load_ = *std::move(load);
}

size_t LocalLoad::max_chunk_bytes() const {
  return core_.context().ledger.plan().max_message_bytes - ingest::kChunkOverhead - ingest::kChunkAlignment -
         (tables_ > 1 ? kJoinedChunkOverhead : 0);
}

void LocalLoad::AddProducer(ProducerState& producer) {
  FailIfError(stamper_.CheckCanAddProducer(producers_.size())).IgnoreError();
  producers_.push_back(&producer);
}

void LocalLoad::RemoveProducer(ProducerState& producer) {
  std::erase(producers_, &producer);
  if (ending_ || is_finishing_) return;
  if (FailIfError(stamper_.CheckCanDrop(producer.cursor)).ok()) CloseBatch(producer);
  WakeAll();  // The others may now be all that wait.
}

absl::Status LocalLoad::CheckAppendable() {
  HEADRACE_RETURN_IF_ERROR(status());
  return is_finishing_ ? ingest::StreamIsFinished() : absl::OkStatus();
}

absl::Status LocalLoad::CheckStamping(const char* call) {
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  return FailIfError(stamper_.CheckIsParallel(call));
}

absl::Status LocalLoad::BeginBatch(ProducerState& producer, uint64_t index, uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("BeginBatch"));
  CloseBatch(producer);
  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.BeginBatch(producer.cursor, index)));
  return AdvanceWatermark(watermark);
}

absl::Status LocalLoad::EndBatch(ProducerState& producer, uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("EndBatch"));
  CloseBatch(producer);
  return AdvanceWatermark(watermark);
}

absl::Status LocalLoad::AdvanceWatermark(uint64_t watermark) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckStamping("AdvanceWatermark"));
  stamper_.RaiseWatermark(watermark);
  SendSkips();
  return status();
}

absl::Status LocalLoad::SetFingerprint(std::string fingerprint) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  totals_.fingerprint = std::move(fingerprint);
  return FailIfError(ingest::CheckFingerprint(totals_.fingerprint));
}

void LocalLoad::CloseBatch(ProducerState& producer) {
  if (producer.cursor.has_rows) SendMarker({.stamp = stamper_.TakeStamp(producer.cursor), .last = true});
  stamper_.EndBatch(producer.cursor);
  producer.waits = false;
  SendSkips();
}

void LocalLoad::SendSkips() {
  if (stamper_.has_skips()) SendMarker({.skips = stamper_.TakeSkips(SIZE_MAX)});
}

void LocalLoad::SendMarker(Message message) {
  const std::shared_ptr<Load> load = load_;
  if (load == nullptr) return;
  message.number = totals_.messages++;
  if (!FailIfError(load->Admit(message).status()).ok()) return;
  load->Accept(message, {});
  timer_.NoteProgress();
  if (!message.skips.empty() || message.stamp.batch == stamper_.head()) timer_.NoteHeadActive();
  WakeAll();
}

Stall LocalLoad::StallSeenBy(const ProducerState& producer) const {
  const auto waits_with_head = [&](const ProducerState* each) {
    return each->waits && stamper_.IsHead(each->cursor);
  };
  if (stamper_.IsHead(producer.cursor) || std::ranges::any_of(producers_, waits_with_head))
    return Stall::kNone;
  const auto waits = [&](const ProducerState* each) { return each->waits || each == &producer; };
  if (std::ranges::all_of(producers_, waits)) return Stall::kDeclared;
  return timer_.head_is_silent() ? Stall::kSuspected : Stall::kNone;
}

absl::Status LocalLoad::TryAppend(ProducerState& producer, const Chunk& given, const Waker& waker) {
  if (duplicate_) return absl::OkStatus();
  HEADRACE_RETURN_IF_ERROR(CheckAppendable());
  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.CheckCanAppend(producer.cursor)));
  HEADRACE_RETURN_IF_ERROR(FailIfError(ingest::CheckStreamChunk(given.size(), max_chunk_bytes())));
  HEADRACE_RETURN_IF_ERROR(FailIfError(ingest::CheckChunkRows(given.rows)));
  if (given.rows == 0) return absl::OkStatus();
  const absl::StatusOr<Chunk> sent = ChunkToSend(given, tables_);
  HEADRACE_RETURN_IF_ERROR(FailIfError(sent.status()));
  const Chunk& chunk = *sent;
  const size_t bytes = chunk.size();

  const std::shared_ptr<Load> load = load_;
  Message message{.number = totals_.messages,
                  .stamp = stamper_.NextStamp(producer.cursor),
                  .last = order_ == Order::kSerial,
                  .charge = ingest::Aligned(bytes) + ingest::kChunkOverhead};
  const absl::StatusOr<bool> admitted = load->TryAdmit(message, stamper_.head(), StallSeenBy(producer));
  HEADRACE_RETURN_IF_ERROR(FailIfError(admitted.status()));
  producer.waits = !*admitted;
  if (producer.waits) {
    const absl::Status blocked = Block(waker);
    load->Step();  // So that it waits for the memory of other loads.
    return blocked;
  }

  ++totals_.messages;
  totals_.rows += chunk.rows;
  totals_.bytes += bytes;
  stamper_.TakeStamp(producer.cursor);
  timer_.NoteProgress();
  if (stamper_.IsHead(producer.cursor)) timer_.NoteHeadActive();
  HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.NoteRows(producer.cursor)));
  SendSkips();
  WakeAll();  // Those that wait have asked for room under this message's number, and must ask again.

  Context& context = core_.context();
  ++producer.appends;
  absl::StatusOr<Chunk> held = context.Unlocked([&] { return context.ShareOrCopy(chunk); });
  --producer.appends;
  HEADRACE_RETURN_IF_ERROR(FailIfError(held.status()));
  load->Accept(message, {*std::move(held)});
  return status();
}

absl::StatusOr<Receipt> LocalLoad::TryFinish(std::optional<absl::Duration> prepare_for, const Waker& waker) {
  if (duplicate_) return ending_->prepared && !prepare_for ? LabelIsPrepared(label_) : ending_->result;
  if (!is_finishing_ && !ending_) {
    if (std::ranges::any_of(producers_, &ProducerState::appends)) return Fail(ingest::AppendIsUnderWay());
    HEADRACE_RETURN_IF_ERROR(FailIfError(stamper_.Close()));
    SendSkips();
    is_finishing_ = true;
    timer_.NoteProgress();
    totals_.watermark = stamper_.watermark();
    totals_.prepare_for = prepare_for;
    if (const std::shared_ptr<Load> load = load_) load->OnFinalize(totals_);
  }
  HEADRACE_RETURN_IF_ERROR(status());
  if (prepare_for.has_value() != totals_.prepare_for.has_value()) return ingest::CommittedOrPrepared();
  return ending_ ? ending_->result : Block(waker);
}

absl::Status LocalLoad::Fail(const absl::Status& cause) {
  if (ending_) return status().ok() ? cause : status();
  const absl::Status error = ingest::FailureFrom(cause);
  const std::shared_ptr<Load> load = load_;
  // By now the sink has been asked to commit, and cannot be stopped.
  const bool is_too_late = load->committing() || load->concluded();
  End({is_too_late ? UnknownOutcomeOf(label_, error) : error});
  load->Fail(absl::CancelledError("the client gave up: " + MessageOf(error)));
  return status();
}

void LocalLoad::End(sink::Ending ending) {
  if (ending_) return;
  if (!is_open_ && ending.result.ok()) duplicate_ = *ending.result;
  ending_ = std::move(ending);
  load_.reset();
  WakeAll();
}

absl::Status LocalLoad::Block(const Waker& waker) {
  if (waker) waiters_.push_back(waker);
  return Blocked();
}

void LocalLoad::WakeAll() {
  for (ProducerState* producer : producers_) producer->waits = false;
  for (Waker& waker : std::exchange(waiters_, {})) core_.context().AfterUnlock(std::move(waker));
}

std::string LocalLoad::WaitingFor() const {
  if (ending_) return "";
  if (!is_open_) return "the sink to begin the load";
  if (is_finishing_) return "the sink to commit";
  std::string reason;
  for (const ProducerState* producer : producers_) {
    if (!producer->waits) continue;
    if (stamper_.IsHead(producer->cursor)) return "the sink to make room on the server";
    reason = ingest::DescribeMissingHead(stamper_.head());
  }
  return reason;
}

void LocalLoad::Tick(absl::Time now) {
  const bool is_idle = std::exchange(messages_at_last_tick_, totals_.messages) == totals_.messages;
  if (is_idle && load_ != nullptr && std::ranges::none_of(producers_, &ProducerState::waits))
    load_->TakeCreditBack();
  const bool head_was_silent = timer_.head_is_silent();
  FailIfError(timer_.Tick(now, WaitingFor())).IgnoreError();
  if (const auto warning = timer_.TakeWarning()) core_.context().Log(LogLevel::kWarning, *warning);
  // Those that wait behind the head may now be spilled.
  if (is_open_ && timer_.head_is_silent() && !head_was_silent) WakeAll();
}

}  // namespace headrace::server
