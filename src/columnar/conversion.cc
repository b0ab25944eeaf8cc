#include "columnar/conversion.h"

#include <limits>
#include <map>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_run_end.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/array/util.h>
#include <arrow/compute/api_vector.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/util/bitmap_ops.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/ree_util.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"
#include "columnar/dictionary_strings.h"
#include "columnar/plain_type.h"
#include "headrace/load.h"
#include "types/exact_cast.h"
#include "types/lost_digits.h"
#include "types/stored_text.h"
#include "types/value_text.h"

namespace headrace {
namespace {

using arrow::Type;
using Step = Conversion::Step;

absl::Status PlanFill(Step& step) {
  const arrow::Field& field = *step.target;
  const std::optional<std::string> text = MetadataOf(field, kDefaultKey);
  if (!text) return absl::OkStatus();
  absl::Status refusal =
      RefusedError(absl::StrCat("it is missing, and its default ", Quoted(*text), " cannot be evaluated"));
  if (MetadataOf(field, kComputedDefaultKey)) return refusal;
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr spelled,
                            FromArrow(arrow::MakeArrayFromScalar(arrow::StringScalar(*text), 1)));
  const arrow::Result<ArrayPtr> value = ParseStoredText(spelled, field.type());
  if (!value.ok()) return refusal;
  HEADRACE_ASSIGN_OR_RETURN(step.fill, FromArrow((*value)->GetScalar(0)));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Step>> PlanFields(const arrow::FieldVector& source,
                                             const arrow::FieldVector& target, ConversionOptions options,
                                             std::string_view noun);

absl::Status PlanType(const TypePtr& encoded, Step& step, ConversionOptions options) {
  const TypePtr from = DecodedType(encoded);
  const arrow::DataType& to = *step.target->type();
  const auto plan_child = [&](const arrow::DataType& source, const arrow::DataType& target, int index) {
    step.children.push_back({.target = target.field(index), .source = index});
    return PlanType(source.field(index)->type(), step.children.back(), options);
  };
  step.truncate_times = options.truncate_times;
  step.identity = options.pass_equal_types && encoded->Equals(to);
  if (step.identity || from->id() == Type::NA) return absl::OkStatus();
  if (to.id() == Type::STRUCT && from->id() == Type::STRUCT) {
    HEADRACE_ASSIGN_OR_RETURN(step.children, PlanFields(from->fields(), to.fields(), options, "field"));
  } else if (to.id() == Type::MAP && from->id() == Type::MAP) {
    HEADRACE_RETURN_IF_ERROR(plan_child(*from->field(0)->type(), *to.field(0)->type(), 0));
    HEADRACE_RETURN_IF_ERROR(plan_child(*from->field(0)->type(), *to.field(0)->type(), 1));
  } else if (to.id() == Type::LIST && (arrow::is_list(from->id()) || arrow::is_list_view(from->id()))) {
    HEADRACE_RETURN_IF_ERROR(plan_child(*from, to, 0));
  } else if (ExtensionName(to) == kJsonExtension && arrow::is_nested(from->id())) {
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr plain, PlainType(from));
    step.children.push_back({.target = step.target->WithType(plain)});
    return PlanType(encoded, step.children.back(), {});
  } else if (!CanCast(*from, to)) {
    return RefusedError(
        absl::StrCat(Printable(SqlTypeName(*from)), " cannot be stored as ", Printable(SqlTypeName(to))));
  }
  // JSON from a load must be cast even to its own type, because the cast checks its syntax. Only files of a
  // table are matched by id, and their JSON was checked when it was loaded.
  step.identity = encoded->Equals(to) && (options.match_by_id || ExtensionName(to) != kJsonExtension);
  for (size_t i = 0; i < step.children.size(); ++i) {
    step.identity &= step.children[i].identity && step.children[i].source == static_cast<int>(i);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Step>> PlanFields(const arrow::FieldVector& source,
                                             const arrow::FieldVector& target, ConversionOptions options,
                                             std::string_view noun) {
  const auto place = [&](const arrow::Field& field) { return absl::StrCat(noun, " ", Quoted(field.name())); };
  const auto key_of = [&](const arrow::Field& field) {
    return options.match_by_id ? MetadataOf(field, kFieldIdKey) : absl::AsciiStrToLower(field.name());
  };
  std::vector<Step> steps;
  std::map<std::optional<std::string>, size_t> by_key;
  for (const auto& field : target) {
    by_key[key_of(*field)] = steps.size();
    steps.push_back({.target = field});
  }
  for (size_t i = 0; i < source.size(); ++i) {
    const std::optional<std::string> key = key_of(*source[i]);
    if (!key) return RefusedError(place(*source[i]) + " has no field id");
    const auto match = by_key.find(key);
    if (match == by_key.end()) {
      if (options.ignore_extra) continue;
      return MissingColumnError(place(*source[i]));
    }
    Step& step = steps[match->second];
    if (step.source >= 0) return RefusedError(place(*source[i]) + " appears twice");
    step.source = static_cast<int>(i);
    HEADRACE_RETURN_IF_ERROR(Annotate(PlanType(source[i]->type(), step, options), place(*step.target)));
  }
  for (Step& step : steps) {
    if (step.source < 0) HEADRACE_RETURN_IF_ERROR(Annotate(PlanFill(step), place(*step.target)));
  }
  return steps;
}

// Arrow's own MakeArrayOfNull fails for an extension type inside a list.
arrow::Result<ArrayPtr> NullsOf(const TypePtr& type, int64_t count) {
  if (type->num_fields() == 0) return arrow::MakeArrayOfNull(type, count);
  const bool is_struct = type->id() == Type::STRUCT;
  if (!is_struct && type->id() != Type::LIST && type->id() != Type::MAP)
    return arrow::MakeArrayOfNull(type, count);
  // Zeros serve both as the validity and as the offsets.
  ARROW_ASSIGN_OR_RAISE(const auto zeros, arrow::AllocateEmptyBitmap(is_struct ? count : 32 * (count + 1)));
  const auto nulls =
      arrow::ArrayData::Make(type, count, arrow::BufferVector(is_struct ? 1 : 2, zeros), count);
  for (const auto& field : type->fields()) {
    ARROW_ASSIGN_OR_RAISE(const ArrayPtr child, NullsOf(field->type(), is_struct ? count : 0));
    nulls->child_data.push_back(child->data());
  }
  return arrow::MakeArray(nulls);
}

arrow::Result<ArrayPtr> Gather(const ArrayPtr& values, const ArrayPtr& indices) {
  arrow::Result<ArrayPtr> taken = arrow::compute::Take(*values, *indices);
  if (!taken.status().IsNotImplemented()) return taken;
  // Arrow's Take does not support views or run ends, so copy those a row at a time.
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr null, NullsOf(values->type(), 1));
  const arrow::DictionaryArray lookup(arrow::dictionary(indices->type(), values->type()), indices, values);
  arrow::ArrayVector rows = {null->Slice(0, 0)};
  for (int64_t row = 0; row < indices->length(); ++row) {
    rows.push_back(indices->IsNull(row) ? null : values->Slice(lookup.GetValueIndex(row), 1));
  }
  return arrow::Concatenate(rows);
}

template <typename RunEnd>
arrow::Result<ArrayPtr> ExpandRuns(const arrow::RunEndEncodedArray& array) {
  const arrow::ArraySpan span(*array.data());
  const arrow::ree_util::RunEndEncodedArraySpan<RunEnd> runs(span);
  arrow::Int64Builder indices;
  ARROW_RETURN_NOT_OK(indices.Reserve(array.length()));
  for (auto run = runs.begin(); !run.is_end(runs); ++run) {
    for (int64_t i = 0; i < run.run_length(); ++i) indices.UnsafeAppend(run.index_into_array());
  }
  ARROW_ASSIGN_OR_RAISE(const ArrayPtr finished, indices.Finish());
  return Gather(array.values(), finished);
}

bool HasFewStrings(const arrow::DictionaryArray& coded) {
  const arrow::Array& values = *coded.dictionary();
  return arrow::is_binary_like(values.type_id()) && coded.indices()->type_id() == Type::INT32 &&
         values.null_count() == 0 && values.length() <= coded.length();
}

// Undoes the encodings that DecodedType looks through.
arrow::Result<ArrayPtr> Decode(ArrayPtr array) {
  while (true) {
    if (array->type_id() == Type::DICTIONARY) {
      const auto& coded = static_cast<const arrow::DictionaryArray&>(*array);
      ARROW_ASSIGN_OR_RAISE(
          array, HasFewStrings(coded) ? LookUpStrings(coded) : Gather(coded.dictionary(), coded.indices()));
    } else if (array->type_id() == Type::RUN_END_ENCODED) {
      const auto& runs = static_cast<const arrow::RunEndEncodedArray&>(*array);
      const Type::type width = runs.run_ends()->type_id();
      auto* expand = ExpandRuns<int64_t>;
      if (width == Type::INT16) expand = ExpandRuns<int16_t>;
      if (width == Type::INT32) expand = ExpandRuns<int32_t>;
      ARROW_ASSIGN_OR_RAISE(array, expand(runs));
    } else if (array->type_id() == Type::EXTENSION && DecodedType(array->type()) != array->type()) {
      array = ArrayPtr(static_cast<const arrow::ExtensionArray&>(*array).storage());
    } else {
      return array;
    }
  }
}

arrow::Result<std::shared_ptr<arrow::Buffer>> ValidityOf(const arrow::Array& array) {
  if (array.null_count() == 0) return nullptr;
  return arrow::internal::CopyBitmap(arrow::default_memory_pool(), array.null_bitmap_data(), array.offset(),
                                     array.length());
}

// The elements of the lists that are not NULL, one after the other, and where each list starts among them.
template <typename List>
arrow::Result<ArrayPtr> FlattenAs(const arrow::Array& array, std::vector<int32_t>& offsets) {
  const auto& lists = static_cast<const List&>(array);
  int64_t total = 0;
  offsets = {0};
  for (int64_t row = 0; row < lists.length(); ++row) {
    if (lists.IsValid(row)) total += lists.value_length(row);
    if (total > std::numeric_limits<int32_t>::max()) return arrow::Status::Invalid("a list is too long");
    offsets.push_back(static_cast<int32_t>(total));
  }
  // Arrow would build the empty array anew, which it cannot do for a type with a UUID or JSON in it.
  if (total == 0) return lists.values()->Slice(0, 0);
  return lists.Flatten();
}

arrow::Result<ArrayPtr> Flatten(const arrow::Array& array, std::vector<int32_t>& offsets) {
  switch (array.type_id()) {
    case Type::LARGE_LIST:
      return FlattenAs<arrow::LargeListArray>(array, offsets);
    case Type::LIST_VIEW:
      return FlattenAs<arrow::ListViewArray>(array, offsets);
    case Type::LARGE_LIST_VIEW:
      return FlattenAs<arrow::LargeListViewArray>(array, offsets);
    case Type::FIXED_SIZE_LIST:
      return FlattenAs<arrow::FixedSizeListArray>(array, offsets);
    default:
      return FlattenAs<arrow::ListArray>(array, offsets);
  }
}

absl::StatusOr<ArrayPtr> Fill(const Step& step, int64_t count) {
  return FromArrow(step.fill ? arrow::MakeArrayFromScalar(*step.fill, count)
                             : NullsOf(step.target->type(), count));
}

absl::StatusOr<ArrayPtr> Convert(const Step& step, const ArrayPtr& encoded);

absl::StatusOr<ArrayPtr> ConvertStruct(const std::vector<Step>& steps, const arrow::Array& array,
                                       const TypePtr& to) {
  HEADRACE_ASSIGN_OR_RETURN(auto validity, FromArrow(ValidityOf(array)));
  auto result = arrow::ArrayData::Make(to, array.length(), {std::move(validity)}, array.null_count());
  for (const Step& step : steps) {
    ArrayPtr child;
    if (step.source >= 0) {
      HEADRACE_ASSIGN_OR_RETURN(
          child, FromArrow(Decode(static_cast<const arrow::StructArray&>(array).field(step.source))));
      // The fields of a NULL struct may hold anything. Make them NULL, so that they cannot fail a cast.
      if (array.null_count() > 0 && child->type_id() != Type::NA) {
        const arrow::StructArray masked(arrow::struct_({arrow::field("", child->type())}), array.length(),
                                        {child}, result->buffers[0]);
        HEADRACE_ASSIGN_OR_RETURN(child, FromArrow(masked.GetFlattenedField(0)));
      }
    }
    HEADRACE_ASSIGN_OR_RETURN(child, child ? Convert(step, child) : Fill(step, array.length()));
    result->child_data.push_back(child->data());
  }
  return arrow::MakeArray(result);
}

absl::StatusOr<ArrayPtr> Convert(const Step& step, const ArrayPtr& encoded) {
  if (step.identity) return encoded;
  const TypePtr& to = step.target->type();
  if (DecodedType(encoded->type())->id() == Type::NA) return FromArrow(NullsOf(to, encoded->length()));
  HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr array, FromArrow(Decode(encoded)));
  if (to->id() == Type::STRUCT) return ConvertStruct(step.children, *array, to);
  if (step.children.empty()) {
    HEADRACE_ASSIGN_OR_RETURN(ArrayPtr cast, FromArrow(CastExactly(array, to, step.truncate_times)));
    if (MetadataOf(*step.target, kGuessedTypeKey))
      HEADRACE_RETURN_IF_ERROR(FromArrow(CheckNoDigitIsLost(array, *cast)));
    return cast;
  }
  if (to->id() == Type::EXTENSION) {
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr plain, Convert(step.children[0], encoded));
    HEADRACE_ASSIGN_OR_RETURN(const ArrayPtr json, FromArrow(PrintEach(*plain, AppendJson)));
    return arrow::ExtensionType::WrapArray(to, json);
  }

