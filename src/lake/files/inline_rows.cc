#include "lake/files/inline_rows.h"

#include <utility>

#include <arrow/array/array_base.h>
#include <arrow/type.h>

#include "base/status.h"
#include "lake/parquet/footer.h"
#include "lake/sort/gather.h"
#include "types/logical_type.h"
#include "types/stored_text.h"

namespace headrace::lake {
namespace {

using arrow::Type;

int64_t IntegerAt(const arrow::ArrayData& data, int64_t row) {
  switch (data.type->id()) {
    case Type::BOOL:
      return arrow::bit_util::GetBit(data.buffers[1]->data(), data.offset + row) ? 1 : 0;
    case Type::INT8:
      return data.GetValues<int8_t>(1)[row];
    case Type::INT16:
      return data.GetValues<int16_t>(1)[row];
    case Type::INT32:
      return data.GetValues<int32_t>(1)[row];
    case Type::UINT8:
      return data.GetValues<uint8_t>(1)[row];
    case Type::UINT16:
      return data.GetValues<uint16_t>(1)[row];
    case Type::UINT32:
      return data.GetValues<uint32_t>(1)[row];
    default:
      return data.GetValues<int64_t>(1)[row];
  }
}

// Whether a date or timestamp is of the years 1 to 9999. Readers do not agree on the text of others.
bool HasPlainYear(std::string_view text) {
  return text[4] == '-' && text.find("(BC)") == std::string_view::npos;
}

}  // namespace

bool InlineRows::MisleadDuckDb(const Partitioning& partitioning, const Columns& columns,
                               Dialect dialect) const {
  if (dialect == Dialect::kSqlite) return false;
  const auto is_escaped = [](char c) { return c < ' ' || c > '~' || c == '\\' || c == '\'' || c == '"'; };
  for (const PartitionField& field : partitioning) {
    const int index = IndexOfId(columns, field.column_id);
    if (index < 0 || field.buckets() == 1) continue;
    if (columns[index].type != TypeId::kVarchar && columns[index].type != TypeId::kJson) continue;
    for (size_t cell = kInlinedBookkeeping + index; cell < cells_.cells.size(); cell += width_) {
      if (std::ranges::any_of(cells_.cells[cell].bytes, is_escaped)) return true;
    }
  }
  return false;
}

absl::StatusOr<std::unique_ptr<InlineRows>> InlineRows::Of(const Columns& columns,
                                                           const arrow::RecordBatchVector& batches) {
  int64_t bytes = 0;
  for (const auto& batch : batches)
    bytes += BytesOf(*batch) + batch->num_rows() * std::ssize(columns) * int64_t{sizeof(Cell)};
  if (bytes > kMaxInlinedBytes) return nullptr;
  HEADRACE_ASSIGN_OR_RETURN(const FileSchema schema, FileSchema::For(columns));
  return Build(columns, schema, nullptr, batches);
}

absl::StatusOr<std::unique_ptr<InlineRows>> InlineRows::Build(const Columns& columns,
                                                              const FileSchema& schema,
                                                              const Conversion* conversion,
                                                              const arrow::RecordBatchVector& batches) {
  auto result = std::make_unique<InlineRows>();
  for (const auto& batch : batches) result->cells_.rows += batch->num_rows();
  result->width_ = kInlinedBookkeeping + columns.size();
  result->cells_.cells.resize(result->cells_.rows * result->width_);
  std::vector<RowGroupSummary> summary(1);
  summary[0].chunks.reserve(schema.leaves.size());
  Shreds shreds;
  int filled = -1;  // The last column that has its cells.
  for (const Leaf& leaf : schema.leaves) {
    const int index = leaf.top_column;
    const Column& column = columns[index];
    const bool is_first_leaf = std::exchange(filled, index) != index;
    shreds.Clear();
    int64_t row = 0;
    for (const auto& batch : batches) {
      const int64_t count = batch->num_rows();
      if (count == 0) continue;
      ArrayPtr array;
      if (conversion == nullptr || conversion->is_identity(index)) {
        array = batch->column(conversion == nullptr ? index : conversion->source_of(index));
      } else {
        HEADRACE_ASSIGN_OR_RETURN(array, conversion->Apply(*batch, index, 0, count, row));
      }
      if (!Shred(leaf, *array->data(), 0, count, shreds).ok()) {
        return FindRefusedRow(leaf, column.name, {array->data(), 0, count, static_cast<uint64_t>(row)}, 0);
      }
      if (is_first_leaf && !result->Fill(column, array, kInlinedBookkeeping + index, row)) return nullptr;
      row += count;
    }
    ChunkSummary& chunk = summary[0].chunks.emplace_back();
    chunk.levels = static_cast<int64_t>(shreds.definitions.size());
    chunk.values = shreds.value_count;
    chunk.extremes.Add(leaf.storage, shreds.values);
  }
  result->cells_.stats = StatsOf(schema, summary);
  for (size_t i = 0; i < schema.leaves.size(); ++i) {
    const Leaf& leaf = schema.leaves[i];
    const ColumnStats& stats = result->cells_.stats[i];
    const bool is_instant = leaf.type->id() == Type::DATE32 || leaf.type->id() == Type::TIMESTAMP;
    if (is_instant && stats.values > 0 && !(HasPlainYear(*stats.min) && HasPlainYear(*stats.max)))
      return nullptr;
  }
  return result;
}

bool InlineRows::Fill(const Column& column, const ArrayPtr& array, size_t place, int64_t row) {
  const arrow::ArrayData& data = *array->data();
  const InlinedForm form = InlinedFormOf(column);
  const auto cell = [&](int64_t i) -> Cell& { return cells_.cells[(row + i) * width_ + place]; };
  if (form == InlinedForm::kInteger) {
    for (int64_t i = 0; i < data.length; ++i) {
      if (array->IsValid(i)) cell(i) = Cell::Integer(IntegerAt(data, i));
    }
  } else if (form == InlinedForm::kBlob || column.type == TypeId::kVarchar || column.type == TypeId::kJson) {
    arrays_.push_back(array);
    const int32_t* offsets = data.GetValues<int32_t>(1);
    for (int64_t i = 0; i < data.length; ++i) {
      if (array->IsNull(i)) continue;
      const std::string_view bytes(data.GetValues<char>(2, offsets[i]), offsets[i + 1] - offsets[i]);
      if (form == InlinedForm::kText && bytes.find('\0') != std::string_view::npos) return false;
      cell(i) = form == InlinedForm::kBlob ? Cell::Blob(bytes) : Cell::Text(bytes);
    }
  } else {
    // The text may move while it grows, so each cell first notes where its part ends.
    std::string& text = texts_.emplace_back();
    for (int64_t i = 0; i < data.length; ++i) {
      if (array->IsValid(i) && !AppendStoredText(*array, i, text)) return false;
      cell(i).integer = std::ssize(text);
    }
    if (text.find('\0') != std::string::npos) return false;
    for (int64_t i = 0, start = 0; i < data.length; ++i) {
      const int64_t end = cell(i).integer;
      if (array->IsValid(i)) cell(i) = Cell::Text(std::string_view(text).substr(start, end - start));
      start = end;
    }
  }
  return true;
}

}  // namespace headrace::lake
