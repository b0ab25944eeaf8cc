#include "cli/lake_location.h"

#include "cli/values.h"

namespace headrace::cli {

Option LakeLocation::Required() {
  return {"--lake", "LAKE",
          "The lake's folder, SQLite catalog or postgresql:// URI (default: $HEADRACE_LAKE)", &location};
}

void LakeLocation::DeclareData(std::vector<Option>& options) {
  options.push_back(
      {"--data", "PATH", "Where a new lake keeps its files: a folder, or s3://BUCKET/PREFIX", &data});
  options.push_back(
      {"--s3-endpoint", "URL", "For s3:// paths (default: AWS_ENDPOINT_URL, or else AWS)", &s3_endpoint});
}

Option LakeLocation::CommitMessage() {
  return {"--commit-message", "TEXT", "Stored with each snapshot that this makes in a lake", &commit_message};
}

Command LakeLocation::WithData(Command command) {
  if (command.run) DeclareData(command.options);
  for (Command& subcommand : command.subcommands) subcommand = WithData(std::move(subcommand));
  return command;
}

absl::StatusOr<std::shared_ptr<Lake>> LakeLocation::Open(LakeOptions options) const {
  const std::optional<std::string> place = location ? location : EnvironmentValue("HEADRACE_LAKE");
  if (!place) return WrongCall("--lake is required, unless HEADRACE_LAKE is set");
  options.data_path = data;
  options.s3_endpoint = s3_endpoint;
  options.commit_message = commit_message;
  return Lake::Open(*place, std::move(options));
}

}  // namespace headrace::cli
