// What the tasks of one publish share.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "lake/edit/row_removal.h"
#include "lake/files/row_buffer.h"
#include "lake/keys/file_index.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

struct TabletJob {
  // The places of the columns that follow the table's own.
  int delete_flag_column() const { return static_cast<int>(state.table.columns.size()); }
  int kept_set_column() const { return delete_flag_column() + 1; }  // Only if `is_partial`.

  Store& store;
  KeyCache& cache;
  const KeyState& state;
  Staging& staging;
  SharedSpill& spill;
  // The columns of the changes: ChangeColumns, and then a RowIdColumn that numbers them in commit order.
  Columns columns;
  FileOptions options;
  bool replace = false;
  bool inlines = false;
  bool is_partial = false;  // Some changes may keep stored values.
  bool may_refuse = false;  // The changes have not committed yet.
  size_t memory_bytes = 0;  // `memory_bytes` and `threads` are for each task.
  int threads = 1;
  std::stop_token stop;
  const RowRemoval* removal = nullptr;  // If set, its rows count as deleted already.
};

}  // namespace headrace::lake
