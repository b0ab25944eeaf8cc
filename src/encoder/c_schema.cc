#include "encoder/c_schema.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "encoder/c_structs.h"
#include "headrace/load.h"

namespace headrace::encoder {
namespace {

constexpr int kMaxDepth = 64;  // As in Arrow's own reader.

// Such as "38,2". Unset if it is anything but numbers.
std::optional<std::vector<int32_t>> NumbersIn(std::string_view text) {
  std::vector<int32_t> numbers;
  for (const auto& part : absl::StrSplit(std::string(text), ',', absl::SkipEmpty())) {
    if (!absl::SimpleAtoi(part, &numbers.emplace_back())) return std::nullopt;
  }
  return numbers;
}

// Times, timestamps and durations: "tt", "ts" or "tD", and then the unit.
bool ReadTimeFormat(std::string_view format, Field& field) {
  if (format.size() < 3) return false;
  const size_t unit = std::string_view("smun").find(format[2]);
  if (unit == std::string_view::npos) return false;
  field.unit = static_cast<int>(unit);
  if (format[1] == 's' && format.substr(3).starts_with(':')) {
    field.type = TypeId::kTimestamp;
    field.timezone = format.substr(4);
    return true;
  }
  if (format[1] == 't') field.type = unit < 2 ? TypeId::kTime32 : TypeId::kTime64;
  if (format[1] == 'D') field.type = TypeId::kDuration;
  return format.size() == 3 && field.type != TypeId::kNull;
}

// The precision, the scale, and perhaps the bits.
bool ReadDecimal(const std::vector<int32_t>& numbers, Field& field) {
  if (numbers.size() != 2 && numbers.size() != 3) return false;
  field.precision = numbers[0];
  field.scale = numbers[1];
  const int bits = numbers.size() == 3 ? numbers[2] : 128;
  for (TypeId type : {TypeId::kDecimal32, TypeId::kDecimal64, TypeId::kDecimal128, TypeId::kDecimal256}) {
    field.type = type;
    if (8 * field.info().width == bits) return true;
  }
  return false;
}

// Sets the type and its parameters. False if the format is unknown.
bool ReadFormat(std::string_view format, Field& field) {
  if (format.empty()) return false;
  const std::span<const TypeInfo> types = AllTypes();
  if (const auto plain = std::ranges::find(types, format, &TypeInfo::format); plain != types.end()) {
    field.type = static_cast<TypeId>(plain - types.begin());
    return true;
  }
  if (format.starts_with('t')) return ReadTimeFormat(format, field);

  const size_t colon = format.find(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view kind = format.substr(0, colon);
  const std::optional<std::vector<int32_t>> numbers = NumbersIn(format.substr(colon + 1));
  if (!numbers) return false;
  if (kind == "d") return ReadDecimal(*numbers, field);
  if (kind == "+us" || kind == "+ud") {
    field.type = kind == "+us" ? TypeId::kSparseUnion : TypeId::kDenseUnion;
    field.type_codes = *numbers;
    return true;
  }
  if ((kind != "w" && kind != "+w") || numbers->size() != 1) return false;
  field.type = kind == "w" ? TypeId::kFixedSizeBinary : TypeId::kFixedSizeList;
  field.size = numbers->front();
  return field.size >= 0;
}

// A count of pairs, and then each key and value after its length.
absl::StatusOr<KeyValues> ReadMetadata(const char* at) {
  KeyValues pairs;
  if (at == nullptr) return pairs;
  const auto take_count = [&at] {
    int32_t count = 0;
    std::memcpy(&count, at, sizeof count);
    at += sizeof count;
    return count;
  };
  for (int32_t left = take_count(); left > 0; --left) {
    auto& [key, value] = pairs.emplace_back();
    for (std::string* text : {&key, &value}) {
      const int32_t size = take_count();
      if (size < 0) return RefusedError("its metadata has a negative length");
      text->assign(at, size);
      at += size;
    }
  }
  return pairs;
}

bool HasFittingChildren(const Field& field) {
  const std::vector<Field>& children = field.children;
  switch (field.info().layout) {
    case Layout::kStruct:
      return true;
    case Layout::kList:
    case Layout::kListView:
    case Layout::kFixedSizeList:
      if (children.size() != 1) return false;
      return field.type != TypeId::kMap ||
             (children[0].type == TypeId::kStruct && children[0].children.size() == 2);
    case Layout::kSparseUnion:
    case Layout::kDenseUnion:
      return children.size() == field.type_codes.size();
    case Layout::kRunEnds:
      return children.size() == 2 && IsInteger(children[0].type);
    default:
      return children.empty();
  }
}

absl::StatusOr<Field> ReadField(const ArrowSchema& schema, int depth) {
  if (depth > kMaxDepth) return RefusedError(absl::StrCat("it nests deeper than the limit of ", kMaxDepth));
  Field field = {.name = schema.name != nullptr ? schema.name : "", .flags = schema.flags};
  const std::string_view format = schema.format != nullptr ? schema.format : "";
  if (!ReadFormat(format, field)) return RefusedError(Quoted(format) + " is not one of Arrow's formats");
  HEADRACE_ASSIGN_OR_RETURN(field.metadata, ReadMetadata(schema.metadata));

  for (int64_t i = 0; i < schema.n_children; ++i) {
    const ArrowSchema* const child = schema.children != nullptr ? schema.children[i] : nullptr;
    if (child == nullptr) return RefusedError("a child is missing");
    absl::StatusOr<Field> read = ReadField(*child, depth + 1);
    if (!read.ok() && depth == 0)
      return Annotate(read.status(), "column " + Quoted(child->name != nullptr ? child->name : ""));
    HEADRACE_ASSIGN_OR_RETURN(field.children.emplace_back(), std::move(read));
  }
  if (!HasFittingChildren(field)) return RefusedError("its children do not fit the format " + Quoted(format));
  if (schema.dictionary == nullptr) return field;

  HEADRACE_ASSIGN_OR_RETURN(Field values, ReadField(*schema.dictionary, depth + 1));
  if (!IsInteger(field.type) || values.type == TypeId::kDictionary)
    return RefusedError("a dictionary needs integers as its indices, and plain values");
  field.children = {{.type = field.type}, std::move(values)};
  field.type = TypeId::kDictionary;
  return field;
}

}  // namespace

absl::StatusOr<Field> ReadSchema(const ArrowSchema& schema) {
  if (schema.release == nullptr) return RefusedError("the Arrow schema has been released");
  absl::StatusOr<Field> root = ReadField(schema, /*depth=*/0);
  if (!root.ok()) return Annotate(root.status(), "the Arrow schema is malformed");
  if (root->type != TypeId::kStruct) return RefusedError("the Arrow schema must be a struct of the columns");
  return root;
}

}  // namespace headrace::encoder
