#include "lake/keys/duplicates.h"

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>

#include "base/status.h"
#include "base/text.h"
#include "lake/catalog/keys.h"
#include "lake/read/inlined_rows.h"
#include "lake/read/row_order.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

constexpr size_t kMostExamples = 100;

// The columns that follow the key and the sequence column. The last two are NULL in inlined rows.
enum PlaceColumns { kAddedAt, kRowId, kFileId, kPosition, kPlaceColumnCount };

struct KeyedRow {
  int64_t Place(PlaceColumns column) const {
    return PlaceArray(column)->data()->GetValues<int64_t>(1)[index];
  }
  std::shared_ptr<arrow::Array> PlaceArray(PlaceColumns column) const {
    return batch->column(batch->num_columns() - kPlaceColumnCount + column);
  }

  BatchPtr batch;
  uint32_t index = 0;
};

std::string FormatKey(const PrimaryKey& key, const Columns& columns, const KeyedRow& row) {
  std::string text;
  for (const KeyPart& part : key.KeyParts(columns)) {
    absl::StrAppend(&text, text.empty() ? "" : ", ", columns[part.column].name, "=");
    AppendText(*row.batch->column(part.column), row.index, text);
  }
  return Printable(text);
}

void NoteOlderRow(const KeyedRow& row, DuplicateKeys& found) {
  if (row.PlaceArray(kFileId)->IsNull(row.index)) {
    found.older_inlined.emplace_back(row.Place(kRowId), row.Place(kAddedAt));
  } else {
    found.older_in_files[row.Place(kFileId)].add(static_cast<uint32_t>(row.Place(kPosition)));
  }
}

// Sorts the table's rows by key, and the rows of one key from the oldest to the newest.
absl::StatusOr<BatchSource> SortByKey(const TableState& state, const std::vector<BatchPtr>& inlined,
                                      const Columns& columns, size_t memory_bytes,
                                      const std::stop_token& stop) {
  SortJob job = {state.table.key->KeyParts(columns), SortLimits::For(memory_bytes, 0), CountLeaves(columns),
                 TemporaryFolder, stop};
  HEADRACE_ASSIGN_OR_RETURN(const auto plan, ReadPlan::Make(columns, state.snapshot, job.limits.batch_bytes));
  std::vector<SortInput> inputs;
  inputs.reserve(state.files.size() + inlined.size());
  for (const ListedFile& file : state.files)
    inputs.push_back({ReadFile(plan, file), false, DecodedBytes(*plan, file)});
  for (const BatchPtr& stored : inlined) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, FitInlined(*plan, stored, 0, stored->num_rows()));
    inputs.push_back({SourceOf(rows), false, BytesOf(*rows)});
  }
  for (const KeyPart& part : state.table.key->SequenceParts(columns)) job.key.push_back(part);
  job.key.insert(job.key.end(), {{IndexOfId(columns, kSnapshotField)}, {IndexOfId(columns, kRowIdField)}});
  return SortedWhenRead(job, std::move(inputs));
}

}  // namespace

absl::StatusOr<DuplicateKeys> DuplicateKeys::Find(Store& store, const TableName& name, size_t memory_bytes,
                                                  const std::stop_token& stop) {
  TableState state;
  std::vector<BatchPtr> inlined;
  HEADRACE_RETURN_IF_ERROR(store.catalog.Read([&](Connection& db) -> absl::Status {
    HEADRACE_ASSIGN_OR_RETURN(state, TableState::Read(db, name, std::nullopt));
    if (!state.table.key) return absl::NotFoundError("the table has been dropped and created again");
    HEADRACE_RETURN_IF_ERROR(CheckKeyColumns(state.table));
    HEADRACE_RETURN_IF_ERROR(CheckReadable(db, state.table, state.snapshot));
    HEADRACE_ASSIGN_OR_RETURN(inlined, ReadAllInlined(db, state.table.id, state.snapshot));
    return absl::OkStatus();
  }));
  state.Locate(store);
  const PrimaryKey& key = *state.table.key;
  Columns columns = key.ColumnsIn(state.table.columns);
  columns.insert(columns.end(), {SnapshotColumn(), RowIdColumn(), FileIdColumn(), PositionColumn()});
  HEADRACE_ASSIGN_OR_RETURN(const BatchSource sorted, SortByKey(state, inlined, columns, memory_bytes, stop));

  DuplicateKeys found;
  KeyedRow last;
  std::string last_key;
  bool is_counted = false;  // Whether the last key has been counted as a duplicate.
  while (!stop.stop_requested()) {
    HEADRACE_ASSIGN_OR_RETURN(const BatchPtr batch, sorted());
    if (!batch) return found;
    HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*batch, key.KeyParts(columns)));
    for (uint32_t row = 0; row < keys.size(); ++row) {
      if (keys[row] != (row == 0 ? last_key : keys[row - 1])) {
        ++found.keys;
        is_counted = false;
        continue;
      }
      NoteOlderRow(row == 0 ? last : KeyedRow{batch, row - 1}, found);
      if (std::exchange(is_counted, true)) continue;
      if (++found.count <= kMostExamples) found.examples.push_back(FormatKey(key, columns, {batch, row}));
    }
    last = {batch, keys.size() - 1};
    last_key = keys[last.index];
  }
  return StoppedError();
}

}  // namespace headrace::lake
