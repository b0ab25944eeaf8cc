#include "cli/receipt.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/label.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/progress_bar.h"

namespace headrace::cli {

std::string Summary(const Receipt& receipt) {
  return RowCount(receipt.rows) + (receipt.snapshot ? absl::StrCat(", snapshot ", *receipt.snapshot) : "");
}

std::string JsonMembers(const Receipt& receipt) {
  return absl::StrCat(R"("label": ")",
                      absl::StrReplaceAll(Printable(receipt.label), {{"\\", "\\\\"}, {"\"", "\\\""}}),
                      R"(", "rows": )", receipt.rows, R"(, "bytes": )", receipt.bytes, R"(, "snapshot": )",
                      receipt.snapshot ? absl::StrCat(*receipt.snapshot) : "null");
}

absl::Status CheckLabel(std::string_view label) {
  if (IsPrintableLabel(label)) return absl::OkStatus();
  return WrongCall(
      absl::StrCat("--label: ", Quoted(label), " is not 1 to ", kMaxLabelBytes, " bytes of printable UTF-8"));
}

}  // namespace headrace::cli
