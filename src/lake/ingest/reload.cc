#include "lake/ingest/reload.h"

#include <cstdint>
#include <memory>

#include <arrow/api.h>

#include "base/status.h"
#include "columnar/keyed_table.h"
#include "lake/ingest/kept_sets.h"
#include "lake/read/file_rows.h"

namespace headrace::lake {
namespace {

constexpr int64_t kReloadedBatchBytes = int64_t{1} << 20;
constexpr size_t kMaxReloadedChunkBytes = size_t{1} << 30;  // More than any row takes.

// A column that came without a type has none again, so that it fits whichever type the table has given it.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ReloadedSchema(const WritePlan& plan) {
  HEADRACE_ASSIGN_OR_RETURN(const auto stored, ArrowSchemaOf(plan.StoredColumns(), FieldUse::kDescribing));
  arrow::FieldVector fields = stored->fields();
  for (int i = 0; i < std::ssize(plan.columns); ++i) {
    const int source = plan.conversion.source_of(i);
    if (source >= 0 && plan.decoder.schema()->field(source)->type()->id() == arrow::Type::NA)
      fields[i] = arrow::field(fields[i]->name(), arrow::null());
  }
  if (plan.is_partial()) fields.back() = arrow::field(kKeepColumn, arrow::utf8());
  return arrow::schema(fields);
}

}  // namespace

absl::StatusOr<LoadSpec> SpecForReload(const WritePlan& plan, LoadSpec spec) {
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ReloadedSchema(plan));
  HEADRACE_RETURN_IF_ERROR(SetSchema(spec, *schema));
  return spec;
}

absl::Status Reload(const WritePlan& plan, const Staging& staging, std::span<const DataFile> files,
                    OrderedWriter& writer) {
  HEADRACE_ASSIGN_OR_RETURN(const auto schema, ReloadedSchema(plan));
  HEADRACE_ASSIGN_OR_RETURN(const auto read, ReadPlan::Make(plan.StoredColumns(), 0, kReloadedBatchBytes));
  uint64_t ordinal = 0;
  uint64_t first_row = 0;
  for (const DataFile& file : files) {
    for (const BatchSource source = ReadFile(read, StagedFile(staging.store(), staging.id(), file));;) {
      HEADRACE_ASSIGN_OR_RETURN(const BatchPtr rows, source());
      if (!rows) break;
      arrow::ArrayDataVector columns = rows->column_data();
      for (int i = 0; i < schema->num_fields(); ++i) {
        if (schema->field(i)->type()->id() == arrow::Type::NA)
          columns[i] = arrow::NullArray(rows->num_rows()).data();
      }
      if (plan.is_partial()) {
        HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr names,
                                  NamesOfKeptSets(plan.columns, arrow::BinaryArray(columns.back())));
        columns.back() = names->data();
      }
      Batch batch = {
          .ordinal = ordinal++, .first_row = first_row, .rows = static_cast<uint64_t>(rows->num_rows())};
      first_row += batch.rows;
      HEADRACE_ASSIGN_OR_RETURN(
          batch.chunks, EncodeChunks(*Relabelled(schema, rows->num_rows(), columns), kMaxReloadedChunkBytes));
      // This is never Blocked: it is the batch that the writer needs next, and no other thread is writing.
      HEADRACE_RETURN_IF_ERROR(writer.Write(batch, nullptr));
    }
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
