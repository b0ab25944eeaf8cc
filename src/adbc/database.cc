#include "adbc/database.h"

#include <arrow-adbc/adbc_driver_manager.h>

#include <cstring>
#include <filesystem>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"

namespace headrace::adbc {
namespace {

using Settings = std::map<std::string, std::string>;

constexpr size_t kMaxMessageBytes = 2000;

// The settings that make the driver manager load the driver.
absl::StatusOr<Settings> FindDriver(const std::string& name, bool is_duckdb) {
  std::vector<std::string> candidates = {name};
  if (name.find_first_of("/.") == std::string::npos && !is_duckdb)
    candidates.push_back("adbc_driver_" + name);
  const char* const entry = is_duckdb ? "duckdb_adbc_init" : nullptr;
  std::string cause;
  for (const std::string& candidate : candidates) {
    AdbcDriver driver{};
    DriverError error;
    const AdbcStatusCode code = AdbcFindLoadDriver(candidate.c_str(), entry, ADBC_VERSION_1_1_0,
                                                   ADBC_LOAD_FLAG_DEFAULT, nullptr, &driver, error.get());
    if (code != ADBC_STATUS_OK) {
      cause = error.Message(code);
      continue;
    }
    if (driver.release != nullptr) driver.release(&driver, error.get());
    Settings settings = {{"driver", candidate}};
    if (entry != nullptr) settings["entrypoint"] = entry;
    return settings;
  }
  return absl::NotFoundError("cannot load the ADBC driver " + Quoted(name) +
                             "; install it, or give the path of its library (" + cause + ")");
}

// Whatever may be a password, even in a URI that is malformed.
std::vector<std::string> SecretsOf(const AdbcOptions& options) {
  const std::string& uri = options.uri;
  std::vector<std::string> secrets;
  const size_t scheme = uri.find("://");
  const size_t colon = uri.find(':', scheme == std::string::npos ? 0 : scheme + 3);
  if (const size_t at = uri.rfind('@'); at != std::string::npos && colon < at) {
    secrets.push_back(uri.substr(colon + 1, at - colon - 1));
  }
  constexpr std::string_view kKey = "password=";
  for (size_t at = uri.find(kKey); at != std::string::npos; at = uri.find(kKey, at + 1)) {
    const size_t start = at + kKey.size();
    secrets.push_back(uri.substr(start, uri.find('&', start) - start));
  }
  if (const auto it = options.database_options.find("password"); it != options.database_options.end()) {
    secrets.push_back(it->second);
  }
  // A parser may take such characters for the end of the password, and quote what follows as something else.
  for (const std::string& secret : std::vector(secrets)) {
    for (const std::string_view part : absl::StrSplit(secret, absl::ByAnyChar("@/:?' ")))
      secrets.emplace_back(part);
  }
  std::erase(secrets, "");
  return secrets;
}

}  // namespace

std::string_view DriverError::sqlstate() const {
  return {error_.sqlstate, strnlen(error_.sqlstate, sizeof error_.sqlstate)};
}

std::string DriverError::Message(AdbcStatusCode code) const {
  const std::string text = PlainMessage(error_.message != nullptr ? error_.message : "", !sqlstate().empty());
  return text.empty() ? std::string("the driver answered ") + AdbcStatusCodeMessage(code) : text;
}

std::string PlainMessage(std::string_view text, bool from_server) {
  for (const std::string_view tail :
       {"\nQuery was", "\nquery was", "\nquery: ", "\nLINE 1: ", "\nCONTEXT:  "}) {
    text = text.substr(0, text.find(tail));
  }
  constexpr std::string_view kServerSays = "ERROR:  ";
  if (const size_t at = text.find(kServerSays); at != std::string_view::npos && from_server) {
    text.remove_prefix(at + kServerSays.size());
  }
  for (const std::string_view head : {"[libpq] ", "[SQLite] ", "[Driver Manager] "})
    absl::ConsumePrefix(&text, head);
  std::vector<std::string_view> lines =
      absl::StrSplit(text.substr(0, kMaxMessageBytes), '\n', absl::SkipWhitespace());
  for (std::string_view& line : lines) line = absl::StripAsciiWhitespace(line);
  return Printable(absl::StrJoin(lines, "; "));
}

absl::StatusOr<std::unique_ptr<Database>> Database::Open(const AdbcOptions& options) {
  if (options.driver.empty() || options.uri.empty())
    return RefusedError("an ADBC sink needs a driver and a URI");
  const bool is_duckdb =
      absl::StrContains(std::filesystem::path(options.driver).filename().string(), "duckdb");
  HEADRACE_ASSIGN_OR_RETURN(Settings settings, FindDriver(options.driver, is_duckdb));
  settings[is_duckdb && !options.uri.starts_with("file:") ? "path" : "uri"] = options.uri;
  // A name or a type in a load must never make the server download code.
  if (is_duckdb) settings["autoinstall_known_extensions"] = settings["autoload_known_extensions"] = "false";
  for (const auto& [name, value] : options.database_options) settings[name] = value;

  std::unique_ptr<Database> database(new Database);
  database->secrets_ = SecretsOf(options);
  DriverError error;
  AdbcStatusCode code = AdbcDatabaseNew(database->get(), error.get());
  for (const auto& [name, value] : settings) {
    if (code != ADBC_STATUS_OK) break;
    code = AdbcDatabaseSetOption(database->get(), name.c_str(), value.c_str(), error.get());
  }
  if (code == ADBC_STATUS_OK) {
    code = AdbcDriverManagerDatabaseSetLoadFlags(database->get(), ADBC_LOAD_FLAG_DEFAULT, error.get());
  }
  if (code == ADBC_STATUS_OK) code = AdbcDatabaseInit(database->get(), error.get());
  if (code != ADBC_STATUS_OK) return database->CannotConnect(error.Message(code));
  return database;
}

Database::~Database() {
  DriverError error;
  if (database_.private_data != nullptr) AdbcDatabaseRelease(&database_, error.get());
}

absl::Status Database::CannotConnect(std::string_view message) const {
  std::vector<std::pair<std::string, std::string_view>> hidden;
  hidden.reserve(secrets_.size());
  for (const std::string& secret : secrets_) hidden.emplace_back(Printable(secret), "***");
  return absl::UnavailableError("cannot open the database: " + absl::StrReplaceAll(message, hidden));
}

}  // namespace headrace::adbc
