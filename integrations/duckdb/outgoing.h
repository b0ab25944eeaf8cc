// The load that one COPY sends, and each task's part in it. Calls that take a Waker may return Blocked().
#pragma once

#include <atomic>
#include <deque>
#include <duckdb/common/arrow/arrow_appender.hpp>
#include <duckdb/main/client_context.hpp>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "copy_options.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "parked_tasks.h"
#include "python_waiter.h"
#include "watermark.h"

namespace headrace::duck {

// Thread-safe. It opens its stream at once, and aborts it unless it has committed.
class Outgoing {
 public:
  // `references_before` is for PythonWaiter.
  Outgoing(duckdb::ClientContext& context, CopyOptions options, ArrowEncoder encoder, long references_before);

  ParkedTasks& parked() { return parked_; }

  // Call it after the last task has finished.
  absl::Status TryCommit(const Waker& waker);
  // Zero if the label had committed before.
  uint64_t rows_added() const { return rows_added_; }

  // The query has failed.
  void Abort(const absl::Status& cause);

 private:
  friend class TaskSender;
  struct StoredLabel;

  absl::StatusOr<Stream*> TryGetStream(const Waker& waker);
  void AddToDigest(const ArrowArray& rows);
  std::string Fingerprint();
  // For a label that had committed: refuses a query with other rows than that one's.
  absl::Status TryCompareWithFirst(const Waker& waker);

  const CopyOptions options_;
  const ArrowEncoder encoder_;
  const std::shared_ptr<arrow::Schema> schema_;
  PythonWaiter waiter_;
  Watermark watermark_;
  const std::unique_ptr<Client> client_;
  std::atomic<uint64_t> rows_ = 0;
  uint64_t rows_added_ = 0;
  bool is_finishing_ = false;
  std::shared_ptr<StoredLabel> stored_;

  std::mutex mutex_;            // Guards the next four.
  RowDigest digest_{*schema_};  // Only with a label.
  OpeningStream opening_;
  std::unique_ptr<Stream> stream_;
  // Those of tasks that were cancelled. Dropping one would fail the stream before its true cause is known.
  std::vector<std::unique_ptr<Producer>> unfinished_;

  ParkedTasks parked_;  // Last, since its thread uses the others.
};

// Turns one task's rows into chunks, and appends them. A call that was blocked must be repeated before
// another.
class TaskSender {
 public:
  TaskSender(Outgoing& load, duckdb::vector<duckdb::LogicalType> types)
      : load_(load), types_(std::move(types)) {}
  ~TaskSender();
  TaskSender(const TaskSender&) = delete;
  TaskSender& operator=(const TaskSender&) = delete;

  // `place` is unset unless the load's order is kParallel.
  absl::Status TrySend(duckdb::DataChunk& rows, const duckdb::SourcePartitionInfo& place, const Waker& waker);
  absl::Status TryEndBatch(const duckdb::SourcePartitionInfo& place, const Waker& waker);
  absl::Status TryFinish(const duckdb::SourcePartitionInfo& place, const Waker& waker);

 private:
  absl::Status TryStart(const Waker& waker);
  void Gather(duckdb::DataChunk& rows, const duckdb::SourcePartitionInfo& place);
  void EncodeGathered();
  absl::Status TryAppendEncoded(const Waker& waker);

  Outgoing& load_;
  const duckdb::vector<duckdb::LogicalType> types_;
  Stream* stream_ = nullptr;
  std::unique_ptr<Producer> producer_;
  bool is_duplicate_ = false;
  bool has_open_batch_ = false;
  bool has_taken_rows_ = false;  // Those of the TrySend that is being repeated.
  std::optional<duckdb::ArrowAppender> gathered_;
  std::deque<Chunk> encoded_;
};

}  // namespace headrace::duck
