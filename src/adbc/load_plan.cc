#include "adbc/load_plan.h"

#include <algorithm>
#include <map>
#include <set>

#include <absl/strings/ascii.h>
#include <arrow/array/array_base.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/expanded_size.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "columnar/plain_type.h"
#include "types/exact_cast.h"
#include "types/logical_type.h"

namespace headrace::adbc {
namespace {

// What a cast or a driver may add to a value.
constexpr int64_t kGrowthBytes = 8;

absl::StatusOr<TypePtr> PlainTypeOf(const arrow::Field& field) {
  absl::StatusOr<TypePtr> type = PlainType(field.type());
  if (!type.ok()) return Annotate(type.status(), "column " + Quoted(field.name()));
  return type;
}

// For each column of the table, the field that fills it, or null. Case is ignored, unless the table has names
// that differ only in case.
arrow::FieldVector SourcesOf(const TableDefinition& table, const arrow::Schema& source) {
  std::map<std::string, size_t> exact;
  std::map<std::string, size_t> folded;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    exact.emplace(table.columns[i].name, i);
    folded.emplace(absl::AsciiStrToLower(table.columns[i].name), i);
  }
  arrow::FieldVector sources(table.columns.size());
  for (const auto& field : source.fields()) {
    if (const auto same = exact.find(field->name()); same != exact.end()) {
      sources[same->second] = field;
    } else if (const auto like = folded.find(absl::AsciiStrToLower(field->name())); like != folded.end()) {
      sources[like->second] = field;
    }
  }
  return sources;
}

// Also allows NULL outside the key, which a delete has, and leaves that check to the database.
absl::StatusOr<Upserts> PlanUpserts(TableDefinition& table, const arrow::FieldVector& sources,
                                    const LoadSpec& spec, const Rows& key) {
  if (key.empty())
    return RefusedError("the load asks for upserts, but table " + Quoted(table.name.table) +
                        " has no primary key");
  std::vector<Column> sent;
  std::vector<size_t> key_places;
  std::vector<Column> reset;
  for (size_t i = 0; i < sources.size(); ++i) {
    Column& column = table.columns[i];
    if (IsOperationColumn(column.name) || IsKeepColumn(column.name))
      return RefusedError("upserts cannot go to a table with a column " + Quoted(column.name) +
                          ", which marks them");
    const bool is_of_key = std::ranges::count(key, Row{column.name}) > 0;
    column.nullable = !is_of_key;
    if (sources[i] != nullptr) {
      if (is_of_key) key_places.push_back(sent.size());
      sent.push_back(column);
    } else if (is_of_key) {
      return RefusedError("the load lacks the key column " + Quoted(column.name));
    } else if (spec.missing_columns == MissingColumns::kDefault) {
      reset.push_back(column);
    }
  }
  if (key_places.size() < key.size()) return RefusedError("the table's primary key has a generated column");
  table.staged = true;
  return Upserts(std::move(sent), std::move(key_places), std::move(reset));
}

absl::Status OperationWithoutUpsert() {
  return RefusedError(
      R"(the column "__op" marks upserts and deletes; pass --upsert to apply them by a table's )"
      "primary key, or rename it to store it as data");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> NewColumns(const Dialect& dialect, const arrow::Schema& source,
                                                    const TableDefinition& table, bool upserts) {
  std::set<std::string> names;
  for (const Column& column : table.columns) names.insert(absl::AsciiStrToLower(column.name));
  std::vector<std::string> definitions;
  for (const auto& field : source.fields()) {
    if (!names.insert(absl::AsciiStrToLower(field->name())).second) continue;
    if (upserts && (IsOperationColumn(field->name()) || IsKeepColumn(field->name()))) continue;
    if (IsOperationColumn(field->name())) return OperationWithoutUpsert();
    HEADRACE_RETURN_IF_ERROR(CheckName("column", field->name(), dialect.traits.max_name_bytes));
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, PlainTypeOf(*field));
    definitions.push_back(SqlIdentifier(field->name()) + " " + dialect.DeclaredType(*type));
  }
  return definitions;
}

absl::StatusOr<LoadPlan> LoadPlan::Make(const Dialect& dialect, const arrow::Schema& source,
                                        TableDefinition table, const LoadSpec& spec, const Rows& key) {
  const arrow::FieldVector sources = SourcesOf(table, source);
  for (size_t i = 0; i < sources.size(); ++i) {
    const Column& column = table.columns[i];
    const bool is_sent = sources[i] != nullptr || dialect.traits.whole_rows;
    table.staged |= is_sent && !column.cast.empty();
    table.staged |= is_sent && sources[i] == nullptr && (column.has_default || !column.nullable);
  }
  LoadPlan plan;
  plan.dialect_ = &dialect;
  if (spec.upsert) {
    HEADRACE_ASSIGN_OR_RETURN(plan.upserts_, PlanUpserts(table, sources, spec, key));
  }
  plan.table_ = {.name = table.name, .staged = table.staged};
  arrow::FieldVector target;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i] == nullptr && (table.staged || !dialect.traits.whole_rows)) continue;
    Column& column = plan.table_.columns.emplace_back(std::move(table.columns[i]));
    if (column.type == nullptr) {
      HEADRACE_ASSIGN_OR_RETURN(column.type, PlainTypeOf(*sources[i]));
    }
    target.push_back(arrow::field(column.name, column.type));
  }
  if (spec.upsert)
    target.insert(target.end(), {OperationField(source), arrow::field(kKeepColumn, arrow::utf8())});
  const bool ignore_extra = spec.on_new_column == OnNewColumn::kIgnore;
  if (!ignore_extra && IndexOfField(source.fields(), kOperationColumn) >= 0 &&
      IndexOfField(target, kOperationColumn) < 0)
    return OperationWithoutUpsert();
  HEADRACE_ASSIGN_OR_RETURN(plan.conversion_,
                            Conversion::Make(source, arrow::Schema(target), {.ignore_extra = ignore_extra}));
  if (std::ranges::count(sources, nullptr) == std::ssize(sources)) {
    return RefusedError("the load has none of the columns of table " + Quoted(table.name.table));
  }
  return plan;
}

