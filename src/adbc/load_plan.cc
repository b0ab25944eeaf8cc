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

}  // namespace

absl::StatusOr<std::vector<std::string>> NewColumns(const Dialect& dialect, const arrow::Schema& source,
                                                    const TableDefinition& table) {
  std::set<std::string> names;
  for (const Column& column : table.columns) names.insert(absl::AsciiStrToLower(column.name));
  std::vector<std::string> definitions;
  for (const auto& field : source.fields()) {
    if (!names.insert(absl::AsciiStrToLower(field->name())).second) continue;
    if (IsOperationColumn(field->name())) {
      return RefusedError("the column " + Quoted(field->name()) +
                          " marks upserts and deletes, which only a lake's table with a primary key applies; "
                          "rename it to store it as data");
    }
    HEADRACE_RETURN_IF_ERROR(CheckName("column", field->name(), dialect.traits.max_name_bytes));
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr type, PlainTypeOf(*field));
    definitions.push_back(SqlIdentifier(field->name()) + " " + dialect.DeclaredType(*type));
  }
  return definitions;
}

absl::StatusOr<LoadPlan> LoadPlan::Make(const Dialect& dialect, const arrow::Schema& source,
                                        TableDefinition table, bool ignore_extra) {
  const arrow::FieldVector sources = SourcesOf(table, source);
  for (size_t i = 0; i < sources.size(); ++i) {
    const Column& column = table.columns[i];
    const bool is_sent = sources[i] != nullptr || dialect.traits.whole_rows;
    table.staged |= is_sent && !column.cast.empty();
    table.staged |= is_sent && sources[i] == nullptr && (column.has_default || !column.nullable);
  }
  LoadPlan plan;
  plan.dialect_ = &dialect;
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
  return arrow::RecordBatch::Make(encoded_, count, std::move(arrays));
}

}  // namespace headrace::adbc
