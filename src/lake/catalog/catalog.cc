#include "lake/catalog/catalog.h"

#include "base/status.h"
#include "lake/catalog/format.h"

namespace headrace::lake {

absl::Status Catalog::Read(const Body& body) {
  std::unique_ptr<Connection> db;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    db = std::move(idle_.back());
    idle_.pop_back();
  }
  absl::Status status = Transact(db, false, body);
  if (const std::lock_guard lock(mutex_); db) idle_.push_back(std::move(db));
  return status;
}

absl::Status Catalog::Write(const Body& body) {
  const std::lock_guard turn(writing_);
  absl::Status status = Transact(writer_, true, [&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const bool changed, db.OthersHaveWritten());
    if (changed || !ready_for_writing_) HEADRACE_RETURN_IF_ERROR(PrepareForWriting(db, data_path_));
    return body(db);
  });
  ready_for_writing_ = status.ok();
  return status;
}

absl::Status Catalog::Transact(std::unique_ptr<Connection>& db, bool write, const Body& body) {
  if (!db) {
    HEADRACE_ASSIGN_OR_RETURN(db, connect_());
  }
  absl::Status status = db->Begin(write);
  if (status.ok()) status = CatchExceptions("the lake", [&] { return body(*db); });
  if (status.ok() && write) {
    status = db->Commit();
  } else {
    db->Rollback();
  }
  // After a failure of the database itself, closing the connection is the sure way to end its transaction.
  if (absl::IsInternal(status) || absl::IsResourceExhausted(status) || IsUnknownOutcome(status)) db.reset();
  return status;
}

}  // namespace headrace::lake
