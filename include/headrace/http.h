// Stream Load, the HTTP interface of StarRocks and Apache Doris, in front of a Server. See docs/http.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace headrace {
namespace http {
class Listener;
}  // namespace http

class Server;

// A figure for /metrics, which puts "headrace_" before its name. A counter's name ends in "_total".
struct Metric {
  std::string name = {};
  uint64_t value = 0;
  std::string help = {};
};

// Credentials, TLS, the log, max_connections and the spill folder and quota are those of the ServerOptions.
struct HttpOptions {
  std::string listen = "127.0.0.1:8030";  // As ServerOptions::listen.
  // Threads that drive the sockets and parse text. Zero: one for every two cores, at most 8.
  int threads = 0;
  // Bounds connections, bodies and rows on their way to the server, beside the server's own memory. At least
  // 16 MiB. A row may take a 32nd of it.
  size_t memory_bytes = size_t{256} << 20;
  uint64_t max_body_bytes = uint64_t{100} << 30;  // After decompression.
  // Beyond its first 16 MiB, a compressed body may grow to this many times its size.
  int max_inflation = 200;
  // The longest that a request may take to send its headers, pause in its body, or wait for memory.
  absl::Duration stall_timeout = absl::Seconds(30);
  // A connection is closed when it has carried no request for this long.
  absl::Duration idle_timeout = absl::Minutes(5);

  // Stream Load's labels are unique per database, but a sink keeps them per table. For each label, this
  // returns the table of `db` that has committed or prepared it, spelled as in LoadSpec::table, or an empty
  // string. It runs on one thread of its own, and may block. Without it, only the labels that this HttpServer
  // has seen lately are known across tables, to get_load_state, and to the commit of a prepared transaction.
  std::function<absl::StatusOr<std::vector<std::string>>(const std::string& db,
                                                         const std::vector<std::string>& labels)>
      find_labels = {};

  // The sink's own figures, which follow the server's. May run on several threads at once, and must not
  // block.
  std::function<std::vector<Metric>()> more_metrics = {};

  // Replaces stall_timeout within a body that comes in chunks. A stream processor keeps such a request open
  // from one checkpoint to the next, with or without rows.
  absl::Duration chunked_stall_timeout = absl::Hours(1);

  // The next three run on a thread of their own, and may block. A Lake has a call for each.

  // The table and label of the load that was prepared with this LoadSpec::attempt, or empty strings. Doris's
  // clients commit by that number. Without it, the numbers do not outlive this HttpServer.
  std::function<absl::StatusOr<std::pair<std::string, std::string>>(uint64_t attempt)> find_attempt = {};

  // For several servers on one sink, so that a request can be redirected to the server on which its
  // transaction began. `claim` takes a name for as long as its result lives, or gives null if the name is
  // taken. `find_claim` gives the note of whoever has it, or an empty string. Set both or neither.
  std::function<absl::StatusOr<std::shared_ptr<const void>>(const std::string& name, const std::string& note)>
      claim = {};
  std::function<absl::StatusOr<std::string>(const std::string& name)> find_claim = {};

  // Answers only /metrics, and with `more_metrics` alone: for a host that takes no loads over HTTP.
  bool only_more_metrics = false;

  // A port with neither credentials nor TLS answers only to an IP address, to localhost, to the host in
  // `listen`, and to these names. Otherwise any web page could reach it, by making its own name resolve to
  // this address.
  std::vector<std::string> allowed_hosts = {};
};

// Thread-safe.
class HttpServer {
 public:
  // `server` must outlive the result, and its sink must describe its tables in Arrow. A request for
  // /api/DB/TABLE goes to the table "DB.TABLE", or just "TABLE" if DB is "main".
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(Server& server, HttpOptions options = {});

  ~HttpServer();  // Stops without grace.
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  // As bound.
  const std::string& address() const;

  // Stops listening, lets the requests under way finish for up to `grace`, and aborts the rest, along with
  // every transaction that is not prepared. Call it before Server::Stop.
  void Stop(absl::Duration grace = absl::ZeroDuration());

 private:
  explicit HttpServer(std::unique_ptr<http::Listener> listener);
  std::unique_ptr<http::Listener> listener_;
};

}  // namespace headrace
