#include "client/stamper.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "wire/payload.h"

namespace headrace::client {
namespace {

absl::Status BegunTwice(uint64_t index) {
  return absl::InvalidArgumentError(absl::StrCat("batch ", index, " was begun twice: it already has rows"));
}

}  // namespace

absl::Status Stamper::Begin(uint64_t index) {
  if (index == kNoIndex) return absl::InvalidArgumentError("the largest batch index is reserved");
  if (index < watermark_) {
    return absl::InvalidArgumentError(
        absl::StrCat("batch ", index, " cannot be begun: the watermark is already at ", watermark_));
  }
  if (index < settled_ || with_rows_.contains(index)) return BegunTwice(index);
  open_empty_.insert(index);
  return absl::OkStatus();
}

absl::Status Stamper::FirstRows(uint64_t index) {
  // No skip passes an open batch, so if this one is settled, another producer gave it rows.
  if (index < settled_ || !with_rows_.insert(index).second) return BegunTwice(index);
  open_empty_.erase(open_empty_.find(index));
  open_with_rows_.insert(index);
  Settle();
  return absl::OkStatus();
}

void Stamper::End(uint64_t index, bool had_rows) {
  if (had_rows) {
    open_with_rows_.erase(index);
  } else if (const auto open = open_empty_.find(index); open != open_empty_.end()) {
    open_empty_.erase(open);
    Settle();
  }
}

void Stamper::RaiseWatermark(uint64_t watermark) {
  if (watermark <= watermark_) return;
  watermark_ = watermark;
  Settle();
}

absl::Status Stamper::Close() {
  if (!open_with_rows_.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("batch ", *open_with_rows_.begin(), " is still open; call EndBatch before Commit"));
  }
  open_empty_.clear();
  if (!with_rows_.empty()) watermark_ = std::max(watermark_, *with_rows_.rbegin());
  Settle();
  return absl::OkStatus();
}

void Stamper::Settle() {
  while (true) {
    if (!with_rows_.empty() && *with_rows_.begin() == settled_) {
      with_rows_.erase(with_rows_.begin());
      ++settled_;
      continue;
    }
    uint64_t end = watermark_;
    if (!with_rows_.empty()) end = std::min(end, *with_rows_.begin());
    if (const auto open = open_empty_.lower_bound(settled_); open != open_empty_.end())
      end = std::min(end, *open);
    if (end <= settled_) return;
    if (!skips_.empty() && skips_.back().second == settled_) {
      skips_.back().second = end;
    } else {
      skips_.emplace_back(settled_, end);
    }
    settled_ = end;
  }
}

uint64_t Stamper::head() const {
  return open_with_rows_.empty() ? settled_ : std::min(settled_, *open_with_rows_.begin());
}

void Stamper::TakeSkips(pb::Data& data) {
  for (; !skips_.empty() && data.skips_size() < wire::kMaxSkipsPerMessage; skips_.pop_front()) {
    pb::Data::Skip& skip = *data.add_skips();
    skip.set_from(skips_.front().first);
    skip.set_to(skips_.front().second);
  }
}

}  // namespace headrace::client
