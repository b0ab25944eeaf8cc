#include "columnar/row_digest.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <ranges>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <arrow/array/data.h>
#include <arrow/record_batch.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/binary_view_util.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/float16.h>

#include "base/status.h"
#include "columnar/validate.h"
#include "types/logical_type.h"

namespace headrace {
namespace digest {
namespace {

static_assert(std::endian::native == std::endian::little);

using arrow::ArrayData;
using arrow::Type;

constexpr int64_t kListPiece = 1024;     // Part of the definition.
constexpr int64_t kCellsInCache = 8192;  // How many are made at once. It does not change the result.

struct Cell {
  uint64_t low = 0;
  uint64_t high = 0;
};

Cell Hash(const void* bytes, size_t size) {
  const XXH128_hash_t hash = XXH3_128bits(bytes, size);
  return {hash.low64, hash.high64};
}

std::string HexHash(const std::string& bytes) {
  const Cell hash = Hash(bytes.data(), bytes.size());
  return absl::StrFormat("%016x%016x", hash.high, hash.low);
}

Cell IntegerCell(int64_t value) { return {static_cast<uint64_t>(value), value < 0 ? 2U : 1U}; }

Cell FloatCell(double value) {
  return {std::isnan(value) ? 0x7ff8000000000000 : std::bit_cast<uint64_t>(value), 1};
}

Cell TimeCell(int64_t ticks, int64_t per_second) {
  int64_t seconds = ticks / per_second;
  int64_t rest = ticks % per_second;
  if (rest < 0) {
    --seconds;
    rest += per_second;
  }
  return {static_cast<uint64_t>(seconds), static_cast<uint64_t>(1 + rest * (kNanosPerSecond / per_second))};
}

Cell IntervalCell(int32_t months, int32_t days, int64_t nanoseconds) {
  const Cell parts = {static_cast<uint32_t>(months) | static_cast<uint64_t>(days) << 32,
                      static_cast<uint64_t>(nanoseconds)};
  return Hash(&parts, sizeof parts);
}

Cell DecimalCell(const uint8_t* bytes, int width, int64_t scale) {
  const int64_t sign = bytes[width - 1] >= 0x80 ? -1 : 0;
  std::array<int64_t, 5> words = {sign, sign, sign, sign};
  std::memcpy(words.data(), bytes, width);
  if (words[2] == sign && words[3] == sign && words[1] >> 63 == sign) {
    absl::int128 digits = absl::MakeInt128(words[1], words[0]);
    // Together these steps remove any number of zeros that 16 bytes can hold.
    constexpr std::pair<int, int64_t> kSteps[] = {{16, 10'000'000'000'000'000},
                                                  {16, 10'000'000'000'000'000},
                                                  {8, 100'000'000},
                                                  {4, 10'000},
                                                  {2, 100},
                                                  {1, 10}};
    for (const auto& [zeros, power] : kSteps) {
      if (digits % power != 0) continue;
      digits /= power;
      scale -= zeros;
    }
    if (digits == 0) scale = 0;
    words[0] = static_cast<int64_t>(absl::Int128Low64(digits));
    words[1] = absl::Int128High64(digits);
  }
  words[4] = scale;
  return Hash(words.data(), sizeof words);
}

// An index of a dictionary, or the end of a run.
int64_t IndexAt(const ArrayData& data, const arrow::DataType& type, int64_t row) {
  const int width = type.byte_width();
  int64_t index = 0;  // Neither is ever negative.
  std::memcpy(&index, data.buffers[1]->data() + (data.offset + row) * width, width);
  return index;
}

// Makes the cells of `count` rows of an array from `first`, and writes them `stride` apart from `out`.
class CellWriter {
 public:
  CellWriter(const ArrayData& data, int64_t first, int64_t count, Cell* out, int64_t stride = 1)
      : data_(data), type_(StorageOf(*data.type)), first_(first), count_(count), out_(out), stride_(stride) {}

  void Write() const;

  // Calls `take(row, cell)` for each of `count` rows of these fields from `first`, counting from 0.
  template <typename Take>
  static void EachRecord(const arrow::ArrayDataVector& fields, int64_t first, int64_t count, Take take) {
    const int64_t width = std::ssize(fields);
    const int64_t step = std::min(count, kCellsInCache / (width + 1) + 1);
    std::vector<Cell> cells(step * width);
    for (int64_t done = 0; done < count; done += step) {
      const int64_t rows = std::min(step, count - done);
      for (int64_t i = 0; i < width; ++i)
        CellWriter(*fields[i], first + done, rows, &cells[i], width).Write();
      for (int64_t row = 0; row < rows; ++row)
        take(done + row, Hash(cells.data() + row * width, width * sizeof(Cell)));
    }
  }

 private:
  static Cell CellAt(const ArrayData& data, int64_t row) {
    Cell cell;
    CellWriter(data, row, 1, &cell).Write();
    return cell;
  }

  bool IsNull(int64_t row) const {
    return data_.buffers[0] && !arrow::bit_util::GetBit(data_.buffers[0]->data(), data_.offset + row);
  }

  // `make(row)` is not called for a NULL, under which anything may lie.
  template <typename Make>
  void EachRow(Make make) const {
    for (int64_t i = 0; i < count_; ++i) out_[i * stride_] = IsNull(first_ + i) ? Cell() : make(first_ + i);
  }

  template <typename T, typename Make>
  void EachValue(Make make) const {
    const T* const values = data_.GetValues<T>(1);
    EachRow([&](int64_t row) { return make(values[row]); });
  }

  template <typename T, typename TypeWithUnit>
  void Times() const {
    const int64_t per_second = TicksPerSecond(static_cast<const TypeWithUnit&>(type_).unit());
    EachValue<T>([&](T ticks) { return TimeCell(ticks, per_second); });
  }

  template <typename Offset>
  void Strings() const {
    const Offset* const offsets = data_.GetValues<Offset>(1);
    const char* const bytes = data_.GetValues<char>(2, 0);
    EachRow([&](int64_t row) { return Hash(bytes + offsets[row], offsets[row + 1] - offsets[row]); });
  }

  const uint8_t* FixedBytes(int64_t row, int64_t width) const {
    return data_.GetValues<uint8_t>(1, (data_.offset + row) * width);
  }

  // `range(row)` gives a list's first element and its length.
  template <typename Range>
  void Lists(Range range) const {
    std::vector<Cell> cells;
    EachRow([&](int64_t row) {
      const std::pair<int64_t, int64_t> list = range(row);
      Cell cell = IntegerCell(list.second);
      for (int64_t done = 0; done < list.second; done += kListPiece) {
        const int64_t count = std::min(kListPiece, list.second - done);
        cells.resize(1 + count);
        cells[0] = cell;
        CellWriter(*data_.child_data[0], list.first + done, count, &cells[1]).Write();
        cell = Hash(cells.data(), cells.size() * sizeof(Cell));
      }
      return cell;
    });
  }

  template <typename Offset>
  void OffsetLists() const {
    const Offset* const offsets = data_.GetValues<Offset>(1);
    Lists([&](int64_t row) { return std::pair(offsets[row], offsets[row + 1] - offsets[row]); });
  }

  template <typename Offset>
  void ViewLists() const {
    Lists([&](int64_t row) {
      return std::pair(data_.GetValues<Offset>(1)[row], data_.GetValues<Offset>(2)[row]);
    });
  }

  void Unions() const {
    const std::vector<int>& field_of_code = static_cast<const arrow::UnionType&>(type_).child_ids();
    EachRow([&](int64_t row) {
      const int field = field_of_code[data_.GetValues<int8_t>(1)[row]];
      const bool is_dense = type_.id() == Type::DENSE_UNION;
      const int64_t place = is_dense ? data_.GetValues<int32_t>(2)[row] : data_.offset + row;
      const Cell parts[] = {IntegerCell(field), CellAt(*data_.child_data[field], place)};
      return Hash(parts, sizeof parts);
    });
  }

  void Dictionary() const {
    const arrow::DataType& index_type = *static_cast<const arrow::DictionaryType&>(type_).index_type();
    const ArrayData& values = *data_.dictionary;
    if (values.length > count_)
      return EachRow([&](int64_t row) { return CellAt(values, IndexAt(data_, index_type, row)); });
    std::vector<Cell> cells(values.length);
    CellWriter(values, 0, values.length, cells.data()).Write();
    EachRow([&](int64_t row) { return cells[IndexAt(data_, index_type, row)]; });
  }

  void Runs() const {
    const ArrayData& ends = *data_.child_data[0];
    const auto end_of = [&](int64_t run) { return IndexAt(ends, *ends.type, run) - data_.offset; };
    const auto runs = std::views::iota(int64_t{0}, ends.length);
    int64_t next_run = *std::ranges::upper_bound(runs, first_, {}, end_of);
    int64_t end = first_;
    Cell cell;
    EachRow([&](int64_t row) {
      if (row == end) {
        cell = CellAt(*data_.child_data[1], next_run);
        end = end_of(next_run++);
      }
      return cell;
    });
  }

  const ArrayData& data_;
  const arrow::DataType& type_;
  const int64_t first_;
  const int64_t count_;
  Cell* const out_;
  const int64_t stride_;
};

void CellWriter::Write() const {
  if (count_ == 0) return;
  switch (type_.id()) {
    case Type::BOOL:
      return EachRow([&](int64_t row) {
        return IntegerCell(arrow::bit_util::GetBit(data_.buffers[1]->data(), data_.offset + row) ? 1 : 0);
      });
    case Type::INT8:
      return EachValue<int8_t>(IntegerCell);
    case Type::INT16:
      return EachValue<int16_t>(IntegerCell);
    case Type::INT32:
    case Type::DATE32:
      return EachValue<int32_t>(IntegerCell);
    case Type::INT64:
      return EachValue<int64_t>(IntegerCell);
    case Type::UINT8:
      return EachValue<uint8_t>(IntegerCell);
    case Type::UINT16:
      return EachValue<uint16_t>(IntegerCell);
    case Type::UINT32:
      return EachValue<uint32_t>(IntegerCell);
    case Type::UINT64:
      return EachValue<uint64_t>([](uint64_t value) { return Cell{value, 1}; });
    case Type::HALF_FLOAT:
      return EachValue<uint16_t>(
          [](uint16_t bits) { return FloatCell(arrow::util::Float16::FromBits(bits).ToDouble()); });
    case Type::FLOAT:
      return EachValue<float>(FloatCell);
    case Type::DOUBLE:
      return EachValue<double>(FloatCell);
    case Type::DECIMAL32:
    case Type::DECIMAL64:
    case Type::DECIMAL128:
    case Type::DECIMAL256:
      return EachRow([&, width = type_.byte_width()](int64_t row) {
        return DecimalCell(FixedBytes(row, width), width,
                           static_cast<const arrow::DecimalType&>(type_).scale());
      });
    case Type::DATE64:
      return EachValue<int64_t>([](int64_t milliseconds) { return IntegerCell(milliseconds / 86'400'000); });
    case Type::TIME32:
      return Times<int32_t, arrow::TimeType>();
    case Type::TIME64:
      return Times<int64_t, arrow::TimeType>();
    case Type::TIMESTAMP:
      return Times<int64_t, arrow::TimestampType>();
    case Type::DURATION:
      return Times<int64_t, arrow::DurationType>();
    case Type::INTERVAL_MONTHS:
      return EachValue<int32_t>([](int32_t months) { return IntervalCell(months, 0, 0); });
    case Type::INTERVAL_DAY_TIME:
      return EachValue<arrow::DayTimeIntervalType::DayMilliseconds>(
          [](auto value) { return IntervalCell(0, value.days, int64_t{value.milliseconds} * 1'000'000); });
    case Type::INTERVAL_MONTH_DAY_NANO:
      return EachValue<arrow::MonthDayNanoIntervalType::MonthDayNanos>(
          [](auto value) { return IntervalCell(value.months, value.days, value.nanoseconds); });
    case Type::STRING:
    case Type::BINARY:
      return Strings<int32_t>();
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return Strings<int64_t>();
    case Type::STRING_VIEW:
    case Type::BINARY_VIEW:
      return EachValue<arrow::BinaryViewType::c_type>([&](const arrow::BinaryViewType::c_type& view) {
        const std::string_view bytes = arrow::util::FromBinaryView(view, data_.buffers.data() + 2);
        return Hash(bytes.data(), bytes.size());
      });
    case Type::FIXED_SIZE_BINARY:
      return EachRow(
          [&, width = type_.byte_width()](int64_t row) { return Hash(FixedBytes(row, width), width); });
    case Type::LIST:
    case Type::MAP:
      return OffsetLists<int32_t>();
    case Type::LARGE_LIST:
      return OffsetLists<int64_t>();
    case Type::LIST_VIEW:
      return ViewLists<int32_t>();
    case Type::LARGE_LIST_VIEW:
      return ViewLists<int64_t>();
    case Type::FIXED_SIZE_LIST:
      return Lists([&, size = static_cast<const arrow::FixedSizeListType&>(type_).list_size()](int64_t row) {
        return std::pair((data_.offset + row) * size, size);
      });
    case Type::STRUCT:
      return EachRecord(data_.child_data, data_.offset + first_, count_, [&](int64_t i, Cell cell) {
        out_[i * stride_] = IsNull(first_ + i) ? Cell() : cell;
      });
    case Type::SPARSE_UNION:
    case Type::DENSE_UNION:
      return Unions();
    case Type::DICTIONARY:
      return Dictionary();
    case Type::RUN_END_ENCODED:
      return Runs();
    // There is no default, so that a type which Arrow adds is a compiler's warning, and not left out.
    case Type::NA:
    case Type::EXTENSION:  // Never the type of a storage.
    case Type::MAX_ID:
      return EachRow([](int64_t) { return Cell(); });
  }
}

std::string DescribeFields(const arrow::FieldVector& fields);

// What the cells of a column stand for. Widths, units and encodings are left out, as they are from the cells.
std::string KindOf(const arrow::DataType& encoded) {
  const arrow::DataType& type = StorageOf(encoded);
  const Type::type id = type.id();
  if (id == Type::DICTIONARY) return KindOf(*static_cast<const arrow::DictionaryType&>(type).value_type());
  if (id == Type::RUN_END_ENCODED) return KindOf(*type.field(1)->type());
  if (id == Type::STRUCT) return "struct" + DescribeFields(type.fields());
  if (arrow::is_union(id)) return "union" + DescribeFields(type.fields());
  if (id == Type::MAP) {
    const auto& map = static_cast<const arrow::MapType&>(type);
    return absl::StrCat("map(", KindOf(*map.key_type()), ",", KindOf(*map.item_type()), ")");
  }
  if (type.num_fields() == 1) return absl::StrCat("list(", KindOf(*type.field(0)->type()), ")");
  if (id == Type::NA) return "null";
  if (id == Type::BOOL) return "bool";
  if (arrow::is_integer(id)) return "int";
  if (arrow::is_floating(id)) return "float";
  if (arrow::is_decimal(id)) return "decimal";
  if (arrow::is_date(id)) return "date";
  if (arrow::is_time(id)) return "time";
  if (id == Type::TIMESTAMP) return "timestamp";
  if (id == Type::DURATION) return "duration";
  if (arrow::is_interval(id)) return "interval";
  return arrow::is_string(id) || id == Type::STRING_VIEW ? "text" : "bytes";
}

// Such as "(2:id=int,4:tags=list(text),)". The number is the length of the name in bytes.
std::string DescribeFields(const arrow::FieldVector& fields) {
  std::string text = "(";
  for (const auto& field : fields)
    absl::StrAppend(&text, field->name().size(), ":", field->name(), "=", KindOf(*field->type()), ",");
  return text + ")";
}

}  // namespace
}  // namespace digest

RowDigest::RowDigest(const arrow::Schema& schema) : columns_(digest::DescribeFields(schema.fields())) {}

absl::Status RowDigest::Add(const arrow::RecordBatch& batch) {
  HEADRACE_RETURN_IF_ERROR(columnar::ValidateBatch(batch));
  digest::CellWriter::EachRecord(batch.column_data(), 0, batch.num_rows(), [&](int64_t, digest::Cell row) {
    sum_ += absl::MakeUint128(row.high, row.low);
  });
  rows_ += batch.num_rows();
  return absl::OkStatus();
}

void RowDigest::Add(const RowDigest& other) {
  rows_ += other.rows_;
  sum_ += other.sum_;
}

std::string RowDigest::Text() const {
  const uint64_t totals[] = {rows_, 1, absl::Uint128Low64(sum_), absl::Uint128High64(sum_)};
  const std::string all = columns_ + std::string(reinterpret_cast<const char*>(totals), sizeof totals);
  return "rows1:" + digest::HexHash(all);
}

std::string RowDigest::Fingerprint(const LoadSpec& spec) const { return Text() + DigestSuffix(spec); }

std::string DigestSuffix(const LoadSpec& spec) {
  std::string suffix;
  if (spec.replace) suffix += " replace";
  if (spec.on_new_column == OnNewColumn::kIgnore) suffix += " ignore";
  if (spec.missing_columns == MissingColumns::kDefault) suffix += " default";
  if (!spec.replace_where.empty()) suffix += " where " + digest::HexHash(spec.replace_where);
  return suffix;
}

}  // namespace headrace
