// TLS, tokens, the hooks that admit a user to a server and a table, and changing them while it runs.
#include <atomic>
#include <latch>
#include <random>

#include "server/native/gate.h"
#include "support/certificates.h"
#include "support/raw_peer.h"
#include "support/relay.h"

namespace headrace::test {
namespace {

class Guarded : public Rig {
 protected:
  absl::Status Connect() {
    if (server == nullptr) StartServer();
    client_options.address = server->address();
    return Client::Connect(client_options).status();
  }

  void UseTls() {
    server_options.access.tls = {certificate.file(), certificate.key_file()};
    client_options.tls = {.ca_file = certificate.file()};
  }

  const Certificate certificate{"server", "IP:127.0.0.1,DNS:db.test"};
  const Certificate loader{"loader", "DNS:loader.test"};
};

TEST_F(Guarded, TlsCarriesALargeLoadAndASmallOne) {
  UseTls();
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 3, 20, 100'000, 30'001));
  ASSERT_OK(stream->Commit());
  ASSERT_OK(client->Load({.table = "t"}, Numbers(2'000'000, 1)));
  EXPECT_TRUE(sink->RowsIn("t") == Iota(2'000'001));
  EXPECT_EQ(client->stats().reconnects, 0);
}

TEST_F(Guarded, TheServersCertificateMustBeTrustedAndHaveItsName) {
  UseTls();
  client_options.tls->server_name = "db.test";
  EXPECT_OK(Connect());
  client_options.tls->server_name = "other.test";
  EXPECT_ERROR(Connect(), "hostname mismatch");
  client_options.tls->server_name = "127.0.0.2";
  EXPECT_ERROR(Connect(), "IP address mismatch");
  client_options.tls = {.ca_file = loader.file()};
  EXPECT_ERROR(Connect(), "the certificate is not accepted");
  client_options.tls = ClientTls();
  EXPECT_ERROR(Connect(), "the certificate is not accepted");
}

TEST_F(Guarded, TlsOnOneSideOnlyIsNamed) {
  client_options.tls = {.ca_file = certificate.file()};
  EXPECT_ERROR(Connect(), "the server does not use TLS");
  UseTls();
  StartServer();
  client_options.tls.reset();
  EXPECT_ERROR(Connect(), "takes only TLS connections");
}

TEST_F(Guarded, AClientCertificateIsDemandedAndNamesTheUser) {
  UseTls();
  server_options.access.tls->client_ca_file = loader.file();
  server_options.access.authorize = [](const std::string&, const std::string&) { return RefusedError("no"); };
  EXPECT_ERROR(Connect(), "certificate required");
  client_options.tls = {certificate.file(), "", certificate.file(), certificate.key_file()};
  EXPECT_ERROR(Connect(), "unknown ca");
  client_options.tls = {certificate.file(), "", loader.file(), loader.key_file()};
  EXPECT_ERROR(NewClient()->OpenStream({.table = "t"}), R"(user "loader" may not use table "t": no)");
}

TEST_F(Guarded, AFileThatIsNotWhatItShouldBeIsNamed) {
  server_options.access.tls = {certificate.file(), loader.key_file()};
  EXPECT_ERROR(Server::Start(sink, server_options), loader.key_file());
  server_options.access.tls = {"/missing.pem", loader.key_file()};
  EXPECT_ERROR(Server::Start(sink, server_options), "No such file");
}

TEST_F(Guarded, OnlyAKnownTokenGetsInAndNoTokenIsLogged) {
  std::string log;
  server_options.log.callback = [&](LogLevel, std::string_view line) { log += line; };
  server_options.access.tokens = {{"ann", "secret-a"}, {"bob", "secret-b"}};
  EXPECT_ERROR(Connect(), "the server needs a token");
  client_options.token = "secret-";
  EXPECT_TRUE(absl::IsUnauthenticated(Connect()));
  client_options.token = "secret-b";
  ExpectServerWorks();
  EXPECT_GE(server->stats().access_refusals, 2);
  server.reset();
  EXPECT_NE(log.find("does not know this token"), std::string::npos);
  EXPECT_EQ(log.find("secret"), std::string::npos);

  server_options.access.tokens["bob"] = "secret-a";
  EXPECT_ERROR(Server::Start(sink, server_options), R"("ann" and "bob" have the same token)");
}

