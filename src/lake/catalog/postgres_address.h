// A postgresql:// URI, and how to speak of it without its password.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace headrace::lake {

bool IsPostgresUri(std::string_view location);

struct PostgresAddress {
  // The error repeats nothing of the URI.
  static absl::StatusOr<PostgresAddress> Parse(const std::string& uri);

  // Such as postgresql://etl@db1:5432/lake.
  std::string Name() const;
  // libpq's KEY=VALUE form of what says where the database is.
  std::string PublicSettings() const;

  std::map<std::string, std::string> settings;
};

}  // namespace headrace::lake
