// The receiving half: accepts streams, puts their chunks in order, and drains them into a Sink.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string>

#include "headrace/ingest.h"
#include "headrace/load.h"
#include "headrace/sink.h"

namespace headrace {
namespace http {
struct Service;
}  // namespace http
namespace ingest {
struct TableStats;
}  // namespace ingest
namespace server {
class Core;
class Gate;
class Listener;
}  // namespace server

// Files are PEM.
struct ServerTls {
  std::string certificate_file = {};  // With its chain.
  std::string key_file = {};
  // If set, every client must show a certificate from one of these authorities. Where there are no tokens,
  // its common name is the user.
  std::string client_ca_file = {};
};

// What a client shows, for Access::authenticate.
struct Credentials {
  std::string token = {};         // Over HTTP, the password of Basic authentication. Empty if there is none.
  std::string claimed_user = {};  // The name beside that password. A native client sends none.
  std::string certificate_name = {};  // The common name of its verified certificate, if it has one.
  std::string address = {};           // As in Requester.
};

// Who may connect, and what they may touch. None of it applies to ConnectLocally, or to the server's own
// Ingest calls. The hooks run on the socket threads, so they must be quick and must not call the server.
struct Access {
  std::optional<ServerTls> tls = {};
  // Each user's token: 1 to 1,024 bytes, and no two alike. If there are any, every client must show one.
  std::map<std::string, std::string> tokens = {};
  // Whether the user may use the table at all. It is asked before each load and each question about a table,
  // and an error refuses that. `user` is empty where there are no credentials. `table` is as the client
  // spelled it, and a sink may have many spellings of one table (the lake takes t, T and main.t), so list the
  // names that are allowed, never those that are not.
  std::function<absl::Status(const std::string& user, const std::string& table)> authorize = {};
  // Lets the server listen beyond loopback with neither tokens nor client certificates.
  bool allow_anonymous = false;

  // In place of `tokens`, for a host with users of its own. Returns the user, or an error, whose message goes
  // to the client. It is asked for each native connection and each HTTP request.
  std::function<absl::StatusOr<std::string>(const Credentials&)> authenticate = {};

  // Asked after `authorize`, for each table of a load. An error refuses what the load surely does: kReplace
  // and kUpsert if it asks for them, and otherwise kAppend. Creating a table anew takes kReplace, kCreate and
  // kAlter.
  //
  // It is also asked what the load would do only if it had to: create a missing table, add new columns, and
  // upsert because the table has a key. After an error the load goes on without that right, and fails if it
  // needs it. See LoadSpec::denied.
  //
  // To commit or abort a load that another user has prepared, one needs every operation on its tables.
  std::function<absl::Status(const Requester&, const std::string& table, Operation)> authorize_operation = {};
};

struct ServerOptions {
  // HOST:PORT or [IPv6]:PORT, where port 0 takes a free one. Or unix:PATH, for a socket file that admits
  // whoever may write to it. Empty: no listening socket.
  std::string listen = "127.0.0.1:7420";
  Access access = {};
  // Threads that drive the sockets. Zero: one per core, at most 8.
  int io_threads = 0;
  // The most scan tasks that one load runs at once. Zero: one per core.
  int tasks_per_load = 0;
  // Threads that call the sink, shared by all loads. Zero: tasks_per_load + 2, so that one load whose writes
  // are slow cannot occupy them all, and up to 64 more if the calls on all of those stall.
  int scan_threads = 0;

  // Bounds what has been received and not yet released by the sink, at its decompressed size, together with
  // the sink's own share.
  size_t memory_bytes = size_t{1} << 30;
  // Where received bytes live. Must be thread-safe, and outlive every chunk. Null: the heap, with some reuse.
  std::pmr::memory_resource* allocator = nullptr;
  // The largest message, and so the largest chunk. Lowered until the reserve is at most half of the memory
  // that is not the sink's.
  size_t max_message_bytes = size_t{16} << 20;
  // Room for this many of the largest messages is kept for those that a load cannot go on without. There must
  // be more slots than loads whose sink may be stuck at one time.
  int reserve_slots = 8;
  // Neighbouring chunks are coalesced into a ready batch up to this size, or for this long.
  size_t batch_bytes = size_t{1} << 20;
  absl::Duration linger = absl::Milliseconds(2);

  // Where batches go that arrive far ahead of a missing one. Empty: the system's temporary folder. The files
  // have no name, so nothing is left after a crash.
  std::string spill_folder = {};
  uint64_t spill_quota_bytes = uint64_t{64} << 30;  // Over all loads. Zero: never spill.

