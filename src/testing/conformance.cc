#include <algorithm>
#include <atomic>
#include <future>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "testing/trial.h"

namespace headrace {
namespace conformance {
namespace {

using Phase = LoadState::Phase;

// More than a sink is likely to hold back before it writes.
constexpr int64_t kManyRows = 100'000;

// Runs `work(0)` to `work(count - 1)` on a thread each.
absl::Status OnThreads(int count, const std::function<absl::Status(int)>& work) {
  std::vector<std::future<absl::Status>> results;
  results.reserve(count);
  for (int i = 0; i < count; ++i) results.push_back(std::async(std::launch::async, work, i));
  absl::Status status;
  for (auto& result : results) status.Update(result.get());
  return status;
}

absl::Status KeepsSourceOrder(Trial& trial) {
  constexpr int kThreads = 4;
  constexpr int64_t kBatches = 80;
  constexpr int64_t kRows = 700;
  HEADRACE_ASSIGN_OR_RETURN(const auto stream,
                            trial.client().OpenStream(trial.Complete({.order = Order::kParallel})));
  HEADRACE_RETURN_IF_ERROR(OnThreads(kThreads, [&](int thread) {
    const auto producer = stream->NewProducer();
    for (int64_t batch = thread; batch < kBatches; batch += kThreads) {
      HEADRACE_RETURN_IF_ERROR(producer->BeginBatch(batch));
      HEADRACE_RETURN_IF_ERROR(trial.Append(*producer, {batch * kRows, kRows}));
    }
    return producer->EndBatch();
  }));
  HEADRACE_RETURN_IF_ERROR(stream->Commit().status());
  HEADRACE_RETURN_IF_ERROR(trial.Load({-10, 10}).status());
  return trial.Expect("after a parallel load and then another", {{0, kBatches * kRows}, {-10, 10}});
}

absl::Status LoadsMoreThanTheServersMemory(Trial& trial) {
  constexpr Run kRows = {0, 600'000};
  HEADRACE_RETURN_IF_ERROR(
      Annotate(trial.Load(kRows).status(), "does the sink keep batches while it waits for more?"));
  return trial.Expect("after the load", {kRows});
}

absl::Status CommitsALoadWithoutRows(Trial& trial) {
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 0}).status());
  return trial.Expect("after an empty load", {});
}

absl::Status ShowsNothingUntilCommit(Trial& trial) {
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 3}).status());
  for (const bool abort : {true, false}) {
    HEADRACE_ASSIGN_OR_RETURN(Trial::Written written, trial.Write({{{3, kManyRows}, "open"}}));
    const absl::Status while_open = trial.Expect("before the commit", {{0, 3}});
    if (abort) written.transaction->End(absl::CancelledError("the check gives the load up")).IgnoreError();
    written.transaction.reset();
    HEADRACE_RETURN_IF_ERROR(while_open);
    HEADRACE_RETURN_IF_ERROR(trial.Expect(abort ? "after Abort" : "after the insert's destructor", {{0, 3}}));
  }
  HEADRACE_RETURN_IF_ERROR(trial.Load({3, 2}, {.label = "open"}).status());
  return trial.Expect("after a load under the label of one that was given up", {{0, 5}});
}

absl::Status KeepsConcurrentLoadsApart(Trial& trial) {
  constexpr int kLoads = 6;
  constexpr int64_t kRows = 5000;
  HEADRACE_RETURN_IF_ERROR(
      OnThreads(kLoads, [&](int load) { return trial.Load({load * kRows, kRows}).status(); }));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<int64_t> numbers, trial.Read());
  // Loads may commit in any order, and a database may interleave their rows.
  std::ranges::stable_sort(numbers, {}, [&](int64_t number) { return number / kRows; });
  return CompareNumbers("with the rows grouped by load", numbers, {{0, kLoads * kRows}});
}