TEST_F(Guarded, TheHookIsAskedForEveryKindOfCall) {
  server_options.access.tokens = {{client_options.token = "ann", "ann"}};
  server_options.access.authorize = [](const std::string& user, const std::string& table) {
    if (table == "throws") throw std::runtime_error("oops");
    return table == user ? absl::OkStatus() : absl::NotFoundError("not hers");
  };
  client = NewClient();
  EXPECT_OK(client->Load({.table = "ann"}, Numbers(0, 1)));
  for (const std::string table : {"bob", "throws"}) {
    for (const absl::Status& status :
         {client->OpenStream({.table = table}).status(),
          client->Load({.table = table}, Numbers(0, 1)).status(), client->Describe(table).status(),
          client->Lookup(table, "l").status(), client->ReadPosition(table, "p").status(),
          client->CommitPrepared(table, {"l"}).status(), client->AbortPrepared(table, "l"),
          client->ListPrepared(table).status()}) {
      EXPECT_TRUE(absl::IsPermissionDenied(status)) << status;
    }
  }
}

TEST_F(Guarded, TheHostMayCheckCredentialsItself) {
  UseTls();
  server_options.access.tls->client_ca_file = loader.file();
  client_options.tls = {certificate.file(), "", loader.file(), loader.key_file()};
  server_options.access.authenticate = [](const Credentials& shown) -> absl::StatusOr<std::string> {
    if (shown.token == "throws") throw std::runtime_error("oops");
    if (!shown.address.starts_with("127.0.0.1:") || shown.token != "right")
      return absl::UnavailableError("wrong");
    return shown.certificate_name + "!";
  };
  server_options.access.authorize = [](const std::string& user, const std::string&) {
    return RefusedError(user);
  };
  EXPECT_EQ(Connect().code(), absl::StatusCode::kUnauthenticated);
  client_options.token = "throws";
  EXPECT_ERROR(Connect(), "oops");
  client_options.token = "right";
  EXPECT_ERROR(NewClient()->Describe("t"), R"(user "loader!" may not)");

  server_options.access.tokens = {{"ann", "a"}};
  EXPECT_ERROR(Server::Start(sink, server_options), "either tokens or authenticate");
}

TEST_F(Guarded, NewTokensLetAnOpenLoadFinishButNotItsClientBeginAnother) {
  server_options.access.tokens = {{"ann", client_options.token = "old"}};
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(server->SetAccess({.tokens = {{"ann", "old"}, {"bob", "b"}}}));
  EXPECT_OK(client->Load({.table = "small"}, Numbers(0, 1)));
  ASSERT_OK(server->SetAccess({.tokens = {{"ann", "new"}, {"bob", "old"}}}));
  EXPECT_ERROR(client->OpenStream({.table = "other"}), "another user's");
  ASSERT_OK(server->SetAccess({.tokens = {{"ann", "new"}}}));
  EXPECT_ERROR(client->Load({.table = "small"}, Numbers(0, 1)), "does not know this token");
  EXPECT_ERROR(Connect(), "does not know this token");

  ASSERT_OK(SendInParallel(*stream, 2, 10, 100, 100));
  ASSERT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(1000));
  client_options.token = "new";
  EXPECT_OK(Connect());
}

TEST_F(Guarded, ALateConnectionThatGetsInAsAnotherUserCarriesNothingOfAnOpenLoad) {
  server_options.access.tokens = {{"ann", client_options.token = "old"}};
  std::atomic<int> dials = 0;
  std::latch token_has_moved(1);
  std::latch dialled_again(1);
  client_options.connections = client_options.io_threads = 2;
  client_options.connector = [&]() -> absl::StatusOr<int> {
    const int dial = ++dials;
    if (dial == 2) token_has_moved.wait();
    if (dial == 3) dialled_again.count_down();
    return Dial(server->address());
  };
  const auto stream = Open(Order::kParallel);
  EXPECT_OK(server->SetAccess({.tokens = {{"bob", "old"}}}));
  token_has_moved.count_down();
  dialled_again.wait();

  EXPECT_OK(SendInParallel(*stream, 2, 10, 100, 100));
  EXPECT_OK(stream->Commit());
  EXPECT_EQ(sink->RowsIn("t"), Iota(1000));
  client->Close();
}

TEST_F(Guarded, NewCertificatesHoldForNewConnectionsAndForNewLoadsOfOldOnes) {
  UseTls();
  Access& access = server_options.access;
  access.tls->client_ca_file = loader.file();
  client_options.tls = {certificate.file(), "", loader.file(), loader.key_file()};
  client_options.connections = 1;
  const auto stream = Open(Order::kSerial);

  const Certificate renewed("server", "IP:127.0.0.1");
  access.tls = {renewed.file(), renewed.key_file(), loader.file()};
  ASSERT_OK(server->SetAccess(access));
  EXPECT_OK(client->Load({.table = "small"}, Numbers(0, 1)));
  EXPECT_ERROR(Connect(), "the certificate is not accepted");
  client_options.tls->ca_file = renewed.file();
  EXPECT_OK(Connect());

  access.tls->client_ca_file = renewed.file();
  ASSERT_OK(server->SetAccess(access));
  EXPECT_ERROR(client->Load({.table = "small"}, Numbers(0, 1)),
               "no longer accepts this client's certificate");
  EXPECT_OK(stream->Commit());
}

