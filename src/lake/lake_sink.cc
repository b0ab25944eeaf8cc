#include "lake/lake_sink.h"

#include <atomic>

#include <arrow/type.h>

#include "base/cache.h"
#include "base/clock.h"
#include "base/status.h"
#include "columnar/conversion.h"
#include "columnar/keyed_table.h"
#include "lake/catalog/format.h"
#include "lake/catalog/guessed_columns.h"
#include "lake/catalog/kept_labels.h"
#include "lake/catalog/loads.h"
#include "lake/catalog/positions.h"
#include "lake/catalog/tables.h"
#include "lake/files/staging.h"
#include "lake/ingest/lake_insert.h"
#include "lake/ingest/prepared.h"
#include "lake/schema/file_options.h"
#include "lake/upkeep/inlined_limit.h"
#include "lake/upkeep/repair.h"

namespace headrace::lake {
namespace {

constexpr absl::Duration kSweepInterval = absl::Minutes(1);

absl::StatusOr<std::shared_ptr<arrow::Schema>> DescriptionOf(const Table& table) {
  const auto metadata = std::make_shared<arrow::KeyValueMetadata>();
  for (const auto& [option, key] :
       {std::pair(kOnNewColumnOption, kOnNewColumnKey), std::pair(kTimePrecisionOption, kTimePrecisionKey)}) {
    if (table.options.contains(option)) metadata->Append(key, table.options.at(option));
  }
  if (!table.key) {
    HEADRACE_ASSIGN_OR_RETURN(const auto schema, ArrowSchemaOf(table.columns, FieldUse::kDescribing));
    return metadata->size() == 0 ? schema : schema->WithMetadata(metadata);
  }

  HEADRACE_RETURN_IF_ERROR(CheckKeyColumns(table));
  // Describe the columns as changes have them. A file reader that enforced NOT NULL would refuse deletes,
  // which have only their keys.
  Columns columns = ChangeColumns(*table.key, table.columns);
  columns.pop_back();
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ArrowSchemaOf(columns, FieldUse::kDescribing));
  const auto name_of = [&](int64_t id) { return columns[IndexOfId(columns, id)].name; };
  std::string key;
  for (const int64_t id : table.key->columns) key += (key.empty() ? "" : ", ") + NameAsSql(name_of(id));
  metadata->Append(kPrimaryKeyKey, key);
  if (table.key->sequence) metadata->Append(kSequenceKey, name_of(*table.key->sequence));
  return schema->WithMetadata(metadata);
}

class LakeSink final : public Sink {
 public:
  explicit LakeSink(std::shared_ptr<OpenLake> store) : store_(std::move(store)) {}

  Capabilities capabilities() const override {
    return {.labels = true,
            .replace = true,
            .add_columns = true,
            .positions = true,
            .prepare = true,
            .merged_commits = true,
            .scattered_chunks = true,
            .memory_share = 0.5,
            .replace_where = true,
            .shape = true,
            .parts = true,
            .upsert = true,
            .transactions = true,
            .recreate = true,
            .table_positions = true};
  }

  absl::StatusOr<std::unique_ptr<Insert>> Begin(const InsertContext& context, const Waker&) override {
    return CatchExceptions("the lake", [&]() -> absl::StatusOr<std::unique_ptr<Insert>> {
      HEADRACE_RETURN_IF_ERROR(BeginWriting(*store_));
      HEADRACE_ASSIGN_OR_RETURN(
          std::unique_ptr<Insert> insert,
          BeginInsert(store_, plans_, context, std::bind_front(&InlinedLimit::NoteCommit, inlined_limit_)));
      // Small loads have no label here. They are inlined, and must not wait for an object store.
      if (!context.spec.label.empty() || !store_->storage->is_remote()) SweepIfDue();
      return insert;
    });
  }

  absl::StatusOr<TableSchema> Describe(const std::string& table) override {
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    TableSchema result = {.format = std::string(kArrowFormat)};
    HEADRACE_RETURN_IF_ERROR(store_->catalog.Read([&](Connection& db) -> absl::Status {
      HEADRACE_ASSIGN_OR_RETURN(const NewSnapshot next, NewSnapshot::AfterNewest(db));
      const std::pair key(table, next.schema_version());
      result.schema = descriptions_.Find(key).value_or("");
      if (!result.schema.empty()) return absl::OkStatus();
      HEADRACE_ASSIGN_OR_RETURN(Table found, GetTable(db, name));
      HEADRACE_RETURN_IF_ERROR(MarkGuessedColumns(db, found));
      HEADRACE_ASSIGN_OR_RETURN(const auto schema, DescriptionOf(found));
      HEADRACE_ASSIGN_OR_RETURN(result.schema, EncodeSchema(*schema));
      descriptions_.Put(key, result.schema, table.size() + result.schema.size());
      return absl::OkStatus();
    }));
    return result;
  }

