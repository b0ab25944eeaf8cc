// headrace status
#include <memory>
#include <utility>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/receipt.h"

namespace headrace::cli {
namespace {

using Phase = LoadState::Phase;

struct StatusArguments {
  std::string label;
  std::string table;
  Destination destination;
  bool json = false;
};

std::string_view NameOf(Phase phase) {
  switch (phase) {
    case Phase::kAbsent:
      return "absent";
    case Phase::kRunning:
      return "running";
    case Phase::kPrepared:
      return "prepared";
    case Phase::kCommitted:
      return "committed";
    case Phase::kVisible:
      break;
  }
  return "visible";
}

absl::Status ShowStatus(const StatusArguments& arguments) {
  HEADRACE_RETURN_IF_ERROR(CheckLabel(arguments.label));
  HEADRACE_ASSIGN_OR_RETURN(const Connection connection, Connect(arguments.destination));
  HEADRACE_ASSIGN_OR_RETURN(LoadState state, connection.ingest().Lookup(arguments.table, arguments.label));
  const std::string_view name = NameOf(state.phase);
  state.receipt.label = arguments.label;
  if (!state.failure.ok()) Say("the last load with this label failed: " + MessageOf(state.failure));
  if (arguments.json) {
    JsonLine line;
    return Print(AddReceipt(state.receipt, line.Add("state", name)).Finish());
  }
  if (state.phase == Phase::kAbsent || state.phase == Phase::kRunning) return Print(absl::StrCat(name, "\n"));
  return Print(absl::StrCat(name, state.phase == Phase::kVisible ? ": committed " : ": ",
                            Summary(state.receipt), "\n"));
}

}  // namespace

Command StatusCommand() {
  const auto arguments = std::make_shared<StatusArguments>();
  std::vector<Option> options = {
      {"--label", "LABEL", "The label of the load", &arguments->label, true},
      {"--table", "TABLE", "The table that it went to", &arguments->table, true},
  };
  arguments->destination.Declare(options);
  options.push_back({"--json", "", "Print the state and the receipt as JSON", &arguments->json});
  return {
      .name = "status",
      .summary = "Tell what became of a load",
      .footer = R"(The first word printed is the state:
  absent     never used, failed or forgotten; the label is free
  running    a load is using the label now
  prepared   durable, and waiting to be committed
  committed  durable, but readers do not see it yet
  visible    durable, and readers see it

Example:
  headrace status --label exports-2026-12 --table orders --server 127.0.0.1:7420)",
      .options = std::move(options),
      .run =
          [arguments] {
            arguments->destination.ReadEnvironment();
            return ShowStatus(*arguments);
          },
  };
}

}  // namespace headrace::cli
