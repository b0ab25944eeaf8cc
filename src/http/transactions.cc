#include "http/transactions.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "http/service.h"
#include "sink/errors.h"

namespace headrace::http {

absl::StatusOr<Reservation> Transactions::Reserve(size_t bytes) {
  constexpr size_t kTransactionBytes = size_t{4} << 10;
  absl::StatusOr<Reservation> memory =
      memory_.TryReserve(std::min(kTransactionBytes + bytes, memory_.capacity() / 16), {});
  if (!memory.ok()) {
    return absl::ResourceExhaustedError(absl::StrCat("busy, retry: the server is at its limit of ",
                                                     memory_.capacity() / kTransactionBytes,
                                                     " open transactions and tables in them"));
  }
  return memory;
}

absl::Status Transactions::Add(const std::shared_ptr<OpenTransaction>& transaction) {
  HEADRACE_ASSIGN_OR_RETURN(transaction->memory, Reserve(0));
  const MutexLock lock(mutex_);
  open_[LabelKey(transaction->db, transaction->label)] = transaction;
  return absl::OkStatus();
}

std::shared_ptr<OpenTransaction> Transactions::Find(const std::string& db, const std::string& label) const {
  const MutexLock lock(mutex_);
  const auto found = open_.find(LabelKey(db, label));
  return found == open_.end() ? nullptr : found->second;
}

void Transactions::End(OpenTransaction& transaction, const absl::Status& outcome) {
  const std::string& table = transaction.first_table;
  transaction.ended = true;
  transaction.feed.reset();
  transaction.spooled.reset();
  // Remember the table even if the sink has stored the label. The sink may have that label for other tables
  // too, and a later commit need not name its table.
  service_.labels.Note(transaction.db, transaction.label, table, outcome, /*stored=*/false);
  CountOutcome(service_, {.user = transaction.user}, table, transaction.totals, outcome);
  {
    const MutexLock lock(mutex_);
    open_.erase(LabelKey(transaction.db, transaction.label));
  }
  transaction.ownership.reset();
  transaction.claim.reset();
}

void Transactions::Expire(absl::Time now) {
  for (const std::shared_ptr<OpenTransaction>& transaction : All()) {
    const absl::StatusOr<Reservation> turn = transaction->turn.TryReserve(1, {});
    if (!turn.ok() || transaction->ended) continue;
    const bool timed_out = now >= transaction->deadline;
    if (!timed_out && now - transaction->last_used < transaction->idle_timeout) continue;
    const char* const why = timed_out ? R"(ran out of time (the header "timeout"))"
                                      : R"(was idle for too long (the header "idle_transaction_timeout"))";
    End(*transaction, absl::DeadlineExceededError(absl::StrCat("the transaction ", why)));
  }
}

void Transactions::AbortAll() {
  for (const auto& transaction : All()) End(*transaction, sink::ServerStopping());
}

size_t Transactions::size() const {
  const MutexLock lock(mutex_);
  return open_.size();
}

std::vector<std::shared_ptr<OpenTransaction>> Transactions::All() const {
  std::vector<std::shared_ptr<OpenTransaction>> all;
  const MutexLock lock(mutex_);
  all.reserve(open_.size());
  for (const auto& [key, transaction] : open_) all.push_back(transaction);
  return all;
}

}  // namespace headrace::http
