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
  std::vector<std::string> tables;  // All those of its transaction.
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

  absl::Status CommitPrepared(const std::string& label, int64_t snapshot) {
    auto node = prepared.extract(label);
    if (node.empty()) return absl::NotFoundError("the load " + Quoted(label) + " has expired");
    Prepared& found = node.mapped();
    HEADRACE_RETURN_IF_ERROR(CheckFits(found.spec));
    stored.labels.erase(label);
    found.load.receipt.snapshot = snapshot;
    if (const auto refusal = stored.Admit(found.load)) return refusal->status();
    Append(found.spec, found.chunks);
    return absl::OkStatus();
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
  MemoryInsert(std::shared_ptr<Tables> tables, const LoadSpec& spec) : tables_(std::move(tables)) {
    for (size_t i = 0; i < spec.table_count(); ++i) parts_.push_back({spec.ForTable(i), {}});
  }

  // The caller holds the lock.
  absl::Status CheckFits() const {
    for (const Part& part : parts_)
      HEADRACE_RETURN_IF_ERROR(tables_->Get(part.spec.table).CheckFits(part.spec));
    return absl::OkStatus();
  }

  Concurrency concurrency() const override { return Concurrency::kParallelOrdered; }

  absl::StatusOr<std::unique_ptr<Writer>> NewWriter() override {
    return std::make_unique<sink::FunctionWriter>(std::bind_front(&MemoryInsert::Write, this));
  }

  absl::Status Commit(std::span<PendingLoad> loads, const Waker&) override {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kCommit));
    HEADRACE_RETURN_IF_ERROR(CheckFits());
    const int64_t snapshot = ++tables_->snapshot;
    for (PendingLoad& load : loads) load.receipt.snapshot = snapshot;
    HEADRACE_RETURN_IF_ERROR(parts_.size() == 1 ? CommitToOneTable(loads) : CommitToAllTables(loads));
    return tables_->TakeFault(MemorySink::Step::kAfterCommit);
  }

  absl::Status Prepare(PendingLoad& load, absl::Time expires, const Waker&) override {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kCommit));
    HEADRACE_RETURN_IF_ERROR(CheckFits());
    // Admit on copies, because the position must move only when the load commits.
    std::vector<sink::Admission> copies = StoredOfTables();
    HEADRACE_ASSIGN_OR_RETURN(auto first, sink::AdmitToAll(copies, names(), {&load, 1}, /*preparing=*/true));
    if (first) {
      load.receipt = *std::move(first);
      return absl::OkStatus();
    }
    for (const Part& part : parts_) {
      StoredTable& table = tables_->Get(part.spec.table);
      table.stored.labels[load.receipt.label] = {LoadState::Phase::kPrepared, load.receipt, load.fingerprint,
                                                 expires};
      Prepared& prepared = table.prepared[load.receipt.label] = {part.spec, load, part.AllChunks(), names()};
      prepared.load.position = part.spec.position;
    }
    return tables_->TakeFault(MemorySink::Step::kAfterCommit);
  }

 private:
  // What the insert has for one table.
  struct Part {
    std::vector<Chunk> Chunks(uint64_t first_row, uint64_t rows) const {
      std::vector<Chunk> found;
      const auto end = chunks.lower_bound(first_row + rows);
      for (auto it = chunks.lower_bound(first_row); it != end; ++it) found.push_back(it->second);
      return found;
    }
    std::vector<Chunk> AllChunks() const { return Chunks(0, UINT64_MAX); }

    LoadSpec spec;
    std::map<uint64_t, Chunk> chunks;  // By their first row.
  };

  absl::Status Write(Batch& batch, const Waker&) {
    const MutexLock lock(tables_->mutex);
    HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(MemorySink::Step::kWrite));
    uint64_t row = batch.first_row;
    for (const Chunk& chunk : batch.chunks) {
      // Copy the bytes, so that the table does not keep alive the whole message that the chunk came in.
      std::string bytes;
      for (const std::string_view range : chunk.ranges) bytes += range;
      parts_[batch.table].chunks[row] = Chunk::FromString(chunk.rows, std::move(bytes));
      row += chunk.rows;
    }
    return absl::OkStatus();
  }

  absl::Status CommitToOneTable(std::span<PendingLoad> loads) {
    const Part& part = parts_[0];
    StoredTable& table = tables_->Get(part.spec.table);
    for (PendingLoad& load : loads) {
      if (auto answer = table.stored.Admit(load)) {
        sink::SetAnswer(load, *std::move(answer));
      } else {
        table.Append(part.spec, part.Chunks(load.first_row, load.receipt.rows));
      }
    }
    return absl::OkStatus();
  }

  absl::Status CommitToAllTables(std::span<PendingLoad> loads) {
    std::vector<sink::Admission> stored = StoredOfTables();
    HEADRACE_ASSIGN_OR_RETURN(const std::optional<Receipt> first, sink::AdmitToAll(stored, names(), loads));
    if (first) loads[0].receipt = *first;
    for (size_t i = 0; !first && i < parts_.size(); ++i) {
      StoredTable& table = tables_->Get(parts_[i].spec.table);
      table.stored = std::move(stored[i]);
      table.Append(parts_[i].spec, parts_[i].AllChunks());
    }
    return absl::OkStatus();
  }

  std::vector<std::string> names() const {
    std::vector<std::string> names;
    names.reserve(parts_.size());
    for (const Part& part : parts_) names.push_back(part.spec.table);
    return names;
  }

  std::vector<sink::Admission> StoredOfTables() const {
    std::vector<sink::Admission> stored;
    stored.reserve(parts_.size());
    for (const Part& part : parts_) stored.push_back(tables_->Get(part.spec.table).stored);
    return stored;
  }

  const std::shared_ptr<Tables> tables_;
  std::vector<Part> parts_;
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
  return {.labels = true,
          .replace = true,
          .positions = true,
          .prepare = true,
          .merged_commits = true,
          .transactions = true};
}

