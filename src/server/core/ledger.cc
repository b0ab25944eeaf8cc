#include "server/core/ledger.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/text.h"

namespace headrace::server {

absl::StatusOr<MemoryPlan> MemoryPlan::Make(const ServerOptions& options, double sink_share) {
  constexpr size_t kSmallestMessage = 1024;
  constexpr size_t kLargestMessage = size_t{1} << 30;
  constexpr size_t kMostKeptForSmallLoads = size_t{32} << 20;
  if (!(sink_share >= 0 && sink_share <= 0.75)) {
    return absl::InvalidArgumentError("Capabilities: memory_share must be 0 to 0.75");
  }
  if (options.reserve_slots < 1)
    return absl::InvalidArgumentError("ServerOptions: reserve_slots must be at least 1");
  if (options.max_message_bytes < kSmallestMessage || options.max_message_bytes > kLargestMessage) {
    return absl::InvalidArgumentError("ServerOptions: max_message_bytes must be 1 KiB to 1 GiB");
  }
  MemoryPlan plan{.slots = options.reserve_slots, .spill_bytes = options.spill_quota_bytes};
  plan.sink_bytes = static_cast<size_t>(static_cast<double>(options.memory_bytes) * sink_share);
  const size_t rest = options.memory_bytes - plan.sink_bytes;
  plan.max_message_bytes = std::min(options.max_message_bytes, rest / 2 / plan.slots);
  if (plan.max_message_bytes < kSmallestMessage) {
    return absl::InvalidArgumentError(absl::StrCat("ServerOptions: memory_bytes of ",
                                                   ByteSize(options.memory_bytes), " is too small for ",
                                                   plan.slots, " reserve slots of 1 KiB"));
  }
  plan.credit_bytes = rest - plan.slots * plan.max_message_bytes;
  plan.small_load_bytes = std::min(plan.credit_bytes / 4, kMostKeptForSmallLoads);
  return plan;
}

void Ledger::Take(Charge charge) {
  credit_ += charge.credit;
  slots_ += charge.slot ? 1 : 0;
  peak_ = std::max(peak_, used());
}

void Ledger::Return(Charge charge) {
  credit_ -= charge.credit;
  slots_ -= charge.slot ? 1 : 0;
  ++returns_;
}

bool Ledger::TryTakeForSmallLoad(size_t charge) {
  const bool is_within_share = small_loads_ == 0 || small_loads_ + charge <= small_load_share();
  if (!is_within_share || credit_ + small_loads_ + charge > plan_.credit_bytes) return false;
  small_loads_ += charge;
  peak_ = std::max(peak_, used());
  return true;
}

void Ledger::ReturnForSmallLoad(size_t charge) {
  small_loads_ -= charge;
  ++returns_;
}

void Ledger::ReturnSpill(uint64_t bytes) {
  spill_ -= bytes;
  ++returns_;
}

}  // namespace headrace::server
