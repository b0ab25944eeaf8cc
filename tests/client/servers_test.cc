// Several servers with one sink: as a list of addresses, or behind a balancer.
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>

#include <absl/cleanup/cleanup.h>

#include "support/raw_peer.h"
#include "support/relay.h"

namespace headrace::test {
namespace {

class Servers : public Rig {
 protected:
  Servers() {
    sink->declared.merged_commits = true;
    for (auto& each : servers) {
      each = Server::Start(sink, server_options).value();
      list += (list.empty() ? "" : ", ") + each->address();
    }
  }
  ~Servers() override { client.reset(); }

  // Deals connections out in turn to the servers that are up.
  void UseBalancer() {
    client_options.connector = [this]() -> absl::StatusOr<int> {
      const std::lock_guard lock(mutex);
      while (servers[turn % 3] == nullptr) ++turn;
      const std::string& address = servers[turn++ % 3]->address();
      return relays.emplace_back(std::make_unique<CuttingRelay>(address, SIZE_MAX, SIZE_MAX))->client_end();
    };
  }

  void Connect() {
    client_options.address = list;
    client = Client::Connect(client_options).value();
  }

  // Ends the server that has received the client's rows.
  void EndBusyServer() {
    std::unique_ptr<Server> busy;
    const std::lock_guard lock(mutex);
    for (auto& each : servers) {
      if (each == nullptr || each->stats().messages_received == 0) continue;
      EXPECT_EQ(busy, nullptr);
      busy = std::move(each);
    }
    EXPECT_NE(busy, nullptr);
  }

  void ExpectAStreamStartsAgainElsewhere() {
    const LoadSpec spec{.table = "t", .label = "day"};
    auto stream = client->OpenStream(spec).value();
    const auto producer = stream->NewProducer();
    ASSERT_OK(producer->Append(Numbers(0, 5)));
    ASSERT_OK(producer->Flush());
    EndBusyServer();
    const Outcome lost = OutcomeOf(stream->Commit());
    ASSERT_TRUE(lost == Outcome::kFailed || lost == Outcome::kUnknown);
    stream = client->OpenStream(spec).value();
    ASSERT_OK(stream->NewProducer()->Append(Numbers(0, 5)));
    EXPECT_EQ(OutcomeOf(stream->Commit()), Outcome::kCommitted);
    EXPECT_EQ(sink->RowsIn("t"), Iota(5));
  }

  std::unique_ptr<Server> servers[3];
  std::string list;
  std::mutex mutex;
  size_t turn = 0;
  std::vector<std::unique_ptr<CuttingRelay>> relays;
};

TEST_F(Servers, SmallLoadsMoveDownAListInOrder) {
  Connect();
  for (uint64_t i = 0; i < 3; ++i) {
    ASSERT_EQ(OutcomeOf(client->Load({.table = "t"}, Numbers(i * 4, 4))), Outcome::kCommitted);
    if (i < 2) EndBusyServer();
  }
  EXPECT_EQ(sink->RowsIn("t"), Iota(12));
}

TEST_F(Servers, AStreamWhoseServerHasGoneStartsAgainOnAnother) {
  Connect();
  ExpectAStreamStartsAgainElsewhere();
}

TEST_F(Servers, SoItDoesBehindABalancer) {
  UseBalancer();
  Connect();
  ExpectAStreamStartsAgainElsewhere();
}

TEST_F(Servers, BehindABalancerAStreamStaysWithItsServerThroughCuts) {
  UseBalancer();
  Connect();
  const auto stream = client->OpenStream({.table = "t"}).value();
  const auto producer = stream->NewProducer();
  for (uint64_t i = 0; i < 10; ++i) {
    for (uint64_t j = 0; j < 10; ++j) ASSERT_OK(producer->Append(Numbers((i * 10 + j) * 1000, 1000)));
    ASSERT_OK(producer->Flush());
    const std::lock_guard lock(mutex);
    relays.clear();
  }
  ASSERT_EQ(OutcomeOf(stream->Commit()), Outcome::kCommitted);
  EXPECT_EQ(sink->RowsIn("t"), Iota(100'000));
  EXPECT_GE(client->stats().reconnects, 5);
  EndBusyServer();
}

TEST(Handshake, AServerOfAnotherWireVersionIsRefused) {
  int ends[2] = {};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
  const absl::Cleanup close_ends = [&] { close(ends[0]), close(ends[1]); };
  pb::Frame frame;
  frame.mutable_welcome()->set_version(3);
  frame.mutable_welcome()->set_max_message_bytes(1 << 20);
  frame.mutable_welcome()->set_lease_ms(30'000);
  ASSERT_TRUE(SendAll(ends[1], Encode(frame)));
  EXPECT_ERROR(Client::Connect({.connector = [&] { return dup(ends[0]); }, .connections = 1}),
               "not that of wire versions 1 to 2");
}

TEST_F(Servers, ANewClientPassesServersThatAreDownStoppingOrSilent) {
  servers[0].reset();
  const auto holder = Client::Connect({.address = servers[1]->address()}).value();
  const auto held = holder->OpenStream({.table = "held"}).value();
  const std::jthread stopper([&] { EXPECT_OK(servers[1]->Stop(absl::Minutes(1))); });
  const absl::Cleanup release = [&] { held->Abort(); };
  while (holder->OpenStream({.table = "probe"}).ok()) continue;

  // The kernel completes a connection to this, and nobody answers.
  const int silent = socket(AF_INET, SOCK_STREAM, 0);
  const absl::Cleanup close_silent = [&] { close(silent); };
  sockaddr_in bound{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof bound;
  ASSERT_EQ(bind(silent, reinterpret_cast<sockaddr*>(&bound), size), 0);
  ASSERT_EQ(listen(silent, 64), 0);
  ASSERT_EQ(getsockname(silent, reinterpret_cast<sockaddr*>(&bound), &size), 0);
  list = "127.0.0.1:" + std::to_string(ntohs(bound.sin_port)) + "," + list;

  client_options.connect_timeout = absl::Seconds(4);
  std::vector<std::future<absl::Status>> loads(16);
  client_options.address = list;
  for (auto& load : loads) {
    load = std::async(std::launch::async, [&] {
      const auto own = Client::Connect(client_options);
      return own.ok() ? (*own)->Load({.table = "t"}, Numbers(0, 1)).status() : own.status();
    });
  }
  for (auto& load : loads) EXPECT_OK(load.get());
  EXPECT_EQ(servers[2]->stats().loads_committed, 16);
}

TEST_F(Servers, OneServerThatRefusesTheTokenFailsNoClient) {
  server_options.access.tokens = {{"someone", "a secret"}};
  const auto guarded = Server::Start(sink, server_options).value();
  list = guarded->address() + "," + servers[0]->address();
  // Until a client has begun with it.
  while (guarded->stats().access_refusals == 0) {
    Connect();
    ASSERT_OK(client->Load({.table = "t"}, Numbers(0, 1)));
  }
}

TEST_F(Servers, AListThatIsAllDownOrMisspeltFailsAtOnce) {
  for (auto& each : servers) each.reset();
  const absl::Status down = Client::Connect({.address = list, .connect_timeout = absl::Hours(1)}).status();
  EXPECT_TRUE(absl::IsUnavailable(down));
  EXPECT_ERROR(down, "cannot connect to any server of " + list);
  EXPECT_TRUE(absl::IsInvalidArgument(Client::Create({.address = list + ","}).status()));
}

}  // namespace
}  // namespace headrace::test
