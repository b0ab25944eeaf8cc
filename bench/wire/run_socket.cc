#include <sys/socket.h>
#include <unistd.h>

#include <atomic>

#include "contenders.h"
#include "loopback.h"

namespace headrace::bench {

Sample RunSocket(const OpaqueWork& work, int streams) {
  const Listener listener;
  std::vector<int> sockets;
  for (int i = 0; i < streams; ++i) {
    sockets.push_back(Dial(listener.address()));
    sockets.push_back(listener.Accept());
  }

  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> received = 0;
  const Sample sample = Measure([&] {
    InParallel(2 * streams, [&](int end) {
      const int fd = sockets[end];
      if (end % 2 == 0) {
        for (size_t chunk = next++; chunk < work.chunks.size(); chunk = next++)
          SendAll(fd, work.chunks[chunk]);
        shutdown(fd, SHUT_WR);
        return;
      }
      std::vector<char> buffer(size_t{256} << 10);
      for (ssize_t size = 0; (size = recv(fd, buffer.data(), buffer.size(), 0)) > 0;) received += size;
    });
  });
  Require(received == work.bytes, "the sockets delivered the wrong number of bytes");
  for (int fd : sockets) close(fd);
  return sample;
}

}  // namespace headrace::bench
