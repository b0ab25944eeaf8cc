// The labels that last as long as their table.
//
// The label log forgets its rows from the oldest on, so it cannot keep single labels. Each of these therefore
// also has a row in headrace_kept_label, which is found by its primary key. LabelLog makes these calls.
//
// The parts of a source (see SourcePart) are stored in the same way, with their names as labels.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string_view>

#include "lake/catalog/label_log.h"

namespace headrace::lake {

enum class Kept { kLabel, kPart };

// `snapshot` is as in CommittedLabels.
absl::Status StoreKeptLabel(Connection& db, int64_t table_id, int64_t snapshot, const LabelEntry& entry,
                            Kept kind = Kept::kLabel);

// Adds the kept ones among `labels` to `found`, by their index, unless `found` has them already.
absl::Status FindKeptLabels(Connection& db, int64_t table_id, std::span<const std::string_view> labels,
                            std::map<size_t, LoadState>& found, Kept kind = Kept::kLabel);

// Adds the tables that keep any of `labels` to `ids`.
absl::Status FindTablesKeeping(Connection& db, std::span<const std::string_view> labels,
                               std::set<int64_t>& ids);

absl::Status NoteKeptLabelsVisible(Connection& db, int64_t table_id, int64_t version, int64_t snapshot);

// For a table that has been dropped.
absl::Status ForgetKeptLabels(Connection& db, int64_t table_id);

}  // namespace headrace::lake
