#include "formats/type_guess.h"

#include <algorithm>
#include <array>
#include <bit>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/cord.h>
#include <arrow/type.h>

#include "base/status.h"
#include "formats/text_columns.h"

namespace headrace::formats {
namespace {

constexpr char kWrongGuessUrl[] = "headrace/wrong-guess";

// Narrowest first.
std::array<std::shared_ptr<arrow::DataType>, 8> Candidates() {
  return {arrow::boolean(),
          arrow::int64(),
          arrow::float64(),
          arrow::date32(),
          arrow::time64(arrow::TimeUnit::MICRO),
          arrow::timestamp(arrow::TimeUnit::MICRO),
          arrow::timestamp(arrow::TimeUnit::NANO),
          arrow::timestamp(arrow::TimeUnit::MICRO, "UTC")};
}

}  // namespace

absl::Status TypeGuess::Add(const TextColumn& column) {
  if (std::ranges::all_of(column.fields, [&](const TextField& field) { return IsBlank(column, field); })) {
    return absl::OkStatus();
  }
  has_values_ = true;
  const auto candidates = Candidates();
  const TextStyle style{.exact = true};
  TextColumn exact = column;
  exact.style = &style;
  for (size_t i = 0; i < candidates.size(); ++i) {
    if ((ruled_out_ >> i & 1) != 0) continue;
    // Asking the parser itself means that it can never disagree with the guess.
    HEADRACE_ASSIGN_OR_RETURN(const ParsedColumn parsed,
                              ParseColumn(exact, arrow::Field("", candidates[i]), 0));
    if (!parsed.array) ruled_out_ |= 1U << i;
  }
  return absl::OkStatus();
}

void TypeGuess::Add(const TypeGuess& other) {
  ruled_out_ |= other.ruled_out_;
  has_values_ |= other.has_values_;
}

std::shared_ptr<arrow::DataType> TypeGuess::type() const {
  const auto candidates = Candidates();
  const size_t first = std::countr_one(ruled_out_);
  return has_values_ && first < candidates.size() ? candidates[first] : arrow::utf8();
}

bool LooksLikeValue(std::string_view text) {
  if (!text.empty() && std::ranges::all_of(text, absl::ascii_isdigit)) return true;
  if (std::ranges::none_of(text, absl::ascii_isdigit)) return false;
  const std::string padded = std::string(text) + std::string(kTextPadding, '\0');
  const TextField field{0, static_cast<uint32_t>(text.size()), 0};
  TypeGuess guess;
  return guess.Add({.text = padded.data(), .fields = {&field, 1}}).ok() &&
         guess.type()->id() != arrow::Type::STRING;
}

absl::Status WrongGuessError(std::string_view message) {
  absl::Status status = absl::InvalidArgumentError(message);
  status.SetPayload(kWrongGuessUrl, absl::Cord());
  return status;
}

bool IsWrongGuess(const absl::Status& status) { return status.GetPayload(kWrongGuessUrl).has_value(); }

}  // namespace headrace::formats
