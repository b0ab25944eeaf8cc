// GET /metrics
#include <algorithm>

#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <arrow/memory_pool.h>

#include "base/text.h"
#include "http/routes.h"

namespace headrace::http {
namespace {

void AppendMetricHeader(std::string_view name, std::string_view type, std::string_view help,
                        std::string& text) {
  absl::StrAppend(&text, "# HELP headrace_", name, " ", help, "\n# TYPE headrace_", name, " ", type, "\n");
}

void AppendHistogram(std::string_view name, const std::string& labels, const ingest::Histogram& histogram,
                     std::string& text) {
  const auto& bounds = ingest::Histogram::kBounds;
  uint64_t count = 0;
  for (size_t i = 0; i <= bounds.size(); ++i) {
    count += histogram.counts[i];
    const std::string bound = i < bounds.size() ? absl::StrCat(bounds[i]) : "+Inf";
    absl::StrAppend(&text, "headrace_", name, "_bucket{", labels, ",le=\"", bound, "\"} ", count, "\n");
  }
  absl::StrAppendFormat(&text, "headrace_%s_sum{%s} %.6f\n", name, labels, histogram.total_seconds);
  absl::StrAppendFormat(&text, "headrace_%s_count{%s} %d\n", name, labels, count);
}

// Of the tables that the user may use.
void AppendTableMetrics(const Exchange& exchange, std::string& text) {
  std::map<std::string, ingest::TableStats> by_label;
  for (const auto& [table, stats] : exchange.service.table_stats()) {
    if (table != ingest::kOtherTables && !exchange.Authorize(table).ok()) continue;
    const std::string escaped = absl::StrReplaceAll(Printable(table), {{"\\", "\\\\"}, {"\"", "\\\""}});
    by_label.emplace("table=\"" + escaped + "\"", stats);
  }
  AppendMetricHeader("rows_committed_total", "counter", "Rows of the loads that were committed or prepared.",
                     text);
  for (const auto& [label, stats] : by_label)
    absl::StrAppend(&text, "headrace_rows_committed_total{", label, "} ", stats.rows, "\n");
  AppendMetricHeader("load_seconds", "histogram", "From the start of a load in the server to its commit.",
                     text);
  for (const auto& [label, stats] : by_label) {
    AppendHistogram("load_seconds", label + R"(,kind="stream")", stats.streams, text);
    AppendHistogram("load_seconds", label + R"(,kind="small")", stats.small_loads, text);
  }
  AppendMetricHeader("commit_seconds", "histogram", "How long the lake or the database took to commit.",
                     text);
  for (const auto& [label, stats] : by_label) AppendHistogram("commit_seconds", label, stats.commits, text);
}

}  // namespace

Response Metrics(const Exchange& exchange) {
  const Service& service = exchange.service;
  const ServerStats core = service.server.stats();
  const Counters& http = service.counters;
  const size_t http_memory = service.connection_memory.used() + service.body_memory.used() +
                             service.decoder_memory->bytes_allocated();
  std::vector<Metric> metrics = {
      {"received_bytes_total", core.bytes_received, "Bytes of chunks, decompressed, without resends."},
      {"messages_total", core.messages_received, "Messages received."},
      {"messages_duplicated_total", core.messages_duplicated, "Resent messages that were dropped."},
      {"loans_total", core.loans, "Messages that needed a slot of the reserve."},
      {"spilled_bytes_total", core.bytes_spilled, "Bytes that waited on disk for an earlier batch."},
      {"loads_committed_total", core.loads_committed, "Loads committed or prepared."},
      {"loads_failed_total", core.loads_failed, "Loads that failed in the server or its sink."},
      {"async_loads_failed_total", core.async_loads_failed,
       "Loads that failed after their clients were answered."},
      {"merged_commits_total", core.merged_commits, "Transactions that committed small loads."},
      {"merge_splits_total", core.merge_splits,
       "Merged transactions that were refused and tried again in halves."},
      {"busy_answers_total", core.busy_answers, "Small loads that found the memory full."},
      {"credit_waits_total", core.credit_waits, "Times that a stream asked for room."},
      {"sink_waits_total", core.sink_waits, "Times that the sink made a load wait."},
      {"access_refusals_total", core.access_refusals, "Native clients and calls that were refused access."},
      {"connections", core.connections, "Native connections."},
      {"open_loads", core.open_loads, "Streams that are open."},
      {"memory_used_bytes", core.memory_used, "Memory that the server holds or has promised."},
      {"memory_peak_bytes", core.memory_peak, "The most that it has held or promised."},
      {"spill_used_bytes", core.spill_used, "The size of the spill files."},
      {"small_load_wait_seconds", static_cast<uint64_t>(absl::ToInt64Seconds(core.small_load_wait)),
       "How long the oldest small load has waited for its commit."},
      {"longest_sink_call_seconds", static_cast<uint64_t>(absl::ToInt64Seconds(core.longest_sink_call)),
       "How long a stream's call into the sink has been under way."},
      {"http_requests_total", http.requests, "Well-formed HTTP requests."},
      {"http_malformed_requests_total", http.malformed_requests,
       "Requests whose headers were broken, long or late."},
      {"http_access_refusals_total", http.access_refusals, "Answers of 401 and 403."},
      {"http_connections_refused_total", http.connections_refused, "Connections that there was no room for."},
      {"http_loads_succeeded_total", http.loads_succeeded,
       "Loads that succeeded, and transactions prepared or committed."},
      {"http_loads_failed_total", http.loads_failed,
       "Loads and transactions that failed or were rolled back."},
      {"http_labels_refused_total", http.labels_refused, "Loads whose label already existed."},
      {"http_rows_loaded_total", http.rows_loaded, "Rows of the loads that succeeded."},
      {"http_rows_filtered_total", http.rows_filtered, "Bad rows."},
      {"http_body_bytes_total", http.body_bytes, "Bytes of the bodies of loads, as sent."},
      {"http_connections", http.connections, "HTTP connections."},
      {"http_open_transactions", service.transactions.size(), "Transactions that are not yet prepared."},
      {"http_memory_used_bytes", http_memory, "Memory held or reserved for connections and bodies."},
  };
  if (service.options.only_more_metrics) metrics.clear();
  if (service.options.more_metrics)
    std::ranges::move(service.options.more_metrics(), std::back_inserter(metrics));
  Response response{.content_type = "text/plain; version=0.0.4; charset=utf-8"};
  for (const auto& [name, value, help] : metrics) {
    AppendMetricHeader(name, name.ends_with("_total") ? "counter" : "gauge", help, response.body);
    absl::StrAppend(&response.body, "headrace_", name, " ", value, "\n");
  }
  if (!service.options.only_more_metrics) AppendTableMetrics(exchange, response.body);
  return response;
}

}  // namespace headrace::http
