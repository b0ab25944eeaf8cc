// Arrow's types, as far as writing them needs.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace headrace::encoder {

// The numbers are those of arrow::Type. They go into a chunk's signature, and so never change.
enum class TypeId {
  kNull,
  kBool,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kUint32,
  kInt32,
  kUint64,
  kInt64,
  kHalfFloat,
  kFloat,
  kDouble,
  kString,
  kBinary,
  kFixedSizeBinary,
  kDate32,
  kDate64,
  kTimestamp,
  kTime32,
  kTime64,
  kIntervalMonths,
  kIntervalDayTime,
  kDecimal128,
  kDecimal256,
  kList,
  kStruct,
  kSparseUnion,
  kDenseUnion,
  kDictionary,
  kMap,
  kExtension,  // No field has it: an extension type is written as its storage, with metadata.
  kFixedSizeList,
  kDuration,
  kLargeString,
  kLargeBinary,
  kLargeList,
  kIntervalMonthDayNano,
  kRunEndEncoded,
  kStringView,
  kBinaryView,
  kListView,
  kLargeListView,
  kDecimal32,
  kDecimal64,
};

// Which buffers and children an array has. See "Physical Memory Layout" in Arrow's columnar format.
enum class Layout {
  kNull,
  kBits,
  kFixed,
  kBytes,
  kViews,
  kList,
  kListView,
  kFixedSizeList,
  kStruct,
  kSparseUnion,
  kDenseUnion,
  kRunEnds,
  kDictionary,
};

struct TypeInfo {
  std::string_view format;  // In the C Data Interface. Empty if the type has parameters.
  Layout layout = Layout::kNull;
  int width = 0;     // The bytes of one value, or of one offset.
  int ipc_type = 0;  // Its place in the union Type of Arrow's Schema.fbs.
};

// By TypeId.
std::span<const TypeInfo> AllTypes();

inline bool IsInteger(TypeId type) { return type >= TypeId::kUint8 && type <= TypeId::kInt64; }
inline bool IsDecimal(TypeId type) {
  return type == TypeId::kDecimal32 || type == TypeId::kDecimal64 || type == TypeId::kDecimal128 ||
         type == TypeId::kDecimal256;
}

using KeyValues = std::vector<std::pair<std::string, std::string>>;

struct Field {
  const TypeInfo& info() const { return AllTypes()[static_cast<size_t>(type)]; }

  std::string name;
  TypeId type = TypeId::kNull;
  int size = 0;  // The bytes of a fixed-size binary, or the elements of a fixed-size list.
  int precision = 0;
  int scale = 0;
  int unit = 0;  // From 0 for seconds to 3 for nanoseconds.
  std::string timezone;
  std::vector<int32_t> type_codes;  // Of a union, one for each child.
  std::vector<Field> children;      // A dictionary has two: its indices, and its values.

  // Only the schema's message has these two.
  int64_t flags = 0;  // As in ArrowSchema.
  KeyValues metadata;
};

// A hash of the columns' names and types, with which each chunk starts. IPC record batches carry no types, so
// without it a batch of doubles would read as a stream's integers.
uint64_t Signature(std::span<const Field> columns);

bool HasDictionary(std::span<const Field> fields);

}  // namespace headrace::encoder
