#include "columnar/sql_parser.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <arrow/type.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/names.h"
#include "headrace/load.h"

namespace headrace {
namespace {

absl::Status TooDeep() {
  return RefusedError(absl::StrCat("types may be nested at most ", kMaxDepth, " deep"));
}

}  // namespace

absl::StatusOr<arrow::FieldVector> SqlParser::ReadColumns() {
  HEADRACE_ASSIGN_OR_RETURN(arrow::FieldVector fields, ReadFields(1));
  SkipSpace();
  if (!rest_.empty()) return Expected("a comma");
  return fields;
}

absl::StatusOr<std::string> SqlParser::ReadName() {
  SkipSpace();
  std::optional<std::string> name = TakeQuotedName(rest_);
  if (!name) name = TakeWord();
  if (name->empty()) return Expected("a name");
  return *std::move(name);
}

absl::StatusOr<arrow::FieldVector> SqlParser::ReadFields(int depth) {
  arrow::FieldVector fields;
  do {
    HEADRACE_ASSIGN_OR_RETURN(const std::string name, ReadName());
    absl::StatusOr<TypePtr> type = ReadType(depth);
    if (!type.ok()) return depth == 1 ? Annotate(type.status(), "column " + Quoted(name)) : type.status();
    fields.push_back(arrow::field(name, *type));
    if (depth == 1) HEADRACE_RETURN_IF_ERROR(ReadConstraints(fields.back()));
    if (depth > 1) TakeWords({"null"});
  } while (TakeMark(","));
  return fields;
}

absl::StatusOr<TypePtr> SqlParser::ReadType(int depth) {
  if (depth > kMaxDepth) return TooDeep();
  HEADRACE_ASSIGN_OR_RETURN(TypePtr type, ReadElementType(depth));
  while (TakeMark("[")) {
    if (++depth > kMaxDepth) return TooDeep();
    HEADRACE_RETURN_IF_ERROR(Need("]"));
    type = arrow::list(type);
  }
  return type;
}

absl::StatusOr<TypePtr> SqlParser::ReadElementType(int depth) {
  if (TakeWords({"struct"})) {
    HEADRACE_RETURN_IF_ERROR(Need("("));
    HEADRACE_ASSIGN_OR_RETURN(const arrow::FieldVector fields, ReadFields(depth + 1));
    HEADRACE_RETURN_IF_ERROR(Need(")"));
    return arrow::struct_(fields);
  }
  if (TakeWords({"map"})) {
    HEADRACE_RETURN_IF_ERROR(Need("("));
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr key, ReadType(depth + 1));
    HEADRACE_RETURN_IF_ERROR(Need(","));
    HEADRACE_ASSIGN_OR_RETURN(const TypePtr value, ReadType(depth + 1));
    HEADRACE_RETURN_IF_ERROR(Need(")"));
    return arrow::map(key, value);
  }
  const std::string word = TakeWord();
  if (word.empty()) return Expected("a type");
  LogicalType type = LogicalType::FromSqlName(word);
  if (type.id() == TypeId::kDecimal && TakeMark("(")) return ReadDecimalDigits();
  if (type == TypeId::kDouble) TakeWords({"precision"});
  if (type == TypeId::kTimestamp && TakeWords({"with", "time", "zone"})) type = TypeId::kTimestampTz;
  if (type == TypeId::kTimestamp) TakeWords({"without", "time", "zone"});
  if (type == TypeId::kVarchar && TakeMark("(")) {  // As in DuckDB, the length means nothing.
    TakeWord();
    HEADRACE_RETURN_IF_ERROR(Need(")"));
  }
  if (TypePtr leaf = type.ToArrow()) return leaf;
  return RefusedError(absl::StrCat(Quoted(word),
                                   " is not a type that a table can have, such as BIGINT, DOUBLE, ",
                                   "DECIMAL(18,3), VARCHAR, BOOLEAN, DATE or TIMESTAMP"));
}

absl::StatusOr<TypePtr> SqlParser::ReadDecimalDigits() {
  int digits = 0;
  int scale = 0;
  if (!absl::SimpleAtoi(TakeWord(), &digits)) digits = -1;
  if (TakeMark(",") && !absl::SimpleAtoi(TakeWord(), &scale)) scale = -1;
  HEADRACE_RETURN_IF_ERROR(Need(")"));
  if (const std::optional<LogicalType> type = LogicalType::Decimal(digits, scale)) return type->ToArrow();
  return RefusedError("a DECIMAL has 1 to 38 digits, and a scale of at most that many");
}

void SqlParser::SkipSpace() { rest_ = absl::StripLeadingAsciiWhitespace(rest_); }

bool SqlParser::TakeMark(std::string_view mark) {
  SkipSpace();
  return absl::ConsumePrefix(&rest_, mark);
}

std::string SqlParser::TakeWord() {
  SkipSpace();
  const auto in_word = [](unsigned char c) { return absl::ascii_isalnum(c) || c == '_' || c >= 0x80; };
  const std::string word(rest_.begin(), std::ranges::find_if_not(rest_, in_word));
  rest_.remove_prefix(word.size());
  return word;
}

bool SqlParser::TakeWords(std::initializer_list<std::string_view> words) {
  const std::string_view start = rest_;
  const bool found = std::ranges::all_of(
      words, [&](std::string_view word) { return absl::AsciiStrToLower(TakeWord()) == word; });
  if (!found) rest_ = start;
  return found;
}

absl::Status SqlParser::Need(std::string_view mark) {
  return TakeMark(mark) ? absl::OkStatus() : Expected(Quoted(mark));
}

absl::Status SqlParser::Expected(std::string_view what) const {
  return RefusedError(absl::StrCat("expected ", what, " at ", rest_.empty() ? "the end" : Quoted(rest_, 40)));
}

}  // namespace headrace
