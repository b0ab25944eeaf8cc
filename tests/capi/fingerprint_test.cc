// A sink in C gets a fingerprint that the client gives after its rows.
#include <future>
#include <string>

#include "base/status.h"
#include "capi/handles.h"
#include "headrace/client.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

absl::Status SendLateFingerprint(const std::string& address) {
  HEADRACE_ASSIGN_OR_RETURN(const auto client, Client::Connect({.address = address}));
  HEADRACE_ASSIGN_OR_RETURN(const auto stream, client->OpenStream({.table = "t", .fingerprint = "early"}));
  HEADRACE_RETURN_IF_ERROR(stream->SetFingerprint("late"));
  return stream->Commit().status();
}

TEST(CApiFingerprint, IsInTheSpecOfThePushFormAtCommit) {
  struct Seen {
    const headrace_load_spec* spec = nullptr;
    const char* at_begin = nullptr;
    std::promise<std::string> both;
  } seen;
  const headrace_sink sink = {
      .struct_size = sizeof sink,
      .context = &seen,
      .begin = [](void* self, const headrace_load_spec* spec, void** load) -> headrace_error* {
        static_cast<Seen*>(self)->spec = spec;
        static_cast<Seen*>(self)->at_begin = spec->fingerprint;
        *load = self;
        return nullptr;
      },
      .write = [](void*, const headrace_batch*) -> headrace_error* { return nullptr; },
      .commit = [](void* self, headrace_receipt*) -> headrace_error* {
        auto& [spec, at_begin, both] = *static_cast<Seen*>(self);
        both.set_value(std::string(at_begin) + " " + spec->fingerprint);
        return nullptr;
      },
      .end = [](void*, const headrace_error*) {}};
  CServer server;
  CClient client;
  ASSERT_TRUE(StartBoth(&sink, server, client));
  ASSERT_OK(SendLateFingerprint(headrace_server_address(server)));
  EXPECT_EQ(seen.both.get_future().get(), "early late");
}

TEST(CApiFingerprint, ComesInThePullFormAfterTheLastBatch) {
  const headrace_sink sink = {.struct_size = sizeof sink};
  CServer server;
  CClient client;
  ASSERT_TRUE(StartBoth(&sink, server, client));
  auto sent =
      std::async(std::launch::async, SendLateFingerprint, std::string(headrace_server_address(server)));
  CIncoming load;
  CBatch batch;
  ASSERT_TRUE(Succeeds(headrace_server_accept(server, nullptr, load.out())));
  EXPECT_STREQ(headrace_incoming_fingerprint(load), "early");
  ASSERT_TRUE(Succeeds(headrace_incoming_pop(load, nullptr, batch.out())));
  EXPECT_EQ(batch, nullptr);
  EXPECT_STREQ(headrace_incoming_fingerprint(load), "late");
  ASSERT_TRUE(Succeeds(headrace_incoming_finish(load, nullptr, nullptr)));
  EXPECT_OK(sent.get());
}

}  // namespace
}  // namespace headrace::test
