#include "types/lost_digits.h"

#include <cmath>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <arrow/array.h>
#include <arrow/type_traits.h>

#include "base/text.h"
#include "types/exact_cast.h"
#include "types/text_numbers.h"
#include "types/value_text.h"

namespace headrace {
namespace {

bool HasLeadingZero(std::string_view number) {
  const size_t first = number.find_first_of("0123456789.");
  return first != std::string_view::npos && first + 1 < number.size() && number[first] == '0' &&
         absl::ascii_isdigit(number[first + 1]);
}

// Whether `printed`, which is a FLOAT or a DOUBLE, is the number that `text` spells.
bool IsSameReal(std::string_view text, std::string_view printed) {
  double wanted = 0;
  double stored = 0;
  return ParseAnyDouble(absl::StripAsciiWhitespace(text), /*exact=*/true, wanted) &&
         absl::SimpleAtod(printed, &stored) && (stored == wanted || std::isnan(wanted));
}

}  // namespace

arrow::Status CheckNoDigitIsLost(const ArrayPtr& source, const arrow::Array& cast) {
  const arrow::Type::type from = StorageOf(*source->type()).id();
  const bool from_text = arrow::is_string(from) || from == arrow::Type::STRING_VIEW;
  const bool to_number = arrow::is_numeric(cast.type_id()) || arrow::is_decimal(cast.type_id());
  if (!from_text || !to_number) return arrow::Status::OK();

  ARROW_ASSIGN_OR_RAISE(const ArrayPtr strings, CastExactly(source, arrow::utf8()));
  std::string printed;
  for (int64_t row = 0; row < cast.length(); ++row) {
    if (cast.IsNull(row)) continue;
    const std::string_view text = static_cast<const arrow::StringArray&>(*strings).GetView(row);
    if (HasLeadingZero(text))
      return arrow::Status::Invalid(Quoted(text), " would lose its leading zeros as ",
                                    SqlTypeName(*cast.type()));
    if (!arrow::is_floating(cast.type_id())) continue;
    printed.clear();
    AppendText(cast, row, printed);
    if (!IsSameReal(text, printed))
      return arrow::Status::Invalid(Quoted(text), " cannot be stored exactly as ", SqlTypeName(*cast.type()));
  }
  return arrow::Status::OK();
}

}  // namespace headrace
