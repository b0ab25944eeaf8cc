#include "lake/read/filter.h"

#include <algorithm>
#include <cmath>

#include <arrow/array/array_binary.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "lake/sort/keys.h"
#include "types/logical_type.h"
#include "types/parse_values.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

// The factor that turns an integer in a Parquet file into a Bound, which counts time in nanoseconds.
int64_t ScaleOfStored(const parquet::LogicalType& logical) {
  using Unit = parquet::LogicalType::TimeUnit;
  if (logical.is_date()) return 86'400 * kNanosPerSecond;
  if (!logical.is_time() && !logical.is_timestamp()) return 1;
  const Unit::unit unit = logical.is_time()
                              ? static_cast<const parquet::TimeLogicalType&>(logical).time_unit()
                              : static_cast<const parquet::TimestampLogicalType&>(logical).time_unit();
  if (unit == Unit::MILLIS) return 1'000'000;
  return unit == Unit::MICROS ? 1000 : 1;
}

// A minimum or maximum from the statistics in a Parquet footer.
std::optional<Bound> DecodeStoredBound(const parquet::ColumnDescriptor& column, const std::string& bytes) {
  const parquet::LogicalType& logical = *column.logical_type();
  const bool is_signed = column.sort_order() != parquet::SortOrder::UNSIGNED;
  const auto real = [](double number) {
    return std::isnan(number) ? std::nullopt : std::optional<Bound>(number);
  };
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return absl::int128(bytes.at(0) & 1);
    case parquet::Type::INT32:
      return (is_signed ? absl::int128(Load<int32_t>(bytes.data())) : Load<uint32_t>(bytes.data())) *
             ScaleOfStored(logical);
    case parquet::Type::INT64:
      return (is_signed ? absl::int128(Load<int64_t>(bytes.data())) : Load<uint64_t>(bytes.data())) *
             ScaleOfStored(logical);
    case parquet::Type::FLOAT:
      return real(Load<float>(bytes.data()));
    case parquet::Type::DOUBLE:
      return real(Load<double>(bytes.data()));
    default:
      if (!logical.is_decimal()) return bytes;
      if (bytes.empty() || bytes.size() > 16) return std::nullopt;
      absl::int128 number = static_cast<signed char>(bytes[0]);
      for (size_t i = 1; i < bytes.size(); ++i) number = number * 256 + static_cast<unsigned char>(bytes[i]);
      return number;
  }
}

}  // namespace

absl::StatusOr<Filter> Filter::Make(const ScanFilter& condition, const Columns& columns) {
  HEADRACE_ASSIGN_OR_RETURN(const int index, FindColumn(columns, condition.column));
  const Column& column = columns[index];
  const std::string place = "cannot compare column " + Quoted(column.name);
  if (!column.children.empty()) return RefusedError(place + ", which is a " + column.type.DuckLakeName());
  Filter filter;
  filter.column_id_ = column.id;
  filter.op_ = condition.op;
  HEADRACE_ASSIGN_OR_RETURN(filter.type_, ArrowTypeOf(column));
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr text,
                            FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(condition.value), 1)));
  const bool is_blob = column.type == TypeId::kBlob;
  const absl::StatusOr<ArrayPtr> value = FromArrow(ParseStrings(*text, filter.type_));
  if (!value.ok()) return RefusedError(place + ": " + MessageOf(value.status()));
  const KeyPart part;
  const auto row = arrow::RecordBatch::Make(arrow::schema({{"", filter.type_}}), 1, {*value});
  HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(*row, {&part, 1}));
  filter.key_ = keys[0];
  std::string spelled;
  AppendText(**value, 0, spelled);
  filter.bound_ = is_blob ? static_cast<const arrow::BinaryArray&>(**value).GetString(0)
                          : ParseBound(*filter.type_, spelled);
  return filter;
}

bool Filter::Accepts(int order) const {
  using enum ScanFilter::Op;
  if (order == 0) return op_ == kEqual || op_ == kLessOrEqual || op_ == kGreaterOrEqual;
  return op_ == kNotEqual ||
         (order < 0 ? op_ == kLess || op_ == kLessOrEqual : op_ == kGreater || op_ == kGreaterOrEqual);
}

bool Filter::MayMatch(std::optional<Bound> min, std::optional<Bound> max,
                      const std::optional<ColumnStats>& file) const {
  if (!bound_) return true;
  if (min && min->index() != bound_->index()) min.reset();
  if (max && max->index() != bound_->index()) max.reset();
  // NaN sorts above every number, but no maximum includes it.
  if (arrow::is_floating(type_->id()) && !(file && file->has_nan == false)) max.reset();
  const bool below = !min || *min < *bound_;
  const bool above = !max || *bound_ < *max;
  const bool equal = (below || *min == *bound_) && (above || *max == *bound_);
  return (below && Accepts(-1)) || (equal && Accepts(0)) || (above && Accepts(1));
}

bool Filter::MayMatch(const ColumnStats& file) const {
  if (file.values == 0) return false;
  const auto parse = [&](const std::optional<std::string>& text, bool is_max) {
    std::optional<Bound> bound = text ? ParseBound(*type_, *text) : std::nullopt;
    // The column may have been a FLOAT when this bound was written. The same text is a slightly different
    // number as a FLOAT, so take whichever reading gives the wider range.
    if (const auto narrow = bound && type_->id() == arrow::Type::DOUBLE ? ParseBound(*arrow::float32(), *text)
                                                                        : std::nullopt) {
      bound = is_max ? std::max(*bound, *narrow) : std::min(*bound, *narrow);
    }
    return bound;
  };
  return MayMatch(parse(file.min, false), parse(file.max, true), file);
}

bool Filter::MayMatch(const parquet::ColumnChunkMetaData& chunk,
                      const std::optional<ColumnStats>& file) const {
  const std::shared_ptr<parquet::Statistics> stats = chunk.is_stats_set() ? chunk.statistics() : nullptr;
  if (!stats) return true;
  if (stats->HasNullCount() && stats->null_count() == chunk.num_values()) return false;
  if (!stats->HasMinMax()) return true;
  return MayMatch(DecodeStoredBound(*stats->descr(), stats->EncodeMin()),
                  DecodeStoredBound(*stats->descr(), stats->EncodeMax()), file);
}

absl::Status Filter::Apply(const arrow::RecordBatch& rows, int column, std::vector<bool>& keep) const {
  const KeyPart part = {column};
  HEADRACE_ASSIGN_OR_RETURN(const Keys keys, Keys::Encode(rows, {&part, 1}));
  const bool accepts[] = {Accepts(-1), Accepts(0), Accepts(1)};
  for (uint32_t row = 0; row < keys.size(); ++row) {
    // The first byte of a key says whether its value is NULL, and NULL never matches.
    if (keys[row][0] != key_[0] || !accepts[1 + std::clamp(keys[row].compare(key_), -1, 1)])
      keep[row] = false;
  }
  return absl::OkStatus();
}

}  // namespace headrace::lake
