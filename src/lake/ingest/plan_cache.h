// Spares small loads the reading of their table.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tuple>

#include "base/cache.h"
#include "base/clock.h"
#include "lake/ingest/write_plan.h"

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

  using Key = std::tuple<std::string, std::string, std::string, OnNewColumn, std::optional<MissingColumns>,
                         bool, bool>;
  struct Entry {
    std::shared_ptr<const WritePlan> plan;
    absl::Time expires;
  };

  static Key KeyOf(const LoadSpec& spec) {
    return {spec.table,
            spec.format,
            spec.schema,
            spec.on_new_column,
            spec.missing_columns,
            spec.upsert,
            spec.denied.contains(Operation::kUpsert)};
  }

  Cache<Key, Entry> plans_{kCapacity};
};

}  // namespace headrace::lake
