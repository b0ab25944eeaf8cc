#include "secrets.h"

#include <duckdb/main/secret/secret_manager.hpp>

namespace headrace::duck {
namespace {

constexpr char kClientSecret[] = "headrace";
constexpr char kUserSecret[] = "headrace_user";

duckdb::unique_ptr<duckdb::BaseSecret> CreateSecret(duckdb::ClientContext& /*context*/,
                                                    duckdb::CreateSecretInput& input) {
  const duckdb::vector<std::string> scope =
      input.scope.empty() ? duckdb::vector<std::string>{"headrace://"} : input.scope;
  auto secret = duckdb::make_uniq<duckdb::KeyValueSecret>(scope, input.type, input.provider, input.name);
  for (const auto& [name, value] : input.options) secret->secret_map[name] = value;
  secret->redact_keys = {"token"};
  return secret;
}

void RegisterSecret(duckdb::ExtensionLoader& loader, const char* type,
                    duckdb::named_parameter_type_map_t fields) {
  loader.RegisterSecretType({.name = type,
                             .deserializer = duckdb::KeyValueSecret::Deserialize<duckdb::KeyValueSecret>,
                             .default_provider = "config"});
  loader.RegisterFunction(duckdb::CreateSecretFunction{type, "config", CreateSecret, std::move(fields)});
}

// Empty if the secret lacks it.
std::string FieldOf(const duckdb::BaseSecret& secret, const char* name) {
  const duckdb::Value value = static_cast<const duckdb::KeyValueSecret&>(secret).TryGetValue(name);
  return value.IsNull() ? "" : value.ToString();
}

}  // namespace

void RegisterSecrets(duckdb::ExtensionLoader& loader) {
  const duckdb::LogicalType text = duckdb::LogicalType::VARCHAR;
  RegisterSecret(loader, kClientSecret,
                 {{"token", text},
                  {"tls", duckdb::LogicalType::BOOLEAN},
                  {"tls_ca", text},
                  {"tls_server_name", text},
                  {"tls_cert", text},
                  {"tls_key", text}});
  RegisterSecret(loader, kUserSecret, {{"token", text}});
}

void ApplySecret(duckdb::ClientContext& context, const std::string& url, ClientOptions& client) {
  const auto transaction = duckdb::CatalogTransaction::GetSystemCatalogTransaction(context);
  duckdb::SecretMatch match =
      duckdb::SecretManager::Get(context).LookupSecret(transaction, url, kClientSecret);
  if (!match.HasMatch()) return;
  const auto field = [&](const char* name) { return FieldOf(match.GetSecret(), name); };
  client.token = field("token");
  const ClientTls tls = {field("tls_ca"), field("tls_server_name"), field("tls_cert"), field("tls_key")};
  if (field("tls") == "true" ||
      !(tls.ca_file + tls.server_name + tls.certificate_file + tls.key_file).empty())
    client.tls = tls;
}

std::map<std::string, std::string> UsersFromSecrets(duckdb::ClientContext& context) {
  std::map<std::string, std::string> tokens;
  const auto transaction = duckdb::CatalogTransaction::GetSystemCatalogTransaction(context);
  for (const duckdb::SecretEntry& entry : duckdb::SecretManager::Get(context).AllSecrets(transaction)) {
    if (duckdb::StringUtil::CIEquals(entry.secret->GetType(), kUserSecret))
      tokens[entry.secret->GetName()] = FieldOf(*entry.secret, "token");
  }
  return tokens;
}

void CheckExternalAccess(duckdb::ClientContext& context) {
  duckdb::Value is_enabled;
  if (!context.TryGetCurrentSetting("enable_external_access", is_enabled) || !is_enabled.GetValue<bool>())
    throw duckdb::PermissionException(
        "Headrace uses the network, which enable_external_access has turned off");
}

}  // namespace headrace::duck
