// The tables and their fields are those of Arrow's Schema.fbs.
#include "encoder/schema_message.h"

#include <bit>

#include "encoder/c_structs.h"
#include "encoder/message.h"

namespace headrace::encoder {
namespace {

class SchemaWriter {
 public:
  using Slot = FlatBufferWriter::Slot;

  explicit SchemaWriter(FlatBufferWriter& out) : out_(out) {}

  void AddSchema(Slot from, const Field& root) {
    constexpr int kLittleEndian = 0;
    // Schema: endianness, fields, custom_metadata
    const auto schema = out_.AddTable(from, {kLittleEndian, kSlot, SlotIf(!root.metadata.empty())});
    AddFields(schema[1], root.children);
    AddMetadata(schema[2], root.metadata);
  }

 private:
  static constexpr int64_t kSlot = FlatBufferWriter::kSlot;

  static std::optional<int64_t> SlotIf(bool is_present) {
    return is_present ? std::optional(kSlot) : std::nullopt;
  }

  void AddFields(Slot from, std::span<const Field> fields) {
    const auto slots = out_.AddVectorOfTables(from, fields.size());
    for (size_t i = 0; i < fields.size(); ++i) AddField(slots[i], fields[i]);
  }

  // A dictionary is written as the type of its values, with an encoding beside it.
  void AddField(Slot from, const Field& field) {
    const bool is_dictionary = field.type == TypeId::kDictionary;
    const Field& values = is_dictionary ? field.children[1] : field;
    const bool is_nullable = (field.flags & ARROW_FLAG_NULLABLE) != 0;
    // Field: name, nullable, type_type, type, dictionary, children, custom_metadata
    const auto slots = out_.AddTable(from, {kSlot, is_nullable, values.info().ipc_type, kSlot,
                                            SlotIf(is_dictionary), kSlot, SlotIf(!field.metadata.empty())});
    out_.AddString(slots[0], field.name);
    AddType(slots[3], values);
    if (is_dictionary) {
      const bool is_ordered = (field.flags & ARROW_FLAG_DICTIONARY_ORDERED) != 0;
      // DictionaryEncoding: id, indexType, isOrdered
      const auto encoding = out_.AddTable(slots[4], {dictionaries_++, kSlot, is_ordered});
      AddType(encoding[1], field.children[0]);
    }
    AddFields(slots[5], values.children);
    AddMetadata(slots[6], field.metadata);
  }

  void AddMetadata(Slot from, const KeyValues& pairs) {
    if (pairs.empty()) return;
    const auto slots = out_.AddVectorOfTables(from, pairs.size());
    for (size_t i = 0; i < pairs.size(); ++i) {
      const auto pair = out_.AddTable(slots[i], {kSlot, kSlot});
      out_.AddString(pair[0], pairs[i].first);
      out_.AddString(pair[1], pairs[i].second);
    }
  }

  void AddType(Slot from, const Field& field) {
    using enum TypeId;
    const TypeId type = field.type;
    const auto bytes = static_cast<unsigned>(field.info().width);
    if (IsInteger(type)) {
      const bool is_signed = type == kInt8 || type == kInt16 || type == kInt32 || type == kInt64;
      out_.AddTable(from, {8 * bytes, is_signed});
    } else if (type == kHalfFloat || type == kFloat || type == kDouble) {
      out_.AddTable(from, {std::countr_zero(bytes) - 1});  // HALF, SINGLE or DOUBLE
    } else if (IsDecimal(type)) {
      out_.AddTable(from, {field.precision, field.scale, 8 * bytes});
    } else if (type == kDate32 || type == kDate64) {
      out_.AddTable(from, {type == kDate64});  // DAY or MILLISECOND
    } else if (type == kTime32 || type == kTime64) {
      out_.AddTable(from, {field.unit, 8 * bytes});
    } else if (type == kTimestamp) {
      const auto slots = out_.AddTable(from, {field.unit, SlotIf(!field.timezone.empty())});
      if (!field.timezone.empty()) out_.AddString(slots[1], field.timezone);
    } else if (type == kDuration) {
      out_.AddTable(from, {field.unit});
    } else if (type == kIntervalMonths || type == kIntervalDayTime || type == kIntervalMonthDayNano) {
      out_.AddTable(from, {std::countr_zero(bytes) - 2});  // YEAR_MONTH, DAY_TIME or MONTH_DAY_NANO
    } else if (type == kFixedSizeBinary || type == kFixedSizeList) {
      out_.AddTable(from, {field.size});
    } else if (type == kMap) {
      out_.AddTable(from, {(field.flags & ARROW_FLAG_MAP_KEYS_SORTED) != 0});
    } else if (type == kSparseUnion || type == kDenseUnion) {
      const auto slots = out_.AddTable(from, {type == kDenseUnion, kSlot});
      out_.BeginVector(slots[1], field.type_codes.size());
      for (int32_t code : field.type_codes) out_.Put<int32_t>(code);
    } else {
      out_.AddTable(from, {});
    }
  }

  FlatBufferWriter& out_;
  // Dictionaries are numbered as they are met, a parent before its children. Arrow's writer does the same,
  // and so does BodyWriter.
  int64_t dictionaries_ = 0;
};

}  // namespace

std::string SchemaMessageOf(const Field& root) {
  std::string message;
  AppendMessage(message, kSchemaMessage, /*body_bytes=*/0,
                [&](FlatBufferWriter& out, FlatBufferWriter::Slot header) {
                  SchemaWriter(out).AddSchema(header, root);
                });
  return message;
}

}  // namespace headrace::encoder
