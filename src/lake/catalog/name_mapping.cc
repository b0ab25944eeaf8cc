#include "lake/catalog/name_mapping.h"

#include <map>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "lake/schema/column.h"

namespace headrace::lake {
namespace {

constexpr int64_t kNoParent = -1;

NameMapping TakeNames(std::map<int64_t, Rows>& by_parent, int64_t parent, int depth) {
  NameMapping names;
  if (depth > kMaxDepth) return names;  // ReadColumns refuses such a table.
  for (const Row& row : std::exchange(by_parent[parent], {})) {
    names.push_back({row[2].text(), row[3].integer(), row[4].integer() != 0,
                     TakeNames(by_parent, row[1].integer(), depth + 1)});
  }
  return names;
}

}  // namespace

absl::StatusOr<NameMapping> ReadNameMapping(Connection& db, int64_t mapping_id) {
  HEADRACE_ASSIGN_OR_RETURN(
      const Rows rows, db.Query("SELECT parent_column, column_id, source_name, target_field_id, is_partition "
                                "FROM ducklake_name_mapping WHERE mapping_id = ? ORDER BY column_id",
                                {mapping_id}));
  if (rows.empty())
    return absl::DataLossError(absl::StrCat("the catalog has lost the name mapping ", mapping_id));
  std::map<int64_t, Rows> by_parent;
  for (const Row& row : rows) by_parent[row[0].is_null() ? kNoParent : row[0].integer()].push_back(row);
  return TakeNames(by_parent, kNoParent, 1);
}

}  // namespace headrace::lake
