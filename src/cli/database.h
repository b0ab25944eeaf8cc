// The options with which `headrace serve` loads into a database instead of a lake.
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
  // Null without --adbc.
  absl::StatusOr<std::shared_ptr<AdbcSink>> Open() const;

  std::optional<std::string> driver;
  std::optional<std::string> uri;
  std::vector<std::string> settings;
};

}  // namespace headrace::cli
