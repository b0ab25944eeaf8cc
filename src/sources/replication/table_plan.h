// What the next commit does with one table: apply its changes, or copy it.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "sources/replication/positions.h"
#include "sources/replication/source_table.h"

namespace headrace::replication {

struct TablePlan {
  // Compares the table as it is now with its position in the lake. `more_text_columns` are to become text.
  // Fails if the lake's table has been restored.
  static absl::StatusOr<TablePlan> Make(SourceTable table, const State& state,
                                        std::optional<TableMark> stored,
                                        const std::set<int>& more_text_columns);

  bool copies() const { return !copy_reason.empty(); }
  bool reads_source() const { return copies() || !moved_keys.empty(); }
  // These columns follow the table's own in its batches; see columnar/keyed_table.h.
  bool has_operation_column() const { return !copies() && !table.key.empty(); }
  bool has_keep_column() const { return !copies() && keeps_values; }
  std::shared_ptr<arrow::Schema> Schema() const;

  SourceTable table;                // With the types that its columns get.
  std::optional<TableMark> stored;  // Unset if the lake has no such table.
  TableMark mark;                   // To be stored, once it has the commit's LSN and count.
  std::string copy_reason;          // Such as "it is new". Empty if it is not copied.

  // The rest is set by SurveyChanges.
  uint64_t changes = 0;
  uint64_t truncated_at = 0;  // The number of the message that last truncates it, from 1. Zero if none does.
  bool keeps_values = false;  // Some update has left a large value unchanged.
  // The keys, as text, to which such an update has moved a row. The lake can keep a value only under its old
  // key, so these rows are read from the source.
  std::set<std::vector<std::string>> moved_keys;
};

}  // namespace headrace::replication
