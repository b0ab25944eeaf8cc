#include <deque>
#include <functional>
#include <map>

#include "base/clock.h"
#include "base/mutex.h"
#include "base/status.h"
#include "base/text.h"
#include "headrace/testing.h"
#include "sink/admission.h"
#include "sink/function_writer.h"

namespace headrace {
namespace memory {

struct Prepared {
  LoadSpec spec;
  PendingLoad load;
  std::vector<Chunk> chunks;
};

struct StoredTable {
  std::optional<TableSchema> schema;  // Unset until a load has committed.
  std::vector<Chunk> chunks;
  sink::Admission stored;
  std::map<std::string, Prepared> prepared;

  absl::Status CheckFits(const LoadSpec& spec) const {
    if (!schema)
      return spec.create_if_missing ? absl::OkStatus()
                                    : absl::NotFoundError("there is no table " + Quoted(spec.table));
    if (spec.replace || (spec.format == schema->format && spec.schema == schema->schema))
      return absl::OkStatus();
    return RefusedError("table " + Quoted(spec.table) + " has another format or schema than the load");
  }

  void Append(const LoadSpec& spec, const std::vector<Chunk>& rows) {
    schema = {spec.format, spec.schema};
    if (spec.replace) chunks.clear();
    chunks.insert(chunks.end(), rows.begin(), rows.end());
  }
};

struct Tables {
  // The table, without the prepared loads that have expired.
  StoredTable& Get(const std::string& name) {
    StoredTable& table = by_name[name];
    std::erase_if(table.prepared, [&](const auto& entry) {
      return table.stored.labels[entry.first].expires <= WallNow() &&
             table.stored.labels.erase(entry.first) > 0;
    });
    return table;
  }

  absl::Status TakeFault(MemorySink::Step step) {
    std::deque<absl::Status>& queue = faults[step];
    if (queue.empty()) return absl::OkStatus();
    absl::Status fault = queue.front();
    queue.pop_front();
    return fault;
  }

  Mutex mutex;  // Guards all of this, and the batches of every open insert.
  std::map<std::string, StoredTable> by_name;
  std::map<MemorySink::Step, std::deque<absl::Status>> faults;
  int64_t snapshot = 0;
};

namespace {

class MemoryInsert final : public Insert {
 public:
  MemoryInsert(std::shared_ptr<Tables> tables, LoadSpec spec)
      : tables_(std::move(tables)), spec_(std::move(spec)) {}

  Concurrency concurrency() const override { return Concurrency::kParallelOrdered; }
  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(std::bind_front(&MemoryInsert::Write, this));
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kCommit));
    StoredTable& table = tables_->Get(spec_.table);
    HEADRACE_RETURN_IF_ERROR(table.CheckFits(spec_));
    const int64_t snapshot = ++tables_->snapshot;
    for (PendingLoad& load : loads) {
      load.receipt.snapshot = snapshot;
      if (auto answer = table.stored.Admit(load)) {
        sink::SetAnswer(load, *std::move(answer));
      } else {
        table.Append(spec_, ChunksOf(load));
      }
    }
    return tables_->TakeFault(MemorySink::Step::kAfterCommit);
  }

  absl::Status Prepare(PendingLoad& load, absl::Time expires, const Waker&) override {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kCommit));
    StoredTable& table = tables_->Get(spec_.table);
    HEADRACE_RETURN_IF_ERROR(table.CheckFits(spec_));
    // Admit on a copy, because the position must move only when the load commits.
    if (auto answer = sink::Admission(table.stored).Admit(load, /*preparing=*/true)) {
      sink::SetAnswer(load, *std::move(answer));
      return load.status;
    }
    table.stored.labels[load.receipt.label] = {LoadState::Phase::kPrepared, load.receipt, load.fingerprint,
                                               expires};
    table.prepared[load.receipt.label] = {spec_, load, ChunksOf(load)};
    return tables_->TakeFault(MemorySink::Step::kAfterCommit);
  }

 private:
  absl::Status Write(Batch& batch, const Waker&) {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kWrite));
    uint64_t row = batch.first_row;
    for (const Chunk& chunk : batch.chunks) {
      // Copy the bytes, so that the table does not keep alive the whole message that the chunk came in.
      std::string bytes;
      for (const std::string_view range : chunk.ranges) bytes += range;
      chunks_[row] = Chunk::FromString(chunk.rows, std::move(bytes));
      row += chunk.rows;
    }
    return absl::OkStatus();
  }

  std::vector<Chunk> ChunksOf(const PendingLoad& load) const {
    std::vector<Chunk> chunks;
    const auto end = chunks_.lower_bound(load.first_row + load.receipt.rows);
    for (auto it = chunks_.lower_bound(load.first_row); it != end; ++it) chunks.push_back(it->second);
    return chunks;
  }

  const std::shared_ptr<Tables> tables_;
  const LoadSpec spec_;
  std::map<uint64_t, Chunk> chunks_;  // By their first row.
};

}  // namespace
}  // namespace memory

