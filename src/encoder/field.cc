#include "encoder/field.h"

#include <algorithm>

namespace headrace::encoder {
namespace {

constexpr TypeInfo kTypes[] = {
    {"n", Layout::kNull, 0, 1},           // kNull
    {"b", Layout::kBits, 0, 6},           // kBool
    {"C", Layout::kFixed, 1, 2},          // kUint8
    {"c", Layout::kFixed, 1, 2},          // kInt8
    {"S", Layout::kFixed, 2, 2},          // kUint16
    {"s", Layout::kFixed, 2, 2},          // kInt16
    {"I", Layout::kFixed, 4, 2},          // kUint32
    {"i", Layout::kFixed, 4, 2},          // kInt32
    {"L", Layout::kFixed, 8, 2},          // kUint64
    {"l", Layout::kFixed, 8, 2},          // kInt64
    {"e", Layout::kFixed, 2, 3},          // kHalfFloat
    {"f", Layout::kFixed, 4, 3},          // kFloat
    {"g", Layout::kFixed, 8, 3},          // kDouble
    {"u", Layout::kBytes, 4, 5},          // kString
    {"z", Layout::kBytes, 4, 4},          // kBinary
    {"", Layout::kFixed, 0, 15},          // kFixedSizeBinary
    {"tdD", Layout::kFixed, 4, 8},        // kDate32
    {"tdm", Layout::kFixed, 8, 8},        // kDate64
    {"", Layout::kFixed, 8, 10},          // kTimestamp
    {"", Layout::kFixed, 4, 9},           // kTime32
    {"", Layout::kFixed, 8, 9},           // kTime64
    {"tiM", Layout::kFixed, 4, 11},       // kIntervalMonths
    {"tiD", Layout::kFixed, 8, 11},       // kIntervalDayTime
    {"", Layout::kFixed, 16, 7},          // kDecimal128
    {"", Layout::kFixed, 32, 7},          // kDecimal256
    {"+l", Layout::kList, 4, 12},         // kList
    {"+s", Layout::kStruct, 0, 13},       // kStruct
    {"", Layout::kSparseUnion, 0, 14},    // kSparseUnion
    {"", Layout::kDenseUnion, 4, 14},     // kDenseUnion
    {"", Layout::kDictionary, 0, 0},      // kDictionary
    {"+m", Layout::kList, 4, 17},         // kMap
    {"", Layout::kNull, 0, 0},            // kExtension
    {"", Layout::kFixedSizeList, 0, 16},  // kFixedSizeList
    {"", Layout::kFixed, 8, 18},          // kDuration
    {"U", Layout::kBytes, 8, 20},         // kLargeString
    {"Z", Layout::kBytes, 8, 19},         // kLargeBinary
    {"+L", Layout::kList, 8, 21},         // kLargeList
    {"tin", Layout::kFixed, 16, 11},      // kIntervalMonthDayNano
    {"+r", Layout::kRunEnds, 0, 22},      // kRunEndEncoded
    {"vu", Layout::kViews, 16, 24},       // kStringView
    {"vz", Layout::kViews, 16, 23},       // kBinaryView
    {"+vl", Layout::kListView, 4, 25},    // kListView
    {"+vL", Layout::kListView, 8, 26},    // kLargeListView
    {"", Layout::kFixed, 4, 7},           // kDecimal32
    {"", Layout::kFixed, 8, 7},           // kDecimal64
};
static_assert(std::size(kTypes) == static_cast<size_t>(TypeId::kDecimal64) + 1);

// FNV-1a over a sequence of numbers. Arrow's own fingerprints may change between its releases.
class Hasher {
 public:
  uint64_t value() const { return value_; }

  void AddFields(std::span<const Field> fields, bool named) {
    Add(fields.size());
    for (const Field& field : fields) {
      if (named) AddText(field.name);
      AddType(field);
    }
  }

 private:
  void Add(uint64_t number) { value_ = (value_ ^ number) * 0x100000001b3; }

  void AddText(std::string_view text) {
    Add(text.size());
    for (char byte : text) Add(static_cast<unsigned char>(byte));
  }

  void AddType(const Field& field) {
    const TypeId type = field.type;
    Add(static_cast<uint64_t>(type));
    if (type == TypeId::kDictionary) {
      AddType(field.children[0]);
      AddType(field.children[1]);
    } else if (type == TypeId::kMap) {
      AddFields(field.children[0].children, /*named=*/false);
    } else if (type == TypeId::kTimestamp) {
      Add(field.unit);
      AddText(field.timezone);
    } else if (type == TypeId::kTime32 || type == TypeId::kTime64 || type == TypeId::kDuration) {
      Add(field.unit);
    } else if (IsDecimal(type)) {
      Add(field.precision);
      Add(field.scale);
    } else if (type == TypeId::kFixedSizeBinary) {
      Add(field.size);
    } else {
      if (type == TypeId::kFixedSizeList) Add(field.size);
      AddFields(field.children, /*named=*/type == TypeId::kStruct);
    }
  }

  uint64_t value_ = 0xcbf29ce484222325;
};

}  // namespace

std::span<const TypeInfo> AllTypes() { return kTypes; }

uint64_t Signature(std::span<const Field> columns) {
  Hasher hasher;
  hasher.AddFields(columns, /*named=*/true);
  return hasher.value();
}

bool HasDictionary(std::span<const Field> fields) {
  return std::ranges::any_of(fields, [](const Field& field) {
    return field.type == TypeId::kDictionary || HasDictionary(field.children);
  });
}

}  // namespace headrace::encoder