absl::Status CommitsSmallLoadsInOrder(Trial& trial) {
  constexpr int64_t kLoads = 100;
  std::vector<std::future<absl::Status>> results;
  for (int64_t i = 0; i < kLoads; ++i) {
    HEADRACE_ASSIGN_OR_RETURN(Chunk chunk, trial.Encode({2 * i, 2}));
    const auto done = std::make_shared<std::promise<absl::Status>>();
    results.push_back(done->get_future());
    trial.client().Load(
        trial.Complete({}), std::move(chunk), {}, [done](const absl::StatusOr<Receipt>& receipt) {
          done->set_value(receipt.ok() ? Require(receipt->rows == 2, "a receipt has the wrong rows")
                                       : receipt.status());
        });
  }
  for (auto& result : results) HEADRACE_RETURN_IF_ERROR(result.get());
  return trial.Expect("after the small loads", {{0, 2 * kLoads}});
}

absl::Status RemembersLabels(Trial& trial) {
  const std::string label = "it's \"%41\" \\ \xC3\xA9";
  HEADRACE_ASSIGN_OR_RETURN(const Receipt first, trial.Load({0, 3}, {.label = label, .fingerprint = "a"}));
  HEADRACE_ASSIGN_OR_RETURN(LoadState state, trial.client().Lookup(trial.table(), label));
  HEADRACE_RETURN_IF_ERROR(
      Require(state.phase == Phase::kVisible && state.fingerprint == "a" && state.receipt.rows == 3 &&
                  state.receipt.bytes == first.bytes,
              "Lookup does not give a committed label's phase, fingerprint, rows and bytes"));
  HEADRACE_ASSIGN_OR_RETURN(state, trial.client().Lookup(trial.table(), "it's"));
  HEADRACE_RETURN_IF_ERROR(
      Require(state.phase == Phase::kAbsent, "Lookup finds a label that was never used"));
  HEADRACE_ASSIGN_OR_RETURN(state, trial.client().Lookup(trial.table() + "_other", label));
  HEADRACE_RETURN_IF_ERROR(Require(state.phase == Phase::kAbsent, "Lookup finds the label of another table"));
  HEADRACE_ASSIGN_OR_RETURN(const Receipt again, trial.Load({3, 5}, {.label = label}));
  HEADRACE_RETURN_IF_ERROR(
      Require(again.duplicate && again.rows == 3, "a retry does not get the first receipt"));
  return trial.Expect("after a retry", {{0, 3}});
}

// Opens both loads before either commits, as two servers would. Only the first may store its rows.
absl::Status Race(Trial& trial, const Trial::Part& first, const Trial::Part& second) {
  HEADRACE_ASSIGN_OR_RETURN(Trial::Written winner, trial.Write({first}));
  absl::StatusOr<Trial::Written> loser = Blocked();
  if (trial.subject().sink->capabilities().max_open_loads != 1) {
    loser = trial.Write({second}, /*replace=*/false, /*wait_to_begin=*/false);
  }
  const absl::Status won = trial.Commit(winner);
  if (loser.ok()) trial.Commit(*loser).IgnoreError();
  return won;
}

// The server asks for a label before it begins, but another server may commit it after that.
absl::Status CommitsALabelOnlyOnce(Trial& trial) {
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 3}, {.label = "once"}).status());
  absl::StatusOr<Trial::Written> late = trial.Write({{{3, kManyRows}, "once"}});
  if (late.ok() && trial.Commit(*late).ok() && late->loads[0].status.ok()) {
    const Receipt& receipt = late->loads[0].receipt;
    HEADRACE_RETURN_IF_ERROR(
        Require(receipt.duplicate && receipt.rows == 3, "Commit takes a label that has committed"));
  }
  HEADRACE_RETURN_IF_ERROR(Race(trial, {{3, 2}, "raced"}, {{50, 4}, "raced"}));
  return trial.Expect("after second commits of two labels", {{0, 5}});
}

