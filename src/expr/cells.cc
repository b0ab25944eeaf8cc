#include "expr/cells.h"

#include <cmath>

#include <arrow/array.h>
#include <arrow/builder.h>
#include <arrow/extension_type.h>
#include <arrow/util/bit_util.h>
#include <arrow/visit_type_inline.h>

namespace headrace::expr {
namespace {

using arrow::Type;

// The types whose arrays hold one plain C value for each row, of which a Cell holds a wider one.
template <typename T>
concept IsPlain = arrow::is_integer_type<T>::value || std::is_same_v<T, arrow::FloatType> ||
                  std::is_same_v<T, arrow::DoubleType> || std::is_same_v<T, arrow::Date32Type> ||
                  std::is_same_v<T, arrow::Time64Type> || std::is_same_v<T, arrow::TimestampType>;
template <typename T>
using Held = std::conditional_t<std::is_floating_point_v<typename T::c_type>, double, Int128>;
// Decimals and intervals, whose 16 bytes are a Cell as they are.
template <typename T>
concept IsWide =
    std::is_same_v<T, arrow::Decimal128Type> || std::is_same_v<T, arrow::MonthDayNanoIntervalType>;
template <typename T>
concept IsVariable = std::is_same_v<T, arrow::StringType> || std::is_same_v<T, arrow::BinaryType>;

constexpr int64_t kWideBytes = 16;

struct CellReader {
  template <typename Read>
  arrow::Status Each(Read read) {
    for (size_t i = 0; i < cells.size(); ++i)
      cells[i] = Cell(read(array.offset + first + static_cast<int64_t>(i)));
    return arrow::Status::OK();
  }

  template <typename T>
  arrow::Status Visit(const T&) {
    if constexpr (IsPlain<T>) {
      return Each([in = array.GetValues<typename T::c_type>(1, 0)](int64_t row) { return Held<T>{in[row]}; });
    } else if constexpr (IsWide<T>) {
      return Each([in = array.GetValues<char>(1, 0)](int64_t row) {
        Int128 bytes = 0;
        std::memcpy(&bytes, in + kWideBytes * row, kWideBytes);
        return bytes;
      });
    } else if constexpr (IsVariable<T>) {
      return Each([ends = array.GetValues<int32_t>(1, 0), in = array.GetValues<char>(2, 0)](int64_t row) {
        return std::string_view(in + ends[row], ends[row + 1] - ends[row]);
      });
    } else if constexpr (std::is_same_v<T, arrow::FixedSizeBinaryType>) {
      return Each([in = array.GetValues<char>(1, 0)](int64_t row) {
        return std::string_view(in + kWideBytes * row, kWideBytes);
      });
    } else if constexpr (std::is_same_v<T, arrow::BooleanType>) {
      return Each(
          [in = array.GetValues<uint8_t>(1, 0)](int64_t row) { return arrow::bit_util::GetBit(in, row); });
    }
    return arrow::Status::OK();
  }

  const arrow::ArrayData& array;
  const int64_t first;
  std::vector<Cell>& cells;
};

struct CellWriter {
  template <typename T, typename Convert>
  arrow::Status Each(Convert convert) {
    auto& typed = static_cast<typename arrow::TypeTraits<T>::BuilderType&>(builder);
    for (size_t i = 0; i < values.cells.size(); ++i)
      ARROW_RETURN_NOT_OK(values.valid[i] != 0 ? typed.Append(convert(values.cells[i])) : typed.AppendNull());
    return arrow::Status::OK();
  }

  template <typename T>
  arrow::Status Visit(const T&) {
    if constexpr (IsPlain<T>) {
      return Each<T>([](Cell cell) { return static_cast<T::c_type>(cell.As<Held<T>>()); });
    } else if constexpr (IsVariable<T> || std::is_same_v<T, arrow::FixedSizeBinaryType>) {
      return Each<T>([](Cell cell) { return cell.As<std::string_view>(); });
    } else if constexpr (std::is_same_v<T, arrow::Decimal128Type>) {
      return Each<T>([](Cell cell) { return cell.As<arrow::Decimal128>(); });
    } else if constexpr (IsWide<T> || std::is_same_v<T, arrow::BooleanType>) {
      return Each<T>([](Cell cell) { return cell.As<typename arrow::TypeTraits<T>::CType>(); });
    } else {
      return builder.AppendNulls(std::ssize(values.cells));
    }
  }

  const Values& values;
  arrow::ArrayBuilder& builder;
};

}  // namespace

Form FormOf(const arrow::DataType& type) {
  const Type::type id = type.storage_id();
  if (arrow::is_floating(id)) return Form::kReal;
  if (arrow::is_binary_like(id) || id == Type::FIXED_SIZE_BINARY) return Form::kBytes;
  if (id == Type::INTERVAL_MONTH_DAY_NANO) return Form::kInterval;
  return id == Type::NA || arrow::is_nested(id) ? Form::kNone : Form::kExact;
}

std::weak_ordering Compare(Form form, Cell a, Cell b) {
  if (form == Form::kBytes) return a.As<std::string_view>() <=> b.As<std::string_view>();
  if (form == Form::kReal) {
    const auto x = a.As<double>();
    const auto y = b.As<double>();
    return std::isnan(x) || std::isnan(y) ? std::isnan(x) <=> std::isnan(y) : std::weak_order(x, y);
  }
  const auto number = [form](Cell cell) {
    if (form != Form::kInterval) return cell.As<Int128>();
    const auto interval = cell.As<Interval>();
    return (Int128{interval.months} * 30 + interval.days) * 86'400 * kNanosPerSecond + interval.nanoseconds;
  };
  return number(a) <=> number(b);
}

void ReadCells(const arrow::ArrayData& array, int64_t first, Values& values) {
  const bool has_nulls = array.type->id() == Type::NA || array.MayHaveNulls();
  for (size_t i = 0; i < values.valid.size(); ++i)
    values.valid[i] = !has_nulls || array.IsValid(first + static_cast<int64_t>(i)) ? 1 : 0;
  CellReader reader = {array, first, values.cells};
  static_cast<void>(arrow::VisitTypeInline(StorageOf(*array.type), &reader));
}

arrow::Status AppendCells(const Values& values, arrow::ArrayBuilder& builder) {
  CellWriter writer = {values, builder};
  return arrow::VisitTypeInline(*builder.type(), &writer);
}

arrow::Result<ArrayPtr> ArrayOf(const TypePtr& type, Cell value) {
  Values one(1);
  one.cells[0] = value;
  one.valid[0] = 1;
  ARROW_ASSIGN_OR_RAISE(const auto builder, arrow::MakeBuilder(StorageOf(*type).GetSharedPtr()));
  ARROW_RETURN_NOT_OK(AppendCells(one, *builder));
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr stored, builder->Finish());
  return stored->View(type);
}

}  // namespace headrace::expr
