#include "lake/ingest/write_plan.h"

#include <iterator>

#include <absl/strings/str_cat.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/demands.h"
#include "base/operation.h"
#include "base/status.h"
#include "base/text.h"
#include "columnar/expanded_size.h"
#include "columnar/keyed_table.h"
#include "columnar/names.h"
#include "columnar/small_chunks.h"
#include "lake/catalog/files.h"
#include "lake/catalog/guessed_columns.h"
#include "lake/catalog/inlined.h"
#include "lake/catalog/table_stats.h"
#include "lake/files/inline_rows.h"
#include "lake/ingest/changes.h"
#include "lake/ingest/kept_sets.h"
#include "lake/ingest/table_shape.h"
#include "lake/keys/file_index.h"
#include "lake/schema/growth.h"

namespace headrace::lake {
namespace {

constexpr int64_t kMaxRowBytes = int64_t{256} << 20;
// A load this large is worth a file, however few rows it has.
constexpr int64_t kMaxInlinedBytesOfALoad = int64_t{2} << 20;
constexpr int64_t kMaxChunkRows = int64_t{1} << 31;
// Arrow's objects for one array and its buffers. They outweigh the values of a small chunk.
constexpr size_t kArrayOverheadBytes = 512;
// What a cast may add to a value.
constexpr int64_t kCastGrowthBytes = 12;

int64_t WeightOf(const WritePlan& plan, const Piece& piece, int64_t limit) {
  int64_t weight = 0;
  for (int column = 0; column < std::ssize(plan.columns) && weight <= limit; ++column) {
    const int source = plan.conversion.source_of(column);
    if (source < 0) {
      weight += piece.count * plan.conversion.fill_bytes(column);
      continue;
    }
    weight += ExpandedSize(*piece.batch->column_data()[source], piece.offset, piece.count, limit);
    if (!plan.conversion.is_identity(column)) weight += piece.count * kCastGrowthBytes;
  }
  return weight;
}

absl::Status AddPieces(const WritePlan& plan, Piece piece, int64_t max_weight, std::vector<Piece>& pieces) {
  const int64_t limit = piece.count == 1 ? kMaxRowBytes : max_weight;
  piece.weight = WeightOf(plan, piece, limit);
  if (piece.weight <= limit) {
    pieces.push_back(std::move(piece));
    return absl::OkStatus();
  }
  if (piece.count == 1) {
    return RefusedError(absl::StrCat("row ", piece.rows_before + 1, " takes more than the ",
                                     ByteSize(kMaxRowBytes), " that a row may take once it is decoded"));
  }
  Piece rest = piece.SplitAfter(piece.count / 2);
  HEADRACE_RETURN_IF_ERROR(AddPieces(plan, std::move(piece), max_weight, pieces));
  return AddPieces(plan, std::move(rest), max_weight, pieces);
}

// Refuses to make an ordinary column of a load's operations, whose deletes would then be stored as rows.
absl::Status CheckNoOperations(const arrow::Schema& source, const WritePlan& plan) {
  const bool has_operations = std::ranges::any_of(source.field_names(), IsOperationColumn);
  if (!has_operations || plan.key || IndexOf(plan.columns, kOperationColumn) >= 0) return absl::OkStatus();
  return RefusedError(absl::StrCat(
      "the column \"__op\" marks upserts and deletes, which need a table with a primary key, and table ",
      Quoted(plan.name.ToString()), plan.table_id ? " has none" : " does not exist",
      plan.table_id ? "; load into a new table, with --key COLUMNS" : "; give --key COLUMNS to create it"));
}

// The load's columns that are for the table.
arrow::Schema WithoutMarkers(const arrow::Schema& source, bool has_key) {
  arrow::FieldVector fields = source.fields();
  std::erase_if(fields, [&](const auto& field) {
    return IsOperationColumn(field->name()) || (has_key && IsKeepColumn(field->name()));
  });
  return arrow::Schema(fields);
}

absl::Status PlanNewColumns(Connection& db, const arrow::Schema& source, WritePlan& plan) {
  HEADRACE_RETURN_IF_ERROR(CheckNoOperations(source, plan));
  HEADRACE_ASSIGN_OR_RETURN(plan.last_column_id, LastColumnId(db, *plan.table_id));
  HEADRACE_ASSIGN_OR_RETURN(
      plan.columns,
      Grown(plan.found_columns, WithoutMarkers(source, plan.key.has_value()), plan.last_column_id));
  plan.adds_columns = SignatureOf(plan.columns) != SignatureOf(plan.found_columns);
  return absl::OkStatus();
}

absl::Status PlanForTable(Connection& db, const LoadSpec& spec, Table& table, WritePlan& plan) {
  plan.table_id = table.id;
  HEADRACE_RETURN_IF_ERROR(MarkGuessedColumns(db, table));
  plan.columns = plan.found_columns = table.columns;
  plan.key = table.key;
  if (plan.key && spec.denied.contains(Operation::kUpsert)) {
    return DeniedError(MayNot(spec.requester.user, Operation::kUpsert, spec.table) +
                       ": it has a primary key, so every load into it is an upsert");
  }
  if (plan.key && !spec.replace) HEADRACE_RETURN_IF_ERROR(CheckReadable(db, table, kNewestSnapshot));
  if (spec.on_new_column == OnNewColumn::kAdd)
    HEADRACE_RETURN_IF_ERROR(PlanNewColumns(db, *plan.decoder.schema(), plan));
  HEADRACE_RETURN_IF_ERROR(CheckShape(table, spec.shape));
  if (!table.key && !table.partitioning.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(plan.next_row_id, NextRowId(db, table.id));
  }
  return CheckWritable(table);
}

// `old` is the table that the new one takes the place of, or null.
absl::StatusOr<Table> PlanNewTable(Connection& db, const LoadSpec& spec, const Table* old, WritePlan& plan) {
  const arrow::Schema& source = *plan.decoder.schema();
  if (spec.shape.key.empty()) HEADRACE_RETURN_IF_ERROR(CheckNoOperations(source, plan));
  // Make the new table's columns nullable. That this load has no NULLs says nothing of later loads.
  HEADRACE_ASSIGN_OR_RETURN(Columns columns,
                            ColumnsFor(WithoutMarkers(source, !spec.shape.key.empty()), /*declared=*/false));
  HEADRACE_ASSIGN_OR_RETURN(TableLayout layout, LayoutOf(spec.shape));
  if (old != nullptr) KeepLayout(*old, columns, layout);
  HEADRACE_ASSIGN_OR_RETURN(plan.new_table, TableWithLayout(plan.name, std::move(columns), layout));
  plan.columns = plan.new_table.columns;
  plan.key = plan.new_table.key;
  HEADRACE_ASSIGN_OR_RETURN(const TableOptions inherited, InheritedOptions(db, plan.name, kNewestSnapshot));
  if (old != nullptr) {
    // The options that were set on the old table itself.
    TableOptions& own = plan.new_table.options;
    std::ranges::set_difference(old->options, inherited, std::inserter(own, own.end()));
  }
  Table table = plan.new_table;
  table.options.insert(inherited.begin(), inherited.end());
  HEADRACE_RETURN_IF_ERROR(CheckNotEncrypted(table.options));
  return table;
}

// Decides what becomes of the table's columns that the load lacks.
absl::Status PlanMissingColumns(const LoadSpec& spec, WritePlan& plan) {
  const int width = static_cast<int>(plan.columns.size());
  // A load with an operation column may lack a NOT NULL column, since deletes need only their keys.
  // DeleteFlags then checks each row.
  const bool has_operations = plan.key && plan.conversion.source_of(width) >= 0;
  const bool keeps = plan.key && !spec.replace && spec.missing_columns != MissingColumns::kDefault;
  bool any_source = false;
  for (int i = 0; i < width; ++i) {
    const Column& column = plan.columns[i];
    if (plan.conversion.source_of(i) >= 0) {
      any_source = true;
    } else if (plan.key && plan.key->Uses(column.id)) {
      return RefusedError(absl::StrCat("the load lacks the ",
                                       column.id == plan.key->sequence ? "sequence" : "key", " column ",
                                       Quoted(column.name)));
    } else if (keeps) {
      AddToKeptSet(column.id, plan.kept_by_all);
    } else if (!column.nullable && !column.default_value && !has_operations) {
      return RefusedError(
          absl::StrCat("column ", Quoted(column.name), " is NOT NULL, and the load lacks it"));
    }
  }
  if (any_source || spec.on_new_column == OnNewColumn::kAdd) return absl::OkStatus();
  return RefusedError("the load has none of the columns of table " + Quoted(plan.name.ToString()));
}

// Whether the load creates a table of one tablet, in key order, and only adds whole rows to it.
bool MaySkipPublish(const WritePlan& plan) {
  if (plan.table_id || !plan.key || plan.is_partial()) return false;
  const bool has_operations = plan.conversion.source_of(static_cast<int>(plan.columns.size())) >= 0;
  return !has_operations && plan.key->buckets == 1 && WithoutTablets(plan.partitioning, plan.key).empty() &&
         plan.sort == KeyOrder(*plan.key);
}

absl::StatusOr<std::shared_ptr<arrow::Schema>> ChangeSchemaOf(const WritePlan& plan) {
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ArrowSchemaOf(plan.StoredColumns(), FieldUse::kReading));
  arrow::FieldVector fields = schema->fields();
  for (int i = 0; i < std::ssize(plan.columns); ++i) {
    if (plan.conversion.source_of(i) < 0 && !plan.columns[i].default_value)
      fields[i] = fields[i]->WithType(arrow::null());
  }
  return arrow::schema(std::move(fields));
}

}  // namespace

