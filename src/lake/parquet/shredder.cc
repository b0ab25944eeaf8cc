#include "lake/parquet/shredder.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include <absl/strings/str_cat.h>
#include <arrow/array/array_base.h>
#include <arrow/array/data.h>
#include <arrow/array/util.h>
#include <arrow/type.h>
#include <arrow/util/bit_run_reader.h>

#include "base/status.h"
#include "base/text.h"
#include "headrace/load.h"
#include "types/logical_type.h"
#include "types/value_text.h"

namespace headrace::lake {
namespace {

using arrow::ArrayData;
using arrow::Type;

absl::Status RefuseValue(const ArrayData& data, int64_t row, std::string_view why) {
  std::string value;
  AppendText(*arrow::MakeArray(data.Slice(row, 1)), 0, value);
  return RefusedError(absl::StrCat(Quoted(value), " ", why));
}

template <typename From>
void WidenToInt32(const ArrayData& data, int64_t offset, int64_t count, char* out) {
  const From* values = data.GetValues<From>(1) + offset;
  for (int64_t i = 0; i < count; ++i) SaveRaw<int32_t>(values[i], out + 4 * i);
}

void AppendByteArrays(const ArrayData& data, int64_t offset, int64_t count, Bytes& to) {
  const int32_t* offsets = data.GetValues<int32_t>(1) + offset;
  const char* bytes = data.GetValues<char>(2, 0);
  const int32_t end = offsets[count];
  char* out = to.Extend(4 * count + (end - offsets[0]));
  for (int64_t i = 0; i < count; ++i) {
    const int32_t start = offsets[i];
    const int32_t length = offsets[i + 1] - start;
    SaveRaw(length, out);
    // A copy of a constant size needs no call.
    constexpr auto kShort = static_cast<int32_t>(Bytes::kSlack);
    if (length <= kShort && end - start >= kShort) {
      std::memcpy(out + 4, bytes + start, kShort);
    } else if (length > 0) {
      std::memcpy(out + 4, bytes + start, length);
    }
    out += 4 + length;
  }
}

void CopyDecimals(const char* in, int64_t count, int width, char* out) {
  for (int64_t i = 0; i < count; ++i, in += 16, out += width) {
    if (width == 16) {
      std::reverse_copy(in, in + 16, out);
    } else {
      std::memcpy(out, in, 8);
    }
  }
}

absl::Status CopyIntervals(const ArrayData& data, int64_t offset, int64_t count, char* out) {
  for (int64_t row = offset; row < offset + count; ++row, out += 12) {
    const auto value = data.GetValues<arrow::MonthDayNanoIntervalType::MonthDayNanos>(1)[row];
    const int64_t milliseconds = value.nanoseconds / 1'000'000;
    if (value.months < 0 || value.days < 0 || value.nanoseconds < 0 || value.nanoseconds % 1'000'000 != 0 ||
        milliseconds > std::numeric_limits<uint32_t>::max()) {
      return RefuseValue(data, row,
                         "does not fit Parquet's INTERVAL, which has no sign and counts up to 2^32 whole "
                         "milliseconds; a VARCHAR column keeps it (for a new one, pass -o types=\"NAME "
                         "VARCHAR\", and otherwise use --retype-column)");
    }
    SaveRaw(value.months, out);
    SaveRaw(value.days, out + 4);
    SaveRaw(static_cast<uint32_t>(milliseconds), out + 8);
  }
  return absl::OkStatus();
}

// Copies timestamps in seconds or milliseconds. Readers turn both into microseconds, so each value must fit
// that unit. Parquet has no seconds, so those are also stored as microseconds.
absl::Status CopyCoarseTimestamps(const ArrayData& data, int64_t offset, int64_t count,
                                  arrow::TimeUnit::type unit, char* out) {
  const int64_t factor = 1'000'000 / TicksPerSecond(unit);
  for (int64_t row = offset; row < offset + count; ++row, out += 8) {
    const int64_t ticks = data.GetValues<int64_t>(1)[row];
    int64_t microseconds = 0;
    if (__builtin_mul_overflow(ticks, factor, &microseconds)) {
      return RefuseValue(data, row, "is outside the range of a TIMESTAMP");
    }
    SaveRaw(unit == arrow::TimeUnit::SECOND ? microseconds : ticks, out);
  }
  return absl::OkStatus();
}

absl::Status AppendValues(const Leaf& leaf, const ArrayData& data, int64_t offset, int64_t count, Bytes& to) {
  const int width = WidthOf(leaf.storage);
  if (width == 0) {
    AppendByteArrays(data, offset, count, to);
    return absl::OkStatus();
  }
  char* out = to.Extend(count * width);
  const int64_t first = data.offset + offset;
  switch (leaf.type->id()) {
    case Type::BOOL:
      for (int64_t i = 0; i < count; ++i)
        out[i] = arrow::bit_util::GetBit(data.buffers[1]->data(), first + i) ? 1 : 0;
      break;
    case Type::INT8:
      WidenToInt32<int8_t>(data, offset, count, out);
      break;
    case Type::INT16:
      WidenToInt32<int16_t>(data, offset, count, out);
      break;
    case Type::UINT8:
      WidenToInt32<uint8_t>(data, offset, count, out);
      break;
    case Type::UINT16:
      WidenToInt32<uint16_t>(data, offset, count, out);
      break;
    case Type::DECIMAL128:
      CopyDecimals(data.GetValues<char>(1, first * 16), count, width, out);
      break;
    case Type::INTERVAL_MONTH_DAY_NANO:
      return CopyIntervals(data, offset, count, out);
    case Type::TIMESTAMP:
      if (const auto unit = static_cast<const arrow::TimestampType&>(*leaf.type).unit();
          unit < arrow::TimeUnit::MICRO) {
        return CopyCoarseTimestamps(data, offset, count, unit, out);
      }
      [[fallthrough]];
    default:
      std::memcpy(out, data.GetValues<char>(1, first * width), count * width);
  }
  return absl::OkStatus();
}

// Walks from a top-level column down to one leaf, a run of rows at a time, and appends Dremel's levels. A
// definition level counts the steps of the path that are not NULL or empty. A repetition level is the depth
// of the list that a value continues, or 0 if it starts a row.
class Shredder {
 public:
  Shredder(const Leaf& leaf, Shreds& out) : leaf_(leaf), out_(out) {}

