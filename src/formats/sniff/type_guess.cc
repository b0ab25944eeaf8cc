#include "formats/sniff/type_guess.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <arrow/extension/json.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/conversion.h"
#include "formats/column_names.h"
#include "formats/json/columns.h"
#include "formats/text_columns.h"
#include "types/exact_cast.h"
#include "types/parse_values.h"
#include "types/text_numbers.h"

namespace headrace::formats {
namespace {

constexpr char kWrongGuessUrl[] = "headrace/wrong-guess";
// Past these, a column is JSON and not a struct or a list.
constexpr int kMaxGuessedDepth = 16;
constexpr size_t kMaxGuessesInColumn = 2000;

// The types to choose from, narrowest first. Each has two bits in `ruled_out_`: one for the spelling with a
// decimal point or the day first, and one for that with a decimal comma or the month first.
enum Candidate {
  kBoolean,
  kBigint,
  kDouble,
  kHugeint,
  kDate,
  kTime,
  kMicros,
  kNanos,
  kInstant,
  kNanoInstant,
  kCandidates
};

// A further bit of `ruled_out_`, for HasShortYears.
constexpr uint32_t kShortYearBit = 1U << 2 * kCandidates;
// A rule, units or a footer take this many rows at most.
constexpr size_t kMaxEdgeRows = 3;

constexpr uint32_t BitsOf(Candidate candidate) { return 3U << 2 * candidate; }
constexpr uint32_t kNumberBits = BitsOf(kBigint) | BitsOf(kDouble) | BitsOf(kHugeint);
constexpr uint32_t kDateBits =
    BitsOf(kDate) | BitsOf(kMicros) | BitsOf(kNanos) | BitsOf(kInstant) | BitsOf(kNanoInstant);

std::shared_ptr<arrow::DataType> TypeOf(Candidate candidate) {
  using enum arrow::TimeUnit::type;
  static const std::array kTypes{arrow::boolean(),
                                 arrow::int64(),
                                 arrow::float64(),
                                 arrow::decimal128(38, 0),
                                 arrow::date32(),
                                 arrow::time64(MICRO),
                                 arrow::timestamp(MICRO),
                                 arrow::timestamp(NANO),
                                 arrow::timestamp(MICRO, "UTC"),
                                 arrow::timestamp(NANO, "UTC")};
  return kTypes[candidate];
}

bool IsNumberType(const arrow::DataType& type) {
  return arrow::is_numeric(type.id()) || arrow::is_decimal(type.id());
}

bool IsDateType(const arrow::DataType& type) {
  return type.id() == arrow::Type::DATE32 || type.id() == arrow::Type::TIMESTAMP;
}

// Such as "-----", "mm" or "(2 rows affected)", but not an id such as "A17".
bool IsWord(const TextColumn& column, const TextField& field) {
  const std::string_view text = absl::StripAsciiWhitespace(column.Value(field));
  double number = 0;
  return !IsBlank(column, field) && KindOfValue(text) == ValueKind::kText &&
         !ParseAnyDouble(text, false, number) &&
         (absl::StrContains(text, ' ') || std::ranges::none_of(text, absl::ascii_isdigit));
}

bool StartsAsShortDate(std::string_view text) {
  const std::vector<std::string_view> parts =
      absl::StrSplit(text.substr(0, text.find(' ')), absl::ByAnyChar("/-"));
  const auto is_short = [](std::string_view part) {
    return part.size() - 1 < 2 && std::ranges::all_of(part, absl::ascii_isdigit);
  };
  return parts.size() == 3 && parts[2].size() == 2 && std::ranges::all_of(parts, is_short);
}

TextColumn PartOf(TextColumn column, size_t first, size_t count) {
  column.fields = column.fields.subspan(first, count);
  return column;
}

}  // namespace

absl::Status TypeGuess::RuleOut(const TextColumn& column) {
  if (std::ranges::all_of(column.fields, [&](const TextField& field) { return IsBlank(column, field); })) {
    return absl::OkStatus();
  }
  has_values_ = true;
  TextStyle style = *column.style;
  TextColumn styled = column;
  styled.style = &style;
  const auto is_short_date = [&](const TextField& field) {
    return IsBlank(column, field) || StartsAsShortDate(column.Value(field));
  };
  if (!std::ranges::all_of(column.fields, is_short_date)) ruled_out_ |= kShortYearBit;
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

absl::Status TypeGuess::AddUnknown(const TextColumn& column, const PlaceOf& place, Edges edges) {
  ruled_out_ |= BitsOf(kHugeint);  // In CSV, a number too long for a BIGINT is taken for an id.
  const std::span<const TextField> fields = column.fields;
  size_t begin = 0;
  size_t end = fields.size();
  while (edges.first && begin < std::min(end, kMaxEdgeRows) && IsWord(column, fields[begin])) ++begin;
  while (edges.last && end > begin && fields.size() - end < kMaxEdgeRows && IsWord(column, fields[end - 1]))
    --end;
  if (begin > 0 || end < fields.size()) {
    const TextField& word = fields[begin > 0 ? 0 : end];
    edge_word_ = absl::StrCat(place(word), ": ", Quoted(column.Value(word)));
  }
  HEADRACE_RETURN_IF_ERROR(RuleOut(PartOf(column, begin, end - begin)));
  inner_has_text_ = !MayBe(kNumberBits);
  for (const TextField& field : fields.subspan(begin, end - begin)) {
    if (inner_has_text_ || IsBlank(column, field)) continue;
    ++inner_values_;
    has_bare_value_ |= !field.quoted;
    has_needless_quotes_ |= field.quoted && !absl::StrContains(column.Value(field), ',');
  }
  HEADRACE_RETURN_IF_ERROR(RuleOut(PartOf(column, 0, begin)));
  return RuleOut(PartOf(column, end, fields.size() - end));
}

void TypeGuess::AddTimes(const std::shared_ptr<arrow::Array>& times) {
  for (const Candidate candidate : {kMicros, kNanos}) {
    if (MayBe(BitsOf(candidate)) && !CastExactly(times, TypeOf(candidate)).ok())
      ruled_out_ |= BitsOf(candidate);
  }
}

absl::Status TypeGuess::Add(const TextColumn& column, const arrow::DataType* known, const PlaceOf& place,
                            Edges edges) {
  if (known == nullptr) HEADRACE_RETURN_IF_ERROR(AddUnknown(column, place, edges));
  if (known != nullptr ? IsNumberType(*known) : MayBe(kNumberBits)) numbers_.AddNumbers(column, place);
  if (known != nullptr ? IsDateType(*known) : MayBe(kDateBits)) dates_.AddDates(column, place);
  return absl::OkStatus();
}

absl::Status TypeGuess::Add(const JsonSample& sample, const char* text, const TextStyle& style,
                            const PlaceOf& place, const std::string& name) {
  json_kinds_ |= sample.kinds;
  irregular_ |= sample.irregular;
  has_twin_ |= sample.has_twin;
  json_objects_ += sample.objects;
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
  has_twin_ |= later.has_twin_;
  has_needless_quotes_ |= later.has_needless_quotes_;
  has_bare_value_ |= later.has_bare_value_;
  if (edge_word_.empty()) edge_word_ = later.edge_word_;
  inner_values_ += later.inner_values_;
  inner_has_text_ |= later.inner_has_text_;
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

void TypeGuess::FoldCase() {
  std::set<std::string> twins;
  for (const TypeGuess& member : members_) {
    if (member.has_twin_) twins.insert(absl::AsciiStrToLower(member.name_));
  }
  std::vector<std::string> names;
  for (TypeGuess& member : std::exchange(members_, {})) {
    const auto [first, is_first] =
        by_lower_name_.emplace(absl::AsciiStrToLower(member.name_), members_.size());
    if (is_first || twins.contains(first->first)) {
      names.push_back(member.name_);
      members_.push_back(std::move(member));
    } else {
      members_[first->second].Merge(member, kMaxStructKeys);
    }
  }
  names = FitNames(std::move(names), {});
  by_name_.clear();
  for (size_t i = 0; i < members_.size(); ++i) {
    if (!members_[i].name_.empty()) members_[i].name_ = names[i];
    by_lower_name_[absl::AsciiStrToLower(members_[i].name_)] = i;
    members_[i].FoldCase();
  }
  for (TypeGuess& element : elements_) element.FoldCase();
}

TypeGuess& TypeGuess::Member(const std::string& name) {
  const auto [place, added] = by_name_.emplace(name, members_.size());
  if (added) members_.emplace_back().name_ = name;
  return members_[place->second];
}

const TypeGuess* TypeGuess::FindMember(const std::string& name) const {
  if (const auto exact = by_name_.find(name); exact != by_name_.end()) return &members_[exact->second];
  const auto folded = by_lower_name_.find(absl::AsciiStrToLower(name));
  return folded == by_lower_name_.end() ? nullptr : &members_[folded->second];
}

bool TypeGuess::NeedsNanoseconds() const { return !MayBe(BitsOf(kMicros)) && MayBe(BitsOf(kNanos)); }

bool TypeGuess::IsListOfObjects() const {
  return json_kinds_ == kJsonArray && !elements_.empty() && elements_[0].json_kinds_ == kJsonObject;
}

std::string TypeGuess::StrayWord() const { return inner_values_ > 1 && !inner_has_text_ ? edge_word_ : ""; }

bool TypeGuess::HasShortYears() const { return has_values_ && MayBe(kShortYearBit); }

std::shared_ptr<arrow::DataType> TypeGuess::Extend(const std::shared_ptr<arrow::DataType>& known,
                                                   const TextStyle& style) const {
  arrow::FieldVector fields = known->fields();
  if (known->id() == arrow::Type::LIST && !elements_.empty())
    return arrow::list(fields[0]->WithType(elements_[0].Extend(fields[0]->type(), style)));
  if (known->id() == arrow::Type::MAP) {
    TypeGuess values;
    for (const TypeGuess& member : members_) values.Merge(member, kMaxStructKeys);
    values.FoldCase();
    const auto& map = static_cast<const arrow::MapType&>(*known);
    return arrow::map(map.key_type(), map.item_field()->WithType(values.Extend(map.item_type(), style)));
  }
  if (known->id() != arrow::Type::STRUCT) return known;
  std::set<const TypeGuess*> matched;
  for (std::shared_ptr<arrow::Field>& field : fields) {
    const TypeGuess* const member = FindMember(field->name());
    if (member != nullptr) field = field->WithType(member->Extend(field->type(), style));
    matched.insert(member);
  }
  for (const TypeGuess& member : members_) {
    if (!matched.contains(&member) && member.json_kinds_ != 0) fields.push_back(member.Field(style));
  }
  return arrow::struct_(fields);
}

// Null unless the values are nested, or fit nothing but JSON.
std::shared_ptr<arrow::DataType> TypeGuess::NestedType(const TextStyle& style, int depth) const {
  const bool nested = (json_kinds_ & (kJsonArray | kJsonObject)) != 0;
  if (irregular_ || std::popcount(json_kinds_) > 1 || (nested && depth == kMaxGuessedDepth) ||
      (json_kinds_ == kJsonObject && members_.empty())) {
    return arrow::extension::json();
  }
  if (json_kinds_ == kJsonArray) return arrow::list(elements_[0].Field(style, depth + 1)->WithName("item"));
  if (json_kinds_ != kJsonObject) return nullptr;
  arrow::FieldVector fields;
  for (const TypeGuess& member : members_) fields.push_back(member.Field(style, depth + 1));
  return arrow::struct_(fields);
}

std::shared_ptr<arrow::Field> TypeGuess::Field(const TextStyle& style, int depth) const {
  if (auto nested = NestedType(style, depth)) return arrow::field(name_, std::move(nested));
  const bool lacks_date_order =
      style.date_order == DateOrder::kUnknown && style.date_format.empty() && !dates_.empty();
  const auto fits = [&](Candidate candidate) {
    const bool second = (BitsOf(candidate) & kNumberBits) != 0 ? style.decimal == ','
                                                               : style.date_order == DateOrder::kMonthFirst;
    if (lacks_date_order && (BitsOf(candidate) & kDateBits) != 0) return false;
    return has_values_ && MayBe((second ? 2U : 1U) << 2 * candidate);
  };
  // 20250304 is a number, unless the user has said that dates look so.
  if (!style.date_format.empty() && fits(kDate)) return arrow::field(name_, TypeOf(kDate));
  for (int i = 0; i < kCandidates; ++i) {
    const auto candidate = static_cast<Candidate>(i);
    if (!fits(candidate)) continue;
    const auto field = arrow::field(name_, TypeOf(candidate == kNanoInstant ? kNanos : candidate));
    return candidate == kBigint || candidate == kNanoInstant ? WithMetadata(*field, kGuessedTypeKey) : field;
  }
  return arrow::field(name_, json_kinds_ == kJsonNumber ? arrow::extension::json() : arrow::utf8());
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
