#include "sources/replication/column_builder.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include <absl/strings/escaping.h>
#include <absl/strings/strip.h>
#include <arrow/array.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/bitmap_builders.h>

#include "base/text.h"
#include "columnar/arrow_status.h"
#include "formats/json/postgres_array.h"
#include "sources/replication/big_endian.h"
#include "types/parse_values.h"

namespace headrace::replication {
namespace {

using arrow::Type;

constexpr int64_t kMicrosPerDay = int64_t{86'400} * 1'000'000;
constexpr int32_t kDaysBefore2000 = 10'957;  // PostgreSQL counts from that year, and Arrow from 1970.

// Reverses the bytes of each value.
template <typename T>
std::span<T> FromBigEndian(arrow::Buffer& buffer) {
  const std::span<T> values(buffer.mutable_data_as<T>(), buffer.size() / sizeof(T));
  for (T& value : values) value = LoadBigEndian<T>(reinterpret_cast<const char*>(&value));
  return values;
}

// Both take the largest value for infinity. For its negative, PostgreSQL takes the smallest, and the lake the
// one above that.
template <typename T>
arrow::Status MoveEpoch(std::span<T> values, T shift) {
  constexpr T kInfinity = std::numeric_limits<T>::max();
  for (T& value : values) {
    if (value == std::numeric_limits<T>::min()) {
      value = -kInfinity;
    } else if (value < kInfinity - shift) {
      value += shift;
    } else if (value != kInfinity) {
      return arrow::Status::Invalid("a value is after the last day that the lake holds");
    }
  }
  return arrow::Status::OK();
}

arrow::Result<std::shared_ptr<arrow::Buffer>> FromBinary(const arrow::DataType& type,
                                                         std::shared_ptr<arrow::Buffer> data) {
  switch (type.id()) {
    case Type::BOOL:
      return arrow::internal::BytesToBits(data->span_as<uint8_t>());
    case Type::INT16:
      FromBigEndian<int16_t>(*data);
      break;
    case Type::INT32:
    case Type::FLOAT:
      FromBigEndian<int32_t>(*data);
      break;
    case Type::INT64:
    case Type::DOUBLE:
      FromBigEndian<int64_t>(*data);
      break;
    case Type::DATE32:
      ARROW_RETURN_NOT_OK(MoveEpoch(FromBigEndian<int32_t>(*data), kDaysBefore2000));
      break;
    case Type::TIMESTAMP:
      ARROW_RETURN_NOT_OK(MoveEpoch(FromBigEndian<int64_t>(*data), kDaysBefore2000 * kMicrosPerDay));
      break;
    case Type::TIME64:
      if (std::ranges::count(FromBigEndian<int64_t>(*data), kMicrosPerDay) > 0)
        return arrow::Status::Invalid("\"24:00:00\" is not a TIME");
      break;
    default:
      break;  // A UUID has the same bytes in both.
  }
  return data;
}

}  // namespace

ColumnBuilder::ColumnBuilder(TypePtr type, Form form) : type_(std::move(type)) {
  const Type::type id = type_->id();
  if (id == Type::LIST) {
    kind_ = Kind::kList;
    elements_ = std::make_unique<ColumnBuilder>(type_->field(0)->type(), Form::kText);
  } else if (id == Type::STRING || id == Type::BINARY) {
    kind_ = id == Type::BINARY && form == Form::kText ? Kind::kHexBytes : Kind::kBytes;
  } else if (form == Form::kBinary) {
    kind_ = Kind::kFixed;
    width_ = std::max(StorageOf(*type_).bit_width() / 8, 1);
  } else {
    kind_ = id == Type::DATE32 || id == Type::TIMESTAMP ? Kind::kParsedDay : Kind::kParsed;
  }
}

void ColumnBuilder::Add(std::string_view value) {
  switch (kind_) {
    case Kind::kFixed:
      if (value.size() != width_) Check(arrow::Status::IOError("the source sent a value of the wrong size"));
      [[fallthrough]];
    case Kind::kBytes:
    case Kind::kParsed:
      AddBytes(value);
      break;
    case Kind::kHexBytes: {
      std::string bytes;
      if (!absl::ConsumePrefix(&value, "\\x") || !absl::HexStringToBytes(value, &bytes))
        Check(arrow::Status::IOError("the source sent a malformed bytea"));
      AddBytes(bytes);
      break;
    }
    case Kind::kParsedDay:
      AddDay(value);
      break;
    case Kind::kList:
      AddList(value);
      break;
  }
  EndValue();
}

void ColumnBuilder::AddNull() {
  null_rows_.push_back(length_);
  if (kind_ == Kind::kFixed) Check(data_.Append(static_cast<int64_t>(width_), 0));
  EndValue();
}

void ColumnBuilder::EndValue() {
  ++length_;
  if (kind_ != Kind::kFixed)
    offsets_.push_back(static_cast<int32_t>(elements_ ? elements_->length_ : data_.length()));
}

// PostgreSQL puts BC after the time, and our parser takes (BC) after the date.
void ColumnBuilder::AddDay(std::string_view text) {
  if (absl::ConsumeSuffix(&text, " BC")) {
    const std::string_view date = text.substr(0, text.find(' '));
    AddBytes(date);
    AddBytes(" (BC)");
    text.remove_prefix(date.size());
  }
  AddBytes(text);
}

void ColumnBuilder::AddList(std::string_view text) {
  std::string_view rest = text;
  bool is_list = absl::ConsumePrefix(&rest, "{");
  std::optional<std::string> element;
  for (bool has_more = rest != "}"; is_list && has_more; has_more = absl::ConsumePrefix(&rest, ",")) {
    is_list = formats::TakePostgresElement(rest, element);
    if (is_list && element) elements_->Add(*element);
    if (is_list && !element) elements_->AddNull();
  }
  if (!is_list || rest != "}")
    Check(arrow::Status::Invalid(Quoted(text), " has several dimensions, or does not start at index 1"));
}

absl::StatusOr<ArrayPtr> ColumnBuilder::Finish() {
  absl::StatusOr<ArrayPtr> array = FromArrow(Build());
  length_ = 0;
  offsets_ = {0};
  null_rows_.clear();
  return array;
}

arrow::Result<ArrayPtr> ColumnBuilder::Build() {
  ARROW_RETURN_NOT_OK(error_);
  const int64_t nulls = std::ssize(null_rows_);
  std::shared_ptr<arrow::Buffer> validity;
  if (nulls > 0) {
    ARROW_ASSIGN_OR_RAISE(validity, arrow::AllocateEmptyBitmap(length_));
    arrow::bit_util::SetBitsTo(validity->mutable_data(), 0, length_, true);
    for (const int64_t row : null_rows_) arrow::bit_util::ClearBit(validity->mutable_data(), row);
  }
  ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> data, data_.Finish());
  if (kind_ == Kind::kFixed) {
    ARROW_ASSIGN_OR_RAISE(data, FromBinary(*type_, std::move(data)));
    return arrow::MakeArray(arrow::ArrayData::Make(type_, length_, {validity, data}, nulls));
  }
  const std::shared_ptr<arrow::Buffer> offsets = arrow::Buffer::FromVector(std::move(offsets_));
  if (kind_ == Kind::kList) {
    const absl::StatusOr<ArrayPtr> elements = elements_->Finish();
    if (!elements.ok()) return arrow::Status::Invalid(elements.status().message());
    return std::make_shared<arrow::ListArray>(type_, length_, offsets, *elements, validity, nulls);
  }
  const bool is_parsed = kind_ == Kind::kParsed || kind_ == Kind::kParsedDay;
  ArrayPtr array = arrow::MakeArray(
      arrow::ArrayData::Make(is_parsed ? arrow::utf8() : type_, length_, {validity, offsets, data}, nulls));
  if (is_parsed) return ParseStrings(*array, type_);
  return array;
}

}  // namespace headrace::replication