absl::Status ReplacesAtomically(Trial& trial) {
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 3}).status());
  HEADRACE_ASSIGN_OR_RETURN(Trial::Written written,
                            trial.Write({{{3, kManyRows}, "given up"}}, /*replace=*/true));
  const absl::Status while_open = trial.Expect("while a load replaces", {{0, 3}});
  written.transaction->End(absl::CancelledError("the check gives the load up")).IgnoreError();
  written.transaction.reset();
  HEADRACE_RETURN_IF_ERROR(while_open);
  HEADRACE_RETURN_IF_ERROR(trial.Expect("after Abort", {{0, 3}}));
  HEADRACE_RETURN_IF_ERROR(trial.Load({10, 4}, {.replace = true}).status());
  HEADRACE_RETURN_IF_ERROR(trial.Expect("after replacing", {{10, 4}}));
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 0}, {.replace = true}).status());
  return trial.Expect("after replacing with nothing", {});
}

absl::Status ExpectPosition(Trial& trial, const std::optional<std::string>& wanted) {
  HEADRACE_ASSIGN_OR_RETURN(const auto found, trial.client().ReadPosition(trial.table(), "p"));
  return Require(found == wanted, "ReadPosition does not give the value of the last load that committed");
}

absl::Status MovesAPositionWithTheRows(Trial& trial) {
  const std::string binary("1\0\xFF'", 4);
  const auto move = [&](Run rows, std::optional<std::string> expected, std::string value) {
    return trial.Load(rows, {.position = PositionMove{"p", std::move(expected), std::move(value)}});
  };
  HEADRACE_RETURN_IF_ERROR(ExpectPosition(trial, std::nullopt));
  HEADRACE_RETURN_IF_ERROR(move({0, 3}, std::nullopt, binary).status());
  for (const std::optional<std::string>& stale :
       {std::optional<std::string>(), std::optional<std::string>("1")}) {
    HEADRACE_RETURN_IF_ERROR(Require(OutcomeOf(move({50, 2}, stale, "2")) == Outcome::kRefused,
                                     "a load that expects another position is not refused"));
  }
  HEADRACE_RETURN_IF_ERROR(ExpectPosition(trial, binary));
  // Of several that expect the same value, one wins.
  std::atomic<int> winners = 0;
  HEADRACE_RETURN_IF_ERROR(OnThreads(4, [&](int) {
    if (move({3, 2}, binary, "").ok()) ++winners;
    return absl::OkStatus();
  }));
  HEADRACE_RETURN_IF_ERROR(
      Require(winners == 1, absl::StrCat(winners.load(), " of 4 loads made the same move")));
  HEADRACE_RETURN_IF_ERROR(ExpectPosition(trial, ""));
  HEADRACE_RETURN_IF_ERROR(Race(trial, {{5, 1}, "won", PositionMove{"p", "", "3"}},
                                {{50, 4}, "lost", PositionMove{"p", "", "4"}}));
  return trial.Expect("after three moves", {{0, 6}});
}

absl::Status LeavesOutTheMergedLoadsThatCannotCommit(Trial& trial) {
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 1}, {.label = "old"}).status());
  std::vector<Trial::Part> parts = {{{1, 2}, "a"}, {{50, 3}, "old"}, {{3, 2}, "b"}, {{60, 1}, "a"}};
  if (trial.subject().sink->capabilities().positions) {
    parts[0].position = parts[3].position = {"p", std::nullopt, "1"};
    parts[2].position = {"p", "1", "2"};
    parts.push_back({{70, 2}, "stale", PositionMove{"p", "1", "3"}});
  }
  HEADRACE_ASSIGN_OR_RETURN(Trial::Written written, trial.Write(parts));
  const absl::Status status = trial.Commit(written);
  if (absl::IsInvalidArgument(status)) return trial.Expect("after a commit that was refused", {{0, 1}});
  HEADRACE_RETURN_IF_ERROR(status);
  for (size_t i = 0; i < parts.size(); ++i) {
    const PendingLoad& load = written.loads[i];
    const bool is_stale = i == 4;
    const bool is_repeat = i % 2 == 1;
    const uint64_t rows = i == 1 ? 1 : 2;  // A repeat gets the receipt of the first load with its label.
    const bool right =
        is_stale ? absl::IsInvalidArgument(load.status)
                 : load.status.ok() && load.receipt.duplicate == is_repeat && load.receipt.rows == rows;
    HEADRACE_RETURN_IF_ERROR(
        Require(right, absl::StrCat("load ", i + 1, " of a merged commit has the wrong answer")));
  }
  return trial.Expect("after a merged commit", {{0, 5}});
}

