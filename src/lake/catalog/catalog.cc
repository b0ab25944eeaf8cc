#include "lake/catalog/catalog.h"

#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::Status Catalog::Read(const Body& body) { return Transact(false, body); }

absl::Status Catalog::Write(const Body& body) {
  const std::lock_guard turn(writing_);
  return Transact(true, [&](Connection& db) {
    HEADRACE_RETURN_IF_ERROR(PrepareForWriting(db, data_path_));
    return body(db);
  });
}

absl::Status Catalog::Transact(bool write, const Body& body) {
  std::unique_ptr<Connection> db;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    db = std::move(idle_.back());
    idle_.pop_back();
  }
  if (!db) {
    HEADRACE_ASSIGN_OR_RETURN(db, connect_());
  }
  HEADRACE_RETURN_IF_ERROR(db->Begin(write));
  absl::Status status = CatchExceptions("the lake", [&] { return body(*db); });
  if (status.ok() && write) {
    status = db->Commit();
  } else {
    db->Rollback();
  }
  // After a failure of the database itself, closing the connection is the sure way to end its transaction.
  if (!absl::IsInternal(status) && !absl::IsResourceExhausted(status) && !IsUnknownOutcome(status)) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(db));
  }
  return status;
}

}  // namespace headrace::lake
