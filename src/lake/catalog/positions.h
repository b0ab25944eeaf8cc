// A table's positions, and the values that they had before each snapshot, to which a restore takes them back.
#pragma once

#include <optional>
#include <string>

#include "lake/catalog/connection.h"
#include "lake/catalog/tables.h"
#include "sink/admission.h"

namespace headrace::lake {

absl::StatusOr<std::optional<std::string>> FindPosition(Connection& db, int64_t table_id,
                                                        const std::string& name);

// Adds the stored value, if there is one, to `admission`.
absl::Status NotePosition(Connection& db, int64_t table_id, const std::string& name,
                          sink::Admission& admission);

// `snapshot` is as in CommittedLabels. An unset value removes the position.
absl::Status StorePosition(Connection& db, int64_t table_id, const std::string& name,
                           const std::optional<std::string>& value, int64_t snapshot);

// Whether a version that waits for its publish has moved a position.
absl::StatusOr<bool> HasWaitingPosition(Connection& db, int64_t table_id);

// Records that the table's versions up to `last` became visible at `snapshot`.
absl::Status NotePositionsVisible(Connection& db, int64_t table_id, int64_t last, int64_t snapshot);

// Gives the positions, at `snapshot`, the values that they had at `restored`.
absl::Status RestorePositions(Connection& db, const Table& table, int64_t restored, int64_t snapshot);

// Forgets the values that they had before the oldest snapshot, in all tables.
absl::Status ExpirePositions(Connection& db);

absl::Status ForgetPositions(Connection& db, int64_t table_id);

}  // namespace headrace::lake
