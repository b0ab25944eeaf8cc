#include "http/connection.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/text.h"
#include "http/service.h"
#include "sink/errors.h"

namespace headrace::http {
namespace {

constexpr size_t kNarrowBufferBytes = size_t{4} << 10;
// Headers are held in the buffer, as strings, and as options.
constexpr size_t kWideBytes = 4 * kMaxHeadBytes;
constexpr int kMaxReadsInARow = 16;

// The kernel takes connections and requests for a frozen process too. Until something is sent on a socket,
// it counts the time since the last send from the connection's start.
absl::Duration TimeInBacklog(int fd) {
  tcp_info info = {};
  socklen_t size = sizeof info;
  getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size);
  return absl::Milliseconds(info.tcpi_last_data_sent);
}

int StatusCodeForHead(const absl::Status& error) {
  if (absl::IsResourceExhausted(error)) return 431;
  if (absl::IsDeadlineExceeded(error)) return 408;
  return absl::IsUnavailable(error) ? 503 : 400;
}

}  // namespace

size_t Connection::MemoryFor(bool tls) {
  constexpr size_t kTlsBytes = size_t{48} << 10;
  return 4 * kNarrowBufferBytes + kSmallBodyBytes + (tls ? kTlsBytes : 0);
}

Connection::Connection(Service& service, std::shared_ptr<Fiber> fiber,
                       std::unique_ptr<wire::Transport> transport, int fd)
    : service_(service),
      fiber_(std::move(fiber)),
      transport_(std::move(transport)),
      fd_(fd),
      opened_(service.watchdog.Mark(TimeInBacklog(fd))),
      buffer_(kNarrowBufferBytes) {}

server::Visitor& Connection::visitor() {
  if (!visitor_) visitor_ = {transport_->peer()};
  return *visitor_;
}

Step Connection::Serve(Handler handler) {
  while (keep_alive_) {
    const absl::Status head = co_await ReadHead();
    if (idle_) co_return head;
    absl::StatusOr<Response> response;
    if (const absl::Status awake = CheckAwake(); !awake.ok()) {
      broken_ = true;
      response = ErrorResponse(503, MessageOf(awake));
    } else if (head.ok()) {
      ++service_.counters.requests;
      response = co_await handler(service_, *this);
      if (!response.ok()) response = ErrorResponse(500, MessageOf(response.status()));
    } else {
      ++service_.counters.malformed_requests;
      broken_ = true;
      response = ErrorResponse(StatusCodeForHead(head), MessageOf(head));
    }
    HEADRACE_CO_RETURN_IF_ERROR(co_await Respond(*response));
  }
  co_return absl::OkStatus();
}

Step Connection::RefuseAsBusy(std::string cause) {
  broken_ = draining_ = true;
  // Read first, because that is what performs the TLS handshake.
  HEADRACE_CO_RETURN_IF_ERROR(co_await Fill(SteadyNow() + absl::Seconds(1)));
  const Response response = ErrorResponse(503, cause);
  co_return co_await Respond(response);
}

void Connection::Drain() {
  draining_ = true;
  if (idle_) fiber_->Halt();
}

Step Connection::ReadHead() {
  parser_.Reset();
  fiber_->TakeCancel();  // It came too late for the last request.
  continued_ = false;
  head_bytes_ = 0;
  idle_ = true;
  idle_since_ = SteadyNow();
  if (draining_) co_return sink::ServerStopping();
  if (unread_.empty()) {
    if (wide_) std::vector<char>(kNarrowBufferBytes).swap(buffer_);
    wide_.reset();
    const absl::Time deadline = idle_since_ + service_.options.idle_timeout;
    // The next request is seldom there yet, so a read would be wasted.
    HEADRACE_CO_RETURN_IF_ERROR(co_await Readable(deadline));
    HEADRACE_CO_RETURN_IF_ERROR(co_await Fill(deadline));
  } else {
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_->Yield());
  }
  idle_ = false;
  const absl::Time deadline = SteadyNow() + service_.options.stall_timeout;
  while (true) {
    const size_t before = unread_.size();
    HEADRACE_CO_RETURN_IF_ERROR(parser_.Take(unread_).status());
    head_bytes_ += before - unread_.size();
    if (parser_.head_done()) co_return absl::OkStatus();
    if (head_bytes_ + unread_.size() >= kNarrowBufferBytes)
      HEADRACE_CO_RETURN_IF_ERROR(Widen(/*needed=*/true));
    const absl::Status filled = co_await Fill(deadline);
    if (absl::IsDeadlineExceeded(filled)) {
      co_return absl::DeadlineExceededError("the request's headers took longer than the limit of " +
                                            absl::FormatDuration(service_.options.stall_timeout));
    }
    HEADRACE_CO_RETURN_IF_ERROR(filled);
  }
}

Async<std::string_view> Connection::ReadBody(absl::Time deadline) {
  if (!std::exchange(continued_, true) && !parser_.done()) {
    if (request().expects_continue)
      HEADRACE_CO_RETURN_IF_ERROR(co_await Write("HTTP/1.1 100 Continue\r\n\r\n"));
    if (request().length > kSmallBodyBytes) Widen(/*needed=*/false).IgnoreError();
  }
  while (!parser_.done()) {
    const size_t before = unread_.size();
    const absl::StatusOr<std::string_view> piece = parser_.Take(unread_);
    broken_ = !piece.ok();
    if (broken_ || !piece->empty()) co_return piece;
    if (unread_.size() < before) continue;

    const absl::Duration patience =
        request().chunked ? service_.options.chunked_stall_timeout : service_.options.stall_timeout;
    const absl::Time stalled = SteadyNow() + patience;
    const absl::Status filled = co_await Fill(std::min(deadline, stalled));
    broken_ = !filled.ok();
    if (absl::IsDeadlineExceeded(filled) && stalled < deadline) {
      co_return absl::DeadlineExceededError("the body stalled for longer than the limit of " +
                                            absl::FormatDuration(patience));
    }
    if (absl::IsDeadlineExceeded(filled) || absl::IsCancelled(filled)) co_return filled;
    if (broken_) co_return Annotate(filled, "the body is cut short");
    if (unread_.size() == buffer_.size()) Widen(/*needed=*/false).IgnoreError();
  }
  co_return std::string_view();
}

