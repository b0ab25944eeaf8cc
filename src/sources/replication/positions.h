// All that a replication stores: one position on each of its tables, and one on a table of its own. They
// commit with the rows, so they are never ahead of those or behind them.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "sources/replication/messages.h"

namespace headrace::replication {

// It has no rows. It is in every transaction, whichever of the source's tables come and go.
inline constexpr char kStateTable[] = "headrace.replication";

// A hash that is the same in every release, since positions store it.
uint64_t HashOf(std::string_view text);

// The position on kStateTable.
struct State {
  bool operator==(const State&) const = default;
  std::string Encode() const;
  static absl::StatusOr<State> Decode(std::string_view text);

  uint64_t id = 0;          // Random, and new with each new beginning.
  uint64_t system_id = 0;   // The source's.
  Lsn lsn = 0;              // The lake has every transaction before it. Zero until the slot has been created.
  Moment last_transaction;  // The last that had a change. Zero if none has.
  bool is_following = false;  // The first copy has ended.
  // TableMark::commits of each table that is up to date, by KeyOf. It shows when one has been restored.
  std::map<uint64_t, uint64_t> tables;

  static uint64_t KeyOf(const std::string& lake_name);
};

// The first `count` of a list of facts.
struct FactsDigest {
  bool operator==(const FactsDigest&) const = default;
  uint64_t count = 0;
  uint64_t hash = 0;
};

// The position on a replicated table. Apart from the first three, its fields are hashes of SourceTable's.
struct TableMark {
  bool operator==(const TableMark&) const = default;
  std::string Encode() const;
  static absl::StatusOr<TableMark> Decode(std::string_view text);

  uint64_t state_id = 0;
  uint64_t commits = 0;
  Lsn lsn =
      0;  // The table has every transaction before it. In the first copy, it may be ahead of State::lsn.

  uint64_t identity = 0;  // Its OID, its key, and how it is published.
  uint64_t layout = 0;    // Its columns and its key in the lake.
  uint64_t storage = 0;
  uint64_t column_versions = 0;
  FactsDigest columns;
  FactsDigest types;
  FactsDigest partitions;
  // The numbers of the columns that are kept as text, since their usual type could not hold a value.
  std::set<int> text_columns;
};

}  // namespace headrace::replication
