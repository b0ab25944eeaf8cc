// Decides which small loads share a transaction, and in what order. No threads, clocks or I/O.
#pragma once

#include <cstdint>
#include <deque>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "sink/small_load.h"

namespace headrace::sink {

// The loads of one transaction, in the order of their arrival.
struct CommitGroup {
  uint64_t number = 0;
  absl::Time opened;
  absl::Time closes;
  size_t bytes = 0;
  std::vector<SmallLoad> loads;
};

// The commit groups of one table. They commit one at a time, oldest first.
//
// A group is *open* while further loads may join it, which they do if they have the same options. It closes
// when its turn comes, when its interval is over, or when it is full. It also closes when a load must commit
// after a later group, to keep the order of one client's loads, of async loads, or of the uses of one label.
class CommitGroups {
 public:
  static constexpr size_t kMaxLoads = 4096;
  static constexpr size_t kMaxBytes = size_t{8} << 20;

  // `alone`: the sink cannot merge this load.
  void Add(SmallLoad&& load, bool alone, absl::Time now);

  // Closes the oldest group, which stays valid until Pop. Not if empty().
  CommitGroup& Front();
  void Pop();
  // A load of the oldest group has its result.
  void Forget(const SmallLoad& load);

  bool empty() const { return groups_.empty(); }
  absl::Time waiting_since() const { return empty() ? absl::InfiniteFuture() : groups_.front().opened; }
  // Whether there is at most one group, which further loads may join until `time`.
  bool MayGrowUntil(absl::Time time) const {
    return empty() || (groups_.size() == 1 && !open_.empty() && groups_.front().closes >= time);
  }
  size_t open_count() const { return open_.size(); }
  bool HasLabel(const std::string& label) const { return labels_.contains(label); }

  // The number of the last group with a load that has been answered already, and of the last with a load of
  // the client, or zero. IsDone tells whether a group has gone.
  uint64_t last_async() const { return last_async_; }
  uint64_t LastOfClient(uint64_t client) const { return clients_.contains(client) ? clients_.at(client) : 0; }
  bool IsDone(uint64_t number) const { return groups_.empty() || number < groups_.front().number; }

 private:
  // Orders groups and loads by the options that must be equal within a group.
  struct ByOptions {
    using is_transparent = void;
    static auto Of(const SmallLoad& load) {
      const LoadSpec& spec = load.spec;
      return std::tie(spec.create_if_missing, spec.on_new_column, load.options.interval, spec.format,
                      spec.schema, spec.metadata, spec.missing_columns, spec.upsert, spec.more_tables,
                      spec.requester.user, spec.denied);
    }
    static auto Of(const CommitGroup* group) { return Of(group->loads.front()); }
    bool operator()(const auto& a, const auto& b) const { return Of(a) < Of(b); }
  };

  std::deque<CommitGroup> groups_;
  uint64_t next_number_ = 1;
  std::set<CommitGroup*, ByOptions> open_;
  // The last group that each has a load in.
  std::unordered_map<uint64_t, uint64_t> clients_;
  std::unordered_map<std::string, uint64_t> labels_;
  uint64_t last_async_ = 0;
  std::vector<SmallLoad> spare_;  // Empty, with the room of the last group that has gone.
};

}  // namespace headrace::sink
