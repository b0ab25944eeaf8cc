// Where a command sends its requests: to a server, or to a lake or a database that it serves to itself.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cli/access.h"
#include "cli/command.h"
#include "cli/database_arguments.h"
#include "cli/lake_location.h"
#include "headrace/client.h"
#include "headrace/lake.h"
#include "headrace/server.h"

namespace headrace::cli {

// Every option that says where the server is and how to reach it.
struct Destination {
  std::optional<std::string> lake;
  LakeLocation files;  // Its location is unused.
  DatabaseArguments database;
  std::optional<std::string> server;
  std::string timeout = "10m";
  ClientAccessArguments access;

  bool is_given() const { return lake || server || database.driver; }
  void Declare(std::vector<Option>& options, bool with_database = true);
  void DeclareServer(std::vector<Option>& options);
  // If no option names a destination, takes HEADRACE_SERVER, or else HEADRACE_LAKE.
  void ReadEnvironment();
};

struct Connection {
  Ingest& ingest() const { return client ? static_cast<Ingest&>(*client) : *local_server; }

  std::shared_ptr<Lake> lake;            // Only for a lake.
  std::unique_ptr<Server> local_server;  // For a lake or a database.
  std::unique_ptr<Client> client;        // Only for a server.
  absl::Duration timeout;
};

// Fills in the addresses and the timeout. `server` is for a lake or a database, and `lake` for a lake. Its
// `create_if_missing` also holds for the file of a database.
absl::StatusOr<Connection> Connect(const Destination& destination, ClientOptions client = {},
                                   ServerOptions server = {}, const LakeOptions& lake = {});

}  // namespace headrace::cli
