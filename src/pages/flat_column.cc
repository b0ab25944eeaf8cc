#include "pages/flat_column.h"

#include <algorithm>
#include <array>
#include <vector>

#include <arrow/type_traits.h>
#include <arrow/util/bitmap_ops.h>
#include <parquet/schema.h>

#include "pages/array_builder.h"
#include "pages/values.h"

namespace headrace::pages {
namespace {

using arrow::bit_util::GetBit;
using arrow::internal::CountSetBits;

uint8_t ReverseBits(uint8_t byte) {
  unsigned reversed = 0;
  for (int i = 0; i < 8; ++i) reversed |= (byte >> i & 1U) << (7 - i);
  return reversed;
}

// Takes the definition levels from the start of a data page's `bytes`. Each is 0 for NULL, and otherwise 1.
RunDecoder TakeLevels(const Page& page, bool is_optional, std::string_view& bytes) {
  const PageHeader& header = page.header;
  if (header.kind == PageHeader::kDataV2) {
    TakeBytes(bytes, header.repetition_bytes);
    return {TakeBytes(bytes, header.definition_bytes), 1};
  }
  if (!is_optional) return {};
  if (header.level_encoding == parquet::Encoding::RLE)
    return {TakeBytes(bytes, LoadRaw<uint32_t>(TakeBytes(bytes, 4).data())), 1};
  Require(header.level_encoding == parquet::Encoding::BIT_PACKED, "a page's levels have an unknown encoding");
  const std::string_view packed = TakeBytes(bytes, (int64_t{header.count} + 7) / 8);
  for (uint8_t& byte : std::span(page.buffer->mutable_data(), packed.size())) byte = ReverseBits(byte);
  return RunDecoder::OfPackedBits(packed);
}

// Works in steps of at most kStepValues rows of one page: first their levels, and then the values of those
// that are not NULL.
template <typename Stored>
class TypedColumn final : public FlatColumn {
 public:
  TypedColumn(const parquet::ColumnDescriptor& column, std::shared_ptr<arrow::DataType> type,
              std::unique_ptr<PageReader> pages, arrow::MemoryPool* pool)
      : type_(std::move(type)),
        is_optional_(column.max_definition_level() > 0),
        pool_(pool),
        pages_(std::move(pages)),
        values_(column, pool) {}

  std::shared_ptr<arrow::ArrayData> Read(int64_t rows, int64_t max_bytes) override {
    Builder builder(rows, std::min(rows * text_per_row_, max_bytes), pool_);
    int64_t done = 0;
    if constexpr (Builder::kIsText) {
      done = ReadStrings(rows, max_bytes, builder);
      text_per_row_ = builder.text_bytes() * 9 / 8 / done + 1;
    } else {
      while (done < rows) {
        const Step step = NextStep(rows - done, builder.valid(), done);
        values_.Decode(builder.Extend(step.values));
        done += step.rows;
      }
    }
    return builder.Finish(type_, done);
  }

  std::shared_ptr<arrow::ArrayData> Pick(std::span<const uint32_t> rows, int64_t& room) override {
    Builder builder(std::ssize(rows), 0, pool_);
    int64_t picked = 0;
    for (int64_t first = 0; picked < std::ssize(rows);) {
      StepBitmap valid = {};
      const Step step = NextStep(rows.back() + 1 - first, valid.data(), 0);
      int64_t values_passed = 0;
      for (; picked < std::ssize(rows) && rows[picked] < first + step.rows; ++picked) {
        const int64_t row = rows[picked] - first;
        if (!GetBit(valid.data(), row)) continue;
        arrow::bit_util::SetBit(builder.valid(), picked);
        const int64_t place = step.values == step.rows ? row : CountSetBits(valid.data(), 0, row);
        values_.Skip(place - values_passed);
        values_passed = place + 1;
        Value value{};
        values_.Decode({&value, 1});
        if constexpr (Builder::kIsText) {
          room -= value.len;
          if (room < 0) return nullptr;
          builder.AppendStrings({&value, 1}, value.len, values_.has_slack());
        } else {
          builder.Extend(1)[0] = value;
        }
      }
      values_.Skip(step.values - values_passed);
      first += step.rows;
    }
    return builder.Finish(type_, picked);
  }

  bool is_within_page() const override { return page_rows_left_ > 0 || !held_.empty(); }

 private:
  using Value = Stored::c_type;
  using Builder = ArrayBuilder<Value>;
  using StepBitmap = std::array<uint8_t, kStepValues / 8 + 8>;

  struct Step {
    int64_t rows = 0;
    int64_t values = 0;
  };

