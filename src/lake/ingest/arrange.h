// Bringing a load's rows, which are staged in source order, into their table's partitions and sort order.
//
// Sorted rows get their ids as they commit. Rows that only go to partitions keep their source order by having
// their ids in a column, so those must be known before the files are written. The load takes the table's next
// ids and expects them to be still free at its commit. If other loads are at work, it reserves them first,
// which takes a snapshot.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lake/edit/lake_edit.h"
#include "lake/files/staging.h"
#include "lake/schema/file_options.h"

namespace headrace::lake {

struct Arrangement {
  std::optional<int64_t> table_id;  // Unset if the load creates the table.
  Columns columns;
  SortColumns sort;
  Partitioning partitioning;
  FileOptions options;
  std::optional<Partition> only_partition;  // If all the rows are known to be of one.
  int64_t next_row_id = 0;                  // The table's, when the load began.
  std::vector<ListedFile> files;            // From StagedFile. They stay as they are.
  bool reserves_row_ids = false;  // Even if no other load is at work, so that `commit` is called only once.
};

// Writes the rows anew, and has `commit` add them to the table. That must keep `staging` after a conflict,
// and may be called twice. Rows with equal keys keep their order.
absl::Status ArrangeAndCommit(const Arrangement& arrangement, const InsertContext& context, Staging& staging,
                              const std::function<absl::Status(AddedRun)>& commit);

}  // namespace headrace::lake
