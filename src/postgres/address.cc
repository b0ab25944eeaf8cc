#include "postgres/address.h"

#include <libpq-fe.h>

#include <memory>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/text.h"

namespace headrace {
namespace {

// libpq takes all before an @ for the user and password, even the options in //HOST?password=a@b.
bool HasOptionsInUser(std::string_view uri) {
  const std::string_view rest = uri.substr(uri.find("//") + 2);
  const size_t end = rest.find_first_of("@/");
  if (end == std::string_view::npos || rest[end] != '@') return false;
  const std::string_view login = rest.substr(0, end);
  return absl::StrContains(login, '?') || absl::StrContains(login.substr(0, login.find(':')), '=');
}

}  // namespace

bool IsPostgresUri(std::string_view location) {
  return location.starts_with("postgresql://") || location.starts_with("postgres://");
}

absl::StatusOr<PostgresAddress> PostgresAddress::Parse(const std::string& uri, std::string_view whose) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(uri.c_str(), nullptr), PQconninfoFree);
  PostgresAddress address;
  bool valid = options != nullptr && IsPostgresUri(uri) && !HasOptionsInUser(uri);
  for (const PQconninfoOption* option = options.get(); valid && option->keyword != nullptr; ++option) {
    if (option->val == nullptr) continue;
    const std::string key = option->keyword;
    // A password with a bare @ or / spills into these, which messages show.
    if (key == "host" || key == "port" || key == "dbname") valid = !absl::StrContains(option->val, '@');
    address.settings[key] = option->val;
  }
  if (valid) return address;
  return absl::InvalidArgumentError(absl::StrCat(
      whose,
      "'s address is not postgresql://[USER[:PASSWORD]@]HOST[:PORT]/DATABASE[?NAME=VALUE&...] "
      "with names that libpq knows; write any of @ / ? & = % in a part as %40 %2F %3F %26 %3D %25"));
}

std::string PostgresAddress::Name() const {
  const auto part = [&](std::string_view before, const char* key, std::string_view after) {
    return settings.contains(key) ? absl::StrCat(before, settings.at(key), after) : "";
  };
  return Printable(absl::StrCat("postgresql://", part("", "user", "@"), part("", "host", ""),
                                part(":", "port", ""), part("/", "dbname", "")));
}

std::string PostgresAddress::PublicSettings() const {
  std::string text;
  for (const char* key : {"service", "host", "hostaddr", "port", "dbname", "user", "sslmode"}) {
    if (!settings.contains(key)) continue;
    const std::string& value = settings.at(key);
    const std::string escaped = absl::StrReplaceAll(value, {{"\\", "\\\\"}, {"'", "\\'"}});
    const bool plain = !value.empty() && escaped == value && !absl::StrContains(value, ' ');
    absl::StrAppend(&text, text.empty() ? "" : " ", key, "=", plain ? value : "'" + escaped + "'");
  }
  return text;
}

}  // namespace headrace
