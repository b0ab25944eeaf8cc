#include "server/failures.h"

#include "base/status.h"
#include "headrace/load.h"

namespace headrace::server {

void Failures::Note(const std::string& table, const std::string& label, const absl::Status& outcome) {
  if (outcome.ok() && by_label_.empty()) return;
  if (const auto earlier = by_label_.find({table, label}); earlier != by_label_.end()) {
    by_age_.erase(earlier->second.first);
    by_label_.erase(earlier);
  }
  if (outcome.ok()) return;
  if (by_age_.size() == kCapacity) {
    by_label_.erase(by_age_.begin()->second);
    by_age_.erase(by_age_.begin());
  }
  constexpr size_t kMaxMessageBytes = 1024;
  const std::string message = MessageOf(outcome).substr(0, kMaxMessageBytes);
  const absl::Status kept =
      IsUnknownOutcome(outcome) ? UnknownOutcomeError(message) : absl::Status(outcome.code(), message);
  const uint64_t age = next_age_++;
  by_age_[age] = by_label_.try_emplace({table, label}, age, kept).first;
}

absl::Status Failures::Find(const std::string& table, const std::string& label) const {
  const auto found = by_label_.find({table, label});
  return found == by_label_.end() ? absl::OkStatus() : found->second.second;
}

}  // namespace headrace::server
