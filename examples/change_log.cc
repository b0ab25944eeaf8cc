// Keeps a copy of a table up to date from its change log. The log's sequence number is a position, which
// commits with the changes, so this program can be killed and started again at any time.
//
//   headrace table create users --lake lake --columns "id BIGINT, name VARCHAR" --key id
//   headrace serve --lake lake &
//   example_change_log 127.0.0.1:7420 < changes.log
//
// A line of the log is `NUMBER upsert ID NAME` or `NUMBER delete ID`, with rising numbers.
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/record_batch.h>

#include "headrace/client.h"
#include "headrace/columnar.h"

namespace {

constexpr size_t kChangesPerLoad = 200;

struct Change {
  int64_t number = 0;
  std::string operation;
  int64_t id = 0;
  std::string name;
};

arrow::Result<std::shared_ptr<arrow::RecordBatch>> ToRows(const std::vector<Change>& changes) {
  arrow::Int64Builder ids;
  arrow::StringBuilder names;
  arrow::StringBuilder operations;
  for (const Change& change : changes) {
    ARROW_RETURN_NOT_OK(ids.Append(change.id) & names.Append(change.name) &
                        operations.Append(change.operation));
  }
  arrow::ArrayVector columns(3);
  ARROW_RETURN_NOT_OK(ids.Finish(&columns[0]) & names.Finish(&columns[1]) & operations.Finish(&columns[2]));
  const auto schema =
      arrow::schema({{"id", arrow::int64()}, {"name", arrow::utf8()}, {"__op", arrow::utf8()}});
  return arrow::RecordBatch::Make(schema, std::ssize(changes), columns);
}

// Of several changes to one id, the last wins, so the log needs no sorting out.
absl::Status Apply(headrace::Client& client, const std::vector<Change>& changes,
                   std::optional<std::string>& position) {
  const auto rows = ToRows(changes);
  if (!rows.ok()) return absl::InternalError(rows.status().ToString());
  const std::string last = std::to_string(changes.back().number);
  // A commit cannot be lost, so there is no need to wait until readers see it.
  headrace::LoadSpec spec{.table = "users",
                          .create_if_missing = false,
                          .position = {{.name = "change-log", .expected = position, .value = last}},
                          .visible_timeout = absl::ZeroDuration()};
  absl::Status status = headrace::SetSchema(spec, *(*rows)->schema());
  const auto chunks = headrace::EncodeChunks(**rows, SIZE_MAX);
  status.Update(chunks.status());
  if (status.ok()) status = client.Load(spec, chunks->front()).status();
  if (!status.ok()) return status;
  position = last;
  std::cout << last << '\n' << std::flush;
  return absl::OkStatus();
}

absl::Status Replay(const std::string& address) {
  const auto client = headrace::Client::Connect({.address = address});
  if (!client.ok()) return client.status();
  auto position = (*client)->ReadPosition("users", "change-log");
  if (!position.ok()) return position.status();
  const int64_t applied = std::stoll(position->value_or("0"));

  std::vector<Change> changes;
  for (std::string line; std::getline(std::cin, line);) {
    Change change;
    std::istringstream words(line);
    if (!(words >> change.number >> change.operation >> change.id))
      return absl::InvalidArgumentError("this is not a change: " + line);
    std::getline(words >> std::ws, change.name);
    if (change.number > applied) changes.push_back(std::move(change));
    if (changes.size() < kChangesPerLoad) continue;
    if (absl::Status status = Apply(**client, changes, *position); !status.ok()) return status;
    changes.clear();
  }
  return changes.empty() ? absl::OkStatus() : Apply(**client, changes, *position);
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status =
      argc == 2 ? Replay(argv[1]) : absl::InvalidArgumentError("usage: example_change_log HOST:PORT < LOG");
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 1;
}
