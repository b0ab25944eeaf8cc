// Transactions on a lake's catalog.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <absl/base/thread_annotations.h>

#include "lake/catalog/connection.h"

namespace headrace::lake {

// Thread-safe.
class Catalog {
 public:
  using Connector = std::function<absl::StatusOr<std::unique_ptr<Connection>>()>;
  using Body = std::function<absl::Status(Connection&)>;

  // `data_path` is where this copy of the lake keeps its files.
  Catalog(Connector connect, std::string data_path)
      : connect_(std::move(connect)), data_path_(std::move(data_path)) {}

  // Runs `body` on one state of the catalog. Headrace's own tables may be missing.
  absl::Status Read(const Body& body);

  // Runs `body` as the only writer, and commits unless it fails. Only an UnknownOutcomeError leaves open
  // whether it did.
  absl::Status Write(const Body& body);

 private:
  // Connects if `db` is null, and leaves it null if it should not be used again.
  absl::Status Transact(std::unique_ptr<Connection>& db, bool write, const Body& body);

  const Connector connect_;
  const std::string data_path_;
  std::mutex writing_;  // So that our own writers queue, instead of polling the database. Taken first.
  // All writes share one connection, whose cache of pages then stays valid from each to the next.
  std::unique_ptr<Connection> writer_ ABSL_GUARDED_BY(writing_);
  bool ready_for_writing_ ABSL_GUARDED_BY(writing_) = false;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace headrace::lake
