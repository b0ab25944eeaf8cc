// What the sink is told of a load's user, and what the host is asked of the load's operations.
#include <mutex>

#include "base/operation.h"
#include "headrace/testing.h"
#include "support/rig.h"

namespace headrace::test {
namespace {

class Operations : public Rig {
 protected:
  Operations() {
    sink->declared = {.labels = true,
                      .replace = true,
                      .add_columns = true,
                      .merged_commits = true,
                      .replace_where = true,
                      .upsert = true,
                      .recreate = true};
    sink->hook = [this](RecordingSink::Call call, const InsertContext& context, const Waker&) {
      const std::lock_guard lock(mutex);
      if (call == RecordingSink::Call::kBegin) begun = context.spec;
      return absl::OkStatus();
    };
    server_options.access.tokens = {{"ann", client_options.token = "a"}, {"bob", "b"}};
    server_options.access.authorize_operation = [this](const Requester& who, const std::string& table,
                                                       Operation operation) {
      EXPECT_TRUE(who.address.starts_with("127.0.0.1:"));
      const std::string name(kOperationNames[static_cast<int>(operation)]);
      const std::lock_guard lock(mutex);
      asked += table + ":" + name + " ";
      return table.find(name) != std::string::npos ? RefusedError("no") : absl::OkStatus();
    };
  }

  std::mutex mutex;
  std::string asked;  // The hook denies an operation on a table that has its name.
  LoadSpec begun;
};

TEST_F(Operations, TheHookSeesWhatALoadDoesAndWhatItMayTurnOutToDo) {
  client = NewClient();
  const std::pair<LoadSpec, std::string> cases[] = {
      {{.table = "t"}, "t:append t:upsert t:create "},
      {{.table = "t", .create_if_missing = false, .replace = true}, "t:replace "},
      {{.table = "t", .create_if_missing = false, .replace_where = "n > 1"}, "t:replace "},
      {{.table = "t", .create_if_missing = false, .on_new_column = OnNewColumn::kAdd, .upsert = true},
       "t:upsert t:alter "},
      {{.table = "t", .recreate = true}, "t:replace t:create t:alter "}};
  for (const auto& [spec, expected] : cases) {
    EXPECT_OK(client->Load(spec, Numbers(0, 1)));
    EXPECT_EQ(std::exchange(asked, ""), expected);
    EXPECT_OK(Open(spec)->Commit());
    EXPECT_EQ(std::exchange(asked, ""), expected);
  }
}

TEST_F(Operations, WhatALoadSurelyDoesIsRefusedInAnyOfItsTables) {
  client = NewClient();
  const std::pair<LoadSpec, std::string> cases[] = {
      {{.table = "append"}, "append to"},
      {{.table = "replace", .replace = true}, "replace the rows of"},
      {{.table = "replace", .replace_where = "true"}, "replace the rows of"},
      {{.table = "upsert", .upsert = true}, "upsert into"},
      {{.table = "alter", .recreate = true}, "alter"},
      {{.table = "t", .more_tables = {{.table = "replace", .replace = true}}}, "replace the rows of"}};
  for (const auto& [spec, expected] : cases) {
    EXPECT_ERROR(client->Load(spec, Numbers(0, 1)), "user \"ann\" may not " + expected + " table");
    EXPECT_TRUE(absl::IsPermissionDenied(client->OpenStream(spec).status()));
  }
  EXPECT_EQ(begun.table, "");
  EXPECT_EQ(server->stats().access_refusals, 2 * std::size(cases));
}

TEST_F(Operations, WhatALoadMightDoIsTurnedOffAndTheSinkIsTold) {
  EXPECT_OK(Open({.table = "create alter upsert", .on_new_column = OnNewColumn::kAdd})->Commit());
  EXPECT_TRUE(!begun.create_if_missing && begun.on_new_column == OnNewColumn::kFail);
  EXPECT_EQ(begun.denied, (std::set{Operation::kUpsert, Operation::kCreate, Operation::kAlter}));

  ASSERT_OK_AND_ASSIGN(server, Server::Start(std::make_shared<MemorySink>(), server_options));
  EXPECT_ERROR(NewClient()->OpenStream({.table = "create"}), R"(user "ann" may not create table "create")");
}

TEST_F(Operations, TheSinkGetsTheUserAndAddressThatTheServerSawAndNotTheClientsOwn) {
  EXPECT_OK(Open({.table = "t", .requester = {"bob", "elsewhere"}})->Commit());
  EXPECT_EQ(begun.requester.user, "ann");
  EXPECT_TRUE(begun.requester.address.starts_with("127.0.0.1:"));
  EXPECT_OK(server->Load({.table = "replace", .replace = true}, Numbers(0, 1)));
  EXPECT_EQ(begun.requester.user + begun.requester.address, "");
}

TEST_F(Operations, SmallLoadsOfTwoUsersShareNoTransaction) {
  std::vector<std::string> users;
  Counter answers;
  Counter queued;
  sink->hook = [&](RecordingSink::Call call, const InsertContext& context, const Waker&) {
    if (call != RecordingSink::Call::kBegin) return absl::OkStatus();
    queued.WaitFor(1);
    users.push_back(context.spec.requester.user);
    return absl::OkStatus();
  };
  StartServer();
  // The first is a transaction of its own, and holds the others back.
  server->Load({.table = "t"}, Numbers(0, 1), {.mode = MergeOptions::Mode::kOff},
               [&](const auto&) { answers.Add(); });
  for (const char* user : {"ann", "bob", "ann", "bob"}) {
    server->Load({.table = "t", .requester = {user}}, Numbers(0, 1), {.interval = absl::Hours(1)},
                 [&](const auto&) { answers.Add(); });
  }
  queued.Add();
  answers.WaitFor(5);
  EXPECT_EQ(users, (std::vector<std::string>{"", "ann", "bob"}));
}

}  // namespace
}  // namespace headrace::test
