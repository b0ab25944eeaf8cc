#include "columnar/chunk_layout.h"

#include <algorithm>
#include <string_view>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "types/logical_type.h"

namespace headrace::columnar {
namespace {

// FNV-1a over a sequence of numbers. Arrow's own fingerprints may change between its releases. An extension
// type counts as its storage, since only one side may know it.
class Hasher {
 public:
  uint64_t value() const { return value_; }

  void AddFields(const arrow::FieldVector& fields, bool named) {
    Add(fields.size());
    for (const auto& field : fields) {
      if (named) AddText(field->name());
      AddType(StorageOf(*field->type()));
    }
  }

 private:
  void Add(uint64_t number) { value_ = (value_ ^ number) * 0x100000001b3; }

  void AddText(std::string_view text) {
    Add(text.size());
    for (char byte : text) Add(static_cast<unsigned char>(byte));
  }

  void AddType(const arrow::DataType& type) {
    const arrow::Type::type id = type.id();
    Add(id);
    if (id == arrow::Type::DICTIONARY) {
      const auto& dictionary = static_cast<const arrow::DictionaryType&>(type);
      AddType(*dictionary.index_type());
      AddType(StorageOf(*dictionary.value_type()));
    } else if (id == arrow::Type::MAP) {
      AddFields(type.field(0)->type()->fields(), /*named=*/false);
    } else if (id == arrow::Type::TIMESTAMP) {
      Add(static_cast<const arrow::TimestampType&>(type).unit());
      AddText(static_cast<const arrow::TimestampType&>(type).timezone());
    } else if (arrow::is_time(id)) {
      Add(static_cast<const arrow::TimeType&>(type).unit());
    } else if (id == arrow::Type::DURATION) {
      Add(static_cast<const arrow::DurationType&>(type).unit());
    } else if (arrow::is_decimal(id)) {
      Add(static_cast<const arrow::DecimalType&>(type).precision());
      Add(static_cast<const arrow::DecimalType&>(type).scale());
    } else if (id == arrow::Type::FIXED_SIZE_BINARY) {
      Add(type.byte_width());
    } else {
      if (id == arrow::Type::FIXED_SIZE_LIST)
        Add(static_cast<const arrow::FixedSizeListType&>(type).list_size());
      AddFields(type.fields(), /*named=*/id == arrow::Type::STRUCT);
    }
  }

  uint64_t value_ = 0xcbf29ce484222325;
};

bool AnyDictionary(const arrow::FieldVector& fields) {
  return std::ranges::any_of(fields, [](const auto& field) {
    const arrow::DataType& type = StorageOf(*field->type());
    return type.id() == arrow::Type::DICTIONARY || AnyDictionary(type.fields());
  });
}

}  // namespace

uint64_t Signature(const arrow::Schema& schema) {
  Hasher hasher;
  hasher.AddFields(schema.fields(), /*named=*/true);
  return hasher.value();
}

bool HasDictionary(const arrow::Schema& schema) { return AnyDictionary(schema.fields()); }

}  // namespace headrace::columnar