// Enlarges the buffer. Long headers need that, while for a body it only saves system calls. So headers may
// use up to three quarters of the memory and bodies one quarter, which leaves room for new connections.
absl::Status Connection::Widen(bool needed) {
  if (wide_) return absl::OkStatus();
  Budget& memory = service_.connection_memory;
  if (memory.used() < memory.capacity() / 4 * (needed ? 3 : 1)) {
    wide_ = memory.TryReserve(needed ? kWideBytes : kMaxHeadBytes, {}).value_or(nullptr);
  }
  if (!wide_) return absl::UnavailableError("busy, retry: the server's memory for long headers is full");
  std::vector<char> wider(kMaxHeadBytes);
  std::ranges::copy(unread_, wider.begin());
  buffer_.swap(wider);
  unread_ = {buffer_.data(), unread_.size()};
  return absl::OkStatus();
}

// Returns a callback for the socket. That may run after the connection is gone, which the fiber then shows.
Waker Connection::WakerFor(bool& awaits) {
  return [&awaits, fiber = fiber_] {
    if (fiber->finished()) return;
    awaits = false;
    fiber->Wake();
  };
}

Fiber::Suspension Connection::Readable(absl::Time deadline) {
  reads_in_a_row_ = 0;
  if (!std::exchange(awaits_readable_, true)) transport_->WhenReadable(WakerFor(awaits_readable_));
  return fiber_->Sleep(deadline);
}

// Adds at least one byte to `unread_`.
Step Connection::Fill(absl::Time deadline) {
  if (unread_.size() == buffer_.size()) {
    co_return absl::ResourceExhaustedError("a line of the request is over the limit of " +
                                           ByteSize(buffer_.size()));
  }
  if (!unread_.empty()) std::memmove(buffer_.data(), unread_.data(), unread_.size());
  unread_ = {buffer_.data(), unread_.size()};
  if (++reads_in_a_row_ > kMaxReadsInARow) {
    reads_in_a_row_ = 0;
    // Fiber::Expire ends only a fiber that is waiting, and one whose sender never pauses does not wait.
    if (SteadyNow() >= deadline) co_return Fiber::TimedOut();
    HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_->Yield());
  }
  while (true) {
    if (fiber_->TakeCancel()) co_return absl::CancelledError("another request has aborted the load");
    const iovec room{buffer_.data() + unread_.size(), buffer_.size() - unread_.size()};
    HEADRACE_CO_ASSIGN_OR_RETURN(const size_t count, transport_->Read({&room, 1}));
    unread_ = {buffer_.data(), unread_.size() + count};
    if (count > 0) co_return absl::OkStatus();
    HEADRACE_CO_RETURN_IF_ERROR(co_await Readable(deadline));
  }
}

Step Connection::Write(std::string_view bytes) {
  const absl::Time deadline = SteadyNow() + service_.options.stall_timeout;
  while (!bytes.empty()) {
    const iovec rest{const_cast<char*>(bytes.data()), bytes.size()};
    HEADRACE_CO_ASSIGN_OR_RETURN(const size_t count, transport_->Write({&rest, 1}));
    bytes.remove_prefix(count);
    if (count == 0) HEADRACE_CO_RETURN_IF_ERROR(co_await Writable(deadline));
  }
  co_return absl::OkStatus();
}

Step Connection::Writable(absl::Time deadline) {
  if (!std::exchange(awaits_writable_, true)) transport_->WhenWritable(WakerFor(awaits_writable_));
  while (awaits_writable_) HEADRACE_CO_RETURN_IF_ERROR(co_await fiber_->Sleep(deadline));
  co_return absl::OkStatus();
}

bool Connection::SkipBufferedBody() {
  while (!parser_.done()) {
    const size_t before = unread_.size();
    if (!parser_.Take(unread_).ok() || unread_.size() == before) return parser_.done();
  }
  return true;
}

Step Connection::Respond(const Response& response) {
  const bool all_read = !broken_ && SkipBufferedBody();
  keep_alive_ = all_read && request().keep_alive && !draining_;
  const std::string bytes = response.Serialize(keep_alive_, request().method != "HEAD");
  HEADRACE_CO_RETURN_IF_ERROR(co_await Write(bytes));
  if (keep_alive_) co_return absl::OkStatus();
  // TLS may still buffer the end of the response, so wait until that is written before closing.
  const absl::Time deadline = SteadyNow() + service_.options.stall_timeout;
  if (service_.gate.tls()) HEADRACE_CO_RETURN_IF_ERROR(co_await Writable(deadline));
  if (all_read && unread_.empty()) co_return absl::OkStatus();
  co_return co_await Linger();
}

// Closing a socket with unread bytes resets it, and a client that sends its whole body before it reads would
// never see the response.
Step Connection::Linger() {
  shutdown(fd_, SHUT_WR);
  idle_ = true;
  const absl::Time deadline = SteadyNow() + (draining_ ? absl::Seconds(1) : service_.options.stall_timeout);
  while (true) {
    unread_ = {};
    HEADRACE_CO_RETURN_IF_ERROR(co_await Fill(deadline));
  }
}

}  // namespace headrace::http