int64_t LoadPlan::Weigh(const arrow::RecordBatch& batch, int64_t offset, int64_t count, int64_t limit) const {
  int64_t weight = 0;
  for (int column = 0; column < std::ssize(table_.columns) && weight <= limit; ++column) {
    const int source = conversion_.source_of(column);
    if (source >= 0) weight += ExpandedSize(*batch.column_data()[source], offset, count, limit);
    if (!conversion_.is_identity(column)) weight += count * kGrowthBytes;
  }
  return weight;
}

absl::StatusOr<ArrayPtr> LoadPlan::EncodeColumn(const Column& column, const ArrayPtr& values) const {
  if (!column.nullable && values->null_count() > 0)
    return RefusedError("it is NULL, but the column is NOT NULL");
  return dialect_->Encode(column, values);
}

absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> LoadPlan::Encode(const arrow::RecordBatch& batch,
                                                                     int64_t offset, int64_t count,
                                                                     uint64_t rows_before) {
  arrow::ArrayVector arrays;
  arrow::FieldVector fields;
  for (const Column& column : table_.columns) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr values, conversion_.Apply(batch, static_cast<int>(arrays.size()),
                                                                       offset, count, rows_before));
    absl::StatusOr<ArrayPtr> encoded = EncodeColumn(column, values);
    if (!encoded.ok()) {
      const int64_t row =
          FirstRejectedRow(*values, [&](const ArrayPtr& part) { return EncodeColumn(column, part).ok(); });
      return Annotate(encoded.status(), PlaceOfValue(rows_before + row, column.name));
    }
    if (encoded_ == nullptr) fields.push_back(arrow::field(column.name, (*encoded)->type()));
    arrays.push_back(*std::move(encoded));
  }
  if (encoded_ == nullptr) encoded_ = arrow::schema(std::move(fields));
  auto rows = arrow::RecordBatch::Make(encoded_, count, std::move(arrays));
  if (!upserts_) return rows;

  const int width = rows->num_columns();
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr operations,
                            conversion_.Apply(batch, width, offset, count, rows_before));
  HEADRACE_ASSIGN_OR_RETURN(const auto is_delete, ReadDeleteFlags(*operations, rows_before));
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr kept,
                            conversion_.Apply(batch, width + 1, offset, count, rows_before));
  return upserts_->WithShapes(*rows, *is_delete, static_cast<const arrow::StringArray&>(*kept), rows_before);
}

absl::Status LoadPlan::Send(Connection& db, const arrow::RecordBatchVector& rows) {
  return upserts_ ? upserts_->Apply(*dialect_, db, table_.name, rows) : dialect_->Append(db, table_, rows);
}

}  // namespace headrace::adbc
