#include "lake/read/filter.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include "base/status.h"
#include "lake/bytes.h"
#include "lake/schema/bound.h"
#include "lake/schema/bucket_hash.h"
#include "types/logical_type.h"

namespace headrace::lake {
namespace {

// An integer of a Parquet file as a Bound. The file may count time in another unit than the column.
absl::int128 FromStored(absl::int128 number, const parquet::LogicalType& logical,
                        const arrow::DataType& type) {
  using Unit = parquet::LogicalType::TimeUnit;
  if (!logical.is_timestamp() || type.id() != arrow::Type::TIMESTAMP) return number;
  const Unit::unit unit = static_cast<const parquet::TimestampLogicalType&>(logical).time_unit();
  const int64_t stored_ticks =
      unit == Unit::MILLIS ? 1000 : (unit == Unit::MICROS ? 1'000'000 : kNanosPerSecond);
  return number * TicksPerSecond(static_cast<const arrow::TimestampType&>(type).unit()) / stored_ticks;
}

// A minimum or maximum from the statistics in a Parquet footer.
std::optional<Bound> DecodeStoredBound(const parquet::ColumnDescriptor& column, const std::string& bytes,
                                       const arrow::DataType& type) {
  const parquet::LogicalType& logical = *column.logical_type();
  const bool is_signed = column.sort_order() != parquet::SortOrder::UNSIGNED;
  const auto real = [](double number) {
    return std::isnan(number) ? std::nullopt : std::optional<Bound>(number);
  };
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return absl::int128(bytes.at(0) & 1);
    case parquet::Type::INT32:
      return is_signed ? absl::int128(LoadRaw<int32_t>(bytes.data())) : LoadRaw<uint32_t>(bytes.data());
    case parquet::Type::INT64:
      return FromStored(
          is_signed ? absl::int128(LoadRaw<int64_t>(bytes.data())) : LoadRaw<uint64_t>(bytes.data()), logical,
          type);
    case parquet::Type::FLOAT:
      return real(LoadRaw<float>(bytes.data()));
    case parquet::Type::DOUBLE:
      return real(LoadRaw<double>(bytes.data()));
    case parquet::Type::INT96:
      return std::nullopt;
    default:
      if (type.id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) return std::nullopt;
      if (!logical.is_decimal()) return bytes;
      if (bytes.empty() || bytes.size() > 16) return std::nullopt;
      absl::int128 number = static_cast<signed char>(bytes[0]);
      for (size_t i = 1; i < bytes.size(); ++i) number = number * 256 + static_cast<unsigned char>(bytes[i]);
      return number;
  }
}

// NaN is above every number, but no stored maximum includes it.
bool MayHaveNan(const arrow::DataType& type, const ColumnStats* stats) {
  return arrow::is_floating(type.id()) && (stats == nullptr || stats->has_nan != false);
}

std::optional<Bound> CatalogBound(const arrow::DataType& type, const std::optional<std::string>& text,
                                  bool is_max) {
  std::optional<Bound> bound = text ? ParseBound(type, *text) : std::nullopt;
  if (!bound || type.id() != arrow::Type::DOUBLE) return bound;
  // The column may have been a FLOAT when this bound was written. The same text is a slightly different
  // number as a FLOAT, so take whichever reading gives the wider range.
  const Bound narrow = ParseBound(*arrow::float32(), *text).value_or(*bound);
  return is_max ? std::max(*bound, narrow) : std::min(*bound, narrow);
}

void NarrowByPartition(const Partition& partition, int64_t column_id, const arrow::DataType& type,
                       expr::Range& range) {
  // DuckDB takes the parts of a TIMESTAMPTZ in the zone of its session, which the catalog does not record.
  const bool has_zone = type.id() == arrow::Type::TIMESTAMP &&
                        !static_cast<const arrow::TimestampType&>(type).timezone().empty();
  for (size_t i = 0; i < partition.values.size(); ++i) {
    const PartitionField& field = (*partition.by)[i];
    int64_t number = 0;
    if (field.column_id != column_id || !absl::SimpleAtoi(partition.values[i].value_or(""), &number))
      continue;
    if (field.is_part_of_time() && !has_zone) range.parts[field.transform] = number;
    if (const int buckets = field.buckets(); buckets > 0)
      range.may_have = [=](const arrow::Array& value) {
        return BucketOf(BucketHashes(value)[0], buckets) == number;
      };
  }
}

std::string ConditionOf(const ScanFilter& filter) {
  constexpr std::string_view kOperators[] = {"=", "<>", "<", "<=", ">", ">="};
  if (!filter.condition.empty()) return filter.condition;
  return absl::StrCat(SqlIdentifier(filter.column), " ", kOperators[static_cast<size_t>(filter.op)], " '",
                      absl::StrReplaceAll(filter.value, {{"'", "''"}}), "'");
}

}  // namespace

