#include "postgres/connect.h"

#include <vector>

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include "base/text.h"

namespace headrace {

PostgresSocket ConnectWithLibpq(std::map<std::string, std::string> settings) {
  settings.insert(
      {{"connect_timeout", "10"}, {"fallback_application_name", "headrace"}, {"keepalives_idle", "30"}});
  settings["client_encoding"] = "UTF8";
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : settings) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);
  PostgresSocket connection(PQconnectdbParams(keys.data(), values.data(), 0));
  // libpq would otherwise print notices to stderr.
  PQsetNoticeProcessor(connection.get(), [](void*, const char*) {}, nullptr);
  return connection;
}

std::string OneLine(std::string_view message) {
  return Printable(absl::StrJoin(absl::StrSplit(message, absl::ByAnyChar(" \t\n"), absl::SkipEmpty()), " "));
}

}  // namespace headrace
