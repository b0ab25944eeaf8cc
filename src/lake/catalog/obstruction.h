// Maintenance gives way to other programs, and tries again later. It never waits inside a transaction, where
// every load would wait with it.
//
// On PostgreSQL the obstruction is a lock that an open DuckDB transaction holds.
//
// On SQLite it is a reader. DuckDB reads each table of the catalog on a new connection, and so at a different
// moment. Commits that only add a snapshot are safe beside that. One that *restates history*, by moving rows
// or deletes of earlier snapshots to another place, would make the reader miss them or see them twice. But
// each DuckDB transaction also keeps one SQLite transaction open. So history is restated only while there is
// none.
#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string_view>

#include "lake/catalog/catalog.h"

namespace headrace::lake {

// Nothing was committed, and the same transaction may succeed later.
absl::Status Obstructed(std::string_view message);
bool IsObstructed(const absl::Status& status);

// For the body of a Write that restates history. Obstructed unless Connection::ExcludeOtherReaders succeeds.
absl::Status ExcludeReadersOrFail(Connection& db);

// How long maintenance keeps trying.
struct Timeouts {
  absl::Duration readers = absl::Seconds(2);  // Counts from when the readers were first seen.
  std::optional<absl::Duration> locks;        // Unset: the busy timeout.
};

// For a job that gives up soon, since it will be tried again.
inline constexpr Timeouts kBriefTimeouts = {.readers = absl::Milliseconds(500),
                                            .locks = absl::ZeroDuration()};

// Repeats `attempt` while it is Obstructed, until the timeout. With `restates`, it tries only while no other
// program is reading.
absl::Status RetryIfObstructed(Catalog& catalog, bool restates, const Timeouts& timeouts,
                               const std::stop_token& stop, const std::function<absl::Status()>& attempt);

}  // namespace headrace::lake