absl::Status CommitsPreparedLoadsTogether(Trial& trial) {
  Client& client = trial.client();
  const std::string& table = trial.table();
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 1}).status());
  for (const Trial::Part& part : {Trial::Part{{4, 2}, "second"}, {{1, 3}, "first"}, {{50, 2}, "dropped"}}) {
    HEADRACE_ASSIGN_OR_RETURN(const auto stream, trial.Send(part.rows, {.label = part.label}));
    HEADRACE_RETURN_IF_ERROR(stream->Prepare().status());
  }
  HEADRACE_RETURN_IF_ERROR(client.AbortPrepared(table, "dropped"));
  HEADRACE_ASSIGN_OR_RETURN(const auto listed, client.ListPrepared(table));
  HEADRACE_ASSIGN_OR_RETURN(const LoadState state, client.Lookup(table, "first"));
  HEADRACE_RETURN_IF_ERROR(Require(listed.size() == 2 && state.phase == Phase::kPrepared,
                                   "ListPrepared and Lookup do not give the loads that are prepared"));
  HEADRACE_RETURN_IF_ERROR(
      Require(!client.CommitPrepared(table, {"first", "dropped"}).ok(), "an aborted load commits"));
  HEADRACE_RETURN_IF_ERROR(trial.Expect("while loads are prepared", {{0, 1}}));
  for (const bool repeated : {false, true}) {
    HEADRACE_ASSIGN_OR_RETURN(const auto receipts, client.CommitPrepared(table, {"first", "second"}));
    HEADRACE_RETURN_IF_ERROR(
        Require(receipts.size() == 2 && receipts[0].rows == 3 && receipts[1].duplicate == repeated,
                "CommitPrepared gives the wrong receipts"));
  }
  HEADRACE_RETURN_IF_ERROR(
      Require(!client.AbortPrepared(table, "first").ok(), "a committed load can be aborted"));
  return trial.Expect("after CommitPrepared", {{0, 6}});
}

// Opens a transaction, and appends `count` numbers from `first` on to each of its two tables, by turns.
absl::StatusOr<std::unique_ptr<Stream>> SendToBoth(Trial& trial, const LoadSpec& spec, Run rows) {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, trial.client().OpenStream(spec));
  const std::unique_ptr<Producer> producer = stream->NewProducer();
  for (int64_t done = 0; done < rows.count; done += 1000) {
    for (const uint32_t table : {0, 1}) {
      HEADRACE_ASSIGN_OR_RETURN(
          Chunk chunk, trial.Encode({rows.first + done, std::min<int64_t>(1000, rows.count - done)}, table));
      HEADRACE_RETURN_IF_ERROR(producer->Append(std::move(chunk)));
    }
  }
  HEADRACE_RETURN_IF_ERROR(producer->Flush());
  return stream;
}

absl::Status ExpectInBoth(Trial& trial, const std::string& other, std::string_view when,
                          const std::vector<Run>& runs) {
  HEADRACE_RETURN_IF_ERROR(trial.Expect(when, runs));
  return Annotate(trial.Expect(when, runs, other), "in the second table");
}