absl::StatusOr<std::unique_ptr<Insert>> MemorySink::Begin(const InsertContext& context, const Waker&) {
  const MutexLock lock(tables_->mutex);
  HEADRACE_RETURN_IF_ERROR(tables_->TakeFault(Step::kBegin));
  auto insert = std::make_unique<memory::MemoryInsert>(tables_, context.spec);
  HEADRACE_RETURN_IF_ERROR(insert->CheckFits());
  return insert;
}

absl::StatusOr<TableSchema> MemorySink::Describe(const std::string& table) {
  const MutexLock lock(tables_->mutex);
  const std::optional<TableSchema>& schema = tables_->Get(table).schema;
  if (!schema) return absl::NotFoundError("there is no table " + Quoted(table));
  return *schema;
}

absl::StatusOr<LoadState> MemorySink::Lookup(const std::string& table, const std::string& label) {
  const MutexLock lock(tables_->mutex);
  const memory::StoredTable& named = tables_->Get(table);
  const auto found = named.stored.labels.find(label);
  LoadState state = found == named.stored.labels.end() ? LoadState() : found->second;
  if (const auto prepared = named.prepared.find(label); prepared != named.prepared.end()) {
    state.more_tables = prepared->second.tables;
    state.user = prepared->second.load.requester.user;
  }
  std::erase(state.more_tables, table);
  return state;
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
  std::map<std::string, memory::StoredTable> next;  // Copies, so that an error changes nothing.
  const auto copy_of = [&](const std::string& name) -> memory::StoredTable& {
    if (!next.contains(name)) next[name] = tables_->Get(name);
    return next[name];
  };
  const int64_t snapshot = ++tables_->snapshot;
  std::vector<Receipt> receipts;
  for (const std::string& label : labels) {
    memory::StoredTable& named = copy_of(table);
    if (!named.stored.labels.contains(label))
      return absl::NotFoundError("no load is prepared under " + Quoted(label));
    const bool is_repeat = !named.prepared.contains(label);
    const std::vector<std::string> all =
        is_repeat ? std::vector<std::string>() : named.prepared[label].tables;
    for (const std::string& name : all)
      HEADRACE_RETURN_IF_ERROR(copy_of(name).CommitPrepared(label, snapshot));
    receipts.push_back(named.stored.labels[label].receipt);
    receipts.back().duplicate = is_repeat;
  }
  for (auto& [name, changed] : next) tables_->by_name[name] = std::move(changed);
  return receipts;
}

absl::Status MemorySink::AbortPrepared(const std::string& table, const std::string& label) {
  const MutexLock lock(tables_->mutex);
  memory::StoredTable& found = tables_->Get(table);
  if (found.prepared.contains(label)) {
    const std::vector<std::string> all = found.prepared[label].tables;
    for (const std::string& name : all) {
      tables_->by_name[name].prepared.erase(label);
      tables_->by_name[name].stored.labels.erase(label);
    }
  }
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
