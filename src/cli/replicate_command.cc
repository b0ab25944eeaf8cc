// headrace replicate
#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/destination.h"
#include "cli/interrupt.h"
#include "cli/log.h"
#include "cli/replication_report.h"
#include "cli/upkeep.h"
#include "cli/values.h"
#include "headrace/http.h"
#include "headrace/replicate.h"

namespace headrace::cli {
namespace {

struct ReplicateArguments {
  ReplicationOptions options;  // Those that are plain text or flags.
  Destination destination;
  std::optional<std::string> tables;
  bool remove = false;
  std::string interval = "500ms";
  std::string memory = "1GB";
  std::optional<std::string> threads;
  std::optional<std::string> metrics;
  std::vector<std::string> allowed_hosts;
  UpkeepArguments upkeep;
};

absl::Status Remove(const ReplicationOptions& options) {
  HEADRACE_ASSIGN_OR_RETURN(const std::vector<std::string> lines, RemoveReplication(options));
  if (lines.empty()) Say("the source has no slot or publication of this replication");
  for (const std::string& line : lines) HEADRACE_RETURN_IF_ERROR(Print(line + "\n"));
  return absl::OkStatus();
}

absl::StatusOr<ReplicationOptions> ReadOptions(const ReplicateArguments& arguments) {
  if (arguments.destination.lake.has_value() == arguments.destination.server.has_value())
    return WrongCall("give either --lake LAKE or --server HOST:PORT");
  if (!arguments.destination.lake && arguments.upkeep.retain) return WrongCall("--retain needs --lake");
  if (arguments.metrics) HEADRACE_RETURN_IF_ERROR(CheckAddress("--metrics", *arguments.metrics));
  ReplicationOptions options = arguments.options;
  if (arguments.tables) {
    options.tables = SplitTableNames(*arguments.tables);
    if (std::ranges::count(options.tables, "") > 0) return WrongCall("--tables has an empty name");
  }
  HEADRACE_ASSIGN_OR_RETURN(options.interval, ParseAge("--interval", arguments.interval));
  if (arguments.threads) {
    HEADRACE_ASSIGN_OR_RETURN(options.threads, ParseInteger("--threads", *arguments.threads, 1, 64));
  }
  return options;
}

// An HTTP port that answers only /metrics. The server behind it takes no loads.
struct MetricsPort {
  static absl::StatusOr<MetricsPort> Open(const ReplicateArguments& arguments,
                                          std::function<std::vector<Metric>()> metrics) {
    const auto refuse = [](const LoadSpec&, Batch&) { return RefusedError("this port takes no loads"); };
    MetricsPort port;
    HEADRACE_ASSIGN_OR_RETURN(
        port.server,
        Server::Start(
            MakeSink(refuse),
            {.listen = "", .access = {.allow_anonymous = true}, .tasks_per_load = 1, .scan_threads = 1}));
    HEADRACE_ASSIGN_OR_RETURN(port.http,
                              HttpServer::Start(*port.server, {.listen = *arguments.metrics,
                                                               .threads = 1,
                                                               .memory_bytes = 16 << 20,
                                                               .more_metrics = std::move(metrics),
                                                               .only_more_metrics = true,
                                                               .allowed_hosts = arguments.allowed_hosts}));
    return port;
  }

