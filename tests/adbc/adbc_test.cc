// The built-in sinks, from C++. PostgreSQL is included if HEADRACE_TEST_ADBC_URI names an empty database,
// which test_databases.py sees to.
#include <cstdlib>
#include <filesystem>
#include <future>

#include <absl/time/clock.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>
#include <gmock/gmock.h>

#include "adbc/dialect.h"
#include "base/random.h"
#include "headrace/client.h"
#include "headrace/columnar.h"
#include "headrace/lake.h"
#include "headrace/server.h"
#include "headrace/testing.h"
#include "support/expect.h"

namespace headrace::test {
namespace {

using testing::ElementsAre;
using Numbers = std::vector<int64_t>;

std::shared_ptr<arrow::Schema> OneColumn(const std::string& name = "id") {
  return arrow::schema({{name, arrow::int64()}});
}

Chunk ChunkOfIds(std::span<const int64_t> numbers, const std::string& name = "id") {
  arrow::Int64Builder ids;
  EXPECT_TRUE(ids.AppendValues(numbers.data(), std::ssize(numbers)).ok());
  return EncodeChunks(*arrow::RecordBatch::Make(OneColumn(name), std::ssize(numbers), {*ids.Finish()}),
                      1 << 30)
      ->at(0);
}

// Returns the checks that were skipped.
std::vector<std::string> ExpectConforms(SinkUnderTest subject) {
  subject.format = kArrowFormat;
  subject.schema = *EncodeSchema(*OneColumn());
  subject.encode = [](std::span<const int64_t> numbers) { return ChunkOfIds(numbers); };
  std::vector<std::string> skipped;
  for (const ConformanceResult& result : CheckConformance(subject)) {
    EXPECT_OK(result.status) << result.check;
    if (result.skipped) skipped.push_back(result.check);
  }
  return skipped;
}

struct ScratchFolder {
  ScratchFolder() { std::filesystem::create_directory(path); }
  ~ScratchFolder() { std::filesystem::remove_all(path); }
  const std::filesystem::path path = std::filesystem::temp_directory_path() / ("headrace-test-" + RandomId());
};

TEST(LakeSink, Conforms) {
  const ScratchFolder folder;
  ASSERT_OK_AND_ASSIGN(const auto lake, Lake::Open(folder.path / "lake", {.create_if_missing = true}));
  const auto read = [&](const std::string& table) -> absl::StatusOr<Numbers> {
    HEADRACE_ASSIGN_OR_RETURN(const auto reader, lake->Scan(table));
    Numbers numbers;
    for (const auto& batch : reader->ToRecordBatches().ValueOrDie()) {
      const int64_t* ids = batch->column_data(0)->GetValues<int64_t>(1);
      numbers.insert(numbers.end(), ids, ids + batch->num_rows());
    }
    return numbers;
  };
  EXPECT_THAT(ExpectConforms({.sink = lake->sink(), .read = read}), ElementsAre());
}

// Describe sends such a table's rows another way, but a full disk fails in the same place.
TEST(DuckDbDialect, NoticesAFailureThatTheDriverDoesNotReport) {
  ASSERT_OK_AND_ASSIGN(const auto database, adbc::Database::Open({.driver = "duckdb", .uri = ":memory:"}));
  ASSERT_OK_AND_ASSIGN(const auto db, adbc::Connection::Open(*database->get()));
  ASSERT_OK_AND_ASSIGN(const auto dialect, adbc::MakeDuckDb(*db));
  ASSERT_OK(db->Run("CREATE TABLE t (id BIGINT PRIMARY KEY)"));
  ASSERT_OK(db->Run("BEGIN"));
  const auto decoder =
      ChunkDecoder::Make({.format = std::string(kArrowFormat), .schema = *EncodeSchema(*OneColumn())});
  const auto twins = *decoder->Decode(ChunkOfIds(Numbers{1, 1}));
  EXPECT_FALSE(dialect->Append(*db, {.name = dialect->Locate({.table = "t"})}, {twins}).ok());
}

class Adbc : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    options = {.driver = GetParam(), .uri = folder.path / "test.db"};
    if (is_postgres()) {
      const char* const uri = std::getenv("HEADRACE_TEST_ADBC_URI");
      if (uri == nullptr) GTEST_SKIP() << "tests/adbc/test_databases.py runs this with a server";
      options.uri = uri;
      ASSERT_OK_AND_ASSIGN(const auto database, adbc::Database::Open(options));
      ASSERT_OK_AND_ASSIGN(const auto db, adbc::Connection::Open(*database->get()));
      ASSERT_OK(db->Run("DROP SCHEMA public CASCADE"));
      ASSERT_OK(db->Run("CREATE SCHEMA public"));
    }
    Open();
  }

