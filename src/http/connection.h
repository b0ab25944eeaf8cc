// One client's socket: reads its requests in turn, and writes the responses.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/watchdog.h"
#include "http/fiber.h"
#include "http/request.h"
#include "http/response.h"
#include "server/native/gate.h"
#include "wire/event_loop.h"

namespace headrace::http {

struct Service;

// A body up to this size is within what its connection has reserved.
inline constexpr size_t kSmallBodyBytes = size_t{8} << 10;

// Serve loops over three states: idle between requests, reading a head, and running the handler, which reads
// the body through ReadBody. A connection that is draining, or whose next request cannot be found, closes
// after its response. All calls are made on its loop's thread, so it has no lock.
class Connection {
 public:
  using Handler = Async<Response> (*)(Service&, Connection&);

  // What a connection takes from Service::connection_memory while its headers are of an ordinary size.
  static size_t MemoryFor(bool tls);

  // `fd` is the socket under `transport`.
  Connection(Service& service, std::shared_ptr<Fiber> fiber, std::unique_ptr<wire::Transport> transport,
             int fd);

  // Until either side ends the connection.
  Step Serve(Handler handler);
  // In place of Serve: says that there is no room for the connection.
  Step RefuseAsBusy(std::string cause);
  // Ends the connection as soon as it has no request under way.
  void Drain();

  // Since when it has been waiting for a request. The infinite future if it has one.
  absl::Time idle_since() const { return idle_ && !draining_ ? idle_since_ : absl::InfiniteFuture(); }

  // Aborted if the process has woken from a freeze since the client connected. Its request must not commit.
  absl::Status CheckAwake() const { return opened_.CheckNotFrozenSince(); }

  Fiber& fiber() const { return *fiber_; }
  const Request& request() const { return parser_.request(); }
  // Call it only while there is a request.
  server::Visitor& visitor();

  // The next piece of the body, valid until the next call, or nothing at its end. The first call tells a
  // client that waits for it to continue.
  Async<std::string_view> ReadBody(absl::Time deadline);

 private:
  Step ReadHead();
  Step Fill(absl::Time deadline);
  absl::Status Widen(bool needed);
  Step Write(std::string_view bytes);
  Step Writable(absl::Time deadline);
  Step Respond(const Response& response);
  Step Linger();
  bool SkipBufferedBody();
  Waker WakerFor(bool& awaits);
  Fiber::Suspension Readable(absl::Time deadline);

  Service& service_;
  const std::shared_ptr<Fiber> fiber_;
  const std::unique_ptr<wire::Transport> transport_;
  const int fd_;
  const Watchdog::Moment opened_;
  RequestParser parser_;
  std::optional<server::Visitor> visitor_;
  std::vector<char> buffer_;
  std::string_view unread_;  // In `buffer_`.
  Reservation wide_;         // For a buffer that has grown.
  size_t head_bytes_ = 0;
  int reads_in_a_row_ = 0;
  bool awaits_readable_ = false;
  bool awaits_writable_ = false;
  bool continued_ = false;
  bool broken_ = false;  // The next request cannot be found.
  bool idle_ = false;
  absl::Time idle_since_;
  bool draining_ = false;
  bool keep_alive_ = true;
};

}  // namespace headrace::http
