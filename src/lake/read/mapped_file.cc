#include "lake/read/mapped_file.h"

#include <algorithm>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/uri.h>

#include "base/text.h"
#include "columnar/conversion.h"

namespace headrace::lake {
namespace {

using FieldPtr = std::shared_ptr<arrow::Field>;

const MappedName& FindMapped(const NameMapping& mapping, std::string_view name) {
  static const MappedName* const unused = new MappedName;
  const auto found = std::ranges::find_if(mapping, [&](const MappedName& mapped) {
    return !mapped.is_partition && absl::EqualsIgnoreCase(mapped.name, name);
  });
  return found == mapping.end() ? *unused : *found;
}

// A struct's fields are matched by name. The children of a list or map are matched by position, because
// writers do not agree on their names.
FieldPtr WithMappedId(const arrow::Field& field, const MappedName& mapped) {
  std::shared_ptr<arrow::DataType> type = field.type();
  const NameMapping& children = mapped.children;
  if (type->id() == arrow::Type::STRUCT) {
    type = arrow::struct_(WithMappedIds(type->fields(), children));
  } else if (type->id() == arrow::Type::MAP && children.size() == 2) {
    const arrow::DataType& entry = *type->field(0)->type();
    type = std::make_shared<arrow::MapType>(WithMappedId(*entry.field(0), children[0]),
                                            WithMappedId(*entry.field(1), children[1]));
  } else if (type->id() == arrow::Type::LIST && children.size() == 1) {
    type = arrow::list(WithMappedId(*type->field(0), children[0]));
  }
  return field.WithType(type)->WithMetadata(
      arrow::key_value_metadata({kFieldIdKey}, {absl::StrCat(mapped.field_id)}));
}

// The VALUE of the first folder in the path that is called NAME=VALUE, as in DuckDB.
std::optional<std::string_view> FindPartitionValue(std::string_view path, const std::string& name) {
  for (std::string_view folder : absl::StrSplit(path.substr(0, path.rfind('/')), '/')) {
    if (absl::ConsumePrefix(&folder, name) && absl::ConsumePrefix(&folder, "=")) return folder;
  }
  return std::nullopt;
}

}  // namespace

int64_t MappedFieldId(const NameMapping& mapping, std::string_view name) {
  return FindMapped(mapping, name).field_id;
}

arrow::FieldVector WithMappedIds(const arrow::FieldVector& fields, const NameMapping& mapping) {
  arrow::FieldVector result;
  for (const FieldPtr& field : fields)
    result.push_back(WithMappedId(*field, FindMapped(mapping, field->name())));
  return result;
}

absl::StatusOr<std::shared_ptr<arrow::Schema>> WithPartitionValues(const arrow::Schema& table,
                                                                   const NameMapping& mapping,
                                                                   const std::string& path) {
  arrow::FieldVector fields = table.fields();
  for (const MappedName& mapped : mapping) {
    if (!mapped.is_partition) continue;
    const std::string id = absl::StrCat(mapped.field_id);
    const auto field = std::ranges::find_if(
        fields, [&](const FieldPtr& each) { return each->metadata()->Get(kFieldIdKey).ValueOr("") == id; });
    if (field == fields.end()) continue;
    const std::optional<std::string_view> value = FindPartitionValue(path, mapped.name);
    if (!value) return absl::DataLossError("its path has no value for the column " + Quoted(mapped.name));
    const bool is_null = *value == "__HIVE_DEFAULT_PARTITION__" || absl::EqualsIgnoreCase(*value, "NULL") ||
                         (value->empty() && (*field)->type()->id() != arrow::Type::STRING);
    const auto metadata = arrow::key_value_metadata({kFieldIdKey}, {id});
    if (!is_null) metadata->Append(kDefaultKey, arrow::util::UriUnescape(*value));
    *field = (*field)->WithMetadata(metadata);
  }
  return arrow::schema(std::move(fields));
}

}  // namespace headrace::lake
