// The options that say where a lake is.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "headrace/lake.h"

namespace headrace::cli {

struct LakeLocation {
  // --lake, for a command that needs it.
  Option Required();
  // The options about the lake's files.
  void DeclareData(std::vector<Option>& options);
  // --commit-message, for a command that makes snapshots.
  Option CommitMessage();
  // The same as DeclareData for a command, or for each of its subcommands.
  Command WithData(Command command);

  absl::StatusOr<std::shared_ptr<Lake>> Open(LakeOptions options = {}) const;

  std::optional<std::string> location;  // Unset: HEADRACE_LAKE.
  std::string data;
  std::string s3_endpoint;
  std::string commit_message;
};

}  // namespace headrace::cli
