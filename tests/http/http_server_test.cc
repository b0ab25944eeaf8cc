// What only a host can set up: its own sink, the authorize hook, and short timeouts.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <latch>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <arrow/type.h>
#include <gmock/gmock.h>

#include "headrace/columnar.h"
#include "headrace/http.h"
#include "headrace/server.h"
#include "support/expect.h"

namespace headrace::http {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// Has tables of one BIGINT, which refuse the number 13 when they commit.
class PickySink : public Sink {
 public:
  std::function<void()> before_commit = [] {};
  std::atomic<uint64_t> rows = 0;

  Capabilities capabilities() const override { return {.labels = true, .merged_commits = true}; }
  absl::StatusOr<LoadState> Lookup(const std::string&, const std::string&) override { return LoadState(); }

  absl::StatusOr<TableSchema> Describe(const std::string&) override {
    return TableSchema{std::string(kArrowFormat),
                       *EncodeSchema(arrow::Schema({arrow::field("n", arrow::int64())}))};
  }

  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext&, const Waker&) override {
    return std::make_unique<PickyInsert>(*this);
  }

 private:
  struct PickyWriter : Writer {
    explicit PickyWriter(bool& flag) : unlucky(flag) {}
    absl::Status Write(Batch& batch, const Waker&) override {
      constexpr std::string_view kThirteen("\x0d\0\0\0\0\0\0\0", 8);
      for (const Chunk& chunk : batch.chunks) unlucky |= chunk.ranges[0].ends_with(kThirteen);
      return absl::OkStatus();
    }
    bool& unlucky;
  };

  struct PickyInsert : Insert {
    explicit PickyInsert(PickySink& owner) : sink(owner) {}
    absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
      return std::make_unique<PickyWriter>(unlucky);
    }
    absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
      sink.before_commit();
      if (unlucky) return RefusedError("13 breaks a constraint");
      for (const PendingLoad& load : loads) sink.rows += load.receipt.rows;
      return absl::OkStatus();
    }
    PickySink& sink;
    bool unlucky = false;
  };
};

class HttpHost : public testing::Test {
 protected:
  void Start() {
    server = Server::Start(sink, server_options).value();
    front = HttpServer::Start(*server, options).value();
  }