  // Reads the levels of up to `max_rows` into `valid`, from bit `first` on. The caller must decode the
  // values.
  Step NextStep(int64_t max_rows, uint8_t* valid, int64_t first) {
    while (page_rows_left_ == 0) NextPage();
    const int64_t rows = std::min({max_rows, page_rows_left_, int64_t{kStepValues}});
    page_rows_left_ -= rows;
    if (!is_optional_) {
      arrow::bit_util::SetBitsTo(valid, first, rows, true);
      return {rows, rows};
    }
    levels_.DecodeBits(valid, first, rows);
    return {rows, CountSetBits(valid, first, rows)};
  }

  void NextPage() {
    page_ = {};  // So that two pages are never in memory.
    page_ = pages_->Next();
    if (page_.header.kind == PageHeader::kDictionary) return values_.SetDictionary(std::move(page_));
    std::string_view bytes = page_.bytes;
    levels_ = TakeLevels(page_, is_optional_, bytes);
    values_.Start(page_.header, bytes);
    page_rows_left_ = page_.header.count;
  }

  // Returns the number of rows. A dictionary can make a few bytes into gigabytes of strings, so if a step
  // does not fit, its rows are held and given out one by one.
  int64_t ReadStrings(int64_t rows, int64_t max_bytes, Builder& builder) {
    StepBuffer<Value> buffer;
    int64_t done = 0;
    while (done < rows) {
      if (!held_.empty()) {
        const std::optional<Value> value = held_.back();
        if (value && done > 0 && builder.text_bytes() + value->len > max_bytes) break;
        if (value) builder.AppendStrings({&*value, 1}, value->len, values_.has_slack());
        arrow::bit_util::SetBitTo(builder.valid(), done++, value.has_value());
        held_.pop_back();
        continue;
      }
      const Step step = NextStep(rows - done, builder.valid(), done);
      const std::span<Value> strings = buffer.first(step.values);
      values_.Decode(strings);
      int64_t bytes = 0;
      for (const Value& string : strings) bytes += string.len;
      if (builder.text_bytes() + bytes <= max_bytes) {
        builder.AppendStrings(strings, bytes, values_.has_slack());
        done += step.rows;
        continue;
      }
      for (int64_t row = done + step.rows - 1, next = step.values; row >= done; --row)
        held_.push_back(GetBit(builder.valid(), row) ? std::optional(strings[--next]) : std::nullopt);
    }
    return done;
  }

  const std::shared_ptr<arrow::DataType> type_;
  const bool is_optional_;
  arrow::MemoryPool* const pool_;
  const std::unique_ptr<PageReader> pages_;
  Page page_;
  int64_t page_rows_left_ = 0;
  RunDecoder levels_;
  ValueDecoder<Stored> values_;

  int64_t text_per_row_ = 0;                // In the last batch, and a little more.
  std::vector<std::optional<Value>> held_;  // The last is the next.
};

}  // namespace

bool FlatColumn::CanRead(const parquet::ColumnDescriptor& column, const arrow::DataType& type) {
  using arrow::Type;
  if (column.max_repetition_level() > 0 || column.max_definition_level() > 1) return false;
  const Type::type id = type.id();
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return id == Type::BOOL;
    case parquet::Type::FLOAT:
      return id == Type::FLOAT;
    case parquet::Type::DOUBLE:
      return id == Type::DOUBLE;
    case parquet::Type::BYTE_ARRAY:
      return id == Type::STRING || id == Type::BINARY;
    case parquet::Type::INT32:
      return id == Type::DATE32 || id == Type::TIME32 || id == Type::DECIMAL128 ||
             (arrow::is_integer(id) && type.byte_width() <= 4);
    case parquet::Type::INT64:
      return id == Type::TIMESTAMP || id == Type::TIME64 || id == Type::DECIMAL128 || id == Type::INT64 ||
             id == Type::UINT64;
    default:
      return false;
  }
}

std::unique_ptr<FlatColumn> FlatColumn::Make(const parquet::ColumnDescriptor& column,
                                             std::shared_ptr<arrow::DataType> type,
                                             std::unique_ptr<PageReader> pages, arrow::MemoryPool* pool) {
  const auto make = [&]<typename Stored>(Stored) -> std::unique_ptr<FlatColumn> {
    return std::make_unique<TypedColumn<Stored>>(column, std::move(type), std::move(pages), pool);
  };
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return make(parquet::BooleanType());
    case parquet::Type::INT32:
      return make(parquet::Int32Type());
    case parquet::Type::INT64:
      return make(parquet::Int64Type());
    case parquet::Type::FLOAT:
      return make(parquet::FloatType());
    case parquet::Type::DOUBLE:
      return make(parquet::DoubleType());
    default:
      return make(parquet::ByteArrayType());
  }
}

}  // namespace headrace::pages
