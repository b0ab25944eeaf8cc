#include "formats/parquet/special_types.h"

#include <string>

#include <absl/strings/str_format.h>
#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/type.h>

#include "columnar/conversion.h"
#include "formats/typed_block.h"
#include "types/exact_cast.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::formats {
namespace {

using arrow::TimeUnit;

// The two readings of some INT96 timestamps, which together have every digit.
struct Int96Column {
  // Even if the nanoseconds have wrapped around, they are the right distance past the milliseconds.
  int64_t NanosPastMillisecond(int64_t row) const {
    return static_cast<int64_t>(
        (static_cast<uint64_t>(nanos.Value(row)) - static_cast<uint64_t>(millis.Value(row)) * 1'000'000) %
        1'000'000);
  }

  // Null if a value does not fit.
  arrow::Result<ArrayPtr> In(TimeUnit::type unit, bool truncate) const {
    const int64_t per_milli = TicksPerSecond(unit) / 1000;
    const int64_t nanos_per_tick = 1'000'000 / per_milli;
    arrow::TimestampBuilder builder(arrow::timestamp(unit), arrow::default_memory_pool());
    ARROW_RETURN_NOT_OK(builder.Reserve(millis.length()));
    for (int64_t row = 0; row < millis.length(); ++row) {
      const int64_t rest = NanosPastMillisecond(row);
      int64_t ticks = 0;
      if (millis.IsNull(row)) {
        builder.UnsafeAppendNull();
      } else if ((rest % nanos_per_tick != 0 && !truncate) ||
                 __builtin_mul_overflow(millis.Value(row), per_milli, &ticks) ||
                 __builtin_add_overflow(ticks, rest / nanos_per_tick, &ticks)) {
        return nullptr;
      } else {
        builder.UnsafeAppend(ticks);
      }
    }
    return builder.Finish();
  }

  arrow::Result<ArrayPtr> AsText() const {
    arrow::StringBuilder builder;
    for (int64_t row = 0; row < millis.length(); ++row) {
      const int64_t past_second = (millis.Value(row) % 1000 + 1000) % 1000;
      std::string text;
      AppendTimestamp(millis.Value(row) / 1000 - (millis.Value(row) % 1000 < 0 ? 1 : 0),
                      arrow::TimestampType(TimeUnit::SECOND), text);
      absl::StrAppendFormat(&text, ".%03d%06d", past_second, NanosPastMillisecond(row));
      ARROW_RETURN_NOT_OK(millis.IsNull(row) ? builder.AppendNull() : builder.Append(text));
    }
    return builder.Finish();
  }

  const arrow::TimestampArray millis;
  const arrow::TimestampArray nanos;
};

using DataPtr = std::shared_ptr<arrow::ArrayData>;

arrow::Result<DataPtr> Restore(const DataPtr& read, const DataPtr& nanos, const TypePtr& type,
                               bool truncate_times) {
  if (read->type->Equals(*type)) return read;
  if (type->id() == arrow::Type::INTERVAL_MONTH_DAY_NANO) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr intervals, CastExactly(arrow::MakeArray(read), type));
    return intervals->data();
  }
  if (type->id() == arrow::Type::TIMESTAMP) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr micros,
                          (Int96Column{arrow::TimestampArray(read), arrow::TimestampArray(nanos)}.In(
                              TimeUnit::MICRO, truncate_times)));
    if (micros) return micros->data();
    return arrow::Status::Invalid("an INT96 timestamp within a list or a struct does not fit microseconds",
                                  kTruncateHint);
  }
  DataPtr result = read->Copy();
  result->type = type;
  for (int i = 0; i < type->num_fields(); ++i) {
    ARROW_ASSIGN_OR_RAISE(result->child_data[i],
                          Restore(read->child_data[i], nanos ? nanos->child_data[i] : nullptr,
                                  type->field(i)->type(), truncate_times));
  }
  return result;
}

}  // namespace

std::shared_ptr<arrow::Field> WithSpecialTypes(const parquet::arrow::SchemaField& column,
                                               const parquet::SchemaDescriptor& leaves) {
  const std::shared_ptr<arrow::Field>& field = column.field;
  const arrow::Type::type id = field->type()->id();
  if (column.is_leaf()) {
    const parquet::ColumnDescriptor& leaf = *leaves.Column(column.column_index);
    if (leaf.logical_type()->is_interval() && id == arrow::Type::FIXED_SIZE_BINARY)
      return field->WithType(arrow::month_day_nano_interval());
    if (leaf.physical_type() != parquet::Type::INT96 || id != arrow::Type::TIMESTAMP) return field;
    return WithMetadata(*field->WithType(arrow::timestamp(TimeUnit::MICRO)), kMixedTimesKey);
  }
  arrow::FieldVector children;
  bool changed = false;
  for (const parquet::arrow::SchemaField& child : column.children) {
    changed |= children.emplace_back(WithSpecialTypes(child, leaves)) != child.field;
  }
  if (!changed) return field;
  if (id == arrow::Type::STRUCT) return field->WithType(arrow::struct_(children));
  if (id == arrow::Type::LIST) return field->WithType(arrow::list(children[0]));
  if (id == arrow::Type::LARGE_LIST) return field->WithType(arrow::large_list(children[0]));
  if (id == arrow::Type::MAP) return field->WithType(std::make_shared<arrow::MapType>(children[0]));
  if (id != arrow::Type::FIXED_SIZE_LIST) return field;
  return field->WithType(arrow::fixed_size_list(
      children[0], static_cast<const arrow::FixedSizeListType&>(*field->type()).list_size()));
}

arrow::Result<ArrayPtr> RestoreSpecialTypes(const ArrayPtr& read, const ArrayPtr& nanos, const TypePtr& type,
                                            bool truncate_times) {
  if (!nanos || type->id() != arrow::Type::TIMESTAMP) {
    ARROW_ASSIGN_OR_RAISE(const DataPtr restored,
                          Restore(read->data(), nanos ? nanos->data() : nullptr, type, truncate_times));
    return arrow::MakeArray(restored);
  }
  const Int96Column times{arrow::TimestampArray(read->data()), arrow::TimestampArray(nanos->data())};
  for (const TimeUnit::type unit : {TimeUnit::MICRO, TimeUnit::NANO}) {
    ARROW_ASSIGN_OR_RAISE(ArrayPtr ticks, times.In(unit, /*truncate=*/false));
    if (ticks) return ticks;
  }
  return times.AsText();
}

}  // namespace headrace::formats
