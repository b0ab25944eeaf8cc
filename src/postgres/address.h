// Parsing a postgresql:// URI, and showing it without its password.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace headrace {

bool IsPostgresUri(std::string_view location);

struct PostgresAddress {
  // The error quotes no part of the URI, which may hold a password. `whose` is such as "the lake".
  static absl::StatusOr<PostgresAddress> Parse(const std::string& uri, std::string_view whose);

  // Such as postgresql://etl@db1:5432/lake.
  std::string Name() const;
  // The settings that locate the database, without the password, in libpq's KEY=VALUE form.
  std::string PublicSettings() const;

  std::map<std::string, std::string> settings;
};

}  // namespace headrace
