#include "columnar/keyed_table.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/util/bit_util.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/conversion.h"
#include "columnar/names.h"
#include "headrace/load.h"
#include "types/logical_type.h"

namespace headrace {
namespace {

absl::StatusOr<bool> IsDeleteAt(const arrow::Array& operations, int64_t row) {
  if (operations.IsNull(row)) return false;
  if (operations.type_id() == arrow::Type::BOOL)
    return static_cast<const arrow::BooleanArray&>(operations).Value(row);
  std::string shown;
  if (operations.type_id() == arrow::Type::INT64) {
    const int64_t number = static_cast<const arrow::Int64Array&>(operations).Value(row);
    if (number == 0 || number == 1) return number == 1;
    shown = absl::StrCat(number);
  } else {
    const std::string_view text = static_cast<const arrow::StringArray&>(operations).GetView(row);
    if (const std::optional<bool> is_delete = IsDeleteOperation(text)) return *is_delete;
    shown = Quoted(text);
  }
  return RefusedError(shown + " is none of 0, 1, upsert and delete");
}

}  // namespace

void AddKeptName(std::string_view name, std::string& list) {
  const bool is_bare = name.find_first_of(",\"") == name.npos && absl::StripAsciiWhitespace(name) == name;
  if (!list.empty()) list += ',';
  list += is_bare ? std::string(name) : SqlIdentifier(std::string(name));
}

absl::StatusOr<std::vector<std::string>> ParseKeptNames(std::string_view list) {
  std::vector<std::string> names;
  for (std::string_view rest = absl::StripAsciiWhitespace(list); !rest.empty();) {
    std::optional<std::string> quoted = TakeQuotedName(rest);
    const std::string_view bare = absl::StripAsciiWhitespace(rest.substr(0, rest.find(',')));
    if (quoted.has_value() != bare.empty())
      return RefusedError(Quoted(list) + " is not a list of column names with commas");
    names.push_back(quoted.value_or(std::string(bare)));
    rest = absl::StripLeadingAsciiWhitespace(rest.substr(std::min(rest.find(','), rest.size())));
    if (absl::ConsumePrefix(&rest, ",")) rest = absl::StripLeadingAsciiWhitespace(rest);
  }
  return names;
}

std::shared_ptr<arrow::Schema> TableForUpserts(std::shared_ptr<arrow::Schema> table) {
  if (table == nullptr || HasPrimaryKey(table.get())) return table;
  arrow::FieldVector fields = table->fields();
  for (std::shared_ptr<arrow::Field>& field : fields) field = field->WithNullable(true);
  const auto metadata =
      table->metadata() ? table->metadata()->Copy() : std::make_shared<arrow::KeyValueMetadata>();
  metadata->Append(kPrimaryKeyKey, "");
  return arrow::schema(std::move(fields), metadata);
}

std::shared_ptr<arrow::Field> OperationField(const arrow::Schema& source) {
  const int index = IndexOfField(source.fields(), kOperationColumn);
  const arrow::Type::type type =
      index < 0 ? arrow::Type::BOOL : DecodedType(source.field(index)->type())->id();
  if (type == arrow::Type::BOOL) return arrow::field(kOperationColumn, arrow::boolean());
  return arrow::field(kOperationColumn, arrow::is_numeric(type) ? arrow::int64() : arrow::utf8());
}

absl::StatusOr<std::shared_ptr<arrow::BooleanArray>> ReadDeleteFlags(const arrow::Array& operations,
                                                                     uint64_t rows_before) {
  const int64_t rows = operations.length();
  HEADRACE_ASSIGN_OR_RETURN(const auto bits, FromArrow(arrow::AllocateEmptyBitmap(rows)));
  const bool has_any = operations.null_count() < rows;
  for (int64_t row = 0; has_any && row < rows; ++row) {
    const absl::StatusOr<bool> is_delete = IsDeleteAt(operations, row);
    if (!is_delete.ok())
      return Annotate(is_delete.status(), PlaceOfValue(rows_before + row, kOperationColumn));
    arrow::bit_util::SetBitTo(bits->mutable_data(), row, *is_delete);
  }
  return std::make_shared<arrow::BooleanArray>(rows, bits, nullptr, 0);
}

}  // namespace headrace
