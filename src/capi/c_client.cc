// headrace_client_*
#include "capi/c_client.h"

#include <algorithm>
#include <deque>
#include <span>

#include "capi/arguments.h"
#include "capi/arrow_load.h"

namespace headrace::capi {
namespace {

absl::StatusOr<ClientOptions> ReadClientOptions(const headrace_client_options* from) {
  HEADRACE_ASSIGN_OR_RETURN(const headrace_client_options given, ReadStruct("headrace_client_options", from));
  ClientOptions options = {
      .token = TextOf(given.token), .io_threads = given.io_threads, .log = LogOf(given.log)};
  Override(options.address, given.address);
  if (given.tls || given.tls_ca_file || given.tls_server_name || given.tls_certificate_file ||
      given.tls_key_file) {
    options.tls = {TextOf(given.tls_ca_file), TextOf(given.tls_server_name),
                   TextOf(given.tls_certificate_file), TextOf(given.tls_key_file)};
  }
  Override(options.connections, given.connections);
  Override(options.memory_bytes, given.memory_bytes);
  Override(options.message_bytes, given.message_bytes);
  Override(options.timeout, given.timeout_ms);
  Override(options.connect_timeout, given.connect_timeout_ms);
  HEADRACE_ASSIGN_OR_RETURN(
      options.compression,
      Choose("compression", given.compression, {Compression::kNone, Compression::kLz4, Compression::kZstd}));
  return options;
}

struct SmallLoad {
  Request request;
  Chunk chunk;
};

absl::StatusOr<SmallLoad> ReadSmallLoad(const headrace_client* client, const headrace_load_spec* spec,
                                        std::span<const headrace_chunk* const> given) {
  // Take them all before the first error, so that all are released.
  std::vector<absl::StatusOr<std::shared_ptr<TakenRows>>> taken;
  for (const headrace_chunk* chunk : given) taken.push_back(TakeChunk(chunk));
  for (const auto& rows : taken) HEADRACE_RETURN_IF_ERROR(rows.status());
  HEADRACE_RETURN_IF_ERROR(NotNull(client));
  HEADRACE_ASSIGN_OR_RETURN(Request request, ReadRequest(spec));

  std::vector<Chunk> all;
  for (const auto& rows : taken) {
    // Not split: the client refuses what is too large, and names the limit.
    HEADRACE_ASSIGN_OR_RETURN(std::vector<Chunk> chunks,
                              EncodeForTable(**rows, request.encoders, size_t{1} << 40));
    if (chunks.size() > 1)
      return RefusedError("the Arrow array is too large for a small load; send it in a stream");
    std::ranges::move(chunks, std::back_inserter(all));
  }
  return SmallLoad{std::move(request), Chunk::Join(std::move(all))};
}

struct SchemaResult : Result<headrace_table_schema> {
  SchemaResult(TableSchema from, std::shared_ptr<const ArrowLoad> decoded)
      : table(std::move(from)), arrow(std::move(decoded)) {
    *get() = {sizeof(headrace_table_schema), table.format.c_str(), BytesOf(table.schema),
              arrow ? arrow->schema() : nullptr};
  }
  const TableSchema table;
  const std::shared_ptr<const ArrowLoad> arrow;
};

struct StateResult : Result<headrace_load_state> {
  explicit StateResult(const LoadState& state)
      : receipt(state.receipt), fingerprint(state.fingerprint), failure(state.failure) {
    static_assert(static_cast<int>(LoadState::Phase::kVisible) == HEADRACE_PHASE_VISIBLE);
    *get() = {sizeof(headrace_load_state),
              static_cast<headrace_phase>(state.phase),
              state.phase >= LoadState::Phase::kPrepared ? receipt.get() : nullptr,
              fingerprint.c_str(),
              state.failure.ok() ? nullptr : failure.get(),
              state.expires == absl::InfiniteFuture() ? 0 : absl::ToUnixMillis(state.expires)};
  }
  ReceiptResult receipt;
  const std::string fingerprint;
  ErrorResult failure;
};

struct StatesResult : Result<headrace_load_states> {
  explicit StatesResult(const std::vector<LoadState>& from) {
    for (const LoadState& state : from) pointers.push_back(states.emplace_back(state).get());
    *get() = {sizeof(headrace_load_states), pointers.data(), pointers.size()};
  }
  std::deque<StateResult> states;
  std::vector<const headrace_load_state*> pointers;
};

struct BytesResult : Result<headrace_bytes> {
  explicit BytesResult(std::string from) : bytes(std::move(from)) { *get() = BytesOf(bytes); }
  const std::string bytes;
};

template <typename Make>
headrace_error* NewClient(Make make, const headrace_client_options* options, headrace_client** client) {
  return GuardResult(client, [&]() -> absl::StatusOr<headrace_client*> {
    HEADRACE_ASSIGN_OR_RETURN(ClientOptions given, ReadClientOptions(options));
    HEADRACE_ASSIGN_OR_RETURN(auto made, make(std::move(given)));
    return new headrace_client{std::move(made)};
  });
}

}  // namespace

extern "C" {

headrace_error* headrace_client_connect(const headrace_client_options* options, headrace_client** client) {
  return NewClient(Client::Connect, options, client);
}

headrace_error* headrace_client_create(const headrace_client_options* options, headrace_client** client) {
  return NewClient(Client::Create, options, client);
}

void headrace_client_close(headrace_client* client) {
  headrace_error_free(Guard([&] {
    if (client != nullptr) client->client->Close();
  }));
}

void headrace_client_free(headrace_client* client) { delete client; }

headrace_error* headrace_client_get_stats(const headrace_client* client, headrace_client_stats** stats) {
  return GuardResult(stats, [&]() -> absl::StatusOr<headrace_client_stats*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client));
    const ClientStats now = client->client->stats();
    const headrace_client_stats shown = {.struct_size = sizeof shown,
                                         .bytes_acked = now.bytes_acked,
                                         .bytes_sent = now.bytes_sent,
                                         .messages_sent = now.messages_sent,
                                         .messages_resent = now.messages_resent,
                                         .reconnects = now.reconnects,
                                         .budget_waits = now.budget_waits,
                                         .memory_used = now.memory_used,
                                         .memory_peak = now.memory_peak};
    return Publish<PlainResult<headrace_client_stats>>(shown);
  });
}

