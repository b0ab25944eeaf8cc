// How a CSV file is written: what the user said, and what its first lines show.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

namespace headrace::formats {

class Input;
struct ReadOptions;

// What is unset is told from the file, or refused if the file leaves it in doubt.
struct CsvOptions {
  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<std::string> null;
};

absl::StatusOr<CsvOptions> ParseCsvOptions(const std::map<std::string, std::string>& options);

struct CsvDialect {
  char delimiter = ',';
  std::string null;
  std::vector<std::string> names;  // Empty if the file has nothing but blank lines.
  uint64_t first_line = 1;         // Of the rows.
};

// Reads what comes before the first row.
absl::StatusOr<CsvDialect> ReadCsvHead(const Input& input, const ReadOptions& options);

}  // namespace headrace::formats
