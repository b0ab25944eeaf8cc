// One transaction of the lake's sink.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>

#include "base/cache.h"
#include "base/clock.h"
#include "headrace/sink.h"
#include "lake/ingest/write_plan.h"
#include "lake/keys/open_lake.h"

namespace headrace::lake {

// The plans of recent merged commits, so that the next one begins without asking the catalog. Thread-safe.
class PlanCache {
 public:
  // Null if there is none.
  std::shared_ptr<const WritePlan> Find(const LoadSpec& spec) {
    const std::optional<Entry> found = plans_.Find(KeyOf(spec));
    return found && SteadyNow() < found->expires ? found->plan : nullptr;
  }

  void Keep(const LoadSpec& spec, std::shared_ptr<const WritePlan> plan) {
    const bool avoids_files = plan->inline_rows > 0 || plan->key;
    if (!plan->table_id || plan->adds_columns || !avoids_files) return plans_.Erase(KeyOf(spec));
    plans_.Put(KeyOf(spec), {std::move(plan), SteadyNow() + kLifetime}, kLeastWeight + spec.schema.size());
  }

 private:
  // A plan weighs as much as its schema, and takes about twenty times that.
  static constexpr size_t kLeastWeight = 512;
  static constexpr size_t kCapacity = size_t{1} << 20;
  // Plans expire, because a commit notices a change of the table itself, but not a change of its options.
  static constexpr absl::Duration kLifetime = absl::Seconds(1);

  using Key = std::tuple<std::string, std::string, std::string, OnNewColumn>;
  struct Entry {
    std::shared_ptr<const WritePlan> plan;
    absl::Time expires;
  };

  static Key KeyOf(const LoadSpec& spec) {
    return {spec.table, spec.format, spec.schema, spec.on_new_column};
  }

  Cache<Key, Entry> plans_{kCapacity};
};

// Is told of a commit whose rows may have been inlined, with about how many bytes those take.
using OnSmallCommit = std::function<void(const WritePlan& plan, size_t bytes)>;

absl::StatusOr<std::unique_ptr<Insert>> BeginInsert(std::shared_ptr<OpenLake> store,
                                                    std::shared_ptr<PlanCache> plans,

                                                    const InsertContext& context,
                                                    OnSmallCommit on_small_commit);

}  // namespace headrace::lake
