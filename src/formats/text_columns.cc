#include "formats/text_columns.h"

#include <cstring>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>

#include "base/status.h"
#include "columnar/arrow_status.h"
#include "formats/text_numbers.h"
#include "formats/text_times.h"

namespace headrace::formats {
namespace {

using arrow::Type;
using Parsed = absl::StatusOr<ParsedColumn>;

// Makes no bitmap until there is a NULL.
class Validity {
 public:
  explicit Validity(size_t rows) : rows_(rows) {}

  absl::Status SetNull(size_t row) {
    if (!bitmap_) {
      HEADRACE_ASSIGN_OR_RETURN(bitmap_, FromArrow(arrow::AllocateBitmap(rows_)));
      std::memset(bitmap_->mutable_data(), 0xff, bitmap_->size());
    }
    arrow::bit_util::ClearBit(bitmap_->mutable_data(), row);
    ++nulls_;
    return absl::OkStatus();
  }

  ParsedColumn Finish(const arrow::Field& field, arrow::BufferVector buffers) {
    buffers.insert(buffers.begin(), std::move(bitmap_));
    return {.array = arrow::ArrayData::Make(field.type(), rows_, std::move(buffers), nulls_)};
  }

 private:
  const size_t rows_;
  std::shared_ptr<arrow::Buffer> bitmap_;
  int64_t nulls_ = 0;
};

absl::StatusOr<std::shared_ptr<arrow::Buffer>> Allocate(size_t bytes) {
  return FromArrow(arrow::AllocateBuffer(bytes));
}

Parsed CopyStrings(const TextColumn column, const arrow::Field& field) {
  // Most values are short, and a copy of a fixed size needs neither a call nor a branch on the length.
  constexpr size_t kShort = 32;
  static_assert(kShort <= kTextPadding);
  const size_t rows = column.fields.size();
  size_t total = 0;
  for (const TextField& value : column.fields) total += value.size;
  HEADRACE_ASSIGN_OR_RETURN(auto offset_buffer, Allocate((rows + 1) * sizeof(int32_t)));
  HEADRACE_ASSIGN_OR_RETURN(auto byte_buffer, Allocate(total + kShort));
  auto* const offsets = offset_buffer->mutable_data_as<int32_t>();
  char* const bytes = byte_buffer->mutable_data_as<char>();
  Validity validity(rows);
  size_t used = 0;
  for (size_t row = 0; row < rows; ++row) {
    const TextField value = column.fields[row];
    offsets[row] = static_cast<int32_t>(used);
    if (column.IsNull(value)) {
      if (!field.nullable()) return ParsedColumn{.bad_row = row};
      HEADRACE_RETURN_IF_ERROR(validity.SetNull(row));
      continue;
    }
    std::memcpy(bytes + used, column.text + value.begin, kShort);
    if (value.size > kShort) std::memcpy(bytes + used, column.text + value.begin, value.size);
    used += value.size;
  }
  offsets[rows] = static_cast<int32_t>(used);
  return validity.Finish(field, {std::move(offset_buffer), arrow::SliceBuffer(byte_buffer, 0, used)});
}

// `parse` is bool(std::string_view, T&), and never sees an empty value.
template <typename T, typename Parse>
Parsed ParseValues(const TextColumn column, const arrow::Field& field, Parse parse) {
  const size_t rows = column.fields.size();
  HEADRACE_ASSIGN_OR_RETURN(auto buffer, Allocate(rows * sizeof(T)));
  T* const values = buffer->template mutable_data_as<T>();
  Validity validity(rows);
  for (size_t row = 0; row < rows; ++row) {
    const TextField value = column.fields[row];
    std::string_view text = column.Value(value);
    if (!text.empty() && (text.front() <= ' ' || text.back() <= ' ')) text = absl::StripAsciiWhitespace(text);
    if (text.empty() || column.IsNull(value)) {
      if (!field.nullable()) return ParsedColumn{.bad_row = row};
      values[row] = T{};
      HEADRACE_RETURN_IF_ERROR(validity.SetNull(row));
    } else if (!parse(text, values[row])) {
      return ParsedColumn{.bad_row = row};
    }
  }
  return validity.Finish(field, {std::move(buffer)});
}

template <typename T>
Parsed ParseIntegers(const TextColumn& column, const arrow::Field& field, bool exact) {
  return ParseValues<T>(
      column, field, [exact](std::string_view text, T& value) { return ParseInteger(text, exact, value); });
}

Parsed ParseBooleans(const TextColumn& column, const arrow::Field& field, bool exact) {
  const auto parse = [exact](std::string_view text, bool& value) { return ParseBoolean(text, exact, value); };
  HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed, ParseValues<bool>(column, field, parse));
  if (!parsed.array) return parsed;
  const size_t rows = column.fields.size();
  HEADRACE_ASSIGN_OR_RETURN(auto bits, FromArrow(arrow::AllocateEmptyBitmap(rows)));
  const bool* const values = parsed.array->buffers[1]->data_as<bool>();
  for (size_t row = 0; row < rows; ++row) arrow::bit_util::SetBitTo(bits->mutable_data(), row, values[row]);
  parsed.array->buffers[1] = std::move(bits);
  return parsed;
}

int64_t PerSecond(arrow::TimeUnit::type unit) {
  constexpr int64_t kPerSecond[] = {1, 1000, 1'000'000, 1'000'000'000};
  return kPerSecond[unit];
}

Parsed ParseTimestamps(const TextColumn& column, const arrow::Field& field, bool exact) {
  const auto& type = static_cast<const arrow::TimestampType&>(*field.type());
  const bool has_zone = !type.timezone().empty();
  const int64_t per_second = PerSecond(type.unit());
  return ParseValues<int64_t>(column, field, [=](std::string_view text, int64_t& value) {
    bool zoned = false;
    return ParseTimestamp(text, per_second, value, zoned) && (zoned == has_zone || (has_zone && !exact));
  });
}

// Null for a type that is not parsed here, or whose name has parameters.
const char* SimpleName(Type::type id) {
  constexpr std::pair<Type::type, const char*> kNames[] = {
      {Type::STRING, "a VARCHAR"},
      {Type::BOOL, "a BOOLEAN (true or false)"},
      {Type::INT8, "a TINYINT"},
      {Type::INT16, "a SMALLINT"},
      {Type::INT32, "an INTEGER"},
      {Type::INT64, "a BIGINT"},
      {Type::UINT8, "a UTINYINT"},
      {Type::UINT16, "a USMALLINT"},
      {Type::UINT32, "a UINTEGER"},
      {Type::UINT64, "a UBIGINT"},
      {Type::FLOAT, "a FLOAT"},
      {Type::DOUBLE, "a DOUBLE"},
      {Type::DATE32, "a DATE (YYYY-MM-DD)"},
      {Type::TIME64, "a TIME (HH:MM:SS)"},
  };
  for (const auto& [known, name] : kNames) {
    if (known == id) return name;
  }
  return nullptr;
}

}  // namespace

std::shared_ptr<arrow::DataType> ParsedType(const std::shared_ptr<arrow::DataType>& type) {
  const Type::type id = type->id();
  return SimpleName(id) != nullptr || id == Type::TIMESTAMP || id == Type::DECIMAL128 ? type : arrow::utf8();
}

std::string DescribeType(const arrow::DataType& type) {
  if (type.id() == Type::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(type);
    return absl::StrCat("a DECIMAL(", decimal.precision(), ",", decimal.scale(), ")");
  }
  if (type.id() != Type::TIMESTAMP) return SimpleName(type.id());
  const auto& timestamp = static_cast<const arrow::TimestampType&>(type);
  constexpr const char* kUnits[] = {"_S", "_MS", "", "_NS"};
  const bool zoned = !timestamp.timezone().empty();
  const int digits = 3 * timestamp.unit();
  return absl::StrCat("a TIMESTAMP", zoned ? "TZ" : kUnits[timestamp.unit()], " (YYYY-MM-DD HH:MM:SS",
                      digits > 0 ? "." : "", std::string(digits, 'f'), zoned ? "+HH:MM)" : ", with no zone)");
}

absl::StatusOr<ParsedColumn> ParseColumn(const TextColumn& column, const arrow::Field& field, bool exact) {
  switch (field.type()->id()) {
    case Type::STRING:
      return CopyStrings(column, field);
    case Type::BOOL:
      return ParseBooleans(column, field, exact);
    case Type::INT8:
      return ParseIntegers<int8_t>(column, field, exact);
    case Type::INT16:
      return ParseIntegers<int16_t>(column, field, exact);
    case Type::INT32:
      return ParseIntegers<int32_t>(column, field, exact);
    case Type::INT64:
      return ParseIntegers<int64_t>(column, field, exact);
    case Type::UINT8:
      return ParseIntegers<uint8_t>(column, field, exact);
    case Type::UINT16:
      return ParseIntegers<uint16_t>(column, field, exact);
    case Type::UINT32:
      return ParseIntegers<uint32_t>(column, field, exact);
    case Type::UINT64:
      return ParseIntegers<uint64_t>(column, field, exact);
    case Type::FLOAT:
      return ParseValues<float>(column, field, ParseFloat);
    case Type::DOUBLE:
      return ParseValues<double>(column, field, [exact](std::string_view text, double& value) {
        return ParseDouble(text, exact, value);
      });
    case Type::DECIMAL128: {
      const auto& type = static_cast<const arrow::DecimalType&>(*field.type());
      return ParseValues<Int128>(column, field, [&](std::string_view text, Int128& value) {
        return ParseDecimal(text, type.precision(), type.scale(), value);
      });
    }
    case Type::DATE32:
      return ParseValues<int32_t>(column, field, ParseDate);
    case Type::TIME64: {
      const int64_t per_second = PerSecond(static_cast<const arrow::TimeType&>(*field.type()).unit());
      return ParseValues<int64_t>(column, field, [=](std::string_view text, int64_t& value) {
        // Without seconds it may as well be a score or a duration.
        return ParseTime(text, per_second, value) && (!exact || text.size() >= 8);
      });
    }
    case Type::TIMESTAMP:
      return ParseTimestamps(column, field, exact);
    default:
      return absl::InternalError("text cannot be parsed as " + field.type()->ToString());
  }
}

bool IsBlank(const TextColumn& column, const TextField& field) {
  return column.IsNull(field) || absl::StripAsciiWhitespace(column.Value(field)).empty();
}

}  // namespace headrace::formats
