// Which of a table's commits its restores have undone.
//
// A restore changes no label. It only records where it went back to, so that a later restore to a snapshot in
// between brings the labels back with their rows.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "lake/catalog/connection.h"

namespace headrace::lake {

class Lineage {
 public:
  static absl::StatusOr<Lineage> Read(Connection& db, int64_t table_id);
  static absl::Status NoteRestore(Connection& db, int64_t table_id, int64_t snapshot, int64_t restored);

  // Whether the table still has what this snapshot committed. True for a version that waits.
  bool Has(int64_t snapshot) const;

 private:
  std::vector<std::pair<int64_t, int64_t>>
      restores_;  // Each with the snapshot that it restored, newest first.
};

}  // namespace headrace::lake
