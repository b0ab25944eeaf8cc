#include "cli/upkeep.h"

#include "base/status.h"
#include "cli/values.h"

namespace headrace::cli {

void UpkeepArguments::Declare(std::vector<Option>& options) {
  for (const Option& option : ExpiryOptions()) options.push_back(option);
  options.push_back(
      {"--flush-after", "TIME", "The longest that rows stay inlined in the catalog", &flush_after});
}

std::vector<Option> UpkeepArguments::ExpiryOptions() {
  return {
      {"--retain", "TIME", "Expire snapshots older than this (default: the lake's option, or keep all)",
       &retain},
      {"--keep-files", "TIME",
       "How long an unlisted file stays for its readers (default: the lake's option, or 1h)", &keep_files}};
}

absl::StatusOr<UpkeepOptions> UpkeepArguments::Read() const {
  UpkeepOptions options;
  if (retain) {
    HEADRACE_ASSIGN_OR_RETURN(options.expire.retain, ParseAge("--retain", *retain));
    options.expire.retain_is_chosen = true;
  }
  if (keep_files) {
    HEADRACE_ASSIGN_OR_RETURN(options.expire.keep_files, ParseAge("--keep-files", *keep_files));
    options.expire.keep_files_is_chosen = true;
  }
  HEADRACE_ASSIGN_OR_RETURN(options.flush_after, ParseAge("--flush-after", flush_after));
  return options;
}

}  // namespace headrace::cli
