// headrace loads
#include <memory>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/json_line.h"
#include "cli/text_table.h"

namespace headrace::cli {
namespace {

struct LoadsArguments {
  Destination destination;
  bool json = false;
};

std::string LoadsAsJson(const std::vector<LoadActivity>& loads) {
  std::string text;
  for (const LoadActivity& load : loads) {
    JsonLine line;
    line.Add("state", load.failure.ok() ? "running" : "failed").Add("time", TimeText(load.time));
    line.Add("table", load.table).Add("loads", load.loads).Add("label", load.label);
    line.Add("user", load.requester.user).Add("address", load.requester.address).Add("source", load.source);
    line.Add("rows", load.rows).Add("bytes", load.bytes).Add("waiting_for", load.waiting_for);
    text += line.Add("cause", load.failure.message()).Finish();
  }
  return text;
}

std::string LoadsAsTables(const std::vector<LoadActivity>& loads) {
  TextTable running = {
      .rows = {{"running since", "table", "label", "user", "source", "rows", "received", "waiting for"}},
      .header_rows = 1,
      .right_aligned = {false, false, false, false, false, true, true}};
  TextTable failed = {.rows = {{"failed at", "table", "label", "user", "source", "cause"}}, .header_rows = 1};
  for (const LoadActivity& load : loads) {
    const std::string label = load.label.empty() ? "(" + CountOf(load.loads, "load") + ")" : load.label;
    std::vector<std::string>& cells = (load.failure.ok() ? running : failed).rows.emplace_back();
    cells = {TimeText(load.time), load.table, label, load.requester.user, load.source};
    if (load.failure.ok()) {
      cells.insert(cells.end(), {absl::StrCat(load.rows), ByteSize(load.bytes), load.waiting_for});
    } else {
      cells.push_back(MessageOf(load.failure));
    }
  }
  std::string text = running.rows.size() > 1 ? running.Render() : "no load is running\n";
  if (failed.rows.size() > 1) text += "\n" + failed.Render();
  return text;
}

absl::Status PrintLoads(const LoadsArguments& arguments) {
  if (!arguments.destination.server) return WrongCall("--server is required, unless HEADRACE_SERVER is set");
  HEADRACE_ASSIGN_OR_RETURN(const Connection connection, Connect(arguments.destination));
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<LoadActivity> loads, connection.ingest().ListLoads());
  return Print(arguments.json ? LoadsAsJson(loads) : LoadsAsTables(loads));
}

}  // namespace

Command LoadsCommand() {
  const auto arguments = std::make_shared<LoadsArguments>();
  std::vector<Option> options;
  arguments->destination.DeclareServer(options);
  options.push_back(JsonFlag(arguments->json));
  return {
      .name = "loads",
      .summary = "List the loads that a server is running, and its latest failures",
      .footer = R"(A server remembers its last 100 failures until it stops. For the loads that have committed,
see `headrace history`.

Example:
  headrace loads --server 127.0.0.1:7420)",
      .options = std::move(options),
      .run =
          [arguments] {
            arguments->destination.ReadEnvironment();
            return PrintLoads(*arguments);
          },
  };
}

}  // namespace headrace::cli
