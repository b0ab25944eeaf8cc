#include "testing/trial.h"

#include <algorithm>
#include <numeric>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/wait.h"

namespace headrace::conformance {
namespace {

constexpr size_t kMemoryBytes = size_t{4} << 20;
constexpr int64_t kChunkRows = 500;

}  // namespace

absl::Status Require(bool holds, std::string_view otherwise) {
  return holds ? absl::OkStatus() : absl::FailedPreconditionError(std::string(otherwise));
}

absl::Status CompareNumbers(std::string_view when, const std::vector<int64_t>& found,
                            const std::vector<Run>& runs) {
  std::vector<int64_t> wanted;
  for (const Run& run : runs) {
    wanted.resize(wanted.size() + run.count);
    std::iota(wanted.end() - run.count, wanted.end(), run.first);
  }
  if (found.size() != wanted.size()) {
    return Require(
        false, absl::StrCat(std::string(when), ", readers see ", found.size(), " rows, not ", wanted.size()));
  }
  const auto [is, should] = std::ranges::mismatch(found, wanted);
  if (is == found.end()) return absl::OkStatus();
  return Require(false, absl::StrCat(std::string(when), ", row ", is - found.begin() + 1, " is ", *is,
                                     ", not ", *should));
}

absl::Status Trial::Start() {
  if (subject_.create_table) HEADRACE_RETURN_IF_ERROR(subject_.create_table(table_));
  HEADRACE_ASSIGN_OR_RETURN(server_, Server::Start(subject_.sink, {.listen = "",
                                                                   .tasks_per_load = 4,
                                                                   .memory_bytes = kMemoryBytes,
                                                                   .batch_bytes = 16 << 10}));
  HEADRACE_ASSIGN_OR_RETURN(client_,
                            Client::Connect({.connector = [this] { return server_->ConnectLocally(); },
                                             .memory_bytes = kMemoryBytes,
                                             .timeout = subject_.patience}));
  return absl::OkStatus();
}

LoadSpec Trial::Complete(LoadSpec spec) const {
  if (spec.table.empty()) spec.table = table_;
  spec.format = subject_.format;
  spec.schema = subject_.schema;
  return spec;
}

absl::StatusOr<Chunk> Trial::Encode(Run rows) const {
  std::vector<int64_t> numbers(rows.count);
  std::iota(numbers.begin(), numbers.end(), rows.first);
  return CatchExceptions("encode", [&] { return subject_.encode(numbers); });
}

absl::Status Trial::Append(Producer& producer, Run rows) const {
  for (int64_t done = 0; done < rows.count; done += kChunkRows) {
    HEADRACE_ASSIGN_OR_RETURN(Chunk chunk,
                              Encode({rows.first + done, std::min(kChunkRows, rows.count - done)}));
    HEADRACE_RETURN_IF_ERROR(producer.Append(std::move(chunk)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Stream>> Trial::Send(Run rows, const LoadSpec& spec) {
  HEADRACE_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, client_->OpenStream(Complete(spec)));
  HEADRACE_RETURN_IF_ERROR(Append(*stream->NewProducer(), rows));
  return stream;
}

absl::StatusOr<Receipt> Trial::Load(Run rows, LoadSpec spec) {
  spec.label_is_only_a_name = true;  // So that a sink without labels takes it too.
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Stream> stream, Send(rows, spec));
  return stream->Commit();
}

absl::Status Trial::RetryWhileBlocked(const std::function<absl::Status(const Waker&)>& call) const {
  const absl::Duration timeout =
      absl::Trunc(std::min(subject_.patience, absl::Hours(24)) + absl::Seconds(1), absl::Seconds(1));
  while (true) {
    const Handoff<bool> woken;  // A sink may call its waker late, or twice, and this allows both.
    absl::Status status = call([woken] { woken.Set(true); });
    if (!IsBlocked(status)) return status;
    if (!woken.WaitFor(timeout)) {
      return absl::DeadlineExceededError("the sink kept a call waiting, and never woke it");
    }
  }
}

absl::StatusOr<Trial::Written> Trial::Write(const std::vector<Part>& parts, bool replace,
                                            bool wait_to_begin) {
  const double share = subject_.sink->capabilities().memory_share;
  InsertContext context = {.spec = Complete({.replace = replace}),
                           .budget = std::make_shared<Budget>(static_cast<size_t>(share * kMemoryBytes))};
  if (parts.size() == 1) {
    context.spec.label = parts[0].label;
    context.spec.position = parts[0].position;
  }
  Written written = {
      std::make_unique<sink::Transaction>(*subject_.sink, subject_.sink->capabilities(), context)};
  const auto begin = [&](const Waker& waker) { return written.transaction->Begin(waker); };
  HEADRACE_RETURN_IF_ERROR(wait_to_begin ? RetryWhileBlocked(begin) : begin([] {}));
  absl::Status status = WriteParts(parts, written);
  if (status.ok()) return written;
  written.transaction->End(status).IgnoreError();
  return status;
}

absl::Status Trial::WriteParts(const std::vector<Part>& parts, Written& written) const {
  uint64_t rows = 0;
  for (const Part& part : parts) {
    HEADRACE_ASSIGN_OR_RETURN(const Chunk pieces, Encode(part.rows));
    std::string bytes;
    for (const std::string_view range : pieces.ranges) bytes += range;
    Batch batch = {
        .ordinal = written.loads.size(), .first_row = rows, .rows = pieces.rows, .bytes = bytes.size()};
    PendingLoad& load = written.loads.emplace_back();
    load.receipt = {.label = part.label, .rows = batch.rows, .bytes = batch.bytes};
    load.first_row = std::exchange(rows, rows + batch.rows);
    load.position = part.position;
    batch.chunks.push_back(Chunk::FromString(batch.rows, std::move(bytes)));
    HEADRACE_RETURN_IF_ERROR(
        RetryWhileBlocked([&](const Waker& waker) { return written.transaction->Write(0, batch, waker); }));
  }
  return written.transaction->Close(0);
}

absl::Status Trial::Commit(Written& written) {
  const absl::Status status = RetryWhileBlocked([&](const Waker& waker) {
    return written.transaction->Commit(written.loads, std::nullopt, {}, waker);
  });
  HEADRACE_RETURN_IF_ERROR(written.transaction->End(status));
  HEADRACE_RETURN_IF_ERROR(status);
  for (const PendingLoad& load : written.loads) {
    bool visible = !load.status.ok() || load.receipt.visible;
    HEADRACE_RETURN_IF_ERROR(RetryWhileBlocked([&](const Waker& waker) {
      if (std::exchange(visible, true)) return absl::OkStatus();
      subject_.sink->WhenVisible(table_, load.receipt.label,
                                 [waker](const absl::StatusOr<Receipt>&) { waker(); });
      return Blocked();
    }));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Trial::AddTable() const {
  std::string other = table_ + "_other";
  if (subject_.create_table) HEADRACE_RETURN_IF_ERROR(subject_.create_table(other));
  return other;
}

LoadSpec Trial::Transaction(const std::string& first, const std::string& second, std::string label) const {
  return Complete({.table = first,
                   .label = std::move(label),
                   .label_is_only_a_name = true,
                   .more_tables = {{second, subject_.schema}}});
}

absl::StatusOr<Chunk> Trial::Encode(Run rows, uint32_t table) const {
  HEADRACE_ASSIGN_OR_RETURN(Chunk chunk, Encode(rows));
  chunk.table = table;
  return chunk;
}

absl::StatusOr<std::vector<int64_t>> Trial::Read(const std::string& table) const {
  absl::StatusOr<std::vector<int64_t>> numbers = subject_.read(table.empty() ? table_ : table);
  if (absl::IsNotFound(numbers.status())) return std::vector<int64_t>();
  return numbers;
}

absl::Status Trial::Expect(std::string_view when, const std::vector<Run>& runs,
                           const std::string& table) const {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<int64_t> numbers, Read(table));
  return CompareNumbers(when, numbers, runs);
}

}  // namespace headrace::conformance