absl::StatusOr<Filter> Filter::Make(const ScanFilter& filter, const Columns& columns) {
  Filter made;
  HEADRACE_ASSIGN_OR_RETURN(
      made.condition_, RowExpression::Bind(ConditionOf(filter), columns, RowExpression::Use::kCondition));
  for (const expr::Input& input : made.condition_.bound().inputs()) {
    const Column* column = &made.condition_.columns()[input.column];
    for (const int field : input.fields) column = &column->children[field];
    made.inputs_.push_back({column->id, column->type.ToArrow()});
  }
  return made;
}

Columns Filter::AddedTo(Columns columns) const {
  for (const Column& column : condition_.columns()) {
    if (IndexOfId(columns, column.id) < 0) columns.push_back(column);
  }
  return columns;
}

absl::Status Filter::ReadStats(Connection& db, const Table& table, std::vector<ListedFile>& files) const {
  for (const Input& input : inputs_)
    HEADRACE_RETURN_IF_ERROR(ReadFileStats(db, table, input.column_id, files));
  return absl::OkStatus();
}

Verdict Filter::Judge(const ListedFile& file) const {
  std::vector<expr::Range> ranges;
  for (const auto& [id, type] : inputs_) {
    expr::Range& range = ranges.emplace_back();
    if (!type) continue;
    NarrowByPartition(file.partition, id, *type, range);
    const ColumnStats* const stats = file.StatsOf(id);
    if (stats == nullptr) continue;
    range.may_be_null = stats->nulls != 0;
    range.may_have_value = stats->values != 0;
    range.min = CatalogBound(*type, stats->min, /*is_max=*/false);
    if (!MayHaveNan(*type, stats)) range.max = CatalogBound(*type, stats->max, /*is_max=*/true);
  }
  return condition_.bound().Judge(ranges);
}

bool Filter::MayMatch(const parquet::RowGroupMetaData& group, const ListedFile& file) const {
  // A mapped column may have another scale or unit than the table's, and so may its statistics.
  if (file.mapping) return true;
  std::vector<expr::Range> ranges(inputs_.size());
  for (int leaf = 0; leaf < group.num_columns(); ++leaf) {
    const parquet::ColumnDescriptor& column = *group.schema()->Column(leaf);
    const auto input = std::ranges::find(inputs_, column.schema_node()->field_id(), &Input::column_id);
    if (input == inputs_.end() || !input->type) continue;
    const auto chunk = group.ColumnChunk(leaf);
    const std::shared_ptr<parquet::Statistics> stats = chunk->is_stats_set() ? chunk->statistics() : nullptr;
    if (!stats) continue;
    expr::Range& range = ranges[input - inputs_.begin()];
    range.may_be_null = !stats->HasNullCount() || stats->null_count() > 0;
    range.may_have_value = !stats->HasNullCount() || stats->null_count() < chunk->num_values();
    if (!stats->HasMinMax()) continue;
    range.min = DecodeStoredBound(column, stats->EncodeMin(), *input->type);
    if (!MayHaveNan(*input->type, file.StatsOf(input->column_id)))
      range.max = DecodeStoredBound(column, stats->EncodeMax(), *input->type);
  }
  return condition_.bound().Judge(ranges) != Verdict::kNone;
}

absl::StatusOr<BatchPtr> Filter::Apply(const BatchPtr& rows) const {
  std::vector<expr::Fault> faults;
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr results, condition_.Evaluate(*rows, faults));
  if (!faults.empty()) return RefusedError("the condition fails for a row of the table: " + faults[0].cause);
  const auto& is_met = static_cast<const arrow::BooleanArray&>(*results);
  std::vector<Pick> picks;
  for (uint32_t row = 0; row < rows->num_rows(); ++row) {
    if (is_met.IsValid(row) && is_met.Value(row)) picks.push_back({0, row});
  }
  return std::ssize(picks) == rows->num_rows() ? rows : GatherRows({&rows, 1}, picks);
}

}  // namespace headrace::lake
