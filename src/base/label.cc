#include "base/label.h"

#include <span>
#include <utility>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"

namespace headrace {
namespace {

void PutHex(uint64_t number, std::span<char> digits) {
  for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit, number >>= 4) {
    *digit = "0123456789abcdef"[number & 15];
  }
}

std::string Dated(std::string label) {
  PutHex(absl::ToUnixMillis(WallNow()), std::span(label).first(12));
  return label;
}

}  // namespace

bool IsPrintableLabel(std::string_view label) {
  return !label.empty() && label.size() <= kMaxLabelBytes && Printable(label) == label;
}

std::string NewLabel() { return Dated(RandomId()); }

LabelSeries::LabelSeries() : random_(RandomId()), next_(RandomNumber()) {}

void LabelSeries::FillIn(LoadSpec& spec) {
  const uint64_t number = next_.fetch_add(1, std::memory_order_relaxed);
  // With this bit set and the one above it clear, an id is never zero and fits a signed 64-bit column.
  constexpr uint64_t kAttemptBit = uint64_t{1} << 62;
  if (spec.attempt == 0) spec.attempt = kAttemptBit | number % kAttemptBit;
  if (!spec.label.empty()) return;
  std::string label = random_;
  PutHex(number, std::span(label).last(16));
  spec.label = Dated(std::move(label));
  spec.label_is_only_a_name = true;
}

}  // namespace headrace