  void Open() {
    client.reset();
    server.reset();
    sink.reset();
    ASSERT_OK_AND_ASSIGN(sink, AdbcSink::Open(options));
    ASSERT_OK_AND_ASSIGN(server, Server::Start(sink, {.listen = "127.0.0.1:0", .scan_threads = 2}));
    ASSERT_OK_AND_ASSIGN(client,
                         Client::Connect({.address = server->address(), .timeout = absl::Seconds(60)}));
  }

  bool is_postgres() const { return GetParam() == "postgresql"; }

  absl::Status Sql(const std::string& statement) {
    HEADRACE_ASSIGN_OR_RETURN(const auto db, adbc::Connection::Open(*sink->database()));
    return db->Run(statement);
  }

  absl::StatusOr<Numbers> Ids(const std::string& table = "t", const std::string& order = "id") {
    HEADRACE_RETURN_IF_ERROR(sink->Describe(table).status());
    HEADRACE_ASSIGN_OR_RETURN(const auto db, adbc::Connection::Open(*sink->database()));
    HEADRACE_ASSIGN_OR_RETURN(const adbc::Rows rows,
                              db->Query("SELECT id FROM " + table + " ORDER BY " + order));
    Numbers numbers;
    for (const adbc::Row& row : rows) numbers.push_back(std::stoll(row[0].value_or("-1")));
    return numbers;
  }

  static LoadSpec Spec(LoadSpec spec = {}, const std::string& column = "id") {
    if (spec.table.empty()) spec.table = "t";
    EXPECT_OK(SetSchema(spec, *OneColumn(column)));
    return spec;
  }

  absl::StatusOr<Receipt> Load(const Numbers& ids, const LoadSpec& spec = {}) {
    return client->Load(Spec(spec), ChunkOfIds(ids));
  }

  std::future<absl::StatusOr<Receipt>> LoadLater(const Numbers& ids, const LoadSpec& spec,
                                                 const std::string& column = "id") {
    const auto done = std::make_shared<std::promise<absl::StatusOr<Receipt>>>();
    client->Load(Spec(spec, column), ChunkOfIds(ids, column), {},
                 [done](absl::StatusOr<Receipt> receipt) { done->set_value(std::move(receipt)); });
    return done->get_future();
  }

  std::unique_ptr<Stream> Send(const Numbers& ids, const LoadSpec& spec = {}) {
    auto stream = client->OpenStream(Spec(spec)).value();
    EXPECT_OK(stream->NewProducer()->Append(ChunkOfIds(ids)));
    return stream;
  }

  // Another program's transaction, which stays open.
  std::unique_ptr<adbc::Connection> Hold(const std::string& statement) {
    auto db = adbc::Connection::Open(*sink->database()).value();
    EXPECT_OK(db->Run("BEGIN"));
    EXPECT_OK(db->Run(statement));
    return db;
  }

  void AwaitWaitersInPostgres(size_t count) {
    const auto db = adbc::Connection::Open(*sink->database()).value();
    const std::string waiters =
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    while (db->Query(waiters).value().size() != count) std::this_thread::yield();
  }

  ScratchFolder folder;
  AdbcOptions options;
  std::shared_ptr<AdbcSink> sink;
  std::unique_ptr<Server> server;
  std::unique_ptr<Client> client;
};

TEST_P(Adbc, Conforms) {
  // PostgreSQL puts a row wherever it fits, so only a sequence shows the order in which rows came.
  const std::string order = is_postgres() ? "n" : "rowid";
  SinkUnderTest subject = {.sink = sink, .read = [&](const std::string& table) { return Ids(table, order); }};
  if (is_postgres()) {
    subject.create_table = [&](const std::string& table) {
      return Sql("CREATE TABLE " + table + " (n bigserial, id bigint)");
    };
  }
  EXPECT_THAT(ExpectConforms(subject),
              ElementsAre("CommitsPreparedLoadsTogether", "PreparesSeveralTablesTogether"));
}