  int Send(std::string_view bytes) const {
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    const sockaddr_in peer{
        .sin_family = AF_INET,
        .sin_port = htons(std::stoi(front->address().substr(front->address().find(':') + 1))),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    EXPECT_EQ(connect(fd, reinterpret_cast<const sockaddr*>(&peer), sizeof peer), 0);
    EXPECT_EQ(send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
    return fd;
  }

  // All that comes until the server closes the connection.
  static std::string Receive(int fd) {
    std::string text;
    char piece[4096];
    for (ssize_t count = 0; (count = recv(fd, piece, sizeof piece, 0)) > 0;) text.append(piece, count);
    close(fd);
    return text;
  }

  static std::string Message(std::string_view line, std::string_view headers, std::string_view body = "") {
    return absl::StrCat(line, " HTTP/1.0\r\n", headers, "Content-Length: ", body.size(), "\r\n\r\n", body);
  }

  std::string Ask(std::string_view line, std::string_view headers = "", std::string_view body = "") const {
    return Receive(Send(Message(line, headers, body)));
  }

  static constexpr std::string_view kPut = "PUT /api/main/t/_stream_load";
  std::shared_ptr<PickySink> sink = std::make_shared<PickySink>();
  ServerOptions server_options{.listen = ""};
  HttpOptions options{.listen = "127.0.0.1:0", .threads = 2};
  std::unique_ptr<Server> server;
  std::unique_ptr<HttpServer> front;
};

TEST_F(HttpHost, ARequestThatTheSinkRefusesFailsAlone) {
  Start();
  std::vector<int> peers(100);
  for (size_t n = 0; n < peers.size(); ++n) peers[n] = Send(Message(kPut, "", absl::StrCat(n)));
  for (size_t n = 0; n < peers.size(); ++n) {
    EXPECT_THAT(Receive(peers[n]), HasSubstr(n == 13 ? "13 breaks a constraint" : "\"Success\"")) << n;
  }
  EXPECT_EQ(sink->rows, 99);
}

TEST_F(HttpHost, TheLabelOfAnAsyncRequestTellsThatItsCommitFailed) {
  std::latch may_commit(1);
  sink->before_commit = [&] { may_commit.wait(); };
  Start();
  constexpr std::string_view kState = "GET /api/main/get_load_state?label=a";
  EXPECT_THAT(Ask(kPut, "label: a\r\nmerge_commit_async: true\r\n", "13"), HasSubstr("\"Durable\": false"));
  EXPECT_THAT(Ask(kState), HasSubstr("\"PREPARE\""));
  EXPECT_THAT(Ask("PUT /api/main/u/_stream_load", "label: a\r\n", "1"), HasSubstr("\"RUNNING\""));
  may_commit.count_down();
  EXPECT_THAT(Ask(kPut, "", "1"), HasSubstr("\"Success\""));  // It commits after the first has ended.
  EXPECT_THAT(Ask(kState), AllOf(HasSubstr("\"ABORTED\""), HasSubstr("13 breaks a constraint")));
  EXPECT_THAT(Ask("GET /metrics"), HasSubstr("\nheadrace_async_loads_failed_total 1\n"));
}

TEST_F(HttpHost, AFullServerSaysBusyAndTakesTheRetry) {
  std::latch may_commit(1);
  sink->before_commit = [&] { may_commit.wait(); };
  server_options.memory_bytes = 1 << 20;
  Start();
  uint64_t accepted = 0;
  std::string reply;
  for (; accepted < 10'000; ++accepted) {
    reply = Ask(kPut, absl::StrCat("label: ", accepted, "\r\nmerge_commit_async: true\r\n"), "1");
    if (!absl::StrContains(reply, "\"Success\"")) break;
  }
  may_commit.count_down();
  EXPECT_THAT(reply, AllOf(HasSubstr("\"Fail\""), HasSubstr("\"busy, retry: ")));
  do {
    reply = Ask(kPut, absl::StrCat("label: ", accepted, "\r\n"), "1");
  } while (absl::StrContains(reply, "busy, retry"));
  EXPECT_THAT(reply, HasSubstr("\"Success\""));
  EXPECT_EQ(sink->rows, accepted + 1);
}

TEST_F(HttpHost, ATransactionPastTheLimitIsBusyUntilAnotherEnds) {
  options.memory_bytes = 16 << 20;
  Start();
  const auto ask = [&](std::string_view verb, int label) {
    return Ask(absl::StrCat("POST /api/transaction/", verb),
               absl::StrCat("db: main\r\ntable: t\r\nlabel: ", label, "\r\n"));
  };
  for (int label = 0; label < 64; ++label) ASSERT_THAT(ask("begin", label), HasSubstr("\"Status\": \"OK\""));
  EXPECT_THAT(ask("begin", 64), HasSubstr("busy, retry: the server is at its limit of 64 open transactions"));
  EXPECT_THAT(ask("rollback", 0), HasSubstr("\"Status\": \"OK\""));
  EXPECT_THAT(ask("begin", 64), HasSubstr("\"Status\": \"OK\""));
}

TEST_F(HttpHost, TheAuthorizeHookGuardsLoadsTransactionsLabelsAndErrorLogs) {
  server_options.access.tokens = {{"ann", "a"}, {"bob", "b"}};
  server_options.access.authorize = [](const std::string& user, const std::string& table) {
    return user == "ann" && table == "db.\"a.b\"" ? absl::OkStatus() : absl::PermissionDeniedError("no");
  };
  Start();
  const auto as = [](std::string_view pair) {
    return "Authorization: Basic " + absl::Base64Escape(pair) + "\r\ndb: db\r\ntable: a.b\r\nlabel: x\r\n";
  };
  const std::string failed = Ask("PUT /api/db/a.b/_stream_load", as("ann:a"), "secret");
  const std::string error_log = "GET " + failed.substr(failed.find("/api/_load_error_log"), 58);
  EXPECT_THAT(Ask(error_log, as("ann:a")), HasSubstr("secret"));
  EXPECT_THAT(Ask(error_log, ""), HasSubstr("secret"));  // Its name is enough.
  EXPECT_THAT(Ask(error_log.substr(0, error_log.size() - 1), ""), HasSubstr(" 401 "));
  EXPECT_THAT(Ask("POST /api/transaction/begin", as("ann:a")), HasSubstr("\"Status\": \"OK\""));
  for (const std::string_view line :
       {"PUT /api/db/a.b/_stream_load", "POST /api/transaction/begin", "PUT /api/transaction/load",
        "POST /api/transaction/commit", "POST /api/transaction/rollback",
        "GET /api/db/get_load_state?label=x", "GET /api/db/a.b/_schema", "POST /api/db/a.b/_cancel?label=x",
        error_log.c_str()}) {
    EXPECT_THAT(Ask(line, as("bob:b"), "1"), AllOf(HasSubstr(" 403 "), Not(HasSubstr("secret")))) << line;
  }
  EXPECT_THAT(Ask("POST /api/transaction/commit", as("ann:a")), HasSubstr("\"Status\": \"OK\""));
  EXPECT_EQ(sink->rows, 0);
}

TEST_F(HttpHost, SilentClientsAreToldTheLimitAndDropped) {
  options.stall_timeout = options.idle_timeout = absl::Seconds(2);
  options.chunked_stall_timeout = absl::Milliseconds(2500);
  Start();
  const std::string whole = Message(kPut, "", "12");
  const int peers[] = {Send(""), Send(kPut), Send(whole.substr(0, whole.size() - 1)),
                       Send(absl::StrCat(kPut, " HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"))};
  EXPECT_EQ(Receive(peers[0]), "");
  EXPECT_THAT(Receive(peers[1]), AllOf(HasSubstr(" 408 "), HasSubstr("limit of 2s")));
  EXPECT_THAT(Receive(peers[2]), HasSubstr("stalled for longer than the limit of 2s"));
  EXPECT_THAT(Receive(peers[3]), HasSubstr("stalled for longer than the limit of 2.5s"));
  EXPECT_EQ(sink->rows, 0);
}

TEST_F(HttpHost, StopDoesNotWaitForAStuckSinkAndCallsTheOutcomeUnknown) {
  std::latch entered(1);
  std::latch may_commit(1);
  sink->before_commit = [&] {
    entered.count_down();
    may_commit.wait();
  };
  Start();
  const int peer = Send(Message(kPut, "", "1"));
  entered.wait();
  front.reset();
  EXPECT_THAT(Receive(peer), HasSubstr("outcome of the load is unknown"));
  may_commit.count_down();
  server.reset();
}

}  // namespace
}  // namespace headrace::http
