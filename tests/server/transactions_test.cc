// Loads into several tables, through real sockets into a MemorySink.
#include <future>

#include <absl/strings/str_cat.h>

#include "base/joined_chunks.h"
#include "capi/handles.h"
#include "headrace/testing.h"
#include "support/rig.h"

namespace headrace::test {
namespace {

Chunk TextFor(uint32_t table, std::string text) {
  Chunk chunk = Chunk::FromString(1, std::move(text));
  chunk.table = table;
  return chunk;
}

std::string BytesOf(const Chunk& chunk) {
  std::string bytes;
  for (const std::string_view range : chunk.ranges) bytes += range;
  return bytes;
}

class SeveralTables : public testing::Test {
 protected:
  std::string TextOf(const std::string& table) const {
    std::string text;
    for (const Chunk& chunk : sink->Chunks(table)) text += BytesOf(chunk) + " ";
    return text;
  }

  const std::shared_ptr<MemorySink> sink = std::make_shared<MemorySink>();
  const std::unique_ptr<Server> server = Server::Start(sink, {.listen = "127.0.0.1:0"}).value();
  const std::unique_ptr<Client> client = Client::Connect({.address = server->address()}).value();
  const LoadSpec both = {.table = "a", .more_tables = {{.table = "b"}}};
};

TEST_F(SeveralTables, OneClientsSmallLoadsKeepTheirOrderAmongTransactions) {
  std::vector<std::promise<absl::Status>> answers(300);
  std::string wanted;
  for (size_t i = 0; i < answers.size(); ++i) {
    const auto done = [&answer = answers[i]](const absl::StatusOr<Receipt>& result) {
      answer.set_value(result.status());
    };
    const std::string text = absl::StrCat(i);
    // A duplicate among transactions splits their group.
    const bool is_duplicate = i % 7 == 3 && i > 7;
    if (!is_duplicate) wanted += text + " ";
    if (i % 7 < 3) {
      client->Load({.table = "b"}, TextFor(0, text), {}, done);
    } else {
      LoadSpec spec = both;
      if (i % 7 == 3) spec.label = "repeated";
      client->Load(spec, Chunk::Join({TextFor(0, "x"), TextFor(1, text)}), {}, done);
    }
  }
  for (auto& answer : answers) EXPECT_OK(answer.get_future().get());
  EXPECT_EQ(TextOf("b"), wanted);
}

TEST_F(SeveralTables, AChunkForATableThatTheLoadLacksFailsIt) {
  for (const LoadSpec& spec : {both, LoadSpec{.table = "a"}}) {
    ASSERT_OK_AND_ASSIGN(const auto stream, client->OpenStream(spec));
    const auto producer = stream->NewProducer();
    EXPECT_OK(producer->Append(TextFor(0, "x")));
    EXPECT_ERROR(producer->Append(TextFor(2, "x")), "table 2");
    EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kRefused);
  }
  EXPECT_ERROR(client->Load(both, Chunk::Join({TextFor(0, "x"), TextFor(2, "x")})), "table 2");
  EXPECT_EQ(TextOf("a"), "");
}

TEST_F(SeveralTables, ASinkWithoutTransactionsRefusesThemByName) {
  const auto other = Server::Start(std::make_shared<RecordingSink>(), {.listen = ""}).value();
  EXPECT_ERROR(other->OpenStream(both), "several tables");
  EXPECT_ERROR(other->Load({.table = "a", .upsert = true}, Numbers(0, 1)), "upsert");
}

TEST_F(SeveralTables, WhatTheSinkLacksIsRefusedForAFurtherTableToo) {
  const auto open_with = [&](const TableLoad& second) {
    return client->OpenStream({.table = "a", .more_tables = {second}});
  };
  EXPECT_ERROR(open_with({.table = "b", .recreate = true}), "creating a table anew");
  EXPECT_ERROR(open_with({.table = "b", .shape = {.key = {"id"}}}), "giving a table a key");
  EXPECT_ERROR(open_with({.table = "b", .position = PositionMove{"p", {}, "1"}}),
               "a position for each table");
}

TEST_F(SeveralTables, OnlyAUserOfAllItsTablesEndsAPreparedTransaction) {
  ASSERT_OK_AND_ASSIGN(const auto stream, client->OpenStream(both));
  ASSERT_OK(stream->NewProducer()->Append(TextFor(1, "x")));
  ASSERT_OK(stream->Prepare());

  ServerOptions options = {.listen = "127.0.0.1:0"};
  options.access.authorize = [](const std::string&, const std::string& table) {
    return table == "a" ? absl::OkStatus() : absl::PermissionDeniedError("only a");
  };
  const auto guarded = Server::Start(sink, options).value();
  const auto other = Client::Connect({.address = guarded->address()}).value();
  EXPECT_ERROR(other->CommitPrepared("a", {stream->label()}), "only a");
  EXPECT_ERROR(other->AbortPrepared("a", stream->label()), "only a");
  EXPECT_OK(client->CommitPrepared("a", {stream->label()}));
  EXPECT_EQ(TextOf("b"), "x ");
}

TEST_F(SeveralTables, CommitFromC) {
  CClient c_client;
  ASSERT_TRUE(ConnectTo(server->address().c_str(), c_client));
  const headrace_load_spec second = {.struct_size = sizeof second, .table = "b"};
  const headrace_load_spec* const more[] = {&second};
  const headrace_load_spec spec = {
      .struct_size = sizeof spec, .table = "a", .more_tables = more, .more_table_count = 1};
  const headrace_chunk one = {.struct_size = sizeof one, .rows = 1, .bytes = {"one", 3}};
  const headrace_chunk two = {.struct_size = sizeof two, .rows = 1, .bytes = {"two", 3}, .table = 1};
  const headrace_chunk* const chunks[] = {&one, &two};
  CReceipt receipt;
  ASSERT_TRUE(Succeeds(headrace_client_load_tables(c_client, &spec, chunks, 2, receipt.out())));
  EXPECT_EQ(receipt->rows, 2);

  CStream stream;
  CProducer producer;
  ASSERT_TRUE(Succeeds(headrace_stream_open(c_client, &spec, stream.out())));
  ASSERT_TRUE(Succeeds(headrace_producer_new(stream, producer.out())));
  ASSERT_TRUE(Succeeds(headrace_producer_append(producer, &two, nullptr)));
  ASSERT_TRUE(Succeeds(headrace_stream_commit(stream, nullptr, receipt.out())));
  EXPECT_EQ(TextOf("a") + TextOf("b"), "one two two ");
}

TEST(JoinedChunks, EveryCutAndEveryChangedByteOfAHeaderIsRefused) {
  const Chunk joined = ChunkToSend(Chunk::Join({TextFor(1, "0123456789abcdef")}), 2).value();
  const std::string bytes = BytesOf(joined);
  const auto split = [](std::string text) {
    return SplitJoinedChunk(Chunk::FromString(1, std::move(text)), 2);
  };
  ASSERT_OK_AND_ASSIGN(const std::vector<Chunk> sections, split(bytes));
  EXPECT_EQ(sections.at(0).table, 1);
  for (size_t size = 0; size < bytes.size(); ++size) EXPECT_FALSE(split(bytes.substr(0, size)).ok()) << size;
  for (size_t i = 0; i < 16; ++i) {
    std::string changed = bytes;
    changed[i] = '\xff';
    EXPECT_FALSE(split(changed).ok()) << i;
  }
}

}  // namespace
}  // namespace headrace::test