TEST_P(Adbc, StoresAttemptIdsAlsoInATableOfLabelsThatHadNoColumnForThem) {
  ASSERT_OK(Load({1}, {.label = "first", .attempt = 7}));
  EXPECT_EQ(sink->Lookup("t", "first").value().receipt.attempt, 7);
  ASSERT_OK(Sql("ALTER TABLE headrace_sink_label DROP COLUMN attempt"));
  Open();
  ASSERT_OK(Load({2}, {.label = "second", .attempt = INT64_MAX}));
  EXPECT_EQ(sink->Lookup("t", "second").value().receipt.attempt, INT64_MAX);
  EXPECT_TRUE(Load({1}, {.label = "first"}).value().duplicate);
  EXPECT_THAT(*Ids(), ElementsAre(1, 2));
}

TEST_P(Adbc, RefusesPreparedLoadsByName) {
  EXPECT_ERROR(Send({1})->Prepare(), "does not support prepared loads");
  EXPECT_ERROR(Ids(), "there is no table");
}

TEST_P(Adbc, FailsOnlyTheMergedLoadThatBreaksAConstraint) {
  ASSERT_OK(Sql("CREATE TABLE t (id BIGINT PRIMARY KEY CHECK (id <> 13))"));
  std::vector<std::future<absl::StatusOr<Receipt>>> results;
  for (const int64_t id : {1, 2, 13, 3, 2, 4, 5, 6}) results.push_back(LoadLater({id}, {}));
  for (size_t i = 0; i < results.size(); ++i) {
    const absl::StatusOr<Receipt> result = results[i].get();
    EXPECT_EQ(OutcomeOf(result), i == 2 || i == 4 ? Outcome::kRefused : Outcome::kCommitted)
        << result.status();
    if (!result.ok()) {
      EXPECT_THAT(MessageOf(result.status()), testing::ContainsRegex("row 1: .*[Cc]onstraint"));
    }
  }
  EXPECT_THAT(*Ids(), ElementsAre(1, 2, 3, 4, 5, 6));
}

// There are more of them than scan threads, which the first load still needs.
TEST_P(Adbc, KeepsLoadsThatWaitForATableOffTheScanThreads) {
  const auto creating = Send({1});
  std::vector<std::future<absl::StatusOr<Receipt>>> waiting;
  for (int64_t id = 2; id <= 5; ++id) {
    waiting.push_back(std::async(std::launch::async, [this, id] { return Send({id})->Commit(); }));
  }
  while (server->stats().open_loads < 5) std::this_thread::yield();
  EXPECT_OK(creating->Commit());
  for (auto& load : waiting) EXPECT_OK(load.get());
  EXPECT_THAT(*Ids(), ElementsAre(1, 2, 3, 4, 5));
}

TEST_P(Adbc, AddsAColumnOnceTheOpenLoadsHaveEnded) {
  ASSERT_OK(Load({1}));
  EXPECT_ERROR(LoadLater({7}, {}, "more").get(), "the table has no column \"more\"");
  const auto open = Send({2});
  auto adding = LoadLater({7}, {.on_new_column = OnNewColumn::kAdd}, "more");
  EXPECT_OK(open->Commit());
  EXPECT_OK(adding.get());
  EXPECT_THAT(*Ids("t", "coalesce(more, 0), id"), ElementsAre(1, 2, -1));
}

// The server knows a running label only by one spelling of its table.
TEST_P(Adbc, CommitsALabelOrAMoveOnceWhenTwoTransactionsRaceForIt) {
  if (sink->capabilities().max_open_loads == 1) GTEST_SKIP() << "it has one transaction at a time";
  ASSERT_OK(Load({1}));
  const auto first = Send({2}, {.label = "x", .position = PositionMove{"p", std::nullopt, "1"}});
  const auto same_label = Send({3, 3}, {.table = "\"t\"", .label = "x"});
  const auto same_move = Send({4}, {.position = PositionMove{"p", std::nullopt, "2"}});
  EXPECT_OK(first->Commit());
  ASSERT_OK_AND_ASSIGN(const Receipt repeated, same_label->Commit());
  EXPECT_TRUE(repeated.duplicate && repeated.rows == 1);
  EXPECT_ERROR(same_move->Commit(), "the position \"p\" is \"1\"");
  EXPECT_THAT(*Ids(), ElementsAre(1, 2));
}

