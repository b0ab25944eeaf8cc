#include "lake/upkeep/inlined_limit.h"

#include "base/status.h"
#include "lake/catalog/inlined.h"
#include "lake/upkeep/flush.h"

namespace headrace::lake {
namespace {

constexpr size_t kBytesBetweenLooks = size_t{1} << 20;
constexpr size_t kFlushMemoryBytes = size_t{32} << 20;

}  // namespace

void InlinedLimit::NoteCommit(const WritePlan& plan, size_t bytes) {
  const bool has_upkeep = store_->upkeep_threads > 0 && plan.options.auto_compact;
  if (has_upkeep || !plan.table_id) return;
  bytes += bytes_since_look_.Find(*plan.table_id).value_or(kBytesBetweenLooks);
  const bool is_due = bytes >= kBytesBetweenLooks;
  bytes_since_look_.Put(*plan.table_id, is_due ? 0 : bytes, /*weight=*/1);
  if (!is_due) return;
  const auto flush_if_large = [&]() -> absl::Status {
    const auto measure = [&](Connection& db) { return MeasureInlined(db, *plan.table_id); };
    HEADRACE_ASSIGN_OR_RETURN(const InlinedSize size, store_->catalog.Get(measure));
    if (size.live.bytes < kInlinedBytesToFlush) return absl::OkStatus();
    RewriteResult result;
    return FlushTable(*store_, plan.name, {kFlushMemoryBytes, 1}, result, kBriefTimeouts);
  };
  // The load has committed, so it must not fail. The next look tries again.
  CatchExceptions("the lake", flush_if_large).IgnoreError();
}

}  // namespace headrace::lake