  // A load is aborted, and a connection closed, when its client has been silent for this long. A live client
  // sends heartbeats, however idle its producers are. A server that was frozen for longer fails its loads.
  absl::Duration lease = absl::Seconds(30);
  absl::Duration handshake_timeout = absl::Seconds(10);
  int max_connections = 4096;
  int max_streams = 4096;
  LogOptions log = {};
  // How long a stream from Server::OpenStream may wait without progress.
  absl::Duration timeout = absl::Minutes(10);
};

// Counters since the server started, and what it holds now.
struct ServerStats {
  uint64_t bytes_received = 0;  // Chunk bytes, decompressed, without resends.
  uint64_t messages_received = 0;
  uint64_t messages_duplicated = 0;  // Resends that were dropped.
  uint64_t loans = 0;                // Messages that needed a slot of the reserve.
  uint64_t bytes_spilled = 0;
  uint64_t loads_committed = 0;  // Prepared and small ones too.
  uint64_t loads_failed = 0;
  uint64_t async_loads_failed = 0;  // Those among them whose clients had already been answered.
  uint64_t merged_commits = 0;      // Transactions that committed small loads.
  uint64_t merge_splits = 0;        // Those that the sink refused, and that were tried again in halves.
  uint64_t busy_answers = 0;        // Small loads that found the memory full.
  uint64_t credit_waits = 0;        // Times that a stream asked for room.
  uint64_t sink_waits = 0;          // Times that the sink answered Blocked().
  uint64_t access_refusals = 0;
  size_t connections = 0;
  size_t open_loads = 0;
  size_t memory_used = 0;  // Held or promised to clients, with the sink's reservations.
  size_t memory_peak = 0;
  uint64_t spill_used = 0;
  absl::Duration small_load_wait = {};    // How long the oldest small load has been waiting for its commit.
  absl::Duration longest_sink_call = {};  // Of those that streams have under way.
};

// Takes loads from clients and, as an Ingest, from its own process. Thread-safe.
class Server final : public Ingest {
 public:
  // Listens when it returns. The server shares the sink until it is destroyed.
  static absl::StatusOr<std::unique_ptr<Server>> Start(std::shared_ptr<Sink> sink,
                                                       ServerOptions options = {});

  // Stops without grace, then waits for calls that are still inside the sink. Never commits.
  ~Server() override;

  // As bound, or empty.
  const std::string& address() const;

  // A socket connected to this server that no other process can reach, for ClientOptions::connector. The
  // caller owns it.
  absl::StatusOr<int> ConnectLocally();

  // The producers of such a stream wait for the server's own memory, and have none besides. A chunk that
  // is one aligned range is not copied, so its `owner` is held until the sink lets go of it.
  using Ingest::OpenStream;
  void OpenStream(LoadSpec spec, Callback<absl::StatusOr<std::unique_ptr<Stream>>> done) override;

  // Copies the chunk. Both forms answer ResourceExhausted while the memory is full. Loads that are under way
  // together may commit in any order.
  using Ingest::Load;
  void Load(LoadSpec spec, Chunk chunk, MergeOptions merge, Callback<absl::StatusOr<Receipt>> done) override;
  // The largest chunk of a small load: 1 MiB, or less if the memory is small.
  size_t max_load_bytes() const;

  // As given, with the defaults that depend on the machine filled in.
  const ServerOptions& options() const;

  ServerStats stats() const;

  // Puts other credentials, hooks and certificates in force, for an HttpServer too. It reads the files again.
  // Open loads go on, and every client is checked anew before its next load or question. After an error
  // nothing has changed. It cannot turn TLS on or off, nor leave a server that had credentials open to all
  // unless that is asked for with `allow_anonymous`. options() keeps what Start was given.
  absl::Status SetAccess(const Access& access);

  // Refuses new loads, lets open ones finish for up to `grace`, aborts the rest, and closes every connection.
  // Returns within `grace` and one second: with DeadlineExceeded if a call into the sink has still not
  // returned. Do not call it from the sink.
  absl::Status Stop(absl::Duration grace = absl::ZeroDuration());

 private:
  friend struct http::Service;

  Server(std::shared_ptr<server::Core> core, std::shared_ptr<server::Gate> gate);
  void Ask(ingest::Question question, Callback<absl::StatusOr<ingest::Answer>> done) override;
  std::map<std::string, ingest::TableStats> table_stats() const;
  // For a load that fails before the server has it.
  void NoteFailure(LoadActivity failure);

  const std::shared_ptr<server::Core> core_;  // Streams that outlive the server keep it.
  const std::shared_ptr<server::Gate> gate_;
  const std::unique_ptr<server::Listener> listener_;
  bool sink_is_attached_ = false;  // From OnServerStart to OnServerStop. Guarded by the core's lock.
};

}  // namespace headrace