absl::Status CommitsSeveralTablesTogether(Trial& trial) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string other, trial.AddTable());
  constexpr int64_t kRows = 50'000;
  const LoadSpec spec = trial.Transaction(trial.table(), other, "both");
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, SendToBoth(trial, spec, {7, kRows}));
  stream->Abort();
  HEADRACE_RETURN_IF_ERROR(ExpectInBoth(trial, other, "after Abort", {}));

  HEADRACE_ASSIGN_OR_RETURN(stream,
                            SendToBoth(trial, trial.Transaction(trial.table(), other, "again"), {0, kRows}));
  HEADRACE_RETURN_IF_ERROR(ExpectInBoth(trial, other, "before Commit", {}));
  HEADRACE_ASSIGN_OR_RETURN(const Receipt receipt, stream->Commit());
  HEADRACE_RETURN_IF_ERROR(
      Require(receipt.rows == 2 * kRows, "the receipt does not count the rows of both tables"));
  HEADRACE_RETURN_IF_ERROR(ExpectInBoth(trial, other, "after Commit", {{0, kRows}}));
  if (!trial.subject().sink->capabilities().labels) return absl::OkStatus();

  HEADRACE_ASSIGN_OR_RETURN(const Chunk chunk, trial.Encode({0, 1}, 1));
  HEADRACE_ASSIGN_OR_RETURN(const Receipt repeat,
                            trial.client().Load(trial.Transaction(other, trial.table(), "again"), chunk));
  HEADRACE_RETURN_IF_ERROR(
      Require(repeat.duplicate, "a repeat that names the tables in another order is no duplicate"));
  HEADRACE_RETURN_IF_ERROR(trial.Load({0, 0}, {.label = "one"}).status());
  for (const LoadSpec& mixed :
       {trial.Transaction(trial.table(), other, "one"), trial.Transaction(other, trial.table(), "one")}) {
    HEADRACE_RETURN_IF_ERROR(Require(OutcomeOf(trial.client().Load(mixed, chunk)) == Outcome::kRefused,
                                     "a transaction whose label only one of its tables has is not refused"));
  }
  return ExpectInBoth(trial, other, "after the repeats", {{0, kRows}});
}

absl::Status CommitsTransactionsThatNameTablesInOppositeOrders(Trial& trial) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string other, trial.AddTable());
  constexpr int kThreads = 4;
  constexpr int kEach = 10;
  HEADRACE_RETURN_IF_ERROR(OnThreads(kThreads, [&](int thread) -> absl::Status {
    for (int i = 0; i < kEach; ++i) {
      const LoadSpec spec = thread % 2 == 0 ? trial.Transaction(trial.table(), other, "")
                                            : trial.Transaction(other, trial.table(), "");
      const Run rows = {thread * kEach + i, 1};
      if (i % 2 == 0) {
        HEADRACE_ASSIGN_OR_RETURN(const auto stream, SendToBoth(trial, spec, rows));
        HEADRACE_RETURN_IF_ERROR(stream->Commit().status());
        continue;
      }
      HEADRACE_ASSIGN_OR_RETURN(Chunk first, trial.Encode(rows, 0));
      HEADRACE_ASSIGN_OR_RETURN(Chunk second, trial.Encode(rows, 1));
      HEADRACE_RETURN_IF_ERROR(
          trial.client().Load(spec, Chunk::Join({std::move(first), std::move(second)})).status());
    }
    return absl::OkStatus();
  }));
  for (const std::string& table : {trial.table(), other}) {
    HEADRACE_ASSIGN_OR_RETURN(std::vector<int64_t> numbers, trial.Read(table));
    std::ranges::sort(numbers);
    HEADRACE_RETURN_IF_ERROR(
        CompareNumbers("sorted, after all have committed", numbers, {{0, int64_t{kThreads} * kEach}}));
  }
  return absl::OkStatus();
}

