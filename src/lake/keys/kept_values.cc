#include "lake/keys/kept_values.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "columnar/conversion.h"
#include "lake/read/inlined_rows.h"

namespace headrace::lake {
namespace {

constexpr int64_t kStoredRowsAtOnce = 65536;
constexpr int64_t kRowsForStripes = 262144;  // From this size, several threads share a file.

// A batch, its keys, and how far it has been used.
struct KeyedBatch {
  bool is_used_up() const { return next == keys.size(); }

  absl::Status Reset(BatchPtr batch, std::span<const KeyPart> parts) {
    rows = std::move(batch);
    next = 0;
    HEADRACE_ASSIGN_OR_RETURN(keys, rows ? Keys::Encode(*rows, parts) : Keys());
    return absl::OkStatus();
  }

  BatchPtr rows;
  Keys keys;
  uint32_t next = 0;
};

// Walks the updates and their stored rows together. Both are in key order, and each stored row has an update.
class KeptValuesJoin {
 public:
  KeptValuesJoin(const TabletJob& job, BatchSource updates, Columns stored_columns, BatchSource stored,
                 int64_t stored_rows)
      : job_(job),
        stored_columns_(std::move(stored_columns)),
        read_updates_(std::move(updates)),
        read_stored_(std::move(stored)),
        stored_rows_left_(stored_rows) {}

  absl::StatusOr<BatchPtr> Next() {
    if (job_.stop.stop_requested()) return StoppedError();
    const PrimaryKey& key = *job_.state.table.key;
    if (updates_.is_used_up()) {
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, read_updates_());
      HEADRACE_RETURN_IF_ERROR(updates_.Reset(std::move(rows), key.KeyParts(job_.columns)));
    }
    if (stored_.is_used_up() && stored_rows_left_ > 0) {
      HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, read_stored_());
      HEADRACE_RETURN_IF_ERROR(stored_.Reset(std::move(rows), key.KeyParts(stored_columns_)));
    }
    // Inlined rows vanish if another process flushes them meanwhile, which the caller finds to be a conflict.
    if (stored_rows_left_ > 0 && (!updates_.rows || !stored_.rows))
      return absl::DataLossError("a stored row is not where the index of the keys has it");
    if (!updates_.rows) return nullptr;

    HEADRACE_ASSIGN_OR_RETURN(BatchPtr rows, JoinSome());
    if (job_.may_refuse) HEADRACE_RETURN_IF_ERROR(CheckNotNull(*rows));
    return rows;
  }

 private:
  struct Match {
    uint32_t update = 0;  // In the result.
    uint32_t stored = 0;
  };

  // Takes updates up to the end of either batch, so that the result is no larger than the two together.
  absl::StatusOr<BatchPtr> JoinSome() {
    const uint32_t first = updates_.next;
    std::vector<Match> matches;
    for (; !updates_.is_used_up() && (stored_rows_left_ == 0 || !stored_.is_used_up()); ++updates_.next) {
      if (stored_rows_left_ == 0 || updates_.keys[updates_.next] != stored_.keys[stored_.next]) continue;
      matches.push_back({updates_.next - first, stored_.next++});
      --stored_rows_left_;
    }
    BatchPtr rows = updates_.rows->Slice(first, updates_.next - first);
    if (matches.empty()) return rows;

    const arrow::BinaryArray kept_sets(rows->column_data()[job_.kept_set_column()]);
    arrow::ArrayDataVector columns = rows->column_data();
    std::vector<Pick> picks(rows->num_rows());
    for (size_t i = job_.state.table.key->columns.size(); i < stored_columns_.size(); ++i) {
      const int64_t id = stored_columns_[i].id;
      for (uint32_t row = 0; row < picks.size(); ++row) picks[row] = {0, row};
      for (const Match& match : matches) {
        if (KeptSetHas(kept_sets.GetView(match.update), id)) picks[match.update] = {1, match.stored};
      }
      std::shared_ptr<arrow::ArrayData>& column = columns[IndexOfId(job_.columns, id)];
      HEADRACE_ASSIGN_OR_RETURN(column, GatherArrays({column, stored_.rows->column_data()[i]}, picks));
    }
    return arrow::RecordBatch::Make(rows->schema(), rows->num_rows(), std::move(columns));
  }

  absl::Status CheckNotNull(const arrow::RecordBatch& rows) const {
    const Columns& columns = job_.state.table.columns;
    for (int i = 0; i < std::ssize(columns); ++i) {
      if (columns[i].nullable || rows.column_data()[i]->GetNullCount() == 0) continue;
      int64_t row = 0;
      while (rows.column_data()[i]->IsValid(row)) ++row;
      return RefusedError(
          absl::StrCat(PlaceOfValue(rows.column_data().back()->GetValues<int64_t>(1)[row], columns[i].name),
                       ": table ", Quoted(job_.state.table.name.ToString()),
                       " has no row with this key, so there is no value to keep, and the column is NOT NULL "
                       "without a default"));
    }
    return absl::OkStatus();
  }

