#include "lake/keys/buckets.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "lake/schema/bucket_hash.h"

namespace headrace::lake {

absl::StatusOr<std::vector<BatchPtr>> SplitByTablet(const PrimaryKey& key, const Columns& columns,
                                                    const BatchPtr& rows) {
  if (key.buckets == 1) return std::vector<BatchPtr>{rows};
  std::vector<std::vector<Pick>> picks(key.buckets);
  uint32_t row = 0;
  for (const uint32_t hash : BucketHashes(*rows->column(IndexOfId(columns, key.columns[0]))))
    picks[BucketOf(hash, key.buckets)].push_back({0, row++});
  std::vector<BatchPtr> tablets(key.buckets);
  for (size_t i = 0; i < picks.size(); ++i) {
    if (picks[i].empty()) continue;
    HEADRACE_ASSIGN_OR_RETURN(tablets[i], GatherRows({&rows, 1}, picks[i]));
  }
  return tablets;
}

}  // namespace headrace::lake