absl::Status PreparesSeveralTablesTogether(Trial& trial) {
  HEADRACE_ASSIGN_OR_RETURN(const std::string other, trial.AddTable());
  Client& client = trial.client();
  for (const Trial::Part& part : {Trial::Part{{0, 3}, "kept"}, {{50, 2}, "dropped"}}) {
    HEADRACE_ASSIGN_OR_RETURN(
        const auto stream, SendToBoth(trial, trial.Transaction(trial.table(), other, part.label), part.rows));
    HEADRACE_RETURN_IF_ERROR(stream->Prepare().status());
  }
  HEADRACE_RETURN_IF_ERROR(client.AbortPrepared(other, "dropped"));
  HEADRACE_ASSIGN_OR_RETURN(const auto listed, client.ListPrepared(trial.table()));
  HEADRACE_RETURN_IF_ERROR(
      Require(listed.size() == 1, "AbortPrepared has not ended the transaction in both tables"));
  HEADRACE_RETURN_IF_ERROR(ExpectInBoth(trial, other, "while it is prepared", {}));

  HEADRACE_RETURN_IF_ERROR(client.CommitPrepared(other, {"kept"}).status());
  HEADRACE_ASSIGN_OR_RETURN(const auto repeated, client.CommitPrepared(trial.table(), {"kept"}));
  HEADRACE_RETURN_IF_ERROR(Require(repeated.size() == 1 && repeated[0].duplicate && repeated[0].rows == 6,
                                   "CommitPrepared gives the wrong receipt for the other table"));
  return ExpectInBoth(trial, other, "after CommitPrepared", {{0, 3}});
}

struct Check {
  const char* name;
  absl::Status (*run)(Trial&);
  bool applies = true;
};

}  // namespace
}  // namespace conformance

std::vector<ConformanceResult> CheckConformance(const SinkUnderTest& subject) {
  namespace c = conformance;
  if (!subject.sink || !subject.encode || !subject.read) {
    return {{"IsComplete", RefusedError("a SinkUnderTest needs sink, encode and read")}};
  }
  const Capabilities can = subject.sink->capabilities();
  const c::Check checks[] = {
      {"KeepsSourceOrder", c::KeepsSourceOrder},
      {"LoadsMoreThanTheServersMemory", c::LoadsMoreThanTheServersMemory},
      {"CommitsALoadWithoutRows", c::CommitsALoadWithoutRows},
      {"ShowsNothingUntilCommit", c::ShowsNothingUntilCommit},
      {"KeepsConcurrentLoadsApart", c::KeepsConcurrentLoadsApart},
      {"CommitsSmallLoadsInOrder", c::CommitsSmallLoadsInOrder},
      {"RemembersLabels", c::RemembersLabels, can.labels},
      {"CommitsALabelOnlyOnce", c::CommitsALabelOnlyOnce, can.labels},
      {"ReplacesAtomically", c::ReplacesAtomically, can.replace},
      {"MovesAPositionWithTheRows", c::MovesAPositionWithTheRows, can.positions},
      {"LeavesOutTheMergedLoadsThatCannotCommit", c::LeavesOutTheMergedLoadsThatCannotCommit,
       can.merged_commits && can.labels},
      {"CommitsPreparedLoadsTogether", c::CommitsPreparedLoadsTogether, can.prepare},
      {"CommitsSeveralTablesTogether", c::CommitsSeveralTablesTogether, can.transactions},
      {"CommitsTransactionsThatNameTablesInOppositeOrders",
       c::CommitsTransactionsThatNameTablesInOppositeOrders, can.transactions},
      {"PreparesSeveralTablesTogether", c::PreparesSeveralTablesTogether, can.transactions && can.prepare},
  };
  std::vector<ConformanceResult> results;
  for (const c::Check& check : checks) {
    const absl::Status status = CatchExceptions("the sink", [&] {
      if (!check.applies) return absl::OkStatus();
      c::Trial trial(subject, absl::StrCat("conformance_", results.size()));
      HEADRACE_RETURN_IF_ERROR(trial.Start());
      return check.run(trial);
    });
    results.push_back({check.name, status, !check.applies});
  }
  return results;
}

}  // namespace headrace
