#include "ingest/stamper.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"

namespace headrace::ingest {
namespace {

absl::Status BegunTwice(uint64_t index) {
  return absl::InvalidArgumentError(absl::StrCat("batch ", index, " was begun twice: it already has rows"));
}

}  // namespace

absl::Status Stamper::CheckCanAddProducer(size_t producers) const {
  if (order_ != Order::kSerial || producers == 0) return absl::OkStatus();
  return RefusedError(
      "a stream of Order::kSerial takes one producer at a time; for more, use Order::kParallel");
}

absl::Status Stamper::CheckCanDrop(const Cursor& cursor) const {
  if (!cursor.has_rows) return absl::OkStatus();
  return RefusedError(
      absl::StrCat("a producer was dropped with batch ", *cursor.batch, " open; call EndBatch"));
}

absl::Status Stamper::CheckIsParallel(const char* call) const {
  if (order_ == Order::kParallel) return absl::OkStatus();
  return RefusedError(absl::StrCat(call, " needs a stream of Order::kParallel"));
}

absl::Status Stamper::CheckCanAppend(const Cursor& cursor) const {
  if (order_ != Order::kParallel || cursor.batch) return absl::OkStatus();
  return RefusedError("a stream of Order::kParallel needs BeginBatch before Append");
}

absl::Status Stamper::BeginBatch(Cursor& cursor, uint64_t index) {
  if (index == kNoIndex) return absl::InvalidArgumentError("the largest batch index is reserved");
  if (index < host_watermark_) {
    return absl::InvalidArgumentError(
        absl::StrCat("batch ", index, " cannot be begun: the watermark is already at ", host_watermark_));
  }
  if (index < covered_ || with_rows_.contains(index)) return BegunTwice(index);
  open_empty_.insert(index);
  cursor.batch = index;
  return absl::OkStatus();
}

absl::Status Stamper::NoteRows(Cursor& cursor) {
  if (!cursor.batch || cursor.has_rows) return absl::OkStatus();
  const uint64_t index = *cursor.batch;
  // No skip passes an open batch, so if this one is covered, another producer gave it rows.
  if (index < covered_ || !with_rows_.insert(index).second) return BegunTwice(index);
  open_empty_.erase(open_empty_.find(index));
  open_with_rows_.insert(index);
  cursor.has_rows = true;
  CoverGaps();
  return absl::OkStatus();
}

void Stamper::EndBatch(Cursor& cursor) {
  const Cursor ended = std::exchange(cursor, {});
  if (!ended.batch) return;
  if (ended.has_rows) {
    open_with_rows_.erase(*ended.batch);
  } else if (const auto open = open_empty_.find(*ended.batch); open != open_empty_.end()) {
    open_empty_.erase(open);
    CoverGaps();
  }
}

Stamp Stamper::NextStamp(const Cursor& cursor) const {
  if (order_ == Order::kParallel) return {*cursor.batch, cursor.next_sequence};
  // In a serial stream, each message is a batch of its own.
  return order_ == Order::kSerial ? Stamp{covered_, 0} : Stamp();
}

Stamp Stamper::TakeStamp(Cursor& cursor) {
  const Stamp stamp = NextStamp(cursor);
  if (order_ == Order::kParallel) ++cursor.next_sequence;
  if (order_ == Order::kSerial) ++covered_;
  return stamp;
}

void Stamper::RaiseWatermark(uint64_t watermark) {
  if (watermark <= host_watermark_) return;
  host_watermark_ = watermark;
  CoverGaps();
}

absl::Status Stamper::Close() {
  if (!open_with_rows_.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("batch ", *open_with_rows_.begin(), " is still open; call EndBatch before Commit"));
  }
  open_empty_.clear();
  if (!with_rows_.empty()) host_watermark_ = std::max(host_watermark_, *with_rows_.rbegin());
  CoverGaps();
  return absl::OkStatus();
}

void Stamper::CoverGaps() {
  while (true) {
    if (!with_rows_.empty() && *with_rows_.begin() == covered_) {
      with_rows_.erase(with_rows_.begin());
      ++covered_;
      continue;
    }
    uint64_t end = host_watermark_;
    if (!with_rows_.empty()) end = std::min(end, *with_rows_.begin());
    if (const auto open = open_empty_.lower_bound(covered_); open != open_empty_.end())
      end = std::min(end, *open);
    if (end <= covered_) return;
    if (!skips_.empty() && skips_.back().to == covered_) {
      skips_.back().to = end;
    } else {
      skips_.push_back({covered_, end});
    }
    covered_ = end;
  }
}

uint64_t Stamper::watermark() const {
  return open_with_rows_.empty() ? covered_ : std::min(covered_, *open_with_rows_.begin());
}

std::vector<SkipRange> Stamper::TakeSkips(size_t max_count) {
  std::vector<SkipRange> taken;
  for (; !skips_.empty() && taken.size() < max_count; skips_.pop_front()) taken.push_back(skips_.front());
  return taken;
}

absl::Status StreamIsFinished() {
  return absl::FailedPreconditionError("the stream cannot be added to after Commit or Prepare");
}

absl::Status AppendIsUnderWay() {
  return RefusedError("Commit or Prepare was called while an Append was under way");
}

absl::Status CommittedOrPrepared() {
  return absl::FailedPreconditionError("a stream is either committed or prepared, not both");
}

absl::Status FailureFrom(const absl::Status& cause) {
  // OK would read as success, and Blocked() as an invitation to wait.
  if (cause.ok() || IsBlocked(cause)) return absl::CancelledError("the load was aborted");
  return AsPlainFailure(cause);
}

std::string DescribeMissingHead(uint64_t head) {
  return absl::StrCat("batch ", head,
                      ", which must be ended or passed by the watermark before later ones can go");
}

}  // namespace headrace::ingest
