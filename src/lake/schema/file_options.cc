#include "lake/schema/file_options.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "base/text.h"
#include "columnar/arrow_status.h"

namespace headrace::lake {
namespace {

using arrow::Compression;
using arrow::util::Codec;

constexpr char kTargetFileSize[] = "target_file_size";
constexpr char kCompression[] = "parquet_compression";
constexpr char kCompressionLevel[] = "parquet_compression_level";
constexpr char kRowGroupSize[] = "parquet_row_group_size";
constexpr char kInliningRowLimit[] = "data_inlining_row_limit";
constexpr char kSortOnInsert[] = "sort_on_insert";
constexpr char kAsyncPublish[] = "async_publish";
constexpr char kDeletedKeyRetention[] = "deleted_key_retention";
constexpr char kAutoCompact[] = "auto_compact";
constexpr char kHiveFilePattern[] = "hive_file_pattern";
constexpr char kRewriteThreshold[] = "rewrite_delete_threshold";
constexpr char kParquetVersion[] = "parquet_version";
constexpr std::string_view kOptionNames[] = {
    kTargetFileSize,   kCompression,         kCompressionLevel,  kRowGroupSize,       kParquetVersion,
    kInliningRowLimit, kSortOnInsert,        kAutoCompact,       kRewriteThreshold,   kHiveFilePattern,
    kAsyncPublish,     kDeletedKeyRetention, kOnNewColumnOption, kTimePrecisionOption};

template <typename Number>
bool ParseBetween(std::string_view text, int64_t lowest, int64_t highest, Number& number) {
  return absl::SimpleAtoi(text, &number) && number >= lowest && number <= highest;
}

// Null unless the option is true or false.
bool* SwitchNamed(FileOptions& options, std::string_view name) {
  if (name == kSortOnInsert) return &options.sort_on_insert;
  if (name == kAsyncPublish) return &options.async_publish;
  if (name == kAutoCompact) return &options.auto_compact;
  if (name == kHiveFilePattern) return &options.hive_file_pattern;
  return nullptr;
}

// As in DuckDB, a kB is 1,000 bytes and a KiB 1,024.
std::optional<int64_t> ParseSize(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1},      {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
  const size_t digits = std::min(text.size(), text.find_first_not_of("0123456789. "));
  double number = 0;
  if (!absl::SimpleAtod(text.substr(0, digits), &number)) return std::nullopt;
  for (const auto& [unit, bytes] : kUnits) {
    if (unit == text.substr(digits) && number * bytes >= 1 && number * bytes <= 0x1p40) {
      return static_cast<int64_t>(number * bytes);
    }
  }
  return std::nullopt;
}

std::optional<Compression::type> ParseCompression(std::string_view text) {
  constexpr std::pair<std::string_view, Compression::type> kCodecs[] = {
      {"uncompressed", Compression::UNCOMPRESSED},
      {"snappy", Compression::SNAPPY},
      {"gzip", Compression::GZIP},
      {"zstd", Compression::ZSTD},
      {"brotli", Compression::BROTLI},
      {"lz4", Compression::LZ4},
      {"lz4_raw", Compression::LZ4}};
  for (const auto& [name, codec] : kCodecs) {
    if (name == text) return codec;
  }
  return std::nullopt;
}

}  // namespace

std::optional<absl::Duration> ReadAge(std::string_view text) {
  if (uint32_t days = 0; text.ends_with('d') && absl::SimpleAtoi(text.substr(0, text.size() - 1), &days)) {
    return absl::Hours(24) * days;
  }
  absl::Duration age;
  if (absl::ParseDuration(text, &age) && age >= absl::ZeroDuration()) return age;
  return std::nullopt;
}

absl::StatusOr<FileOptions> FileOptions::From(const TableOptions& options) {
  FileOptions result;
  for (const auto& [name, text] : options) {
    const std::string value = absl::AsciiStrToLower(text);
    const auto refuse = [&](std::string_view wanted) {
      return RefusedError(absl::StrCat("the option ", name, " must be ", wanted, ", not ", Quoted(text)));
    };
    if (name == kTargetFileSize) {
      const std::optional<int64_t> bytes = ParseSize(value);
      if (!bytes) return refuse("a size of at most 1TiB, such as 512MB");
      result.target_file_bytes = *bytes;
    } else if (name == kCompression) {
      const std::optional<Compression::type> codec = ParseCompression(value);
      if (!codec) return refuse("uncompressed, snappy, gzip, zstd, brotli or lz4");
      result.compression = *codec;
    } else if (name == kCompressionLevel) {
      if (!ParseBetween(value, -100, 22, result.compression_level)) return refuse("from -100 to 22");
    } else if (name == kRowGroupSize) {
      if (!ParseBetween(value, 1, 1'000'000'000, result.row_group_rows))
        return refuse("from 1 to 1000000000 rows");
    } else if (name == kInliningRowLimit) {
      if (!ParseBetween(value, 0, 1'000'000'000, result.inlining_row_limit))
        return refuse("from 0 to 1000000000 rows");
    } else if (bool* const flag = SwitchNamed(result, name)) {
      if (value != "true" && value != "false") return refuse("true or false");
      *flag = value == "true";
    } else if (name == kRewriteThreshold) {
      double& share = result.rewrite_delete_threshold.emplace();
      if (!absl::SimpleAtod(value, &share) || !(share >= 0 && share <= 1)) return refuse("from 0 to 1");
    } else if (name == kParquetVersion) {
      if (!ParseBetween(absl::StripPrefix(value, "v"), 1, 2, result.parquet_version)) return refuse("1 or 2");
    } else if (name == kDeletedKeyRetention) {
      const std::optional<absl::Duration> age = ReadAge(value);
      if (!age) return refuse("a time such as 0, 10m, 1h30m or 7d");
      result.deleted_key_retention = *age;
    } else if (name == kOnNewColumnOption) {
      if (value != "fail" && value != "ignore" && value != "add") return refuse("fail, ignore or add");
    } else if (name == kTimePrecisionOption) {
      if (value != "exact" && value != "truncate") return refuse("exact or truncate");
      result.truncate_times = value == "truncate";
    }
  }
  return result;
}

absl::StatusOr<std::unique_ptr<Codec>> FileOptions::MakeCodec() const {
  // As in DuckDB, the level is for zstd alone.
  return FromArrow(compression == Compression::ZSTD ? Codec::Create(compression, compression_level)
                                                    : Codec::Create(compression));
}

absl::StatusOr<TableOptions> NormalizeOptions(const TableOptions& options) {
  TableOptions result;
  for (const auto& [given, value] : options) {
    const std::string name = absl::AsciiStrToLower(given);
    if (std::ranges::find(kOptionNames, name) == std::end(kOptionNames)) {
      return RefusedError(absl::StrCat("there is no option ", Quoted(given), "; there are ",
                                       absl::StrJoin(kOptionNames, ", ")));
    }
    HEADRACE_ASSIGN_OR_RETURN(const FileOptions parsed, FileOptions::From({{name, value}}));
    result[name] = absl::AsciiStrToLower(absl::StripAsciiWhitespace(value));
    // Store these two in the only spelling that DuckDB reads.
    if (name == kTargetFileSize) result[name] = absl::StrCat(parsed.target_file_bytes);
    if (name == kParquetVersion) result[name] = absl::StrCat("V", parsed.parquet_version);
  }
  return result;
}

}  // namespace headrace::lake
