// What all connections share.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "base/cache.h"
#include "base/executor.h"
#include "base/watchdog.h"
#include "headrace/http.h"
#include "headrace/server.h"
#include "http/labels.h"
#include "http/owners.h"
#include "http/table_cache.h"
#include "http/transactions.h"
#include "ingest/table_stats.h"
#include "server/native/gate.h"

namespace headrace::http {

// How HttpOptions::memory_bytes is divided. Connections, with their small bodies, have a part of their own,
// so that large uploads which stall cannot keep small ones out.
struct MemoryShares {
  explicit MemoryShares(const HttpOptions& options);

  size_t block_bytes = 0;  // Of text that is parsed at once.
  size_t row_bytes = 0;
  int threads = 0;  // No more than have room to parse a block.
  size_t connection_bytes = 0;
  size_t body_bytes = 0;
  size_t decoder_bytes = 0;  // For Parquet and Arrow.
  size_t cache_bytes = 0;    // For each of: tables, labels, error logs and open transactions.
};

struct Counters {
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> malformed_requests = 0;
  std::atomic<uint64_t> access_refusals = 0;
  std::atomic<uint64_t> connections_refused = 0;
  std::atomic<uint64_t> loads_succeeded = 0;
  std::atomic<uint64_t> loads_failed = 0;
  std::atomic<uint64_t> labels_refused = 0;
  std::atomic<uint64_t> rows_loaded = 0;
  std::atomic<uint64_t> rows_filtered = 0;
  std::atomic<uint64_t> body_bytes = 0;
  std::atomic<uint64_t> connections = 0;  // Open now.
};

struct ErrorLog {
  std::string table;
  std::string text;
  absl::Time made;  // By SteadyNow.
};

// Which load a TxnId of a two-phase commit means.
struct NamedLoad {
  std::string table;
  std::string label;
};

// Thread-safe. Its fibers must have ended before it is destroyed.
struct Service {
  static absl::StatusOr<std::unique_ptr<Service>> Make(Server& server, HttpOptions options);
  Service(Server& target, HttpOptions checked);

  // Logs at most a few lines a second, since any client can cause them.
  void Warn(std::string_view message);

  // These reach private calls of the server.
  std::map<std::string, ingest::TableStats> table_stats() const { return server.table_stats(); }
  void NoteFailure(LoadActivity failure) const { server.NoteFailure(std::move(failure)); }

  Server& server;
  const HttpOptions options;
  const MemoryShares memory;
  const server::Gate& gate;
  std::string address;  // Set before the first request.
  Watchdog watchdog{server.options().lease};
  Counters counters;
  std::atomic<int64_t> next_id;
  std::atomic<int64_t> log_clock = 0;  // In microseconds. Runs ahead of the time as lines are logged.

  Budget connection_memory;
  Budget body_memory;
  Budget spool;
  Budget decoder_turn{1};  // One body at a time, so that a refusal for size depends on that body alone.
  const std::shared_ptr<arrow::MemoryPool> decoder_memory;

  TableCache tables;
  Labels labels;
  Cache<std::string, ErrorLog> error_logs;
  Cache<uint64_t, NamedLoad> attempts;  // The latest two-phase loads, of which the sink knows only some.
  Executor asker{"hr-http-claims"};     // For the calls in `options` that may block, but find_labels.
  Owners owners{options, asker};
  Transactions transactions;
  Executor decoder{"hr-http-decode"};
};

}  // namespace headrace::http