headrace_error* headrace_client_load_arrow(headrace_client* client, const headrace_load_spec* spec,
                                           ArrowArrayStream* source, headrace_receipt** receipt) {
  return Guard([&]() -> absl::Status {
    Clear(receipt);
    HEADRACE_RETURN_IF_ERROR(NotNull(source));
    const auto read_spec = [&]() -> absl::StatusOr<LoadSpec> {
      HEADRACE_RETURN_IF_ERROR(NotNull(client));
      HEADRACE_ASSIGN_OR_RETURN(Request request, ReadRequest(spec));
      return std::move(request.spec);
    };
    return GiveReceipt(
        LoadArrowStream(client != nullptr ? client->client.get() : nullptr, read_spec(), *source), receipt);
  });
}

headrace_error* headrace_client_load(headrace_client* client, const headrace_load_spec* spec,
                                     const headrace_chunk* chunk, headrace_receipt** receipt) {
  return headrace_client_load_tables(client, spec, &chunk, 1, receipt);
}

headrace_error* headrace_client_load_tables(headrace_client* client, const headrace_load_spec* spec,
                                            const headrace_chunk* const* chunks, size_t count,
                                            headrace_receipt** receipt) {
  return Guard([&]() -> absl::Status {
    Clear(receipt);
    if (count > 0) HEADRACE_RETURN_IF_ERROR(NotNull(chunks));
    HEADRACE_ASSIGN_OR_RETURN(SmallLoad load, ReadSmallLoad(client, spec, {chunks, count}));
    return GiveReceipt(
        client->client->Load(std::move(load.request.spec), std::move(load.chunk), load.request.merge),
        receipt);
  });
}