TEST_P(Adbc, ForgetsLabelsAndPositionsWithTheirTable) {
  const LoadSpec spec = {.label = "x", .position = PositionMove{"p", std::nullopt, "1"}};
  ASSERT_OK(Load({1}, spec));
  EXPECT_THAT(*sink->TablesOfLabels("main", {"y", "x"}), ElementsAre("", "t"));
  EXPECT_THAT(*sink->TablesOfLabels("other", {"x"}), ElementsAre(""));
  ASSERT_OK(Sql("DROP TABLE t"));
  EXPECT_EQ(*client->ReadPosition("t", "p"), std::nullopt);
  EXPECT_THAT(*sink->TablesOfLabels("main", {"x"}), ElementsAre(""));
  EXPECT_ERROR(Load({2}, {.create_if_missing = false}), "there is no table");
  EXPECT_EQ(OutcomeOf(Load({2}, spec)), Outcome::kCommitted);
  EXPECT_THAT(*Ids(), ElementsAre(2));
}

TEST_P(Adbc, ForgetsThemAlsoIfTheUserCreatesTheTableAgain) {
  const LoadSpec spec = {.label = "x", .position = PositionMove{"p", std::nullopt, "1"}};
  ASSERT_OK(Load({1}, spec));
  for (const int64_t id : {2, 3}) {
    ASSERT_OK(Sql("DROP TABLE t"));
    ASSERT_OK(Sql("CREATE TABLE t (id BIGINT PRIMARY KEY)"));
    EXPECT_EQ(*client->ReadPosition("t", "p"), std::nullopt);
    EXPECT_THAT(*sink->TablesOfLabels("main", {"x"}), ElementsAre(""));
    EXPECT_EQ(OutcomeOf(Load({id}, spec)), Outcome::kCommitted);
    EXPECT_EQ(OutcomeOf(Load({id}, spec)), Outcome::kDuplicate);
    EXPECT_THAT(*Ids(), ElementsAre(id));
  }
}

TEST_P(Adbc, KeepsLabelsWhileItsTableIsAlteredEmptiedOrCopied) {
  ASSERT_OK(Load({1}, {.label = "x"}));
  ASSERT_OK(Sql("ALTER TABLE t ADD COLUMN more BIGINT"));
  ASSERT_OK(Sql("DELETE FROM t"));
  Open();
  EXPECT_EQ(OutcomeOf(Load({1}, {.label = "x"})), Outcome::kDuplicate);

  ASSERT_OK(Load({2}, {.label = "y"}));
  ASSERT_OK(Sql("CREATE TABLE migrated AS SELECT id FROM t"));
  ASSERT_OK(Sql("DROP TABLE t"));
  ASSERT_OK(Sql("ALTER TABLE migrated RENAME TO t"));
  EXPECT_EQ(OutcomeOf(Load({2}, {.label = "y"})), Outcome::kDuplicate);
  ASSERT_OK(Load({3}));
  EXPECT_THAT(*Ids(), ElementsAre(2, 3));
  ASSERT_OK(Sql("DELETE FROM t"));
  EXPECT_EQ(OutcomeOf(Load({2}, {.label = "y"})), Outcome::kDuplicate);
}

TEST_P(Adbc, KeepsALabelUntilItsRetentionHasPassed) {
  ASSERT_OK(Load({1}, {.label = "old"}));
  ASSERT_OK(Load({2}, {.label = "new"}));
  ASSERT_OK(Load({7}, {.label = "kept", .keep_label = true}));
  ASSERT_OK(Sql(
      "UPDATE headrace_sink_label SET committed_at = committed_at - 8 * 86400000000 WHERE label <> 'new'"));
  Open();
  ASSERT_OK(Load({3}));
  EXPECT_EQ(OutcomeOf(Load({4}, {.label = "new"})), Outcome::kDuplicate);
  EXPECT_EQ(OutcomeOf(Load({8}, {.label = "kept"})), Outcome::kDuplicate);
  EXPECT_EQ(OutcomeOf(Load({5}, {.label = "old"})), Outcome::kCommitted);
  EXPECT_ERROR(Load({6}, {.table = "headrace_sink_label"}), "is the sink's own");
}

TEST_P(Adbc, RefusesTablesOfANewerFormatAndLeavesThemAlone) {
  ASSERT_OK(Sql("UPDATE headrace_sink_metadata SET value = '2' WHERE key = 'version' AND value = '1'"));
  ASSERT_OK(Sql("DROP TABLE headrace_sink_position"));
  client.reset();
  server.reset();
  sink.reset();
  EXPECT_ERROR(AdbcSink::Open(options), "format version \"2\", and this program knows 1");
  ASSERT_OK_AND_ASSIGN(const auto database, adbc::Database::Open(options));
  EXPECT_FALSE(
      adbc::Connection::Open(*database->get()).value()->Run("DROP TABLE headrace_sink_position").ok());
}