  std::unique_ptr<Server> server;
  std::unique_ptr<HttpServer> http;
};

absl::Status RunReplication(const ReplicateArguments& arguments) {
  if (arguments.options.from.empty())
    return WrongCall("--from is required (see `headrace replicate --help`)");
  if (arguments.remove) return Remove(arguments.options);
  HEADRACE_ASSIGN_OR_RETURN(ReplicationOptions options, ReadOptions(arguments));
  HEADRACE_ASSIGN_OR_RETURN(UpkeepOptions upkeep_options, arguments.upkeep.Read());
  HEADRACE_ASSIGN_OR_RETURN(const size_t memory, ParseSize("--memory", arguments.memory, 32 << 20));
  // With a lake: an eighth for changes, three eighths for the server, a quarter for keys and a quarter for
  // upkeep.
  options.memory_bytes = arguments.destination.server ? memory / 2 : memory / 8;
  upkeep_options.memory_bytes = memory / 4;
  ClientOptions client;
  client.memory_bytes = std::min(memory / 2, client.memory_bytes);
  // There is one stream at a time, and fewer slots allow larger rows.
  const ServerOptions server = {
      .memory_bytes = memory / 8 * 3, .max_message_bytes = size_t{256} << 20, .reserve_slots = 1};

  SurviveBrokenPipes();
  HEADRACE_ASSIGN_OR_RETURN(const Connection connection,
                            Connect(arguments.destination, client, server,
                                    {.create_if_missing = true, .key_memory_bytes = memory / 4}));
  const std::shared_ptr<Lake>& lake = connection.lake;
  // A job for cron must end. A service waits for its source and its server, however long.
  if (options.until_caught_up) options.retry_for = connection.timeout;
  const Interrupt interrupt;
  options.stop = interrupt.token();
  ReplicationReport report;
  report.Watch(options);
  UpkeepReport upkeep_report;
  upkeep_report.Watch(upkeep_options);

  MetricsPort port;
  if (arguments.metrics) {
    HEADRACE_ASSIGN_OR_RETURN(port, MetricsPort::Open(arguments, [&] {
                                std::vector<Metric> metrics = report.Metrics();
                                if (lake)
                                  std::ranges::move(LakeMetrics(*lake, upkeep_report),
                                                    std::back_inserter(metrics));
                                return metrics;
                              }));
    HEADRACE_RETURN_IF_ERROR(Print("metrics on " + port.http->address() + "\n"));
  }
  const auto replicate = [&]() -> absl::Status {
    const absl::StatusOr<ReplicationProgress> end = Replicate(connection.ingest(), options);
    report.End();
    ExitIfStuck(end.status(), absl::Seconds(30));
    HEADRACE_RETURN_IF_ERROR(end.status());
    Print(absl::StrCat(options.until_caught_up ? "caught up" : "stopped", Summary(*end), "\n")).IgnoreError();
    return absl::OkStatus();
  };
  if (!lake) return replicate();
  HEADRACE_RETURN_IF_ERROR(lake->BeginWriting());
  return lake->RunWithUpkeep(upkeep_options, options.stop, replicate);
}

}  // namespace

Command ReplicateCommand() {
  const auto arguments = std::make_shared<ReplicateArguments>();
  ReplicationOptions& options = arguments->options;
  Command command{
      .name = "replicate",
      .summary = "Copy a PostgreSQL database into a lake, and follow its changes",
      .footer = R"(Runs until SIGTERM or Ctrl-C, and the next run goes on where it ended. The source keeps its
WAL meanwhile, so use --remove once you no longer replicate. Logs to stderr.
Examples:
  headrace replicate --from postgresql://etl@db1/shop --lake ./lake
  headrace replicate --from postgresql://etl@db1/shop --server 127.0.0.1:7420 --tables orders,items
  headrace replicate --from postgresql://etl@db1/shop --remove)",
      .options =
          {
              {"--from", "URI", "Required: the source, as postgresql://USER@HOST/DATABASE", &options.from},
              {"--tables", "A,B", "Each is TABLE or SCHEMA.TABLE (default: all, and those that come later)",
               &arguments->tables},
              {"--name", "NAME", "Tells replications apart (default: the database's name)", &options.name},
              {"--until-caught-up", "", "End once the lake has what the source has now",
               &options.until_caught_up},
              {"--recopy", "", "Begin anew, and copy every table again", &options.recopy},
              {"--remove", "", "Drop the slot and the publications from the source, and end",
               &arguments->remove},
              {"--publication", "NAME", "Use this publication of yours", &options.publication},
              {"--slot", "NAME", "Use this slot of yours", &options.slot},
              {"--interval", "TIME", "How often to commit while changes come", &arguments->interval},
              {"--threads", "N", "Connections that copy a table (default: one per core, up to 4)",
               &arguments->threads},
              {"--memory", "SIZE", "The most memory to hold rows in", &arguments->memory},
              {"--metrics", "HOST:PORT", "Serve /metrics here", &arguments->metrics},
              {"--allow-host", "NAME", "A name that --metrics answers to", &arguments->allowed_hosts},
          },
      .run =
          [arguments] {
            arguments->destination.ReadEnvironment();
            return RunReplication(*arguments);
          },
      .takes_config = true,
  };
  arguments->destination.Declare(command.options, /*with_database=*/false);
  command.options.push_back(arguments->destination.files.CommitMessage());
  arguments->upkeep.Declare(command.options);
  return command;
}

}  // namespace headrace::cli
