// A consumer that loads each record of a log exactly once, however often it is killed. It keeps no state of
// its own: its offset in the log is a position, which moves in the same transaction as the rows.
//
//   headrace serve --lake lake &
//   example_consumer 127.0.0.1:7420 events.log
#include <fstream>
#include <iostream>
#include <optional>
#include <string>

#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "headrace/client.h"
#include "headrace/columnar.h"

namespace {

constexpr char kTable[] = "events";
constexpr char kPosition[] = "log-offset";
constexpr int kRecordsPerLoad = 100;

// Reads the next whole lines, and moves `offset` past them.
arrow::Result<std::shared_ptr<arrow::RecordBatch>> Poll(std::ifstream& log, int64_t& offset) {
  log.clear();
  log.seekg(offset);
  arrow::StringBuilder records;
  for (std::string line; records.length() < kRecordsPerLoad && std::getline(log, line) && !log.eof();) {
    ARROW_RETURN_NOT_OK(records.Append(line));
    offset += static_cast<int64_t>(line.size()) + 1;
  }
  ARROW_ASSIGN_OR_RAISE(const auto column, records.Finish());
  return arrow::RecordBatch::Make(arrow::schema({{"record", arrow::utf8()}}), column->length(), {column});
}

absl::Status Load(headrace::Client& client, const arrow::RecordBatch& batch, headrace::PositionMove move) {
  headrace::LoadSpec spec{.table = kTable, .position = std::move(move)};
  if (absl::Status status = headrace::SetSchema(spec, *batch.schema()); !status.ok()) return status;
  const auto chunks = headrace::EncodeChunks(batch, SIZE_MAX);
  if (!chunks.ok()) return chunks.status();
  return client.Load(spec, chunks->front()).status();
}

absl::Status Consume(const std::string& address, const std::string& path) {
  std::ifstream log(path, std::ios::binary);
  if (!log) return absl::NotFoundError("cannot read " + path);
  const auto client = headrace::Client::Connect({.address = address});
  if (!client.ok()) return client.status();

  auto stored = (*client)->ReadPosition(kTable, kPosition);
  while (stored.ok()) {
    const std::optional<std::string> from = *stored;
    int64_t offset = std::stoll(from.value_or("0"));
    const auto batch = Poll(log, offset);
    if (!batch.ok()) return absl::InternalError(batch.status().ToString());
    if ((*batch)->num_rows() == 0) return absl::OkStatus();

    const std::string to = std::to_string(offset);
    absl::Status loaded = Load(**client, **batch, {.name = kPosition, .expected = from, .value = to});
    if (loaded.ok()) {
      std::cout << to << '\n' << std::flush;
      stored = std::optional(to);
      continue;
    }
    // If the position has moved, it was by this load after all, by another consumer, or by the last load of
    // one that was killed. Whichever it was, those records are in.
    stored = (*client)->ReadPosition(kTable, kPosition);
    if (stored.ok() && *stored == from) return loaded;
  }
  return stored.status();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: example_consumer HOST:PORT LOG\n";
    return 2;
  }
  const absl::Status status = Consume(argv[1], argv[2]);
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
