#include "simulation/host.h"

#include <algorithm>
#include <cstring>

#include "base/status.h"
#include "ingest/limits.h"

namespace headrace::test {
namespace {

absl::Status NoteBlocked(const absl::Status& status, bool& blocked) {
  blocked = IsBlocked(status);
  return blocked ? absl::OkStatus() : status;
}

}  // namespace

Host::Host(uint64_t id, client::SharedState& shared, Dice& dice, size_t& held)
    : dice_(dice),
      held_(held),
      order_(dice.OneIn(4) ? (dice.OneIn(2) ? Order::kSerial : Order::kUnordered) : Order::kParallel),
      raises_watermark_(!dice.OneIn(4)),
      sender_(std::make_unique<client::Sender>(id, LoadSpec{.table = "t", .order = order_, .label = "l"},
                                               shared)) {
  const bool sparse = dice.OneIn(2);
  for (uint64_t count = dice.Below(12), index = 0; count > 0; --count, ++index) {
    if (sparse && dice.OneIn(2)) index += dice.OneIn(2) ? 1 : 10'000'000'000'000;
    const uint64_t size = dice.OneIn(4) ? 0 : 1 + dice.Below(dice.OneIn(6) ? 40 : 4);
    unread_.push_back({index, chunks_, chunks_ + size});
    unended_.insert(index);
    chunks_ += size;
  }
  if (order_ == Order::kParallel && dice.OneIn(4)) std::ranges::reverse(unread_);
}

uint64_t Host::Watermark() const {
  if (!raises_watermark_ || unended_.empty()) return 0;
  return dice_.OneIn(4) ? *unended_.begin() / 2 : *unended_.begin();
}

void Host::Step() {
  if (!blocked_ && !ended()) failure_ = Call();
}

absl::Status Host::Call() {
  const Waker waker = [this] { blocked_ = false; };
  if (!opened_) {
    HEADRACE_RETURN_IF_ERROR(NoteBlocked(sender_->TryOpen(waker), blocked_));
    opened_ = !blocked_;
    for (uint64_t count = order_ == Order::kSerial ? 1 : 1 + dice_.Below(4); opened_ && count > 0; --count) {
      threads_.push_back({.producer = sender_->AddProducer()});
    }
    return absl::OkStatus();
  }
  if (!unended_.empty()) return Step(threads_[dice_.Below(threads_.size())]);
  HEADRACE_RETURN_IF_ERROR(NoteBlocked(sender_->TryFinish(std::nullopt, waker).status(), blocked_));
  committed_ = !blocked_;
  return absl::OkStatus();
}

absl::Status Host::Step(Thread& thread) {
  if (thread.blocked) return absl::OkStatus();
  if (thread.asleep_for > 0) --thread.asleep_for;
  if (thread.asleep_for > 0) return absl::OkStatus();
  if (dice_.OneIn(60)) thread.asleep_for = 200;
  const bool parallel = order_ == Order::kParallel;
  if (!thread.batch) {
    if (unread_.empty()) return absl::OkStatus();
    thread.batch = unread_.front();
    unread_.pop_front();
    return parallel ? sender_->BeginBatch(thread.producer, thread.batch->index, Watermark())
                    : absl::OkStatus();
  }
  SourceBatch& batch = *thread.batch;
  if (batch.next_chunk == batch.end_chunk) {
    unended_.erase(batch.index);
    thread.batch.reset();
    return parallel ? sender_->EndBatch(thread.producer, Watermark()) : absl::OkStatus();
  }

  const size_t largest = sender_->max_charge() - ingest::kChunkOverhead - ingest::kChunkAlignment;
  const size_t size = dice_.OneIn(4) ? largest : 8 + dice_.Below(largest - 8);
  held_ += size;
  const std::shared_ptr<char> bytes(new char[size](), [&held = held_, size](const char* data) {
    held -= size;
    delete[] data;
  });
  std::memcpy(bytes.get(), &batch.next_chunk, sizeof batch.next_chunk);
  auto chunk = wire::Pack({.rows = 1, .ranges = {{bytes.get(), size}}, .owner = bytes}, pb::Data::NONE, 0);
  const absl::Status status =
      sender_->TryAppend(thread.producer, chunk, [&thread] { thread.blocked = false; });
  if (status.ok()) ++batch.next_chunk;
  return NoteBlocked(status, thread.blocked);
}

}  // namespace headrace::test
