// The options for a lake's upkeep.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "headrace/lake.h"

namespace headrace::cli {

struct UpkeepArguments {
  void Declare(std::vector<Option>& options);
  // The part of Declare's options that concerns expiry.
  std::vector<Option> ExpiryOptions();
  absl::StatusOr<UpkeepOptions> Read() const;

  std::optional<std::string> retain;
  std::optional<std::string> keep_files;
  std::string flush_after = "1m";
};

}  // namespace headrace::cli