Piece Piece::SplitAfter(int64_t rows) {
  Piece rest = *this;
  weight = weight * rows / count;
  count = rows;
  rest.offset += rows;
  rest.rows_before += rows;
  rest.count -= rows;
  rest.weight -= weight;
  if (kept_sets) rest.kept_sets = std::static_pointer_cast<arrow::BinaryArray>(kept_sets->Slice(rows));
  return rest;
}

absl::StatusOr<WritePlan> WritePlan::Make(Catalog& catalog, const LoadSpec& spec) {
  HEADRACE_ASSIGN_OR_RETURN(const TableName name, TableName::Parse(spec.table));
  HEADRACE_ASSIGN_OR_RETURN(const ChunkDecoder decoder, ChunkDecoder::Make(spec));
  const arrow::Schema& source = *decoder.schema();
  WritePlan plan = {.name = name, .decoder = decoder, .source_arrays = CountArrays(source.fields())};
  plan.has_demands = HasDemands(spec);
  plan.recreates = spec.recreate;
  TableOptions options;
  HEADRACE_RETURN_IF_ERROR(catalog.ReadBeforeWrite([&](Connection& db) -> absl::Status {
    db.FollowRoutine("plan " + spec.table);
    absl::StatusOr<Table> table = GetTable(db, name);
    if (table.ok() && spec.recreate) {
      table = PlanNewTable(db, spec, &*table, plan);
    } else if (table.ok()) {
      HEADRACE_RETURN_IF_ERROR(PlanForTable(db, spec, *table, plan));
    } else if (absl::IsNotFound(table.status()) && spec.create_if_missing) {
      table = PlanNewTable(db, spec, /*old=*/nullptr, plan);
    }
    HEADRACE_RETURN_IF_ERROR(table.status());
    options = table->options;
    plan.sort = ResolveSort(table->sort, table->columns).value_or(SortColumns());
    plan.partitioning = table->partitioning;
    if (spec.replace_where.empty()) return absl::OkStatus();
    HEADRACE_ASSIGN_OR_RETURN(plan.snapshot, ResolveSnapshot(db));
    const absl::StatusOr<Filter> replaced = Filter::Make({.condition = spec.replace_where}, plan.columns);
    if (replaced.ok()) plan.replaced = *replaced;
    return Annotate(replaced.status(), "the rows to replace");
  }));

  HEADRACE_ASSIGN_OR_RETURN(auto target, ArrowSchemaOf(plan.columns, FieldUse::kLoading));
  for (const auto& field : source.fields()) {
    if (plan.key && absl::EqualsIgnoreCase(field->name(), kDorisOperationColumn))
      return RefusedError(kDorisOperationRefusal);
  }
  if (plan.key) target = target->AddField(target->num_fields(), OperationField(source)).ValueOrDie();
  // A table that release 0.1.0 made may have a column of that name itself.
  plan.names_kept_columns =
      plan.key && IndexOfField(source.fields(), kKeepColumn) >= 0 && IndexOf(plan.columns, kKeepColumn) < 0;
  if (plan.names_kept_columns)
    target = target->AddField(target->num_fields(), arrow::field(kKeepColumn, arrow::utf8())).ValueOrDie();
  if (spec.upsert && !plan.key)
    return RefusedError("the load asks for upserts, but table " + Quoted(name.ToString()) +
                        " has no primary key");
  plan.target = target;
  HEADRACE_ASSIGN_OR_RETURN(plan.options, FileOptions::From(options));
  // With kAdd, the only fields that the target lacks are those which have no type yet, and so no values.
  const ConversionOptions how = {.ignore_extra = spec.on_new_column != OnNewColumn::kFail,
                                 .truncate_times = plan.options.truncate_times};
  HEADRACE_ASSIGN_OR_RETURN(plan.conversion, Conversion::Make(source, *target, how));
  HEADRACE_RETURN_IF_ERROR(PlanMissingColumns(spec, plan));

  plan.may_skip_publish = MaySkipPublish(plan);
  HEADRACE_ASSIGN_OR_RETURN(plan.schema,
                            FileSchema::For(plan.may_skip_publish ? plan.columns : plan.StoredColumns()));
  if (plan.key) {
    HEADRACE_ASSIGN_OR_RETURN(plan.change_schema, ChangeSchemaOf(plan));
  }
  if (!plan.options.sort_on_insert || plan.key) plan.sort.clear();
  plan.inline_rows =
      CanInline(plan.columns, catalog.dialect()) && !plan.replaced ? plan.options.inlining_row_limit : 0;
  return plan;
}

