// A Stream Load of one CSV row, on a connection that is kept open.
#include <sys/socket.h>
#include <unistd.h>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "bench/wire/loopback.h"
#include "clients.h"

namespace headrace::bench {
namespace {

// Reads one response, and returns its body.
std::string_view Receive(int fd, std::string& buffer) {
  constexpr std::string_view kLength = "Content-Length: ";
  for (size_t used = 0;;) {
    const ssize_t count = recv(fd, buffer.data() + used, buffer.size() - used, 0);
    if (count <= 0) Die("the HTTP connection has ended");
    used += count;
    const std::string_view text(buffer.data(), used);
    const size_t head_end = text.find("\r\n\r\n");
    if (head_end == std::string_view::npos) continue;
    const std::string_view number = text.substr(text.find(kLength) + kLength.size());
    size_t length = 0;
    if (!absl::SimpleAtoi(number.substr(0, number.find('\r')), &length)) Die(text);
    if (used == head_end + 4 + length) return text.substr(head_end + 4);
  }
}

}  // namespace

Sender ConnectHttp(const std::string& address, bool labelled) {
  const int fd = Dial(address);
  return [=](Meter& meter) {
    std::string buffer(4096, '\0');
    for (Event event; meter.Next(event); meter.Answered()) {
      const std::string row =
          absl::StrCat(event.id, ",", event.customer, ",", event.amount, ",", event.note, "\n");
      const std::string request = absl::StrCat(
          "PUT /api/main/events/_stream_load HTTP/1.1\r\nHost: ", address, "\r\ncolumn_separator: ,\r\n",
          labelled ? absl::StrCat("label: event-", event.id, "\r\n") : "", "Content-Length: ", row.size(),
          "\r\n\r\n", row);
      if (send(fd, request.data(), request.size(), MSG_NOSIGNAL) != std::ssize(request))
        Die("cannot send a request");
      const std::string_view reply = Receive(fd, buffer);
      if (!absl::StrContains(reply, R"("Status": "Success")") || absl::StrContains(reply, "Durable"))
        Die(reply);
    }
    close(fd);
  };
}

}  // namespace headrace::bench
