#include "client/load_queue.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/outcome.h"
#include "base/text.h"
#include "ingest/limits.h"
#include "wire/convert.h"

namespace headrace::client {

absl::Status LoadQueue::TryAdd(Load& load, const Waker& waker) {
  Memory& memory = shared_.memory;
  if (load.charge > memory.max_charge()) {
    return RefusedError("the load takes " + ByteSize(load.charge) + ", which is over the limit of " +
                        ByteSize(memory.max_charge()) + ", a quarter of the client's memory_bytes");
  }
  // All small loads together count as one stream. They may use the memory that is kept for head batches,
  // because they too never wait for a missing batch.
  if (loads_.empty()) memory.AddStream();
  if (!memory.TryCharge(load.charge, /*for_head=*/true, usage_, load.usage)) {
    if (loads_.empty()) memory.RemoveStream();
    ++shared_.stats.budget_waits;
    if (waker) shared_.memory_waiters.push_back(waker);
    return Blocked();
  }
  load.frame.set_stream(next_id_);
  loads_.emplace_hint(loads_.end(), next_id_++, std::move(load));
  return absl::OkStatus();
}

bool LoadQueue::HasOutput(int link) const {
  if (loads_.empty() || paused_ || (link_ != link && link_ != Message::kUnsent)) return false;
  const auto next = loads_.lower_bound(next_to_send_);
  return next != loads_.end() && next->first - loads_.begin()->first < window_;
}

void LoadQueue::Pull(int link, wire::FrameWriter& writer) {
  link_ = link;
  const auto next = loads_.lower_bound(next_to_send_);
  next_to_send_ = next->first + 1;
  Load& load = next->second;
  pb::SmallLoad& message = *load.frame.mutable_load();
  const pb::Welcome& server = servers_[link];
  if (const absl::Status fits = ingest::CheckSmallLoad(message.bytes(), server.max_load_bytes());
      !fits.ok()) {
    return Fail(next, fits);
  }
  ++(load.session ? shared_.stats.messages_resent : shared_.stats.messages_sent);
  shared_.stats.bytes_sent += load.payload->size;
  if (load.session.value_or(server.session()) != server.session()) message.set_in_doubt(true);
  load.session = server.session();
  message.set_round(round_);
  message.set_oldest(loads_.begin()->first);
  writer.Add(load.frame, load.payload);
}

void LoadQueue::OnLoaded(uint64_t id, const pb::Ended& ended) {
  const auto load = loads_.find(id);
  if (load == loads_.end()) return;
  backoff_.Reset();
  const pb::SmallLoad& message = load->second.frame.load();
  if (!ended.has_receipt()) {
    const absl::Status error = wire::FromWire(ended.error());
    // A load is in doubt if it was also sent to an earlier session, where it may have committed. Fail reports
    // that as an unknown outcome.
    return message.in_doubt() ? Fail(load, error) : Finish(load, error);
  }
  shared_.stats.bytes_acked += message.bytes();
  Finish(load, wire::FromWire(ended.receipt()));
}

std::optional<absl::Duration> LoadQueue::OnBusy(uint64_t id, const pb::Busy& busy) {
  if (busy.round() != round_) return std::nullopt;
  ++round_;
  next_to_send_ = std::min(next_to_send_, id);
  const uint64_t taken = loads_.empty() ? 0 : id - std::min(id, loads_.begin()->first);
  window_ = std::min(taken + 16, window_);
  const absl::Duration pause = backoff_.Next();
  if (std::exchange(paused_, true)) return std::nullopt;
  return pause;
}

void LoadQueue::OnLinkLost(int link) {
  if (link != link_) return;
  link_ = Message::kUnsent;
  ++round_;
  next_to_send_ = 0;
}

void LoadQueue::FailAll(const absl::Status& cause) {
  while (!loads_.empty()) Fail(loads_.begin(), cause);
}

void LoadQueue::Tick(absl::Time now) {
  while (!loads_.empty() && loads_.begin()->second.deadline < now) {
    const char* const reason = link_ == Message::kUnsent ? "a connection to the server"
                               : backoff_.has_failed()   ? "room on the server, which is busy"
                                                         : "the sink to commit";
    Fail(loads_.begin(),
         absl::DeadlineExceededError(absl::StrCat(
             "gave up after ", absl::FormatDuration(shared_.options.timeout), " of waiting for ", reason)));
  }
}

void LoadQueue::Fail(Loads::iterator load, const absl::Status& cause) {
  const bool sent = load->second.session.has_value();
  Finish(load, sent ? UnknownOutcomeOf(load->second.frame.load().spec().label(), cause) : cause);
}

void LoadQueue::Finish(Loads::iterator load, absl::StatusOr<Receipt> result) {
  shared_.memory.Release(load->second.usage, usage_);
  shared_.due.emplace_back([done = std::move(load->second.done), payload = std::move(load->second.payload),
                            result = std::move(result)]() mutable {
    payload.reset();
    done(std::move(result));
  });
  loads_.erase(load);
  window_ = std::min(window_ + 1, wire::kMaxSmallLoadsInFlight);
  if (loads_.empty()) shared_.memory.RemoveStream();
  shared_.WakeMemoryWaiters();
}

}  // namespace headrace::client
