#include "server/core/reassembly.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include <absl/strings/str_cat.h>

namespace headrace::server {
namespace {

absl::Status Overlap(uint64_t batch) {
  return RefusedError(absl::StrCat("the client's stamps overlap: batch ", batch,
                                   " is sent twice, goes on after its end, or is both sent and skipped"));
}

}  // namespace

absl::Status Reassembly::Add(Fragment fragment) {
  if (!ordered_) {
    Pass(std::move(fragment));
    return absl::OkStatus();
  }
  const Stamp stamp = fragment.stamp;
  if (stamp.batch == UINT64_MAX || !pending_.try_emplace(stamp, std::move(fragment)).second) {
    return Overlap(stamp.batch);
  }
  return Advance();
}

absl::Status Reassembly::Skip(uint64_t from, uint64_t to) {
  if (!ordered_) return absl::OkStatus();
  if (from >= to || !skips_.emplace(from, to).second) return Overlap(from);
  return Advance();
}

absl::Status Reassembly::Restore(std::vector<Chunk> chunks, Charge charge) {
  Fragment& fragment = pending_.at(cursor_);
  fragment.chunks = std::move(chunks);
  fragment.charge = charge;
  fragment.spilled = false;
  return Advance();
}

absl::Status Reassembly::Advance() {
  while (true) {
    const auto fragment = pending_.begin();
    const auto skip = skips_.begin();
    if (fragment != pending_.end() && fragment->first < cursor_) return Overlap(fragment->first.batch);
    if (skip != skips_.end() && Stamp{skip->first, 0} < cursor_) return Overlap(skip->first);

    if (fragment != pending_.end() && fragment->first == cursor_) {
      if (fragment->second.spilled) return absl::OkStatus();
      cursor_ =
          fragment->second.last ? Stamp{cursor_.batch + 1, 0} : Stamp{cursor_.batch, cursor_.sequence + 1};
      Pass(std::move(fragment->second));
      pending_.erase(fragment);
    } else if (skip != skips_.end() && skip->first == cursor_.batch) {
      cursor_ = {skip->second, 0};
      skips_.erase(skip);
    } else {
      return absl::OkStatus();
    }
  }
}

void Reassembly::Pass(Fragment fragment) {
  if (fragment.chunks.empty()) return;
  prefix_bytes_ += fragment.bytes;
  prefix_charge_ += fragment.charge.credit;
  const bool in_slot = fragment.charge.slot;
  prefix_.push_back(std::move(fragment));
  // Do not let a fragment in a slot linger, because other streams may be waiting for the slot.
  if (in_slot) Flush();
}

std::optional<ReadyBatch> Reassembly::Cut() {
  if (!has_ready() || prefix_.empty()) return std::nullopt;
  ReadyBatch ready{.batch = {.ordinal = next_ordinal_++, .first_row = rows_cut_, .first_index = UINT64_MAX}};
  Batch& batch = ready.batch;
  do {
    Fragment& fragment = prefix_.front();
    batch.rows += fragment.rows;
    batch.bytes += fragment.bytes;
    batch.first_index = std::min(batch.first_index, fragment.stamp.batch);
    batch.last_index = std::max(batch.last_index, fragment.stamp.batch);
    std::ranges::move(fragment.chunks, std::back_inserter(batch.chunks));
    ready.charge.credit += fragment.charge.credit;
    ready.charge.slot |= fragment.charge.slot;
    prefix_.pop_front();
    if (flushed_ > 0) --flushed_;
  } while (!prefix_.empty() && batch.bytes + prefix_.front().bytes <= batch_bytes_);
  prefix_bytes_ -= batch.bytes;
  prefix_charge_ -= ready.charge.credit;
  rows_cut_ += batch.rows;
  bytes_cut_ += batch.bytes;
  return ready;
}

void Reassembly::Clear() {
  pending_.clear();
  skips_.clear();
  prefix_.clear();
  prefix_bytes_ = prefix_charge_ = flushed_ = 0;
}

}  // namespace headrace::server
