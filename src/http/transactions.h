// Transactions that have begun and are not yet prepared. From then on the sink keeps them.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/mutex.h"
#include "http/feed.h"
#include "http/labels.h"
#include "http/owners.h"
#include "http/report.h"
#include "http/spooled_loads.h"

namespace headrace::http {

struct OpenTransaction {
  // These are set by `begin`, and do not change.
  std::string user;
  std::string db;
  std::string label;
  TableInfoPtr table;                             // Null for a transaction over several tables.
  std::vector<std::string_view> parsing_headers;  // Those that `begin` had.
  absl::Time deadline;
  absl::Duration idle_timeout;
  absl::Duration prepared_timeout;
  Reservation memory;

  std::atomic<bool> missed_load = false;  // A load timed out waiting for its turn, so rows are missing.

  Budget turn{1};  // A lock that a fiber can wait for. It guards the fields below.
  Labels::Claim claim;
  Owners::Claim ownership;
  bool ended = false;
  std::string first_table;              // Empty until it has one.
  std::optional<SpooledLoads> spooled;  // For several tables.
  std::optional<Feed> feed;             // For several tables, unset until the end.
  Report totals;
  absl::Time last_used;
};

// The open transactions by label. `mutex_` guards only the map; each transaction has its own `turn`.
class Transactions {
 public:
  Transactions(Service& service, size_t memory_bytes) : service_(service), memory_(memory_bytes) {}

  // Memory for what a transaction keeps of itself or of a table, with `bytes` more.
  absl::StatusOr<Reservation> Reserve(size_t bytes);
  // The caller has claimed the transaction's label, so no other has it.
  absl::Status Add(const std::shared_ptr<OpenTransaction>& transaction);
  // Null if there is none.
  std::shared_ptr<OpenTransaction> Find(const std::string& db, const std::string& label) const;
  // Aborts the transaction unless it has been committed or prepared. The caller holds its `turn`.
  void End(OpenTransaction& transaction, const absl::Status& outcome);

  // Aborts those that have run out of time and that no request is using.
  void Expire(absl::Time now);
  // Call only when no request is left.
  void AbortAll();

  size_t size() const;

 private:
  std::vector<std::shared_ptr<OpenTransaction>> All() const;

  Service& service_;
  Budget memory_;
  mutable Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<OpenTransaction>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::http