  // `definition` is the level of a NULL here, and `depth` the number of lists above.
  absl::Status Walk(const PathStep* step, const ArrayData& data, int64_t offset, int64_t count,
                    int definition, int depth) {
    const int present = definition + (step->optional ? 1 : 0);
    if (!data.MayHaveNulls()) return WalkPresent(step, data, offset, count, present, depth);
    arrow::internal::BitRunReader runs(data.buffers[0]->data(), data.offset + offset, count);
    for (auto run = runs.NextRun(); run.length > 0; offset += run.length, run = runs.NextRun()) {
      if (run.set) {
        HEADRACE_RETURN_IF_ERROR(WalkPresent(step, data, offset, run.length, present, depth));
      } else if (step->nullable) {
        AddLevels(run.length, definition, depth);
      } else {
        return RefusedError("NULL is not allowed, because of a NOT NULL constraint");
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WalkPresent(const PathStep* step, const ArrayData& data, int64_t offset, int64_t count,
                           int definition, int depth) {
    if (step->kind == PathStep::Kind::kLeaf) {
      AddLevels(count, definition, depth);
      out_.value_count += count;
      return AppendValues(leaf_, data, offset, count, out_.values);
    }
    const ArrayData& child = *data.child_data[step->child];
    if (step->kind == PathStep::Kind::kStruct) {
      return Walk(step + 1, child, data.offset + offset, count, definition, depth);
    }
    const int32_t* offsets = data.GetValues<int32_t>(1) + offset;
    for (int64_t i = 0; i < count; ++i) {
      if (const int32_t length = offsets[i + 1] - offsets[i]; length > 0) {
        HEADRACE_RETURN_IF_ERROR(Walk(step + 1, child, offsets[i], length, definition + 1, depth + 1));
        next_repetition_ = depth;
      } else {
        AddLevels(1, definition, depth);
      }
    }
    return absl::OkStatus();
  }

  void AddLevels(int64_t count, int definition, int depth) {
    std::memset(out_.definitions.Extend(count), definition, count);
    if (leaf_.max_repetition == 0) return;
    char* levels = out_.repetitions.Extend(count);
    std::memset(levels, depth, count);
    levels[0] = static_cast<char>(next_repetition_);
    next_repetition_ = depth;
  }

  const Leaf& leaf_;
  Shreds& out_;
  int next_repetition_ = 0;  // The depth of the innermost list that the next level continues.
};

}  // namespace

absl::Status Shred(const Leaf& leaf, const ArrayData& column, int64_t offset, int64_t count, Shreds& out) {
  return Shredder(leaf, out).Walk(leaf.path.data(), column, offset, count, 0, 0);
}

}  // namespace headrace::lake