  const TabletJob& job_;
  const Columns stored_columns_;
  const BatchSource read_updates_;
  const BatchSource read_stored_;
  int64_t stored_rows_left_;
  KeyedBatch updates_;
  KeyedBatch stored_;
};

// Gives some inlined rows of one SQL table, reading the catalog anew for each batch.
struct ChosenInlinedRows {
  absl::StatusOr<BatchPtr> operator()() {
    if (rows_read == std::ssize(row_ids)) return nullptr;
    const auto read = [&](Connection& db) -> absl::StatusOr<InlinedRows> {
      HEADRACE_ASSIGN_OR_RETURN(const Columns columns, table.ReadColumns(db));
      return ReadInlined(db, table, columns, plan->snapshot, after_place, kStoredRowsAtOnce,
                         kNarrowBatchBytes, row_ids);
    };
    HEADRACE_ASSIGN_OR_RETURN(const InlinedRows rows, store.catalog.Get(read));
    if (rows.batch->num_rows() == 0) return nullptr;
    after_place = rows.last_place;
    rows_read += rows.batch->num_rows();
    return FitInlined(*plan, rows.batch, 0, rows.batch->num_rows());
  }

  Store& store;
  std::shared_ptr<const ReadPlan> plan;
  InlinedTable table;
  std::span<const int64_t> row_ids;
  int64_t after_place = 0;
  int64_t rows_read = 0;
};

}  // namespace

void KeptValues::Add(const StoredRow& row, std::string_view kept_set) {
  if (row.inlined != nullptr) {
    inlined_[row.inlined->sql_table].push_back(row.inlined->row_id);
  } else {
    in_files_[row.file].add(row.position);
  }
  ++rows_;
  any_kept_.resize(std::max(any_kept_.size(), kept_set.size()));
  for (size_t i = 0; i < kept_set.size(); ++i) any_kept_[i] = static_cast<char>(any_kept_[i] | kept_set[i]);
}

Columns KeptValues::ColumnsToRead() const {
  const Table& table = job_.state.table;
  Columns columns;
  for (const KeyPart& part : table.key->KeyParts(table.columns))
    columns.push_back(table.columns[part.column]);
  std::ranges::copy_if(table.columns, std::back_inserter(columns),
                       [&](const Column& column) { return KeptSetHas(any_kept_, column.id); });
  return columns;
}

absl::StatusOr<std::vector<SortInput>> KeptValues::ReadInlinedRows(
    const std::shared_ptr<const ReadPlan>& plan) const {
  std::vector<SortInput> inputs;
  if (inlined_.empty()) return inputs;
  const auto list = [&](Connection& db) { return ListInlinedTables(db, job_.state.table.id); };
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<InlinedTable> tables, job_.store.catalog.Get(list));
  for (const auto& [place, row_ids] : inlined_) {
    const auto table = std::ranges::find(tables, job_.state.inlined_tables[place], &InlinedTable::sql_name);
    if (table != tables.end()) inputs.push_back({ChosenInlinedRows{job_.store, plan, *table, row_ids}});
  }
  return inputs;
}

absl::StatusOr<BatchSource> KeptValues::Complete(BatchSource updates, const SortLimits& limits) {
  const Columns columns = ColumnsToRead();
  HEADRACE_ASSIGN_OR_RETURN(const auto plan,
                            ReadPlan::Make(columns, job_.state.snapshot, limits.batch_bytes));
  HEADRACE_ASSIGN_OR_RETURN(std::vector<SortInput> inputs, ReadInlinedRows(plan));

  SortJob sort = {job_.state.table.key->KeyParts(columns), limits, CountLeaves(columns),
                  [&staging = job_.staging] { return staging.Folder(); }, job_.stop};
  // Reading is most of the work, and holds little. So more threads share the memory than in another sort.
  const int64_t all_cuts = limits.cut_bytes * limits.threads;
  const int64_t most_threads = in_files_.empty() ? 1 : all_cuts / (3 * plan->batch_bytes);
  sort.limits.threads = static_cast<int>(std::clamp<int64_t>(most_threads, 1, job_.threads));
  sort.limits.cut_bytes = all_cuts / sort.limits.threads;
  for (const auto& [place, positions] : in_files_) {
    const ListedFile& file = job_.state.files[place].listed;
    const int stripes = file.rows >= kRowsForStripes ? sort.limits.threads : 1;
    for (int i = 0; i < stripes; ++i) inputs.push_back({ReadPositions(plan, file, positions, {i, stripes})});
  }
  HEADRACE_ASSIGN_OR_RETURN(SortedRows sorted, SortRows(sort, std::move(inputs)));

  BatchSource stored = [merger = std::make_shared<Merger>(std::move(sorted.merger)), limits] {
    return merger->Next(kStoredRowsAtOnce, limits.cut_bytes);
  };
  const auto join =
      std::make_shared<KeptValuesJoin>(job_, std::move(updates), columns, std::move(stored), rows_);
  return [join] { return join->Next(); };
}

}  // namespace headrace::lake
