#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "support/rig.h"

namespace headrace::test {
namespace {

class UnixSocket : public Rig {
 protected:
  UnixSocket() { server_options.listen = "unix:" + path; }
  ~UnixSocket() override { std::filesystem::remove(path); }

  const std::string path = testing::TempDir() + "headrace-" + std::to_string(getpid()) + ".sock";
};

TEST_F(UnixSocket, CarriesALoadNamesThePeerAndIsRemovedAtTheEnd) {
  std::string peer;
  sink->hook = [&](RecordingSink::Call call, const InsertContext& context, const Waker&) {
    if (call == RecordingSink::Call::kBegin) peer = context.spec.requester.address;
    return absl::OkStatus();
  };
  const auto stream = Open(Order::kParallel);
  EXPECT_EQ(server->address(), "unix:" + path);
  ASSERT_OK(SendInParallel(*stream, 3, 20, 50'000, 30'001));
  ASSERT_OK(stream->Commit());
  EXPECT_TRUE(sink->RowsIn("t") == Iota(1'000'000));
  EXPECT_EQ(peer, "unix:pid=" + std::to_string(getpid()) + ",uid=" + std::to_string(geteuid()));

  server.reset();
  EXPECT_FALSE(std::filesystem::exists(path));
  EXPECT_ERROR(Client::Connect({.address = "unix:" + path}), "No such file");
}

TEST_F(UnixSocket, ReplacesTheSocketOfAKilledServerButNoLiveOneAndNoOtherFile) {
  std::ofstream(path) << "precious";
  EXPECT_ERROR(Server::Start(sink, server_options), "cannot listen on unix:" + path);
  EXPECT_EQ(std::filesystem::file_size(path), 8);
  std::filesystem::remove(path);

  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int killed = socket(AF_UNIX, SOCK_STREAM, 0);
  ASSERT_EQ(bind(killed, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
  close(killed);
  StartServer();
  EXPECT_ERROR(Server::Start(sink, server_options), "already in use");
  ExpectServerWorks();
}

TEST_F(UnixSocket, APathThatIsTooLongIsRefused) {
  server_options.listen = "unix:" + std::string(108, 'x');
  EXPECT_ERROR(Server::Start(sink, server_options), "at most 107 bytes");
}

}  // namespace
}  // namespace headrace::test
