// Tokens and certificates, from DuckDB's secrets.
#pragma once

#include <duckdb/main/client_context.hpp>
#include <duckdb/main/extension/extension_loader.hpp>
#include <map>
#include <string>

#include "headrace/client.h"

namespace headrace::duck {

// The type `headrace` holds what this DuckDB shows to a server. The type `headrace_user` admits a user to
// this DuckDB's own server. They are apart so that a user's token is never sent anywhere.
void RegisterSecrets(duckdb::ExtensionLoader& loader);

// Sets the token and TLS from the secret whose scope fits the URL best, if there is one.
void ApplySecret(duckdb::ClientContext& context, const std::string& url, ClientOptions& client);

// Each user's token. A secret's name is the user's.
std::map<std::string, std::string> UsersFromSecrets(duckdb::ClientContext& context);

// Throws if DuckDB has been told to touch nothing outside itself.
void CheckExternalAccess(duckdb::ClientContext& context);

}  // namespace headrace::duck
