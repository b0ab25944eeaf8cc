// Finding the keys that have more than one row, as they may once another program has written to the table.
#pragma once

#include <cstdint>
#include <map>
#include <stop_token>
#include <string>
#include <vector>

#include "lake/read/delete_history.h"
#include "lake/read/table_state.h"

namespace headrace::lake {

struct DuplicateKeys {
  // Reads every key of the table, which has a primary key, at its newest snapshot.
  static absl::StatusOr<DuplicateKeys> Find(Store& store, const TableName& name, size_t memory_bytes,
                                            const std::stop_token& stop);

  uint64_t keys = 0;  // The number of distinct keys in the table.
  uint64_t count = 0;
  std::vector<std::string> examples;  // The first hundred, such as id=7.

  // The rows to delete, so that each key keeps the one with the largest sequence value, and of those the
  // newest.
  std::map<int64_t, Positions> older_in_files;             // By the file's id.
  std::vector<std::pair<int64_t, int64_t>> older_inlined;  // Row ids, and the snapshots that added them.
};

}  // namespace headrace::lake
