#include "server/core/activity.h"

#include <utility>

#include "base/clock.h"
#include "base/status.h"

namespace headrace::server {
namespace {

constexpr size_t kFailuresListed = 100;
constexpr size_t kTablesCounted = 100;
constexpr size_t kMaxKeptMessageBytes = 1024;

}  // namespace

LoadActivity ActivityOf(const LoadSpec& spec) {
  return {.table = spec.table, .label = spec.label, .requester = spec.requester, .source = spec.source};
}

void Activity::NoteFailure(LoadActivity load, const absl::Status& cause) {
  std::erase_if(failures_, [&](const LoadActivity& earlier) {
    return earlier.label == load.label && earlier.table == load.table;
  });
  if (failures_.size() == kFailuresListed) failures_.pop_front();
  load.time = WallNow();
  load.waiting_for.clear();
  load.failure = Shortened(cause);
  failures_.push_back(std::move(load));
}

ingest::TableStats& Activity::StatsOf(const std::string& table) {
  if (const auto found = tables_.find(table); found != tables_.end()) return found->second;
  return tables_[tables_.size() < kTablesCounted ? table : ingest::kOtherTables];
}

absl::Status Shortened(const absl::Status& error) {
  const std::string message = MessageOf(error).substr(0, kMaxKeptMessageBytes);
  return IsUnknownOutcome(error) ? UnknownOutcomeError(message) : absl::Status(error.code(), message);
}

}  // namespace headrace::server
