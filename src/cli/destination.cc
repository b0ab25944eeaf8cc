#include "cli/destination.h"

#include <algorithm>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "cli/values.h"

namespace headrace::cli {

void Destination::Declare(std::vector<Option>& options, bool with_database) {
  options.push_back({"--lake", "LAKE",
                     "A lake's folder, SQLite catalog or postgresql:// URI (default: $HEADRACE_LAKE)",
                     &lake});
  files.DeclareData(options);
  if (with_database) database.Declare(options);
  DeclareServer(options);
}

void Destination::ReadEnvironment() {
  if (!is_given()) server = EnvironmentValue("HEADRACE_SERVER");
  if (!is_given()) lake = EnvironmentValue("HEADRACE_LAKE");
}

void Destination::DeclareServer(std::vector<Option>& options) {
  options.push_back(
      {"--server", "HOST:PORT", "A running `headrace serve` (default: $HEADRACE_SERVER)", &server});
  options.push_back(
      {"--timeout", "TIME", "How long to wait without progress, or for a lost server to return", &timeout});
  access.Declare(options);
}

absl::StatusOr<Connection> Connect(const Destination& destination, ClientOptions client, ServerOptions server,
                                   const LakeOptions& lake) {
  const bool given[] = {destination.lake.has_value(), destination.server.has_value(),
                        destination.database.driver.has_value()};
  if (std::ranges::count(given, true) != 1)
    return WrongCall("give either --lake LAKE or --server HOST:PORT or --adbc DRIVER");
  if (!destination.server && (destination.access.wants_tls() || !destination.access.token_file.empty())) {
    return WrongCall("TLS and tokens are for --server, not --lake or --adbc");
  }
  if (!destination.lake && !destination.files.data.empty())
    return WrongCall("--data is for --lake, not --server or --adbc");
  if (!destination.lake && !destination.files.commit_message.empty())
    return WrongCall("--commit-message is for --lake; a server's own applies to all its loads");
  client.log.callback = [](LogLevel level, std::string_view message) {
    if (level >= LogLevel::kWarning) Say(message);
  };
  Connection connection;
  HEADRACE_ASSIGN_OR_RETURN(connection.timeout, ParseTime("--timeout", destination.timeout));
  client.timeout = connection.timeout;
  client.connect_timeout = connection.timeout;
  HEADRACE_ASSIGN_OR_RETURN(std::shared_ptr<Sink> sink, destination.database.Open(lake.create_if_missing));
  if (destination.server) {
    client.address = *destination.server;
    for (const std::string_view address : absl::StrSplit(client.address, ',')) {
      HEADRACE_RETURN_IF_ERROR(CheckAddress("--server", absl::StripAsciiWhitespace(address)));
    }
    HEADRACE_RETURN_IF_ERROR(destination.access.Apply(client));
    // Try the address with a short timeout first, so that a wrong one fails quickly. The full timeout is for
    // waiting on a server that has answered before.
    ClientOptions first_try = client;
    first_try.connections = 1;
    first_try.connect_timeout = std::min(connection.timeout, absl::Seconds(15));
    HEADRACE_RETURN_IF_ERROR(Client::Connect(std::move(first_try)).status());
    HEADRACE_ASSIGN_OR_RETURN(connection.client, Client::Connect(std::move(client)));
    return connection;
  }
  if (destination.lake) {
    LakeLocation place = destination.files;
    place.location = *destination.lake;
    HEADRACE_ASSIGN_OR_RETURN(connection.lake, place.Open(lake));
    sink = connection.lake->sink();
  }
  server.listen = "";
  server.timeout = connection.timeout;
  HEADRACE_ASSIGN_OR_RETURN(connection.local_server, Server::Start(std::move(sink), std::move(server)));
  return connection;
}

}  // namespace headrace::cli
