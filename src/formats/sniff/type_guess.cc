#include "formats/sniff/type_guess.h"

#include <algorithm>
#include <array>
#include <bit>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <arrow/extension/json.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "formats/json/columns.h"
#include "formats/text_columns.h"
#include "types/parse_values.h"

namespace headrace::formats {
namespace {

constexpr char kWrongGuessUrl[] = "headrace/wrong-guess";
// Past these, a column is JSON and not a struct or a list.
constexpr int kMaxGuessedDepth = 16;
constexpr size_t kMaxGuessesInColumn = 2000;

// The types to choose from, narrowest first. Each has two bits in `ruled_out_`: one for the spelling with a
// decimal point or the day first, and one for that with a decimal comma or the month first.
enum Candidate { kBoolean, kBigint, kDouble, kHugeint, kDate, kTime, kMicros, kNanos, kInstant, kCandidates };

constexpr uint32_t BitsOf(Candidate candidate) { return 3U << 2 * candidate; }
constexpr uint32_t kNumberBits = BitsOf(kBigint) | BitsOf(kDouble) | BitsOf(kHugeint);
constexpr uint32_t kDateBits = BitsOf(kDate) | BitsOf(kMicros) | BitsOf(kNanos) | BitsOf(kInstant);

std::shared_ptr<arrow::DataType> TypeOf(Candidate candidate) {
  using enum arrow::TimeUnit::type;
  static const std::array kTypes{
      arrow::boolean(),         arrow::int64(),         arrow::float64(),
      arrow::decimal128(38, 0), arrow::date32(),        arrow::time64(MICRO),
      arrow::timestamp(MICRO),  arrow::timestamp(NANO), arrow::timestamp(MICRO, "UTC")};
  return kTypes[candidate];
}

bool IsNumberType(const arrow::DataType& type) {
  return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id());
}

bool IsDateType(const arrow::DataType& type) {
  return type.id() == arrow::Type::DATE32 || type.id() == arrow::Type::TIMESTAMP;
}

}  // namespace

absl::Status TypeGuess::RuleOut(const TextColumn& column) {
  if (std::ranges::all_of(column.fields, [&](const TextField& field) { return IsBlank(column, field); })) {
    return absl::OkStatus();
  }
  has_values_ = true;
  TextStyle style = *column.style;
  const TextColumn styled{column.text, column.fields, column.null, &style};
  for (int i = 0; i < kCandidates; ++i) {
    const auto candidate = static_cast<Candidate>(i);
    const arrow::Field field("", TypeOf(candidate));
    const bool two_ways = (BitsOf(candidate) & (kNumberBits | kDateBits)) != 0;
    for (const int way : {0, 1}) {
      const uint32_t bit = (two_ways ? 1U << way : 3U) << 2 * i;
      if (!MayBe(bit) || (way == 1 && !two_ways)) continue;
      if (style.decimal != 0) style.decimal = way == 0 ? '.' : ',';
      style.date_order = way == 0 ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
      // Asking the parser itself means that it can never disagree with the guess.
      HEADRACE_ASSIGN_OR_RETURN(const ParsedColumn parsed, ParseColumn(styled, field, 0));
      if (!parsed.array) ruled_out_ |= bit;
    }
  }
  return absl::OkStatus();
}

absl::Status TypeGuess::Add(const TextColumn& column, const arrow::DataType* known, const PlaceOf& place) {
  ruled_out_ |= BitsOf(kHugeint);  // In CSV, a number too long for a BIGINT is taken for an id.
  if (known == nullptr) HEADRACE_RETURN_IF_ERROR(RuleOut(column));
  if (known != nullptr ? IsNumberType(*known) : MayBe(kNumberBits)) numbers_.AddNumbers(column, place);
  if (known != nullptr ? IsDateType(*known) : MayBe(kDateBits)) dates_.AddDates(column, place);
  return absl::OkStatus();
}

absl::Status TypeGuess::Add(const JsonSample& sample, const char* text, const TextStyle& style,
                            const PlaceOf& place, const std::string& name) {
  json_kinds_ |= sample.kinds;
  irregular_ |= sample.irregular;
  if ((json_kinds_ & kJsonString) != 0) ruled_out_ |= BitsOf(kBoolean) | kNumberBits;
  if ((json_kinds_ & kJsonNumber) != 0) ruled_out_ |= ~kNumberBits;
  const TextColumn column{.text = text, .fields = sample.scalars, .style = &style};
  HEADRACE_RETURN_IF_ERROR(RuleOut(column));
  if ((sample.kinds & kJsonString) != 0) {
    dates_.AddDates(column, [&](const TextField& field) {
      return absl::StrCat(place(field), ", column ", Quoted(name));
    });
  }
  for (const JsonSample& member : sample.members) {
    HEADRACE_RETURN_IF_ERROR(
        Member(member.key)
            .Add(member, text, style, place, name.empty() ? member.key : name + "." + member.key));
  }
  if (sample.elements.empty()) return absl::OkStatus();
  elements_.resize(1);
  return elements_[0].Add(sample.elements[0], text, style, place, name);
}

