#include "lake/schema/primary_key.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/keyed_table.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

// The field id of the delete flag. Only versions that wait to be published have that column, so no reader of
// the table sees it.
constexpr int64_t kDeleteFlagField = 2147483000;
constexpr int64_t kKeptSetField = 2147483003;  // The same for the kept set.

absl::StatusOr<int64_t> ClaimKeyColumn(const PrimaryKey& key, std::string_view role, const std::string& name,
                                       Columns& columns) {
  const std::string refusal = absl::StrCat(Quoted(name), " cannot be ", role);
  const int index = IndexOf(columns, name);
  if (index < 0) return RefusedError(refusal + ": the table has no such column");
  Column& column = columns[index];
  // Keys are compared as bytes, but equal JSON values or intervals can have different bytes.
  if (!column.children.empty() || column.type == TypeId::kJson || column.type == TypeId::kInterval) {
    return RefusedError(absl::StrCat(refusal, ": its type is ", column.type.DuckLakeName()));
  }
  if (key.Uses(column.id)) return RefusedError(refusal + ": it is in the key already");
  column.nullable = false;
  return column.id;
}

}  // namespace

absl::StatusOr<std::optional<PrimaryKey>> PrimaryKey::For(const TableLayout& layout, Columns& columns) {
  if (layout.key.empty()) {
    if (layout.buckets == 1 && layout.sequence.empty()) return std::nullopt;
    return RefusedError("only a table with a primary key can have buckets or a sequence column");
  }
  if (layout.key.size() > kMaxKeyColumns) {
    return RefusedError(absl::StrCat("a primary key may have at most ", kMaxKeyColumns, " columns"));
  }
  if (layout.buckets < 1 || layout.buckets > kMaxBuckets) {
    return RefusedError(absl::StrCat("a table has 1 to ", kMaxBuckets, " buckets, not ", layout.buckets));
  }
  HEADRACE_RETURN_IF_ERROR(CheckNoOperationColumn(columns));
  if (IndexOf(columns, kKeepColumn) >= 0) {
    return RefusedError(
        "a table with a primary key cannot have a column \"__keep\", since loads mark their "
        "partial updates with it");
  }
  PrimaryKey key = {.buckets = layout.buckets};
  for (const std::string& name : layout.key) {
    HEADRACE_ASSIGN_OR_RETURN(const int64_t id, ClaimKeyColumn(key, "in the key", name, columns));
    key.columns.push_back(id);
  }
  if (!layout.sequence.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(key.sequence,
                              ClaimKeyColumn(key, "the sequence column", layout.sequence, columns));
  }
  key.types = key.TypesIn(columns);
  return key;
}

bool PrimaryKey::Uses(int64_t column_id) const {
  return column_id == sequence || std::ranges::find(columns, column_id) != columns.end();
}

std::string PrimaryKey::TypesIn(const Columns& all) const {
  std::string text;
  for (const Column& column : all) {
    if (Uses(column.id)) absl::StrAppend(&text, column.id, " ", column.type.DuckLakeName(), ";");
  }
  return text;
}

std::vector<KeyPart> PrimaryKey::KeyParts(const Columns& all) const {
  std::vector<KeyPart> parts;
  parts.reserve(columns.size());
  for (const int64_t id : columns) parts.push_back({IndexOfId(all, id)});
  return parts;
}

std::vector<KeyPart> PrimaryKey::SequenceParts(const Columns& all) const {
  if (!sequence) return {};
  return {KeyPart{.column = IndexOfId(all, *sequence), .nulls_first = true}};
}

Columns PrimaryKey::ColumnsIn(const Columns& all) const {
  Columns used;
  for (const int64_t id : columns) used.push_back(all[IndexOfId(all, id)]);
  if (sequence) used.push_back(all[IndexOfId(all, *sequence)]);
  return used;
}

Column DeleteFlagColumn() {
  // A version's files lack it if they were written to be the table's own; see ingest/sorted_load.h.
  return {
      .id = kDeleteFlagField, .name = kOperationColumn, .type = TypeId::kBoolean, .initial_default = "false"};
}

Column KeptSetColumn() { return {.id = kKeptSetField, .name = kKeepColumn, .type = TypeId::kBlob}; }

void AddToKeptSet(int64_t column_id, std::string& set) {
  if (column_id / 8 >= std::ssize(set)) set.resize(column_id / 8 + 1);
  set[column_id / 8] = static_cast<char>(set[column_id / 8] | 1 << column_id % 8);
}

Columns ChangeColumns(const PrimaryKey& key, Columns columns, bool partial) {
  for (Column& column : columns) column.nullable = !key.Uses(column.id);
  columns.push_back(DeleteFlagColumn());
  if (partial) columns.push_back(KeptSetColumn());
  return columns;
}

absl::Status CheckNoOperationColumn(const Columns& columns) {
  const int index = std::max(IndexOf(columns, kOperationColumn), IndexOf(columns, kDorisOperationColumn));
  if (index < 0) return absl::OkStatus();
  return RefusedError(absl::StrCat("a table with a primary key cannot have a column ",
                                   Quoted(columns[index].name), ", since loads mark their deletes with it"));
}

}  // namespace headrace::lake
