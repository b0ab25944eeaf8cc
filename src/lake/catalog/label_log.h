// The labels that have committed.
//
// Each commit appends one row for each table, with all its labels, to headrace_label_log.
// headrace_label_index leads from a label's hash to that row, but adding to it at once would rewrite a page
// for every label. So the newest labels are found through a set in memory, which any process can rebuild from
// the log, and move to the index in rounds, in hash order, a few with each commit. Each row of the log says
// how far that has got. Labels that must outlast the log are also stored apart; see kept_labels.h.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/load.h"
#include "lake/catalog/connection.h"

namespace headrace::lake {

struct LabelEntry {
  // `snapshot` is as in CommittedLabels.
  LoadState StateAt(int64_t snapshot) const;

  std::string_view label;
  std::string_view fingerprint;
  uint64_t rows = 0;
  uint64_t bytes = 0;
  uint64_t attempt = 0;
  bool keep = false;  // As PendingLoad::keep_label.
};

// The labels that one commit adds to one table.
struct CommittedLabels {
  int64_t table_id = 0;
  // The snapshot at which the loads became visible. For a version that waits for its publish, minus the
  // version's number.
  int64_t snapshot = 0;
  std::span<const LabelEntry> entries;
};

// Thread-safe: Find and Append hold one mutex throughout, which guards the labels in memory. Needs Headrace's
// own tables. After Append, a transaction must not call the log again, or labels that may yet roll back would
// enter that memory.
class LabelLog {
 public:
  // A round starts once `round_size` labels wait for the index. In a larger one, more of them share each page
  // that is written, but a new process has more to read.
  explicit LabelLog(size_t round_size = 262144);
  ~LabelLog();

  // The labels that have committed, and neither expired nor been undone, by their index in `labels`.
  absl::StatusOr<std::map<size_t, LoadState>> Find(Connection& db, int64_t table_id,
                                                   std::span<const std::string_view> labels);

  // The tables that have any of these labels, and perhaps a few others. Takes the same time for any number of
  // tables.
  absl::StatusOr<std::set<int64_t>> TablesThatMayHave(Connection& db,
                                                      std::span<const std::string_view> labels);

  struct Appended {
    std::vector<int64_t> rows;                        // Of the log, for each table. Zero if it had no label.
    std::vector<std::pair<int64_t, int64_t>> hashes;  // Of each label, with its row.
  };
  // Also forgets some labels that have expired.
  absl::StatusOr<Appended> Append(Connection& db, std::span<const CommittedLabels> tables,
                                  absl::Time expires);
  // Call it once that transaction has committed, to spare the next one from reading those rows.
  void NoteCommitted(const Appended& appended);

  static absl::Status NoteVisible(Connection& db, int64_t row, int64_t table_id, int64_t version,
                                  int64_t snapshot);

  // Makes the index anew, since format version 1 had another hash. Also keeps each label whose fingerprint
  // starts with `kept_prefix` as long as its table.
  static absl::Status Migrate(Connection& db, std::string_view kept_prefix);

 private:
  struct Tail;
  const std::unique_ptr<Tail> tail_;
};

}  // namespace headrace::lake
