// The options for loading into a database instead of a lake.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "headrace/adbc.h"

namespace headrace::cli {

struct DatabaseArguments {
  void Declare(std::vector<Option>& options);

  // Null without --adbc. Without `create_if_missing`, a missing file is a NotFound error.
  absl::StatusOr<std::shared_ptr<AdbcSink>> Open(bool create_if_missing = true,
                                                 AdbcOptions options = {}) const;

  std::optional<std::string> driver;
  std::optional<std::string> uri;
  std::vector<std::string> settings;
};

}  // namespace headrace::cli
