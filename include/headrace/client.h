// The sending half: an Ingest whose server is in another process. See headrace/ingest.h for its calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/chunk.h"
#include "headrace/ingest.h"
#include "headrace/load.h"

namespace headrace {
namespace client {
class Engine;
}  // namespace client

// Done on the producer's thread. It pays on a link that is slower than the producers compress.
enum class Compression { kNone, kLz4, kZstd };

// Files are PEM. The server's certificate is always checked, and must be made out to `server_name`.
struct ClientTls {
  std::string ca_file = {};      // The authorities to trust. Empty: the system's.
  std::string server_name = {};  // Empty: the host of ClientOptions::address.
  // For a server that asks for a client certificate.
  std::string certificate_file = {};
  std::string key_file = {};
};

struct ClientOptions {
  // HOST:PORT, [IPv6]:PORT or unix:PATH. Servers that share one sink may be listed with commas: the client
  // keeps to one, and moves to another when it is gone.
  std::string address = "127.0.0.1:7420";
  // If set, called in place of dialling `address`. Returns a connected stream socket, which the client then
  // owns. Server::ConnectLocally fits here.
  std::function<absl::StatusOr<int>()> connector = {};
  std::optional<ClientTls> tls = {};
  std::string token = {};  // For a server that has Access::tokens. Without `tls` it travels in the clear.
  // Sockets that all streams share, 1 to 64. More than one fills a link that a single TCP window does not.
  int connections = 2;
  // Threads that drive the sockets. Zero: one per connection, but no more than there are cores.
  int io_threads = 0;
  // The most that appended chunks may hold before the server has acknowledged them, over all streams.
  size_t memory_bytes = size_t{128} << 20;
  // Small chunks of a batch are gathered into one message, up to this size or for this long.
  size_t message_bytes = size_t{1} << 20;
  absl::Duration linger = absl::Milliseconds(2);
  Compression compression = Compression::kNone;
  // How long a call may wait without progress. Generous, because a sink may be slow to commit.
  absl::Duration timeout = absl::Minutes(10);
  // How long to wait for the first handshake, and how long to keep redialling once every connection is lost.
  absl::Duration connect_timeout = absl::Seconds(30);
  // How long later batches wait for a silent head batch before the server is asked to spill them to disk.
  absl::Duration stall_delay = absl::Seconds(1);
  LogOptions log = {};
};

// Counters since the client was made.
struct ClientStats {
  uint64_t bytes_acked = 0;  // Chunk bytes that the server has acknowledged, before compression.
  uint64_t bytes_sent = 0;   // Payload bytes given to sockets: after compression, with resends.
  uint64_t messages_sent = 0;
  uint64_t messages_resent = 0;
  uint64_t reconnects = 0;
  uint64_t budget_waits = 0;  // Times that an append found the memory full.
  size_t memory_used = 0;
  size_t memory_peak = 0;
  uint32_t wire_version = 0;  // That of the latest handshake. Zero before the first.
};

// A pool of connections to one server. Thread-safe. A broken connection is dialled again, and what it carried
// is sent again.
class Client final : public Ingest {
 public:
  // Waits for the first handshake. Fails at once if nothing listens at the address.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(ClientOptions options);
  // Does not wait: a failure to connect shows in the first call that needs the server.
  static absl::StatusOr<std::unique_ptr<Client>> Create(ClientOptions options);

  ~Client() override;  // Calls Close.

  using Ingest::OpenStream;
  void OpenStream(LoadSpec spec, Callback<absl::StatusOr<std::unique_ptr<Stream>>> done) override;

  // A small load is one message with one reply. Those of one client to one table commit in the order of the
  // calls. The chunk's `owner` is held until the answer. While the client's memory is full, the first form
  // waits, and the second answers ResourceExhausted.
  absl::StatusOr<Receipt> Load(LoadSpec spec, Chunk chunk, MergeOptions merge = {}) override;
  void Load(LoadSpec spec, Chunk chunk, MergeOptions merge, Callback<absl::StatusOr<Receipt>> done) override;

  ClientStats stats() const;

  // Aborts every open stream, fails every waiting call, and joins the client's threads. Takes at most a
  // second.
  void Close();

 private:
  explicit Client(std::shared_ptr<client::Engine> engine);
  void Ask(ingest::Question question, Callback<absl::StatusOr<ingest::Answer>> done) override;

  std::shared_ptr<client::Engine> engine_;
};

}  // namespace headrace