headrace_error* headrace_client_load_async(headrace_client* client, const headrace_load_spec* spec,
                                           const headrace_chunk* chunk,
                                           void (*done)(void*, headrace_error*, headrace_receipt*),
                                           void* context) {
  return Guard([&]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(SmallLoad load, ReadSmallLoad(client, spec, {&chunk, 1}));
    HEADRACE_RETURN_IF_ERROR(NotNull(done));
    client->client->Load(std::move(load.request.spec), std::move(load.chunk), load.request.merge,
                         [done, context](absl::StatusOr<Receipt> result) {
                           headrace_receipt* receipt = nullptr;
                           headrace_error* error =
                               Guard([&] { return GiveReceipt(std::move(result), &receipt); });
                           done(context, error, receipt);
                         });
    return absl::OkStatus();
  });
}

headrace_error* headrace_client_describe(headrace_client* client, const char* table,
                                         headrace_table_schema** schema) {
  return GuardResult(schema, [&]() -> absl::StatusOr<headrace_table_schema*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table));
    HEADRACE_ASSIGN_OR_RETURN(TableSchema found, client->client->Describe(table));
    HEADRACE_ASSIGN_OR_RETURN(auto arrow, ArrowLoad::Make({.format = found.format, .schema = found.schema}));
    return Publish<SchemaResult>(std::move(found), std::move(arrow));
  });
}

headrace_error* headrace_client_lookup(headrace_client* client, const char* table, const char* label,
                                       headrace_load_state** state) {
  return GuardResult(state, [&]() -> absl::StatusOr<headrace_load_state*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table, label));
    HEADRACE_ASSIGN_OR_RETURN(const LoadState found, client->client->Lookup(table, label));
    return Publish<StateResult>(found);
  });
}

headrace_error* headrace_client_read_position(headrace_client* client, const char* table, const char* name,
                                              headrace_bytes** value) {
  return GuardResult(value, [&]() -> absl::StatusOr<headrace_bytes*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table, name));
    HEADRACE_ASSIGN_OR_RETURN(std::optional<std::string> found, client->client->ReadPosition(table, name));
    return found ? Publish<BytesResult>(*std::move(found)) : nullptr;
  });
}

headrace_error* headrace_client_commit_prepared(headrace_client* client, const char* table,
                                                const char* const* labels, size_t count,
                                                headrace_receipt** receipts) {
  return Guard([&]() -> absl::Status {
    if (receipts != nullptr) std::fill_n(receipts, count, nullptr);
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table, labels));
    for (size_t i = 0; i < count; ++i) HEADRACE_RETURN_IF_ERROR(NotNull(labels[i]));
    HEADRACE_ASSIGN_OR_RETURN(
        std::vector<Receipt> all,
        client->client->CommitPrepared(table, std::vector<std::string>(labels, labels + count)));
    for (size_t i = 0; receipts != nullptr && i < std::min(count, all.size()); ++i) {
      HEADRACE_RETURN_IF_ERROR(GiveReceipt(std::move(all[i]), &receipts[i]));
    }
    return absl::OkStatus();
  });
}

headrace_error* headrace_client_abort_prepared(headrace_client* client, const char* table,
                                               const char* label) {
  return Guard([&]() -> absl::Status {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table, label));
    return client->client->AbortPrepared(table, label);
  });
}

headrace_error* headrace_client_list_prepared(headrace_client* client, const char* table,
                                              headrace_load_states** states) {
  return GuardResult(states, [&]() -> absl::StatusOr<headrace_load_states*> {
    HEADRACE_RETURN_IF_ERROR(NotNull(client, table));
    HEADRACE_ASSIGN_OR_RETURN(const std::vector<LoadState> found, client->client->ListPrepared(table));
    return Publish<StatesResult>(found);
  });
}

}  // extern "C"
}  // namespace headrace::capi
