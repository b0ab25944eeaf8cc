// headrace serve
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <iterator>
#include <memory>
#include <thread>

#include <absl/strings/ascii.h>

#include "base/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "base/thread.h"
#include "cli/access.h"
#include "cli/command.h"
#include "cli/database_arguments.h"
#include "cli/interrupt.h"
#include "cli/lake_location.h"
#include "cli/log.h"
#include "cli/upkeep.h"
#include "cli/values.h"
#include "headrace/adbc.h"
#include "headrace/columnar.h"
#include "headrace/http.h"
#include "headrace/lake.h"
#include "headrace/server.h"
#include "lake/schema/table_name.h"

namespace headrace::cli {
namespace {

struct ServeArguments {
  LakeLocation lake;
  std::string lease = "30s";
  std::string label_retention = "7d";
  DatabaseArguments database;
  std::string listen = ServerOptions().listen;
  std::optional<std::string> http;
  std::vector<std::string> allowed_hosts;
  std::string memory = "1GB";
  std::string grace = "5m";
  ServerAccessArguments access;
  UpkeepArguments upkeep;
};

// Many systems start a process with 1,024 descriptors, which is fewer than the server's connections.
void RaiseDescriptorLimit() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

absl::StatusOr<Access> ReadAccess(const ServeArguments& arguments) {
  // The databases differ in which names they take for one table, so there a name counts as it is spelled.
  if (arguments.database.driver) return arguments.access.Read(std::identity());
  return arguments.access.Read([](const std::string& table) {
    const lake::TableName name = lake::TableName::Parse(table).value_or(lake::TableName());
    return absl::AsciiStrToLower(QualifiedName{name.schema, name.table}.ToString());
  });
}

void ReloadAccess(const ServeArguments& arguments, Server& server) {
  const absl::StatusOr<Access> access = ReadAccess(arguments);
  const absl::Status status = access.ok() ? server.SetAccess(*access) : access.status();
  if (status.ok()) return Log(LogLevel::kInfo, "reloaded the users and the certificates");
  Log(LogLevel::kError, "kept the users and the certificates as they were: " + MessageOf(status));
}

absl::Status Serve(const ServeArguments& arguments) {
  const bool to_lake = !arguments.lake.location.value_or("").empty();
  if (to_lake == arguments.database.driver.has_value()) return WrongCall("give either --lake or --adbc");
  if (!to_lake && (arguments.upkeep.retain || !arguments.lake.data.empty())) {
    return WrongCall("--retain and --data need --lake");
  }
  HEADRACE_RETURN_IF_ERROR(CheckAddress("--listen", arguments.listen));
  if (arguments.http) HEADRACE_RETURN_IF_ERROR(CheckAddress("--http", *arguments.http));
  ServerOptions options{.listen = arguments.listen, .log = {.callback = Log}};
  HEADRACE_ASSIGN_OR_RETURN(options.memory_bytes, ParseSize("--memory", arguments.memory, 32 << 20));
  HEADRACE_ASSIGN_OR_RETURN(options.access, ReadAccess(arguments));
  HEADRACE_ASSIGN_OR_RETURN(const absl::Duration grace, ParseAge("--grace", arguments.grace));
  HEADRACE_ASSIGN_OR_RETURN(const absl::Duration lease, ParseTime("--lease", arguments.lease));
  HEADRACE_ASSIGN_OR_RETURN(const absl::Duration label_retention,
                            ParseTime("--label-retention", arguments.label_retention));
  options.lease = std::max(lease, absl::Seconds(1));
  HEADRACE_ASSIGN_OR_RETURN(UpkeepOptions upkeep_options, arguments.upkeep.Read());
  UpkeepReport upkeep_report;
  upkeep_report.Watch(upkeep_options);
  const size_t quarter = options.memory_bytes / 4;
  upkeep_options.memory_bytes = quarter;
  if (to_lake) options.memory_bytes -= quarter;
  HttpOptions http_options = {.allowed_hosts = arguments.allowed_hosts};
  if (arguments.http) {
    http_options.listen = *arguments.http;
    http_options.memory_bytes = std::max<size_t>(quarter, 16 << 20);
    options.memory_bytes -= http_options.memory_bytes;
  }

  // Only tables with a primary key use this memory, so a small server does not take it out of the memory for
  // loads.
  const size_t key_memory = std::max<size_t>(quarter / 2, 16 << 20);
  if (to_lake && quarter / 2 >= key_memory) options.memory_bytes -= key_memory;

  // If the reader of the log closes its pipe, SIGPIPE must not end the server and its loads.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit();
  // With nothing to reload, closing the terminal ends the server as it ends any program.
  const bool reloads = !arguments.access.auth_file.empty() || options.access.tls;
  if (reloads) CatchHangups();
  Interrupt interrupt;
  HEADRACE_ASSIGN_OR_RETURN(
      const std::shared_ptr<AdbcSink> database,
      arguments.database.Open(/*create_if_missing=*/true, {.label_retention = label_retention}));
  std::shared_ptr<Lake> lake;
  if (to_lake) {
    HEADRACE_ASSIGN_OR_RETURN(lake, arguments.lake.Open({.create_if_missing = true,
                                                         .label_retention = label_retention,
                                                         .key_memory_bytes = key_memory,
                                                         .lease = lease}));
    HEADRACE_RETURN_IF_ERROR(lake->BeginWriting());
    http_options.find_labels = std::bind_front(&Lake::TablesOfLabels, lake);
    http_options.find_attempt = std::bind_front(&Lake::FindAttempt, lake);
    http_options.claim = std::bind_front(&Lake::Claim, lake);
    http_options.find_claim = std::bind_front(&Lake::FindClaim, lake);
    http_options.more_metrics = [&] { return LakeMetrics(*lake, upkeep_report); };
  } else {
    http_options.find_labels = std::bind_front(&AdbcSink::TablesOfLabels, database);
  }
  HEADRACE_ASSIGN_OR_RETURN(const std::unique_ptr<Server> server,
                            Server::Start(to_lake ? lake->sink() : database, options));
  std::unique_ptr<HttpServer> http;
  if (arguments.http) {
    HEADRACE_ASSIGN_OR_RETURN(http, HttpServer::Start(*server, std::move(http_options)));
  }
  const std::jthread reloader =
      reloads ? OnHangup([&] { ReloadAccess(arguments, *server); }) : std::jthread();
  HEADRACE_RETURN_IF_ERROR(Print("listening on " + server->address() + "\n"));
  if (http) HEADRACE_RETURN_IF_ERROR(Print("http on " + http->address() + "\n"));
  std::jthread upkeep;
  if (to_lake) {
    // Whoever started the server may have read the addresses and closed the pipe.
    Print(lake->AttachStatement() + "\n").IgnoreError();
    upkeep = StartStoppableThread("hr-flush", std::bind_front(&Lake::RunUpkeep, lake, upkeep_options));
  }
  interrupt.Wait();
  Log(LogLevel::kInfo, "stopping once the open loads have finished; a second signal stops at once");
  const absl::Time deadline = SteadyNow() + grace;
  if (http) http->Stop(grace);
  absl::Status stopped = server->Stop(std::max(deadline - SteadyNow(), absl::ZeroDuration()));
  ExitIfStuck(stopped, std::max(deadline - SteadyNow(), absl::Seconds(5)));
  // A failure to publish loses nothing: the versions have committed, and the next process publishes them.
  if (const absl::Status published = lake ? lake->Publish() : absl::OkStatus(); !published.ok())
    Log(LogLevel::kWarning, "publishing: " + MessageOf(published));
  ExitIfStuck(stopped);
  return stopped;
}

}  // namespace

Command ServeCommand() {
  const auto arguments = std::make_shared<ServeArguments>();
  Command command{
      .name = "serve",
      .summary = "Accept loads from the network into a lake or a database",
      .footer = R"(Prints `listening on HOST:PORT`, and with --http `http on HOST:PORT`, once it is ready,
and for a lake the ATTACH statement for DuckDB. It flushes and compacts a lake by itself.
Logs to stderr. On SIGTERM or Ctrl-C it refuses new loads and finishes the open ones.

Examples:
  headrace serve --lake ./lake --listen 127.0.0.1:7420
  headrace serve --lake postgresql://headrace@db1/lake --data s3://bucket/lake
  headrace serve --adbc postgresql --uri postgresql://loader@localhost/shop
  headrace serve --config /etc/headrace/serve.toml)",
      .options =
          {
              {"--lake", "LAKE",
               "A folder, SQLite catalog or postgresql:// URI, created if missing (default: $HEADRACE_LAKE)",
               &arguments->lake.location},
              {"--listen", "HOST:PORT", "Where to listen, or unix:PATH; port 0 takes a free one",
               &arguments->listen},
              {"--http", "HOST:PORT", "Also take Stream Load over HTTP here", &arguments->http},
              {"--allow-host", "NAME", "A name that --http answers to without credentials",
               &arguments->allowed_hosts},
              {"--memory", "SIZE", "The most memory to hold rows in, for loads and upkeep",
               &arguments->memory},
              {"--grace", "TIME", "How long open loads may go on after a signal", &arguments->grace},
          },
      .run =
          [arguments] {
            if (!arguments->lake.location && !arguments->database.driver)
              arguments->lake.location = EnvironmentValue("HEADRACE_LAKE");
            return Serve(*arguments);
          },
      .takes_config = true,
  };
  arguments->lake.DeclareData(command.options);
  command.options.push_back(arguments->lake.CommitMessage());
  command.options.push_back({"--lease", "TIME",
                             "How long this server, or a client, may be silent before it is given up",
                             &arguments->lease});
  command.options.push_back({"--label-retention", "TIME",
                             "How long the labels of small loads and streams are remembered",
                             &arguments->label_retention});
  arguments->database.Declare(command.options);
  arguments->upkeep.Declare(command.options);
  arguments->access.Declare(command.options);
  return command;
}

}  // namespace headrace::cli
