// The plans of recent merged commits, so that the next one begins without asking the catalog.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <tuple>

#include <absl/base/thread_annotations.h>

#include "lake/write/write_plan.h"

namespace headrace::lake {

// Thread-safe.
class PlanCache {
 public:
  // Null if there is none.
  std::shared_ptr<const WritePlan> Find(const LoadSpec& spec) {
    const std::lock_guard lock(mutex_);
    // A commit notices a change of the table itself, but not one of its options.
    if (const auto now = std::chrono::steady_clock::now(); now - emptied_ > std::chrono::seconds(1)) {
      plans_.clear();
      emptied_ = now;
    }
    const auto found = plans_.find(KeyOf(spec));
    return found == plans_.end() ? nullptr : found->second;
  }

  void Keep(const LoadSpec& spec, std::shared_ptr<const WritePlan> plan) {
    const std::lock_guard lock(mutex_);
    if (plans_.size() == kMaxPlans) plans_.clear();
    if (plan->table_id && plan->new_columns == 0 && (plan->inline_rows > 0 || plan->key) &&
        spec.schema.size() <= kMaxSchemaBytes) {
      plans_[Key(KeyOf(spec))] = std::move(plan);
    } else {
      plans_.erase(Key(KeyOf(spec)));
    }
  }

 private:
  static constexpr size_t kMaxPlans = 256;
  static constexpr size_t kMaxSchemaBytes = size_t{64} << 10;

  using Key = std::tuple<std::string, std::string, std::string, OnNewColumn>;
  static std::tuple<const std::string&, const std::string&, const std::string&, OnNewColumn> KeyOf(
      const LoadSpec& spec) {
    return {spec.table, spec.format, spec.schema, spec.on_new_column};
  }

  std::mutex mutex_;
  std::map<Key, std::shared_ptr<const WritePlan>, std::less<>> plans_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point emptied_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::lake
