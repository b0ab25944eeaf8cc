#include "cli/receipt.h"

#include <absl/strings/str_cat.h>

#include "base/label.h"
#include "base/text.h"
#include "cli/command.h"

namespace headrace::cli {

std::string Summary(const Receipt& receipt) {
  return CountOf(receipt.rows, "row") +
         (receipt.snapshot ? absl::StrCat(", snapshot ", *receipt.snapshot) : "");
}

JsonLine& AddReceipt(const Receipt& receipt, JsonLine& line) {
  return line.Add("label", receipt.label)
      .Add("rows", receipt.rows)
      .Add("bytes", receipt.bytes)
      .Add("snapshot", receipt.snapshot);
}

absl::Status CheckLabel(std::string_view label) {
  if (IsPrintableLabel(label)) return absl::OkStatus();
  return WrongCall(
      absl::StrCat("--label: ", Quoted(label), " is not 1 to ", kMaxLabelBytes, " bytes of printable UTF-8"));
}

}  // namespace headrace::cli
