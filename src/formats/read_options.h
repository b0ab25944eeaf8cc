// What the user said about the files. What is unset is told from each file, or refused if that leaves a
// doubt.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "headrace/files.h"
#include "types/text_field.h"

namespace headrace::formats {

inline constexpr size_t kMaxColumns = 10'000;

enum class Format : uint8_t { kCsv, kJson, kParquet, kArrow };
std::string_view NameOf(Format format);

enum class Encoding : uint8_t { kUnknown, kUtf8, kUtf16, kUtf16Little, kUtf16Big, kWindows1252, kLatin1 };
std::string_view NameOf(Encoding encoding);

struct CsvOptions {
  std::optional<char> delimiter;
  std::optional<bool> header;
  std::optional<uint64_t> skip;  // Lines.
  std::optional<std::string> null;
  std::optional<char> decimal;
};

struct ReadOptions {
  std::optional<Format> format;
  std::vector<std::string> columns;
  CsvOptions csv;
  // For CSV and JSON.
  Encoding encoding = Encoding::kUnknown;
  std::string date_format;
  std::optional<absl::TimeZone> zone;

  uint64_t max_bad_rows = 0;
  size_t block_bytes = size_t{512} << 10;  // Of text in a block, or of columns in a decoded batch.
  std::shared_ptr<arrow::Schema> table;    // Null if there is none yet.
  OnNewColumn on_new_column = OnNewColumn::kFail;
};

absl::StatusOr<ReadOptions> ToReadOptions(const FileOptions& options);

// Refuses an option that would have no effect on a file in this format.
absl::Status CheckOptionsApply(const ReadOptions& options, Format format, std::string_view file);

}  // namespace headrace::formats
