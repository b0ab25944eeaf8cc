// The least that any server must do for a durable request: read it, sync it to a file, and answer.
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <thread>

#include "bench/wire/loopback.h"
#include "clients.h"

namespace headrace::bench {
namespace {

constexpr off_t kLogBytes = off_t{4} << 20;

// One thread syncs all the requests that have come, in a log whose blocks are allocated, and answers each.
void Serve(int events, int log) {
  std::vector<epoll_event> ready(1024);
  std::vector<Event> rows(ready.size());
  for (off_t offset = 0;;) {
    const int count = epoll_wait(events, ready.data(), static_cast<int>(ready.size()), -1);
    std::vector<int> waiting;
    for (int i = 0; i < count; ++i) {
      const int fd = ready[i].data.fd;
      if (recv(fd, &rows[waiting.size()], sizeof(Event), MSG_WAITALL) > 0) waiting.push_back(fd);
    }
    const auto bytes = static_cast<ssize_t>(waiting.size() * sizeof(Event));
    if (offset + bytes > kLogBytes) offset = 0;
    if (pwrite(log, rows.data(), bytes, offset) != bytes || fdatasync(log) != 0) Die("cannot write the log");
    offset += bytes;
    for (const int fd : waiting) SendAll(fd, "+");
  }
}

// Starts the server, which runs until the process ends. Returns its epoll descriptor.
int StartServer(const std::string& path) {
  const int log = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  const std::string zeros(4096, '\0');
  for (off_t size = 0; size < kLogBytes; size += std::ssize(zeros)) {
    if (write(log, zeros.data(), zeros.size()) != std::ssize(zeros)) Die("cannot make " + path);
  }
  if (fsync(log) != 0) Die("cannot sync " + path);
  const int events = epoll_create1(0);
  std::thread(Serve, events, log).detach();
  return events;
}

}  // namespace

Sender ConnectBare(const std::string& log_path) {
  static const int events = StartServer(log_path);
  const Listener listener;
  const int fd = Dial(listener.address());
  epoll_event accepted = {.events = EPOLLIN, .data = {.fd = listener.Accept()}};
  if (epoll_ctl(events, EPOLL_CTL_ADD, accepted.data.fd, &accepted) != 0) Die("cannot accept a connection");
  return [fd](Meter& meter) {
    for (Event event; meter.Next(event); meter.Answered()) {
      SendAll(fd, {reinterpret_cast<const char*>(&event), sizeof event});
      if (char answer = 0; recv(fd, &answer, 1, 0) != 1) Die("the bare server has gone");
    }
  };
}

}  // namespace headrace::bench