TEST_P(Adbc, StopsWhileALoadWaitsForAnotherProgram) {
  if (GetParam() == "duckdb") GTEST_SKIP() << "it never waits for a lock";
  options.busy_timeout = absl::Hours(1);
  Open();
  ASSERT_OK(Sql("CREATE TABLE t (id BIGINT PRIMARY KEY)"));
  const auto other = Hold("INSERT INTO t VALUES (1)");
  auto waiting = std::async(std::launch::async, [this]() -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(const auto stream, client->OpenStream(Spec()));
    HEADRACE_RETURN_IF_ERROR(stream->NewProducer()->Append(ChunkOfIds(Numbers{1, 2})));
    return stream->Commit().status();
  });
  while (server->stats().open_loads == 0) std::this_thread::yield();
  if (is_postgres()) AwaitWaitersInPostgres(1);
  server.reset();
  client->Close();
  EXPECT_FALSE(waiting.get().ok());
  if (is_postgres()) AwaitWaitersInPostgres(0);
  ASSERT_OK(other->Run("ROLLBACK"));
  EXPECT_THAT(*Ids(), ElementsAre());
}

TEST_P(Adbc, WaitsForAnotherProgramUntilTheBusyTimeout) {
  if (GetParam() == "duckdb") GTEST_SKIP() << "it never waits for a lock";
  options.busy_timeout = absl::Milliseconds(300);
  Open();
  ASSERT_OK(Load({1}));
  const auto other = Hold(is_postgres() ? "LOCK TABLE t" : "DELETE FROM t");
  const absl::Time start = absl::Now();
  EXPECT_TRUE(absl::IsDeadlineExceeded(Load({2}).status()));
  EXPECT_GE(absl::Now() - start, options.busy_timeout);
  ASSERT_OK(other->Run("ROLLBACK"));
  EXPECT_OK(Load({3}));
  EXPECT_THAT(*Ids(), ElementsAre(1, 3));
}

// Three loads wait, for the table and then for a key, and there are two scan threads.
TEST_P(Adbc, KeepsLoadsThatWaitInTheDatabaseOffTheScanThreads) {
  if (!is_postgres()) GTEST_SKIP() << "only PostgreSQL lets several wait";
  ASSERT_OK(Sql("CREATE TABLE t (id BIGINT PRIMARY KEY)"));
  for (const int64_t id : {1, 2}) {
    const auto other = Hold(id == 1 ? "LOCK TABLE t" : "INSERT INTO t VALUES (2)");
    std::vector<std::future<absl::StatusOr<Receipt>>> waiting(3);
    for (auto& load : waiting)
      load = std::async(std::launch::async, [this, id] { return Send({id})->Commit(); });
    AwaitWaitersInPostgres(3);
    EXPECT_OK(Load({id}, {.table = "u"}));
    ASSERT_OK(other->Run("ROLLBACK"));
    EXPECT_THAT(
        (std::vector{OutcomeOf(waiting[0].get()), OutcomeOf(waiting[1].get()), OutcomeOf(waiting[2].get())}),
        testing::UnorderedElementsAre(Outcome::kCommitted, Outcome::kRefused, Outcome::kRefused));
  }
  EXPECT_THAT(*Ids(), ElementsAre(1, 2));
}

TEST_P(Adbc, LetsTwoServersAddColumnsAtOnce) {
  if (!is_postgres()) GTEST_SKIP() << "only PostgreSQL has several servers";
  ASSERT_OK(Load({1}));
  ASSERT_OK_AND_ASSIGN(const auto second, Server::Start(*AdbcSink::Open(options), {.listen = "127.0.0.1:0"}));
  ASSERT_OK_AND_ASSIGN(const auto its_client, Client::Connect({.address = second->address()}));
  const auto other = Hold("LOCK TABLE t");
  const LoadSpec adding = {.on_new_column = OnNewColumn::kAdd};
  auto here = LoadLater({2}, adding, "a");
  auto there = std::async(std::launch::async,
                          [&] { return its_client->Load(Spec(adding, "b"), ChunkOfIds(Numbers{3}, "b")); });
  AwaitWaitersInPostgres(2);
  ASSERT_OK(other->Run("ROLLBACK"));
  EXPECT_OK(here.get());
  EXPECT_OK(there.get());
  ASSERT_OK(Sql("UPDATE t SET id = coalesce(id, a, b)"));
  EXPECT_THAT(*Ids(), ElementsAre(1, 2, 3));
}

INSTANTIATE_TEST_SUITE_P(, Adbc, testing::Values("duckdb", "sqlite", "postgresql"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace headrace::test
