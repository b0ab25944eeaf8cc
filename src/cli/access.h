// The options for TLS and tokens. Secrets come from files or the environment, never from the command line.
#pragma once

#include <string>
#include <vector>

#include "cli/auth_file.h"
#include "cli/command.h"
#include "headrace/client.h"
#include "headrace/server.h"

namespace headrace::cli {

// A file of settings or secrets: at most 1 MiB of text.
absl::StatusOr<std::string> ReadSettingsFile(const std::string& path);

struct ServerAccessArguments {
  std::string auth_file;
  ServerTls tls;
  bool allow_anonymous = false;

  void Declare(std::vector<Option>& options);
  absl::StatusOr<Access> Read(const TableSpelling& spell) const;
};

struct ClientAccessArguments {
  std::string token_file;
  bool use_tls = false;
  ClientTls tls;

  void Declare(std::vector<Option>& options);
  bool wants_tls() const;
  absl::Status Apply(ClientOptions& client) const;
};

}  // namespace headrace::cli
