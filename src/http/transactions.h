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
#include "http/report.h"

namespace headrace::http {

struct Transaction {
  // These do not change.
  std::string user;
  std::string db;
  std::string label;
  TablePtr table;
  std::vector<std::string_view> shaping_headers;  // Of its begin.
  absl::Time deadline;
  absl::Duration idle_timeout;
  absl::Duration prepared_timeout;
  Reservation memory;

  std::atomic<bool> missed_load = false;  // One gave up while it waited for its turn.

  Budget turn{1};  // Requests take turns. Its holder alone may use the rest.
  Labels::Claim claim;
  std::optional<Feed> feed;  // Unset once it has ended.
  Report totals;
  absl::Time last_used;
};

// Thread-safe.
class Transactions {
 public:
  Transactions(Service& service, size_t memory_bytes) : service_(service), memory_(memory_bytes) {}

  // Its label is claimed, so there is no other with it.
  absl::Status Add(const std::shared_ptr<Transaction>& transaction);
  // Null if there is none.
  std::shared_ptr<Transaction> Find(const std::string& db, const std::string& label) const;
  // By the holder of its turn. Aborts it unless it has been committed or prepared.
  void End(Transaction& transaction, const absl::Status& outcome);

  // Aborts those that have run out of time and that no request is using.
  void Expire(absl::Time now);
  // When no request is left.
  void AbortAll();

  size_t size() const;

 private:
  std::vector<std::shared_ptr<Transaction>> All() const;

  Service& service_;
  Budget memory_;
  mutable Mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<Transaction>> open_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::http
