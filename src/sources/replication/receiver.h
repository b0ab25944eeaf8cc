// Receiving the stream of changes, on a thread of its own.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <string>
#include <thread>

#include "base/mutex.h"
#include "sources/replication/connection.h"
#include "sources/replication/names.h"

namespace headrace::replication {

// The thread puts each message into a buffer, from which the session takes them. While the buffer is full it
// reads nothing, which holds the source back. It reports to the source every second either way, so that a
// long commit or copy does not look like a dead client.
//
// `mutex_` guards the buffer and the error. Only the thread uses the connection.
class Receiver {
 public:
  // Starts at the slot's confirmed LSN.
  static absl::StatusOr<std::unique_ptr<Receiver>> Start(const Source& source, const Names& names,
                                                         size_t buffer_bytes);
  // Sends the last confirmation, and waits briefly for the source to let go of the slot.
  ~Receiver() = default;

  // Returns what has come since the last call, framed as by AppendFramed. Empty if nothing comes in
  // `timeout`.
  absl::StatusOr<std::string> Take(absl::Duration timeout);

  // Lets the source drop its WAL before `lsn`.
  void Confirm(Lsn lsn) { confirmed_ = lsn; }

 private:
  Receiver(Connection db, size_t buffer_bytes) : db_(std::move(db)), buffer_bytes_(buffer_bytes) {}

  absl::Status Run(const std::stop_token& stop);
  bool WaitForRoom();
  absl::Status Read();
  absl::Status Report(bool wants_reply);
  absl::Status End();

  Connection db_;
  const size_t buffer_bytes_;
  std::atomic<Lsn> confirmed_ = 0;

  // Only for the thread.
  Lsn received_ = 0;
  Lsn reported_ = 0;
  bool owes_reply_ = false;

  Mutex mutex_;
  CondVar changed_;
  std::string buffer_ ABSL_GUARDED_BY(mutex_);
  absl::Status error_ ABSL_GUARDED_BY(mutex_);

  std::jthread thread_;  // Last, so that it ends before the other members.
};

}  // namespace headrace::replication