  std::vector<int32_t> offsets;
  HEADRACE_ASSIGN_OR_RETURN(ArrayPtr elements, FromArrow(Flatten(*array, offsets)));
  HEADRACE_ASSIGN_OR_RETURN(elements, to->id() == Type::MAP
                                          ? ConvertStruct(step.children, *elements, to->field(0)->type())
                                          : Convert(step.children[0], elements));
  if (to->id() == Type::MAP && elements->data()->child_data[0]->GetNullCount() > 0) {
    return RefusedError("a map's key is NULL");
  }
  HEADRACE_ASSIGN_OR_RETURN(auto validity, FromArrow(ValidityOf(*array)));
  return arrow::MakeArray(arrow::ArrayData::Make(
      to, array->length(), {std::move(validity), arrow::Buffer::FromVector(std::move(offsets))},
      {elements->data()}, array->null_count()));
}

}  // namespace

std::string TableOption(const arrow::Schema* table, const char* key) {
  return table != nullptr && table->metadata() ? table->metadata()->Get(key).ValueOr("") : "";
}

std::optional<std::string> MetadataOf(const arrow::Field& field, const char* key) {
  const int index = field.metadata() ? field.metadata()->FindKey(key) : -1;
  return index < 0 ? std::nullopt : std::optional(field.metadata()->value(index));
}

