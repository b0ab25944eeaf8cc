// Labels as Stream Load has them: unique per database, and known without their table.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/cache.h"
#include "base/executor.h"
#include "base/mutex.h"
#include "headrace/http.h"
#include "headrace/ingest.h"
#include "http/fiber.h"

namespace headrace::http {

// The error for a label that a load in this state has.
absl::Status LabelTaken(std::string_view label, const LoadState& state);
// RUNNING, PRECOMMITTED or FINISHED if `status` says that a label is taken, else empty.
std::string ExistingJobStatus(const absl::Status& status);
// The LoadSpec::attempt of the load that has the label, in digits.
std::string ExistingJobId(const absl::Status& status);

// One string for the pair. Databases are named without regard to case.
std::string LabelKey(std::string_view db, std::string_view label);

// The sink keeps a label from loading twice into one table. This class extends that to all tables of a
// database. A load claims its label here, then searches the sink for it, and holds the claim until it ends.
// So two loads can never both find a label free. Searches that arrive together run as one call of
// `find_labels`, on a thread of their own. Thread-safe.
class Labels {
 public:
  // Frees the label when it is dropped.
  using Claim = std::shared_ptr<const void>;

  // Who takes a label.
  struct Holder {
    std::string table;  // Empty for a transaction over several tables.
    std::string user;
    uint64_t attempt = 0;
    std::shared_ptr<Fiber> fiber;  // Set for a load in one request, which can then be cancelled.
  };

  struct Found {
    std::string table;  // Empty if nothing is known of the label.
    LoadState state;
  };

  Labels(Ingest& ingest, const HttpOptions& options, size_t memory_bytes);

  // Claims the label. Fails with LabelTaken if a load has it, or has had it.
  Async<Claim> Take(Fiber& fiber, const std::string& db, const std::string& label, Holder holder,
                    absl::Time deadline);
  // If a single request of `user` has the label, stops reading its body, and waits until it has ended one way
  // or the other.
  Step Cancel(Fiber& fiber, const std::string& db, const std::string& label, const std::string& user,
              absl::Time deadline);

  Async<Found> Find(Fiber& fiber, const std::string& db, const std::string& label, absl::Time deadline);

  // Asks the server about one table.
  Async<LoadState> Lookup(Fiber& fiber, const std::string& table, const std::string& label,
                          absl::Time deadline);

  // Says how a load ended, before its claim is dropped. `stored` says that the sink has its label by now.
  void Note(const std::string& db, const std::string& label, const std::string& table,
            const absl::Status& outcome, bool stored);

 private:
  struct Claimed {
    Holder holder;
    std::vector<std::function<void(absl::Status)>> waiters;  // For the end of the claim.
  };

  struct RecentLoad {
    std::string table;
    absl::Status failure;
  };
  struct Search {
    std::string db;
    std::string label;
    std::function<void(absl::StatusOr<std::string>)> done;
  };

  Async<Found> FindUnclaimed(Fiber& fiber, const std::string& db, const std::string& label,
                             absl::Time deadline);
  void SearchAll();

  Ingest& ingest_;
  const decltype(HttpOptions::find_labels) find_labels_;
  Cache<std::string, RecentLoad> recent_;  // Loads that `find_labels_` cannot find, such as failed ones.
  Mutex mutex_;
  std::unordered_map<std::string, Claimed> claimed_ ABSL_GUARDED_BY(mutex_);
  std::vector<Search> searches_ ABSL_GUARDED_BY(mutex_);
  Executor searcher_{"hr-http-labels"};  // Last, so that it is joined first.
};

}  // namespace headrace::http
