#include "lake/catalog/obstruction.h"

#include <absl/strings/cord.h>

#include "base/clock.h"

namespace headrace::lake {
namespace {

constexpr char kObstructedPayload[] = "headrace/obstructed";
// Poll for readers often: the gap between two of their queries is short, and a check costs little.
constexpr absl::Duration kReaderPause = absl::Milliseconds(1);
// Retry a lock rarely: each try holds up all loads while it waits.
constexpr absl::Duration kLockPause = absl::Milliseconds(500);

absl::Status ReadersInTheWay() {
  return Obstructed("another program keeps a transaction open on the catalog; try again when it has ended");
}

}  // namespace

absl::Status Obstructed(std::string_view message) {
  absl::Status status = absl::UnavailableError(message);
  status.SetPayload(kObstructedPayload, absl::Cord());
  return status;
}

bool IsObstructed(const absl::Status& status) { return status.GetPayload(kObstructedPayload).has_value(); }

absl::Status ExcludeReadersOrFail(Connection& db) {
  return db.ExcludeOtherReaders() ? absl::OkStatus() : ReadersInTheWay();
}

absl::Status RetryIfObstructed(Catalog& catalog, bool restates, const Timeouts& timeouts,
                               const std::stop_token& stop, const std::function<absl::Status()>& attempt) {
  const bool is_sqlite = catalog.dialect() == Dialect::kSqlite;
  const absl::Duration timeout =
      is_sqlite ? timeouts.readers : timeouts.locks.value_or(catalog.busy_timeout());
  const absl::Time start = SteadyNow();
  while (true) {
    const std::optional<absl::Time> readers_since = restates ? catalog.OtherReadersSince() : std::nullopt;
    absl::Status status = readers_since ? ReadersInTheWay() : attempt();
    if (!IsObstructed(status)) return status;
    if (stop.stop_requested()) return absl::CancelledError("stopped while waiting for another program");
    if (SteadyNow() - std::min(start, readers_since.value_or(start)) >= timeout) return status;
    Sleep(is_sqlite ? kReaderPause : kLockPause);
  }
}

}  // namespace headrace::lake
