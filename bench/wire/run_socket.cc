#include <sys/socket.h>
#include <unistd.h>

#include <atomic>

#include "contenders.h"
#include "loopback.h"
#include "wire/checksum.h"

namespace headrace::bench {

namespace {

// Each piece is checksummed right beside its copy, while it is in the cache.
constexpr size_t kPieceBytes = size_t{256} << 10;

Sample RunTcp(const OpaqueWork& work, int streams, bool checks) {
  const Listener listener;
  std::vector<int> sockets;
  for (int i = 0; i < streams; ++i) {
    sockets.push_back(Dial(listener.address()));
    sockets.push_back(listener.Accept());
  }
  std::vector<uint64_t> checksums(sockets.size());
  std::atomic<size_t> next = 0;
  std::atomic<uint64_t> received = 0;
  const auto send = [&](int fd, wire::Checksum& checksum) {
    for (size_t chunk = next++; chunk < work.chunks.size(); chunk = next++) {
      for (std::string_view rest = work.chunks[chunk]; !rest.empty();) {
        const std::string_view piece = checks ? rest.substr(0, kPieceBytes) : rest;
        if (checks) checksum.Add(piece);
        SendAll(fd, piece);
        rest.remove_prefix(piece.size());
      }
    }
    shutdown(fd, SHUT_WR);
  };
  const auto receive = [&](int fd, wire::Checksum& checksum) {
    std::vector<char> buffer(kPieceBytes);
    for (ssize_t size = 0; (size = recv(fd, buffer.data(), buffer.size(), 0)) > 0; received += size) {
      if (checks) checksum.Add({buffer.data(), static_cast<size_t>(size)});
    }
  };
  const Sample sample = Measure([&] {
    InParallel(2 * streams, [&](int end) {
      wire::Checksum checksum;
      checksum.Reset();
      end % 2 == 0 ? send(sockets[end], checksum) : receive(sockets[end], checksum);
      checksums[end] = checksum.Value();
    });
  });
  Require(received == work.bytes, "the sockets delivered the wrong number of bytes");
  for (size_t end = 0; end < sockets.size(); end += 2)
    Require(checksums[end] == checksums[end + 1], "the sockets delivered other bytes");
  for (int fd : sockets) close(fd);
  return sample;
}

}  // namespace

Sample RunSocket(const OpaqueWork& work, int streams) { return RunTcp(work, streams, /*checks=*/false); }
Sample RunCheckedSocket(const OpaqueWork& work, int streams) {
  return RunTcp(work, streams, /*checks=*/true);
}

}  // namespace headrace::bench