size_t TypeGuess::Merge(const TypeGuess& later, size_t max_members) {
  ruled_out_ |= later.ruled_out_;
  has_values_ |= later.has_values_;
  json_kinds_ |= later.json_kinds_;
  irregular_ |= later.irregular_;
  numbers_.Add(later.numbers_);
  dates_.Add(later.dates_);
  if (irregular_) {
    members_.clear();
    by_name_.clear();
    elements_.clear();
    return 1;
  }
  for (const TypeGuess& member : later.members_) Member(member.name_);
  elements_.resize(std::max(elements_.size(), later.elements_.size()));
  const TypeGuess nothing;
  size_t count = 1;
  for (TypeGuess& member : members_) {
    const TypeGuess* const other = later.FindMember(member.name_);
    count += member.Merge(other != nullptr ? *other : nothing, max_members);
  }
  for (TypeGuess& element : elements_) {
    count += element.Merge(later.elements_.empty() ? nothing : later.elements_[0], max_members);
  }
  irregular_ = members_.size() > max_members || count > kMaxGuessesInColumn;
  return irregular_ ? Merge(nothing, max_members) : count;
}

void TypeGuess::AddRows(const TypeGuess& later) {
  for (const TypeGuess& column : later.members_) Member(column.name_).Merge(column, kMaxStructKeys);
}

TypeGuess& TypeGuess::Member(const std::string& name) {
  const auto [place, added] = by_name_.emplace(absl::AsciiStrToLower(name), members_.size());
  if (added) members_.emplace_back().name_ = name;
  return members_[place->second];
}

const TypeGuess* TypeGuess::FindMember(const std::string& name) const {
  const auto place = by_name_.find(absl::AsciiStrToLower(name));
  return place == by_name_.end() ? nullptr : &members_[place->second];
}

std::shared_ptr<arrow::DataType> TypeGuess::Type(const TextStyle& style, int depth) const {
  const bool nested = (json_kinds_ & (kJsonArray | kJsonObject)) != 0;
  if (irregular_ || std::popcount(json_kinds_) > 1 || (nested && depth == kMaxGuessedDepth) ||
      (json_kinds_ == kJsonObject && members_.empty())) {
    return arrow::extension::json();
  }
  if (json_kinds_ == kJsonArray) return arrow::list(elements_[0].Type(style, depth + 1));
  if (json_kinds_ == kJsonObject) {
    arrow::FieldVector fields;
    for (const TypeGuess& member : members_)
      fields.push_back(arrow::field(member.name_, member.Type(style, depth + 1)));
    return arrow::struct_(fields);
  }
  const auto fits = [&](Candidate candidate) {
    const bool second = (BitsOf(candidate) & kNumberBits) != 0 ? style.decimal == ','
                                                               : style.date_order == DateOrder::kMonthFirst;
    return has_values_ && MayBe((second ? 2U : 1U) << 2 * candidate);
  };
  // 20250304 is a number, unless the user has said that dates look so.
  if (!style.date_format.empty() && fits(kDate)) return TypeOf(kDate);
  for (int i = 0; i < kCandidates; ++i) {
    if (fits(static_cast<Candidate>(i))) return TypeOf(static_cast<Candidate>(i));
  }
  return json_kinds_ == kJsonNumber ? arrow::extension::json() : arrow::utf8();
}

Evidence TypeGuess::Numbers(const arrow::DataType* known) const {
  return known != nullptr || MayBe(kNumberBits) ? numbers_ : Evidence();
}

Evidence TypeGuess::Dates(const arrow::DataType* known) const {
  if (known != nullptr && IsDateType(*known)) return dates_;
  if (known == nullptr && (irregular_ || std::popcount(json_kinds_) > 1)) return {};
  Evidence all = known == nullptr && MayBe(kDateBits) ? dates_ : Evidence();
  if (known == nullptr) {
    for (const TypeGuess& member : members_) all.Add(member.Dates(nullptr));
    for (const TypeGuess& element : elements_) all.Add(element.Dates(nullptr));
  } else if (known->id() == arrow::Type::STRUCT) {
    for (const auto& field : known->fields()) {
      if (const TypeGuess* member = FindMember(field->name())) all.Add(member->Dates(field->type().get()));
    }
  } else if (known->id() == arrow::Type::LIST && !elements_.empty()) {
    all = elements_[0].Dates(known->field(0)->type().get());
  }
  return all;
}

absl::Status WrongGuessError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kWrongGuessUrl, absl::Cord());
  return status;
}

bool IsWrongGuess(const absl::Status& status) { return status.GetPayload(kWrongGuessUrl).has_value(); }

}  // namespace headrace::formats
