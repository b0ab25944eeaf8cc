#include "formats/json/columns.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <arrow/array/data.h>
#include <arrow/buffer.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/bit_util.h>
#include <arrow/util/key_value_metadata.h>

#include "base/status.h"
#include "columnar/conversion.h"
#include "formats/json/postgres_array.h"
#include "formats/json/shredder.h"
#include "types/logical_type.h"
#include "types/parse_values.h"

namespace headrace::formats {
namespace {

using arrow::Type;

uint8_t ScalarKinds(Type::type id, bool exact) {
  if (!exact) return id == Type::STRING ? kJsonAnything : kJsonBoolean | kJsonNumber | kJsonString;
  if (id == Type::BOOL) return kJsonBoolean;
  return arrow::is_numeric(id) || arrow::is_decimal(id) ? kJsonNumber : kJsonString;
}

// "E" for "E_2". Empty for a name without such a number.
std::string WithoutRepeatNumber(const std::string& name) {
  const size_t mark = name.find_last_not_of("0123456789");
  return mark + 1 < name.size() && mark != std::string::npos && name[mark] == '_' ? name.substr(0, mark) : "";
}

bool IsJsonNull(const TextField& value) { return value.size == 0 && !value.quoted; }

}  // namespace

JsonColumn::JsonColumn(std::shared_ptr<arrow::Field> target, std::string full_name,
                       const arrow::DataType* known)
    : field(std::move(target)), name(std::move(full_name)), guessed(known == nullptr) {
  const arrow::DataType& type = *field->type();
  // `plain_key` is compared with keys that are still escaped. So a name with a backslash gets one that no
  // valid key equals, and is found by lookup.
  plain_key = absl::StrContains(field->name(), '\\') ? "\\" : field->name();
  if (const auto& metadata = field->metadata(); metadata && metadata->Contains(kDefaultKey)) {
    default_text = metadata->value(metadata->FindKey(kDefaultKey));
    computed_default = metadata->Contains(kComputedDefaultKey) || type.num_fields() > 0;
  }
  if (type.id() == Type::STRUCT) {
    shape = Shape::kStruct;
    kinds = kJsonObject;
    for (const auto& member : type.fields()) {
      by_key[member->name()] = children.size();
      by_key.emplace(absl::AsciiStrToLower(member->name()), children.size());
      const auto known_member =
          guessed ? nullptr : static_cast<const arrow::StructType*>(known)->GetFieldByName(member->name());
      // Under a NULL struct every field is NULL. The row itself has no name, and is never NULL.
      children.emplace_back(name.empty() ? member : member->WithNullable(true),
                            name.empty() ? member->name() : name + "." + member->name(),
                            known_member ? known_member->type().get() : nullptr);
    }
    // Of the keys "e" and "E", the second has the column E_2. See TypeGuess::FoldCase.
    for (size_t i = 0; i < children.size(); ++i) {
      const std::string stem = WithoutRepeatNumber(type.field(i)->name());
      const JsonColumn* const twin = stem.empty() ? nullptr : Find(stem);
      if (twin != nullptr && twin->field->name() != stem) by_key[stem] = i;
    }
  } else if (type.id() == Type::MAP) {
    shape = Shape::kMap;
    kinds = kJsonObject;
    for (const int part : {0, 1}) {
      children.emplace_back(type.field(0)->type()->field(part), name,
                            guessed ? nullptr : known->field(0)->type()->field(part)->type().get());
    }
  } else if (type.id() == Type::LIST) {
    shape = Shape::kList;
    kinds = kJsonArray;
    children.emplace_back(type.field(0), name, guessed ? nullptr : known->field(0)->type().get());
  } else if (ExtensionName(type) == kJsonExtension) {
    shape = Shape::kJson;
    kinds = kJsonAnything;
  } else {
    kinds = ScalarKinds(type.id(), guessed);
  }
}

void JsonColumn::AddNull() {
  Add({0, 0, 0});
  if (shape == Shape::kStruct) {
    for (JsonColumn& child : children) child.AddNull();
  } else if (!children.empty()) {
    offsets.push_back(offsets.back());
  }
}

void JsonColumn::Truncate(size_t count) {
  values.resize(count);
  if (children.empty()) return;
  if (shape != Shape::kStruct) {
    offsets.resize(count + 1);
    count = offsets.back();
  }
  for (JsonColumn& child : children) child.Truncate(count);
}

JsonColumn* JsonColumn::Find(std::string_view key) {
  auto found = by_key.find(key);
  if (found == by_key.end() && std::ranges::any_of(key, absl::ascii_isupper)) {
    found = by_key.find(absl::AsciiStrToLower(key));
  }
  return found == by_key.end() ? nullptr : &children[found->second];
}

absl::StatusOr<std::shared_ptr<arrow::ArrayData>> JsonColumn::Build(const char* text, const TextStyle& style,
                                                                    bool strict,
                                                                    std::vector<RowFault>& bad_rows) const {
  std::optional<TextStyle> exact;
  if (guessed) exact.emplace(style).exact = true;
  const TextColumn column{.text = text, .fields = values, .style = exact ? &*exact : &style};
  const auto blame = [&](size_t row) {
    RowFault& bad = bad_rows.emplace_back(BadValue(column, *field, row));
    bad.column = name;
    bad.guessed = guessed;
  };
  if (shape == Shape::kScalar || shape == Shape::kJson) {
    HEADRACE_ASSIGN_OR_RETURN(ParsedColumn parsed, ParseColumn(column, *field, kAnyNumber));
    if (strict || !field->nullable()) std::ranges::for_each(parsed.bad_rows, blame);
    return std::move(parsed.array);
  }

  std::vector<uint8_t> valid(arrow::bit_util::BytesForBits(values.size()), 0xff);
  int64_t nulls = 0;
  for (size_t row = 0; row < values.size(); ++row) {
    if (!IsJsonNull(values[row])) continue;
    arrow::bit_util::ClearBit(valid.data(), row);
    ++nulls;
    if (!field->nullable()) blame(row);
  }
  auto array =
      arrow::ArrayData::Make(field->type(), values.size(),
                             {nulls > 0 ? arrow::Buffer::FromVector(std::move(valid)) : nullptr}, nulls);
  const size_t first_bad = bad_rows.size();
  for (const JsonColumn& child : children) {
    HEADRACE_ASSIGN_OR_RETURN(array->child_data.emplace_back(), child.Build(text, style, strict, bad_rows));
  }
  if (shape == Shape::kStruct) return array;

  for (size_t i = first_bad; i < bad_rows.size(); ++i) {
    const auto element = static_cast<int32_t>(bad_rows[i].row);
    bad_rows[i].row = std::ranges::upper_bound(offsets, element) - offsets.begin() - 1;
  }
  array->buffers.push_back(arrow::Buffer::FromVector(offsets));
  if (shape == Shape::kMap) {
    // Arrow allows no NULL key even in a row that is about to be left out.
    array->child_data[0]->buffers[0] = nullptr;
    array->child_data[0]->null_count = 0;
    auto entries = arrow::ArrayData::Make(field->type()->field(0)->type(), offsets.back(), {nullptr},
                                          std::move(array->child_data), 0);
    array->child_data = {std::move(entries)};
  }
  return array;
}

absl::StatusOr<ParsedColumn> ParseNestedColumn(const TextColumn& column, const arrow::Field& field,
                                               size_t max_bad_rows) {
  std::string text;
  std::vector<size_t> ends;
  for (const TextField& value : column.fields) {
    const std::string_view written = absl::StripAsciiWhitespace(column.Value(value));
    if (!AppendPostgresArray(written, *field.type(), text)) text += written;
    ends.push_back(text.size());
  }
  text.append(kTextPadding, '\0');
  JsonColumn nested(field.WithNullable(true), "value", field.type().get());
  const JsonOptions by_keys;
  const auto shredder = JsonShredder::Make(by_keys, /*strict=*/true);
  shredder->Begin(text);
  ParsedColumn parsed;
  size_t begin = 0;
  for (size_t row = 0; row < column.fields.size(); begin = ends[row++]) {
    const TextField& value = column.fields[row];
    const bool blank = IsBlank(column, value);
    if (!blank && shredder->Read({&text[begin], ends[row] - begin}, nested)) {
      if (!field.nullable() && IsJsonNull(nested.values.back())) parsed.bad_rows.push_back(row);
      continue;
    }
    nested.Truncate(row);
    nested.AddNull();
    if (!blank || !field.nullable()) parsed.bad_rows.push_back(row);
  }
  shredder->End(text);

  // Inside JSON, numbers and NULL have one spelling.
  TextStyle style = column.style != nullptr ? *column.style : TextStyle();
  style.decimal = 0;
  style.null_words = false;
  std::vector<RowFault> inner;
  HEADRACE_ASSIGN_OR_RETURN(parsed.array, nested.Build(text.data(), style, /*strict=*/true, inner));
  for (const RowFault& bad : inner) parsed.bad_rows.push_back(bad.row);
  std::ranges::sort(parsed.bad_rows);
  parsed.bad_rows.erase(std::ranges::unique(parsed.bad_rows).begin(), parsed.bad_rows.end());
  if (parsed.bad_rows.size() > max_bad_rows) {
    parsed.bad_rows.resize(max_bad_rows + 1);
    parsed.array = nullptr;
  } else if (!inner.empty()) {
    // A value with a bad part is NULL as a whole.
    std::vector<TextField> fields(column.fields.begin(), column.fields.end());
    for (const size_t row : parsed.bad_rows) fields[row].size = 0;
    const TextColumn rest{column.text, fields, column.null, column.style, column.more_nulls};
    HEADRACE_ASSIGN_OR_RETURN(const ParsedColumn again, ParseNestedColumn(rest, field, kAnyNumber));
    parsed.array = again.array;
  }
  return parsed;
}

}  // namespace headrace::formats
