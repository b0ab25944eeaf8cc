#include "formats/sniff/text_types.h"

#include <map>
#include <set>
#include <utility>

#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/text_columns.h"
#include "headrace/load.h"

namespace headrace::formats {
namespace {

absl::Status ChooseDateStyle(const Evidence& dates, bool complete, TextStyle& style) {
  if (!style.date_format.empty()) return absl::OkStatus();
  HEADRACE_ASSIGN_OR_RETURN(style.date_order, ChooseDateOrder(dates, complete));
  return absl::OkStatus();
}

bool IsNumber(const std::shared_ptr<arrow::Field>& field) { return arrow::is_numeric(field->type()->id()); }

absl::Status ChooseCsvTypes(const Surveyed& surveyed, Mapping& mapping) {
  arrow::FieldVector fields = mapping.schema->fields();
  const TypeGuess nothing;
  const auto guess_of = [&](size_t i) -> const TypeGuess& {
    const TypeGuess* const guess = surveyed.rows.FindMember(fields[i]->name());
    return guess != nullptr ? *guess : nothing;
  };
  const auto known = [&](size_t i) {
    return mapping.IsGuessed(i) ? nullptr : mapping.schema->field(i)->type().get();
  };
  MarkHints hints{.delimiter = surveyed.delimiter};
  for (size_t i = 0; i < fields.size(); ++i) hints.readings |= guess_of(i).Numbers(known(i)).sure;
  bool has_bare_numbers = false;
  for (size_t i = 0; i < fields.size(); ++i) {
    const TypeGuess& guess = guess_of(i);
    TextStyle& style = mapping.styles[i];
    // Beside decimal points in a file of commas, "1,2" is a list.
    const bool commas_are_text =
        mapping.IsGuessed(i) && hints.delimiter == ',' && (hints.readings & Evidence::kFirst) != 0;
    if (style.decimal == kOpenDecimalMark) {
      HEADRACE_ASSIGN_OR_RETURN(
          style.decimal, ChooseDecimalMark(guess.Numbers(known(i)),
                                           commas_are_text ? MarkHints{',', Evidence::kFirst} : hints));
      if (commas_are_text && style.decimal == ',') style.decimal = '.';
    }
    HEADRACE_RETURN_IF_ERROR(ChooseDateStyle(guess.Dates(known(i)), surveyed.complete, style));
    if (!mapping.IsGuessed(i)) continue;
    if (const std::string word = guess.StrayWord(); !word.empty()) {
      return RefusedError(
          word +
          " is among numbers; if its row is a rule, units or a footer, pass -o skip_after_header=N or -o "
          "skip_footer=N; if it means NULL, -o null=; or else name the column's type, as in "
          "-o types=\"NAME VARCHAR\"");
    }
    fields[i] = guess.Field(style)->WithName(fields[i]->name());
    has_bare_numbers |= IsNumber(fields[i]) && guess.has_bare_value();
  }
  // Where a file leaves its numbers bare, its quotes say that a code such as "1.10" is text.
  for (size_t i = 0; has_bare_numbers && i < fields.size(); ++i) {
    if (mapping.IsGuessed(i) && IsNumber(fields[i]) && guess_of(i).IsAlwaysQuoted())
      fields[i] = arrow::field(fields[i]->name(), arrow::utf8());
  }
  mapping.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

absl::Status ChooseJsonTypes(const Surveyed& surveyed, const ReadOptions& options, Mapping& mapping) {
  const auto known = arrow::struct_(mapping.schema->fields());
  TextStyle& style = mapping.styles[0];
  Evidence dates = surveyed.rows.Dates(known.get());
  std::set<const TypeGuess*> matched;
  for (const auto& field : known->fields()) matched.insert(surveyed.rows.FindMember(field->name()));
  for (const TypeGuess& column : surveyed.rows.members()) {
    if (options.adds_columns() && !matched.contains(&column)) dates.Add(column.Dates(nullptr));
  }
  HEADRACE_RETURN_IF_ERROR(ChooseDateStyle(dates, surveyed.complete, style));
  if (options.table) {
    if (options.adds_columns()) mapping.schema = arrow::schema(surveyed.rows.Extend(known, style)->fields());
    return absl::OkStatus();
  }
  // A new table has its columns in the order of the keys, and even one for a key that is always null.
  arrow::FieldVector fields;
  std::map<const TypeGuess*, std::shared_ptr<arrow::Field>> declared;
  for (const auto& field : known->fields()) {
    const TypeGuess* const column = surveyed.rows.FindMember(field->name());
    if (column == nullptr)
      return RefusedError("-o types names " + Quoted(field->name()) + ", but no row has that key");
    declared[column] = field;
  }
  for (const TypeGuess& column : surveyed.rows.members())
    fields.push_back(declared.contains(&column) ? declared[&column] : column.Field(style));
  mapping.schema = arrow::schema(std::move(fields));
  return absl::OkStatus();
}

}  // namespace

absl::Status ChooseTextTypes(Format format, const Surveyed& surveyed, const ReadOptions& options,
                             Mapping& mapping, std::vector<std::string>& notices) {
  HEADRACE_RETURN_IF_ERROR(format == Format::kCsv ? ChooseCsvTypes(surveyed, mapping)
                                                  : ChooseJsonTypes(surveyed, options, mapping));
  for (int i = 0; i < mapping.schema->num_fields(); ++i) {
    const arrow::Field& field = *mapping.schema->field(i);
    const TypeGuess* const guess = surveyed.rows.FindMember(field.name());
    if (!mapping.IsGuessed(i) || field.type()->id() != arrow::Type::STRING || guess == nullptr ||
        !guess->HasShortYears())
      continue;
    notices.push_back(
        "the column " + Quoted(field.name()) +
        " is VARCHAR; if it holds dates with years of two digits, pass such as -o date_format=%m/%d/%y");
  }
  return absl::OkStatus();
}

}  // namespace headrace::formats