bool WritePlan::IsForSameTable(const WritePlan& other) const {
  return table_id == other.table_id && last_column_id == other.last_column_id &&
         SignatureOf(columns) == SignatureOf(other.columns);
}

absl::Status WritePlan::CheckCanFollow(std::optional<int64_t> id, const Columns& now, bool has_key) const {
  if (!table_id) {
    return has_key && !key ? TableChanged(name, "was created with a primary key while the load ran")
                           : absl::OkStatus();
  }
  if (!id) return TableChanged(name, "was dropped or renamed while the load ran");
  if (id != table_id) return TableChanged(name, "was dropped and created again while the load ran");
  for (size_t i = 0; i < found_columns.size(); ++i) {
    if (i < now.size() && HasOnlyGrown(found_columns[i], now[i])) continue;
    return TableChanged(
        name, "had its columns changed while the load ran, from " + Quoted(found_columns[i].name) + " on");
  }
  return absl::OkStatus();
}

size_t WritePlan::HeldBytes(const Batch& batch) const {
  size_t bytes = 0;
  for (const Chunk& chunk : batch.chunks) bytes += chunk.size() + source_arrays * kArrayOverheadBytes;
  return bytes;
}

bool WritePlan::IsTooLargeToInline(const arrow::RecordBatchVector& batches, size_t loads) const {
  const int64_t limit = std::min(kMaxInlinedBytes, static_cast<int64_t>(loads) * kMaxInlinedBytesOfALoad);
  int64_t bytes = 0;
  for (const auto& batch : batches) {
    const int64_t rows = batch->num_rows();
    for (int column = 0; column < std::ssize(columns) && bytes <= limit; ++column) {
      const int source = conversion.source_of(column);
      bytes += rows * int64_t{sizeof(Cell)} +
               (source < 0 ? rows * conversion.fill_bytes(column)
                           : ExpandedSize(*batch->column_data()[source], 0, rows, limit));
    }
  }
  return bytes > limit;
}

