#include "sink/commit_groups.h"

#include <algorithm>
#include <utility>

#include "base/demands.h"

namespace headrace::sink {

void CommitGroups::Add(SmallLoad&& load, bool alone, absl::Time now) {
  alone |= load.options.mode == MergeOptions::Mode::kOff || CommitsAlone(load.spec);
  uint64_t& label_group = labels_[load.spec.label];
  uint64_t unordered = 0;
  uint64_t& client_group = load.client == 0 ? unordered : clients_[load.client];
  // A label that comes again goes in a later transaction, where the sink finds it as it would any other.
  const uint64_t earliest = std::max({last_async_, client_group, label_group + 1});

  const auto open = alone ? open_.end() : open_.find(load);
  CommitGroup* group = open == open_.end() ? nullptr : *open;
  if (group == nullptr || group->number < earliest || now > group->closes ||
      group->loads.size() == kMaxLoads || group->bytes + load.charge > kMaxBytes) {
    if (group != nullptr) open_.erase(open);
    group = &groups_.emplace_back(CommitGroup{.number = next_number_++,
                                              .opened = now,
                                              .closes = now + load.options.interval,
                                              .loads = std::move(spare_)});
  }
  label_group = client_group = group->number;
  if (load.options.mode == MergeOptions::Mode::kAsync) last_async_ = group->number;
  group->bytes += load.charge;
  load.queued = now;
  group->loads.push_back(std::move(load));
  if (!alone && group->loads.size() == 1) open_.insert(group);
}

CommitGroup& CommitGroups::Front() {
  CommitGroup& group = groups_.front();
  if (const auto open = open_.find(&group); open != open_.end() && *open == &group) open_.erase(open);
  return group;
}

void CommitGroups::Forget(const SmallLoad& load) {
  const auto last = labels_.find(load.spec.label);
  if (last != labels_.end() && last->second == groups_.front().number) labels_.erase(last);
}

void CommitGroups::Pop() {
  // Not before, since a group that splits answers some of a client's loads while others still wait.
  std::erase_if(clients_, [&](const auto& last) { return last.second == groups_.front().number; });
  spare_ = std::move(groups_.front().loads);
  spare_.clear();
  groups_.pop_front();
}

}  // namespace headrace::sink
