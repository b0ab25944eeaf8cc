#include "cli/database_arguments.h"

#include <filesystem>

#include "base/text.h"

namespace headrace::cli {

void DatabaseArguments::Declare(std::vector<Option>& options) {
  options.push_back(
      {"--adbc", "DRIVER", "In place of --lake: duckdb, postgresql, sqlite or a driver's path", &driver});
  options.push_back({"--uri", "URI", "With --adbc: the database's file or URI", &uri});
  options.push_back({"--adbc-option", "NAME=VALUE", "An option of the database; may be repeated", &settings});
}

absl::StatusOr<std::shared_ptr<AdbcSink>> DatabaseArguments::Open(bool create_if_missing,
                                                                  AdbcOptions options) const {
  if (!driver) {
    if (uri || !settings.empty()) return WrongCall("--uri and --adbc-option need --adbc");
    return nullptr;
  }
  if (driver->empty() || uri.value_or("").empty()) return WrongCall("--adbc needs a driver, and --uri");
  options.driver = *driver;
  options.uri = *uri;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    if (equals == std::string::npos) return WrongCall("--adbc-option takes NAME=VALUE");
    options.database_options[setting.substr(0, equals)] = setting.substr(equals + 1);
  }
  const bool is_path = uri->find_first_of(":=") == std::string::npos;
  if (std::error_code ignored; !create_if_missing && is_path && !std::filesystem::exists(*uri, ignored))
    return absl::NotFoundError("there is no database file " + Quoted(*uri));
  return AdbcSink::Open(options);
}

}  // namespace headrace::cli
