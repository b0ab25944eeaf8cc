// What an engine in C needs beyond loading: its own users, its own memory, counters, and arrays without
// Arrow.
#include <cstdio>
#include <cstring>
#include <thread>

#include "capi/handles.h"
#include "encoder/c_structs.h"
#include "headrace/testing.h"
#include "support/rig.h"

namespace headrace::test {
namespace {

class CHost : public testing::Test {
 protected:
  testing::AssertionResult Start() {
    const testing::AssertionResult started = Succeeds(headrace_server_start(&serving, nullptr, server.out()));
    sending.address = headrace_server_address(server);
    return started;
  }

  // Opens a stream from `client`, and accepts it.
  void OpenAndAccept() {
    const std::jthread engine(
        [&] { EXPECT_TRUE(Succeeds(headrace_server_accept(server, nullptr, load.out()))); });
    EXPECT_TRUE(Succeeds(headrace_stream_open(client, &spec, stream.out())));
  }

  headrace_server_options serving = {.struct_size = sizeof serving, .listen = "127.0.0.1:0"};
  headrace_client_options sending = {.struct_size = sizeof sending, .timeout_ms = 60'000};
  headrace_load_spec spec = {.struct_size = sizeof spec, .table = "t"};
  CServer server;
  CClient client;
  CStream stream;
  CIncoming load;
};

TEST_F(CHost, ChecksCredentialsAndOperationsAndTellsTheSinkTheUser) {
  serving.authenticate = [](void*, const headrace_credentials* shown, char* user,
                            size_t size) -> headrace_error* {
    if (TextIn(shown->token) != "right") return headrace_error_new(HEADRACE_DENIED, "try again");
    std::snprintf(user, size, "ann");
    return nullptr;
  };
  serving.authorize = [](void*, const char*, const char* table) {
    return std::string(table) == "t" ? nullptr : headrace_error_new(HEADRACE_DENIED, "not hers");
  };
  serving.authorize_operation = [](void*, const char*, const char*, const char*,
                                   headrace_operation operation) {
    return operation == HEADRACE_OPERATION_APPEND ? nullptr
                                                  : headrace_error_new(HEADRACE_DENIED, "append only");
  };
  ASSERT_TRUE(Start());
  EXPECT_TRUE(Gives(headrace_client_connect(&sending, client.out()), HEADRACE_DENIED, "try again"));
  sending.token = "right";
  ASSERT_TRUE(Succeeds(headrace_client_connect(&sending, client.out())));

  CSchema schema;
  EXPECT_TRUE(Gives(headrace_client_describe(client, "u", schema.out()), HEADRACE_DENIED, "not hers"));
  spec.replace = true;
  EXPECT_TRUE(Gives(headrace_stream_open(client, &spec, stream.out()), HEADRACE_DENIED, "append only"));
  spec.replace = false;
  OpenAndAccept();
  const headrace_load_spec& seen = *headrace_incoming_spec(load);
  EXPECT_STREQ(seen.user, "ann");
  EXPECT_TRUE(std::string(seen.peer_address).starts_with("127.0.0.1:") && seen.must_exist);
  EXPECT_EQ(seen.denied, HEADRACE_OPERATION_UPSERT | HEADRACE_OPERATION_CREATE);

  const headrace_pair token = {"bob", {"b", 1}};
  const headrace_server_options next = {.struct_size = sizeof next, .tokens = &token, .token_count = 1};
  ASSERT_TRUE(Succeeds(headrace_server_set_access(server, &next)));
  EXPECT_TRUE(Gives(headrace_client_describe(client, "t", schema.out()), HEADRACE_DENIED, "does not know"));
}

TEST_F(CHost, KeepsDetachedBatchesBeyondTheServersMemoryAndReadsTheCounters) {
  serving.memory_bytes = 64 << 10;
  serving.max_message_bytes = 2048;
  serving.batch_bytes = sending.message_bytes = 1;
  ASSERT_TRUE(Start());
  ASSERT_TRUE(Succeeds(headrace_client_connect(&sending, client.out())));
  OpenAndAccept();
  CProducer producer;
  ASSERT_TRUE(Succeeds(headrace_producer_new(stream, producer.out())));
  EXPECT_TRUE(headrace_producer_max_chunk_bytes(producer) > 1000 &&
              headrace_producer_max_chunk_bytes(producer) <= 2048);

  constexpr size_t kBatches = 600;
  const auto text = [](size_t i) { return std::string(1000, static_cast<char>('a' + i % 26)); };
  std::vector<CBatch> kept(kBatches);
  for (size_t i = 0; i < kBatches; ++i) {
    const std::string bytes = text(i);
    const headrace_chunk chunk = {
        .struct_size = sizeof chunk, .rows = 1, .bytes = {bytes.data(), bytes.size()}};
    ASSERT_TRUE(Succeeds(headrace_producer_append(producer, &chunk, nullptr)));
    CBatch batch;
    ASSERT_TRUE(Succeeds(headrace_incoming_pop(load, nullptr, batch.out())));
    ASSERT_TRUE(Succeeds(headrace_batch_detach(batch, kept[i].out())));
  }
  for (size_t i = 0; i < kBatches; ++i) ASSERT_EQ(TextIn(kept[i]->chunks[0]->bytes), text(i));

  Owned<headrace_server_stats, headrace_server_stats_free> received;
  Owned<headrace_client_stats, headrace_client_stats_free> sent;
  ASSERT_TRUE(Succeeds(headrace_server_get_stats(server, received.out())));
  ASSERT_TRUE(Succeeds(headrace_client_get_stats(client, sent.out())));
  EXPECT_TRUE(received->bytes_received == 1000 * kBatches && received->open_loads == 1);
  EXPECT_LE(received->memory_peak, serving.memory_bytes);
  EXPECT_GE(sent->messages_sent, kBatches);
}

TEST_F(CHost, SendsArraysInABuildWithoutArrowToo) {
  const auto sink = std::make_shared<MemorySink>();
  ASSERT_OK_AND_ASSIGN(const auto receiver, Server::Start(sink, {.listen = "127.0.0.1:0"}));
  ASSERT_TRUE(ConnectTo(receiver->address().c_str(), client));

  const auto release = [](auto* self) { self->release = nullptr; };
  ArrowSchema field = {.format = "c", .name = "letter", .release = release};
  ArrowSchema* fields[] = {&field};
  const ArrowSchema schema = {.format = "+s", .n_children = 1, .children = fields, .release = release};
  const void* buffers[] = {nullptr, "abcdefghij"};
  ArrowArray column = {.length = 10, .n_buffers = 2, .buffers = buffers, .release = release};
  ArrowArray* columns[] = {&column};
  ArrowArray rows = {.length = 8,
                     .offset = 2,
                     .n_buffers = 1,
                     .n_children = 1,
                     .buffers = buffers,
                     .children = columns,
                     .release = release};
  spec.arrow_schema = &schema;
  const headrace_chunk chunk = {.struct_size = sizeof chunk, .arrow = &rows};
  ASSERT_TRUE(Succeeds(headrace_client_load(client, &spec, &chunk, nullptr)));
  EXPECT_EQ(sink->Describe("t")->format, "arrow");
  const Chunk stored = sink->Chunks("t").at(0);
  EXPECT_TRUE(stored.rows == 8 && stored.ranges[0].ends_with("cdefghij"));
}

}  // namespace
}  // namespace headrace::test
