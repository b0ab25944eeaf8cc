#include "formats/sniff/text_types.h"

#include <utility>

#include <arrow/type.h>

#include "base/status.h"
#include "formats/text_columns.h"

namespace headrace::formats {
namespace {

absl::Status ChooseDateStyle(const Evidence& dates, bool complete, TextStyle& style) {
  if (!style.date_format.empty()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(style.date_order, ChooseDateOrder(dates, complete));
  return absl::OkStatus();
}

absl::Status ChooseCsvTypes(const Surveyed& surveyed, Mapping& mapping) {
  arrow::FieldVector fields = mapping.schema->fields();
  const TypeGuess nothing;
  const auto guess_of = [&](size_t i) -> const TypeGuess& {
    const TypeGuess* const guess = surveyed.rows.FindMember(fields[i]->name());
    return guess != nullptr ? *guess : nothing;
  };
  const auto known = [&](size_t i) { return mapping.guessed ? nullptr : fields[i]->type().get(); };
  MarkHints hints{.delimiter = surveyed.delimiter};
  for (size_t i = 0; i < fields.size(); ++i) hints.readings |= guess_of(i).Numbers(known(i)).sure;
  // Beside decimal points in a file of commas, "1,2" is a list.
  const bool commas_are_text =
      mapping.guessed && hints.delimiter == ',' && (hints.readings & Evidence::kFirst) != 0;
  if (commas_are_text) hints.readings = Evidence::kFirst;

  for (size_t i = 0; i < fields.size(); ++i) {
    const TypeGuess& guess = guess_of(i);
    TextStyle& style = mapping.styles[i];
    if (style.decimal == kOpenDecimalMark) {
      HEADRACE_ASSIGN_OR_RETURN(style.decimal, ChooseDecimalMark(guess.Numbers(known(i)), hints));
      if (commas_are_text && style.decimal == ',') style.decimal = '.';
    }
    HEADRACE_RETURN_IF_ERROR(ChooseDateStyle(guess.Dates(known(i)), surveyed.complete, style));
    if (mapping.guessed) fields[i] = fields[i]->WithType(guess.Type(style));
  }
  mapping.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

absl::Status ChooseJsonTypes(const Surveyed& surveyed, const ReadOptions& options, Mapping& mapping) {
  arrow::FieldVector fields = mapping.schema->fields();
  const auto table = mapping.guessed ? nullptr : arrow::struct_(fields);
  TextStyle& style = mapping.styles[0];
  HEADRACE_RETURN_IF_ERROR(ChooseDateStyle(surveyed.rows.Dates(table.get()), surveyed.complete, style));
  if (!mapping.guessed && options.on_new_column != OnNewColumn::kAdd) return absl::OkStatus();
  TypeGuess known;
  for (const auto& field : fields) known.Member(field->name());
  for (const TypeGuess& column : surveyed.rows.members()) {
    if (known.FindMember(column.name()) != nullptr) continue;
    fields.push_back(arrow::field(column.name(), mapping.guessed ? column.Type(style) : arrow::utf8()));
  }
  mapping.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

}  // namespace

absl::Status ChooseTextTypes(Format format, const Surveyed& surveyed, const ReadOptions& options,
                             Mapping& mapping) {
  return format == Format::kCsv ? ChooseCsvTypes(surveyed, mapping)
                                : ChooseJsonTypes(surveyed, options, mapping);
}

}  // namespace headrace::formats
