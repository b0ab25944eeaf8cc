// The lake's side of a replication: its positions, and the loads that move them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include <absl/functional/function_ref.h>

#include "headrace/ingest.h"
#include "sources/replication/positions.h"
#include "sources/replication/table_plan.h"

namespace headrace::replication {

// It remembers the positions that it has read or stored. Each load expects those, so it fails if anything
// else has moved one. After any failed commit but a conflict, make a new object. For one thread at a time.
class Destination {
 public:
  // Gives a load its rows. The first plan's table is at this place in it, as in Chunk::table.
  using Fill = absl::FunctionRef<absl::Status(Stream&, uint32_t first_place)>;

  Destination(Ingest& ingest, std::string position, std::stop_token stop)
      : ingest_(ingest), position_(std::move(position)), stop_(std::move(stop)) {}

  // Call it first. Unset if the lake has none.
  absl::StatusOr<std::optional<State>> ReadState();
  // Unset if the lake has no such table. Fails if it has one that is not of this replication.
  absl::StatusOr<std::optional<TableMark>> ReadMark(const std::string& table);

  // One transaction, which stores `state` and the plans' marks. Without a state, there must be one plan.
  absl::Status Commit(const std::optional<State>& state, std::span<const TablePlan> plans, Fill fill);

 private:
  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table);
  absl::StatusOr<LoadSpec> SpecFor(const TablePlan& plan) const;
  absl::StatusOr<LoadSpec> SpecFor(const State& state) const;

  Ingest& ingest_;
  const std::string position_;
  const std::stop_token stop_;
  std::optional<std::string> state_;
  std::map<uint64_t, std::optional<TableMark>> marks_;  // By State::KeyOf.
};

}  // namespace headrace::replication