  absl::StatusOr<LoadState> Lookup(const std::string& table, const std::string& label) override {
    return Ask<LoadState>(table, [&](Connection& db, int64_t id) -> absl::StatusOr<LoadState> {
      HEADRACE_ASSIGN_OR_RETURN(LoadState state, FindLabel(db, store_->labels, id, label));
      if (state.phase != LoadState::Phase::kPrepared) return state;
      HEADRACE_ASSIGN_OR_RETURN(state.more_tables, OtherTablesOfPrepared(db, id, label));
      return state;
    });
  }

  absl::StatusOr<std::vector<LoadState>> LookupParts(const std::string& table,
                                                     const std::vector<std::string>& names) override {
    using Found = std::map<size_t, LoadState>;
    int64_t table_id = 0;
    const auto find = [&](Connection& db, int64_t id) -> absl::StatusOr<Found> {
      table_id = id;
      Found stored;
      HEADRACE_RETURN_IF_ERROR(FindKeptLabels(
          db, id, std::vector<std::string_view>(names.begin(), names.end()), stored, Kept::kPart));
      return stored;
    };
    HEADRACE_ASSIGN_OR_RETURN(Found found, Ask<Found>(table, find));
    // A run that died before its publish leaves the next with nothing to load. That one must show the rows.
    if (std::ranges::any_of(found, [](const auto& part) { return !part.second.receipt.visible; })) {
      HEADRACE_RETURN_IF_ERROR(store_->publisher.Drain(table_id));
      HEADRACE_ASSIGN_OR_RETURN(found, Ask<Found>(table, find));
    }
    std::vector<LoadState> states(names.size());
    for (auto& [place, state] : found) {
      states[place] = std::move(state);
      states[place].receipt.label.clear();
    }
    return states;
  }

  void WhenVisible(const std::string& table, const std::string& label,
                   std::function<void(absl::StatusOr<Receipt>)> done) override {
    store_->publisher.watcher().WhenVisible(table, label, std::move(done));
  }

  absl::StatusOr<std::optional<std::string>> ReadPosition(const std::string& table,
                                                          const std::string& name) override {
    return Ask<std::optional<std::string>>(
        table, [&](Connection& db, int64_t id) { return FindPosition(db, id, name); });
  }

  absl::StatusOr<std::vector<LoadState>> ListPrepared(const std::string& table) override {
    return Ask<std::vector<LoadState>>(table, lake::ListPrepared);
  }

  absl::StatusOr<std::vector<Receipt>> CommitPrepared(const std::string& table,
                                                      const std::vector<std::string>& labels) override {
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    HEADRACE_RETURN_IF_ERROR(BeginWriting(*store_));
    return CatchExceptions("the lake", [&] { return lake::CommitPrepared(*store_, name, labels); });
  }

  absl::Status AbortPrepared(const std::string& table, const std::string& label) override {
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    return lake::AbortPrepared(*store_, name, label);
  }

 private:
  // Reads from Headrace's own tables. The answer is empty if they, or the table, are not there.
  template <typename T>
  absl::StatusOr<T> Ask(const std::string& table,
                        const std::function<absl::StatusOr<T>(Connection&, int64_t)>& query) {
    HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(table));
    return store_->catalog.Get([&](Connection& db) -> absl::StatusOr<T> {
      db.FollowRoutine("ask about " + table);
      HEADRACE_ASSIGN_OR_RETURN(const bool has_own, HasOwnTables(db));
      HEADRACE_ASSIGN_OR_RETURN(const std::optional<int64_t> id, FindTableId(db, name));
      if (!has_own || !id) return T();
      return query(db, *id);
    });
  }

  void SweepIfDue() {
    const absl::Time now = SteadyNow();
    int64_t due = next_sweep_;
    if (now < absl::FromUnixSeconds(due)) return;
    if (!next_sweep_.compare_exchange_strong(due, absl::ToUnixSeconds(now + kSweepInterval))) return;
    SweepStaging(*store_).IgnoreError();  // What another load left behind is no reason to fail this one.
  }

  const std::shared_ptr<OpenLake> store_;
  const std::shared_ptr<PlanCache> plans_ = std::make_shared<PlanCache>();
  const std::shared_ptr<InlinedLimit> inlined_limit_ = std::make_shared<InlinedLimit>(store_);
  // Answers to Describe, which HTTP asks before every small load, by table and schema version. Any change to
  // a description, by any program, gives the lake a new schema version.
  Cache<std::pair<std::string, int64_t>, std::string> descriptions_{size_t{1} << 20};
  std::atomic<int64_t> next_sweep_ = 0;  // In seconds, by SteadyNow.
};

}  // namespace

std::shared_ptr<Sink> MakeLakeSink(std::shared_ptr<OpenLake> store) {
  return std::make_shared<LakeSink>(std::move(store));
}

}  // namespace headrace::lake