absl::StatusOr<std::vector<Piece>> WritePlan::Split(const Batch& batch, int64_t max_weight) const {
  std::vector<Piece> pieces;
  uint64_t rows_before = batch.first_row;
  HEADRACE_ASSIGN_OR_RETURN(arrow::RecordBatchVector batches, DecodeTogether(decoder, batch.chunks));
  for (std::shared_ptr<arrow::RecordBatch>& decoded : batches) {
    const int64_t rows = decoded->num_rows();
    if (rows > kMaxChunkRows)
      return RefusedError(absl::StrCat("a chunk may have at most ", kMaxChunkRows, " rows"));
    if (rows == 0) continue;
    HEADRACE_RETURN_IF_ERROR(
        AddPieces(*this, {std::move(decoded), 0, rows, rows_before}, max_weight, pieces));
    rows_before += rows;
  }
  for (size_t i = 0; names_kept_columns && i < pieces.size(); ++i) {
    HEADRACE_ASSIGN_OR_RETURN(pieces[i].kept_sets, ReadKeptSets(*this, pieces[i]));
  }
  return pieces;
}

absl::Status TableChanged(const TableName& name, std::string_view how) {
  // Not Aborted, which tells a loader to start again: that would bring a dropped table back.
  return absl::FailedPreconditionError(
      absl::StrCat("table ", Quoted(name.ToString()), " ", how, "; nothing was loaded"));
}

}  // namespace headrace::lake