TEST_F(Guarded, AWrongOrWeakerAccessLeavesTheOldOneInForce) {
  server_options.access.tokens = {{"ann", client_options.token = "a"}};
  StartServer();
  EXPECT_ERROR(server->SetAccess({}), "would admit anyone");
  EXPECT_ERROR(server->SetAccess({.tokens = {{"ann", ""}}}), "1 to 1024 bytes");
  EXPECT_ERROR(
      server->SetAccess({.tls = {{certificate.file(), certificate.key_file()}}, .tokens = {{"b", "b"}}}),
      "TLS cannot be turned on");
  EXPECT_OK(Connect());
  client_options.token = "b";
  EXPECT_ERROR(Connect(), "does not know this token");
}

TEST_F(Guarded, AnotherUserCannotResumeAStreamEvenWithItsClientsId) {
  server_options.access.tokens = {{"ann", "a"}, {"bob", "b"}};
  StartServer();
  const auto greet = [](RawPeer& peer, const char* token) {
    pb::Frame hello = RawPeer::Hello();
    hello.mutable_hello()->set_client_id("the same for all three");
    hello.mutable_hello()->set_token(token);
    peer.Send(hello);
    peer.Await(pb::Frame::kWelcome);
  };
  RawPeer owner(server->address()), other(server->address()), owner_again(server->address());
  pb::Frame frame;
  frame.set_stream(1);
  frame.mutable_open()->set_table("t");
  frame.mutable_open()->set_label("l");
  greet(owner, "a");
  owner.Send(frame);
  owner.Await(pb::Frame::kOpened);
  frame.mutable_resume();
  greet(other, "b");
  other.Send(frame);
  EXPECT_TRUE(other.Await(pb::Frame::kEnded).ended().forgotten());
  greet(owner_again, "a");
  owner_again.Send(frame);
  EXPECT_EQ(owner_again.Await(pb::Frame::kOpened).stream(), 1);
}

TEST_F(Guarded, BeyondLoopbackItNeedsCredentialsOrAFlag) {
  const auto check = [](const Access& access, const char* host) {
    return server::Gate::Make(access).value()->CheckListening(host);
  };
  EXPECT_OK(check({}, "::1"));
  EXPECT_ERROR(check({}, "::"), "--allow-anonymous");
  EXPECT_ERROR(check({.tls = {{certificate.file(), certificate.key_file()}}}, "0.0.0.0"), "--auth-file");
  EXPECT_OK(check({.tls = {{certificate.file(), certificate.key_file(), loader.file()}}}, "0.0.0.0"));
  EXPECT_OK(check({.tokens = {{"ann", "a"}}}, "0.0.0.0"));
  EXPECT_OK(check({.allow_anonymous = true}, "0.0.0.0"));
}

TEST_F(Guarded, ConnectionsAndStreamsPastTheirLimitsAreRefusedByName) {
  server_options.max_connections = server_options.max_streams = client_options.connections = 1;
  const auto stream = Open(Order::kSerial);
  EXPECT_ERROR(client->OpenStream({.table = "t"}), "max_streams");
  RawPeer second(server->address());
  EXPECT_NE(second.Await(pb::Frame::kGoodbye).goodbye().message().find("max_connections"), std::string::npos);
}

using TlsResume = RelayedRig;

TEST_F(TlsResume, ALoadSurvivesCutsInsideRecords) {
  const Certificate certificate("server", "DNS:db.test");
  server_options.access.tls = {certificate.file(), certificate.key_file()};
  client_options.tls = {.ca_file = certificate.file(), .server_name = "db.test"};
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed)
  limits = [&] { return std::pair<size_t, size_t>(5000 + random() % 300'000, 4000 + random() % 3000); };
  server_options.memory_bytes = client_options.memory_bytes = 256 << 10;
  const auto stream = Open(Order::kParallel);
  ASSERT_OK(SendInParallel(*stream, 4, 50, 5000, 700));
  ASSERT_OK(stream->Commit());
  EXPECT_TRUE(sink->RowsIn("t") == Iota(250'000));
  EXPECT_GT(client->stats().reconnects, 2);
  client.reset();
}

}  // namespace
}  // namespace headrace::test