std::shared_ptr<arrow::Field> WithMetadata(const arrow::Field& field, const char* key,
                                           const std::string& value) {
  return field.WithMergedMetadata(arrow::key_value_metadata({key}, {value}));
}

absl::StatusOr<Conversion> Conversion::Make(const arrow::Schema& source, const arrow::Schema& target,
                                            ConversionOptions options) {
  Conversion conversion;
  HEADRACE_ASSIGN_OR_RETURN(conversion.columns_,
                            PlanFields(source.fields(), target.fields(), options, "column"));
  return conversion;
}

int64_t Conversion::fill_bytes(int column) const {
  const std::optional<std::string> text = MetadataOf(*columns_[column].target, kDefaultKey);
  return text ? std::ssize(*text) + 8 : 1;
}

absl::StatusOr<ArrayPtr> Conversion::Apply(const arrow::RecordBatch& batch, int column, int64_t offset,
                                           int64_t count, uint64_t rows_before) const {
  const Step& step = columns_[column];
  if (step.source < 0) return Fill(step, count);
  const ArrayPtr array = arrow::MakeArray(batch.column_data(step.source)->Slice(offset, count));
  absl::StatusOr<ArrayPtr> result = Convert(step, array);
  if (!absl::IsInvalidArgument(result.status())) return result;
  const int64_t row =
      FirstRejectedRow(*array, [&](const ArrayPtr& part) { return Convert(step, part).ok(); });
  const absl::Status cause = Convert(step, array->Slice(row, 1)).status();
  return Annotate(cause.ok() ? result.status() : cause, PlaceOfValue(rows_before + row, step.target->name()));
}

std::string PlaceOfValue(uint64_t rows_before, std::string_view column) {
  return absl::StrCat("row ", rows_before + 1, ", column ", Quoted(column));
}

}  // namespace headrace
