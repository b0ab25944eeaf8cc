#include "sources/replication/receiver.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/thread.h"
#include "sources/replication/backlog.h"
#include "sources/replication/big_endian.h"
#include "sources/replication/messages.h"
#include "types/logical_type.h"

namespace headrace::replication {
namespace {

constexpr absl::Duration kReportInterval = absl::Seconds(1);
constexpr absl::Duration kLongestWait = absl::Milliseconds(50);
// The source writes each message by itself. If we woke for each, that would take both sides more time than
// the decoding does. So let them gather for this long. Once they fill our socket's buffer, TCP also joins
// them into larger packets, which saves the source more.
constexpr absl::Duration kGatheringTime = absl::Milliseconds(10);
constexpr size_t kWalDataHeaderBytes = 25;  // 'w', two LSNs and a time, before each message of pgoutput.

}  // namespace

absl::StatusOr<std::unique_ptr<Receiver>> Receiver::Start(const Source& source, const Names& names,
                                                          size_t buffer_bytes) {
  HEADRACE_ASSIGN_OR_RETURN(Connection db, Connection::Open(source, Connection::Mode::kReplication));
  std::string publications = SqlIdentifier(names.publication);
  if (names.owns_publication()) publications += "," + SqlIdentifier(names.inserts_publication);
  // Values come as text. In binary, a type that we keep as its text could not be read.
  HEADRACE_RETURN_IF_ERROR(db.StartStream(absl::StrCat("START_REPLICATION SLOT ", SqlIdentifier(names.slot),
                                                       " LOGICAL 0/0 (proto_version '1', publication_names ",
                                                       SqlLiteral(publications), ")")));
  std::unique_ptr<Receiver> receiver(new Receiver(std::move(db), buffer_bytes));
  receiver->thread_ =
      StartStoppableThread("hr-replicate", [self = receiver.get()](const std::stop_token& stop) {
        const absl::Status status = CatchExceptions("the receiver", [&] { return self->Run(stop); });
        const MutexLock lock(self->mutex_);
        self->error_ = status;
        self->changed_.NotifyAll();
      });
  return receiver;
}

absl::StatusOr<std::string> Receiver::Take(absl::Duration timeout) {
  const MutexLock lock(mutex_);
  if (buffer_.empty() && error_.ok()) changed_.WaitFor(mutex_, timeout);
  HEADRACE_RETURN_IF_ERROR(error_);
  changed_.NotifyAll();
  return std::exchange(buffer_, {});
}

absl::Status Receiver::Run(const std::stop_token& stop) {
  absl::Time next_report = SteadyNow();
  while (!stop.stop_requested()) {
    // The reply to a report tells how far the source has read, even if it has found no change for us.
    const bool is_due = SteadyNow() >= next_report;
    if (is_due) next_report = SteadyNow() + kReportInterval;
    if (is_due || owes_reply_ || confirmed_ != reported_)
      HEADRACE_RETURN_IF_ERROR(Report(/*wants_reply=*/is_due));
    if (!WaitForRoom()) continue;
    HEADRACE_RETURN_IF_ERROR(Read());
    if (!db_.WaitForInput(absl::ZeroDuration())) {
      Sleep(kGatheringTime);
      db_.WaitForInput(kLongestWait);
    }
  }
  return End();
}

bool Receiver::WaitForRoom() {
  const MutexLock lock(mutex_);
  if (buffer_.size() >= buffer_bytes_) changed_.WaitFor(mutex_, kLongestWait);
  return buffer_.size() < buffer_bytes_;
}

absl::Status Receiver::Read() {
  const MutexLock lock(mutex_);
  const auto add = [&](std::string_view message) -> absl::Status {
    mutex_.AssumeHeld();
    if (message.starts_with('w') && message.size() > kWalDataHeaderBytes) {
      message.remove_prefix(kWalDataHeaderBytes);
    } else if (KindOf(message) == MessageKind::kKeepalive) {
      HEADRACE_ASSIGN_OR_RETURN(const Keepalive keepalive, DecodeKeepalive(message));
      received_ = std::max(received_, keepalive.sent.lsn);
      owes_reply_ |= keepalive.wants_reply;
    } else {
      return MalformedMessage(message);
    }
    AppendFramed(message, buffer_);
    return absl::OkStatus();
  };
  const absl::StatusOr<bool> goes_on = db_.ReadMessages(add);
  // The source looks a publication up as of each change, so one that was dropped or is too new is not found.
  if (absl::IsNotFound(goes_on.status()))
    return GapError(absl::StrCat(goes_on.status().message(), " at some change that the lake lacks"));
  HEADRACE_RETURN_IF_ERROR(goes_on.status());
  if (!*goes_on)
    return absl::UnavailableError("the source has ended the stream, as it does when it shuts down");
  if (!buffer_.empty()) changed_.NotifyAll();
  return absl::OkStatus();
}

absl::Status Receiver::Report(bool wants_reply) {
  reported_ = confirmed_;
  owes_reply_ = false;
  // What has been received, stored and applied. Only the second moves the slot, and zero leaves it alone.
  std::string report = "r";
  for (const Lsn lsn : {std::max(received_, reported_), reported_, reported_}) AppendBigEndian(lsn, report);
  AppendBigEndian(absl::ToInt64Microseconds(WallNow() - kPostgresEpoch), report);
  report += static_cast<char>(wants_reply);
  return db_.SendMessage(report);
}

// A socket that is closed with unread data is reset, and the source might then miss the last report.
absl::Status Receiver::End() {
  HEADRACE_RETURN_IF_ERROR(Report(/*wants_reply=*/false));
  db_.EndSending();
  for (const absl::Time deadline = SteadyNow() + absl::Seconds(1); SteadyNow() < deadline;) {
    HEADRACE_ASSIGN_OR_RETURN(const bool goes_on,
                              db_.ReadMessages([](std::string_view) { return absl::OkStatus(); }));
    if (!goes_on) break;
    db_.WaitForInput(kLongestWait);
  }
  return absl::OkStatus();
}

}  // namespace headrace::replication