MemorySink::MemorySink() : tables_(std::make_shared<memory::Tables>()) {}

std::vector<Chunk> MemorySink::Chunks(const std::string& table) const {
  const MutexLock lock(tables_->mutex);
  return tables_->Get(table).chunks;
}

void MemorySink::FailNext(Step step, absl::Status error) {
  const MutexLock lock(tables_->mutex);
  tables_->faults[step].push_back(std::move(error));
}

Capabilities MemorySink::capabilities() const {
  return {.labels = true, .replace = true, .positions = true, .prepare = true, .merged_commits = true};
}

absl::StatusOr<std::unique_ptr<Insert>> MemorySink::Begin(const InsertContext& context, const Waker&) {
  const MutexLock lock(tables_->mutex);
  HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(Step::kBegin));
  HEADRACE_RETURN_IF_ERROR(tables_->Get(context.spec.table).CheckFits(context.spec));
  return std::make_unique<memory::MemoryInsert>(tables_, context.spec);
}

absl::StatusOr<TableSchema> MemorySink::Describe(const std::string& table) {
  const MutexLock lock(tables_->mutex);
  const std::optional<TableSchema>& schema = tables_->Get(table).schema;
  if (!schema) return absl::NotFoundError("there is no table " + Quoted(table));
  return *schema;
}

absl::StatusOr<LoadState> MemorySink::Lookup(const std::string& table, const std::string& label) {
  const MutexLock lock(tables_->mutex);
  const auto& labels = tables_->Get(table).stored.labels;
  const auto found = labels.find(label);
  return found == labels.end() ? LoadState() : found->second;
}

absl::StatusOr<std::optional<std::string>> MemorySink::ReadPosition(const std::string& table,
                                                                    const std::string& name) {
  const MutexLock lock(tables_->mutex);
  const auto& positions = tables_->Get(table).stored.positions;
  const auto found = positions.find(name);
  return found == positions.end() ? std::nullopt : std::optional(found->second);
}

absl::StatusOr<std::vector<Receipt>> MemorySink::CommitPrepared(const std::string& table,
                                                                const std::vector<std::string>& labels) {
  const MutexLock lock(tables_->mutex);
  memory::StoredTable next = tables_->Get(table);
  const int64_t snapshot = ++tables_->snapshot;
  std::vector<Receipt> receipts;
  for (const std::string& label : labels) {
    auto prepared = next.prepared.extract(label);
    if (prepared.empty()) {
      const auto committed = next.stored.labels.find(label);
      if (committed == next.stored.labels.end())
        return absl::NotFoundError("no load is prepared under " + Quoted(label));
      receipts.push_back(committed->second.receipt);
      receipts.back().duplicate = true;
      continue;
    }
    auto& [spec, load, chunks] = prepared.mapped();
    HEADRACE_RETURN_IF_ERROR(next.CheckFits(spec));
    next.stored.labels.erase(label);
    load.receipt.snapshot = snapshot;
    if (const auto refusal = next.stored.Admit(load)) return refusal->status();
    next.Append(spec, chunks);
    receipts.push_back(load.receipt);
  }
  tables_->by_name[table] = std::move(next);
  return receipts;
}

absl::Status MemorySink::AbortPrepared(const std::string& table, const std::string& label) {
  const MutexLock lock(tables_->mutex);
  memory::StoredTable& found = tables_->Get(table);
  if (found.prepared.erase(label) > 0) found.stored.labels.erase(label);
  if (!found.stored.labels.contains(label)) return absl::OkStatus();
  return absl::FailedPreconditionError("the load with the label " + Quoted(label) + " has committed");
}

absl::StatusOr<std::vector<LoadState>> MemorySink::ListPrepared(const std::string& table) {
  const MutexLock lock(tables_->mutex);
  memory::StoredTable& found = tables_->Get(table);
  std::vector<LoadState> states;
  states.reserve(found.prepared.size());
  for (const auto& [label, prepared] : found.prepared) states.push_back(found.stored.labels[label]);
  return states;
}

}  // namespace headrace
