// The table options that decide how rows are stored.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <absl/status/statusor.h>
#include <arrow/util/compression.h>

#include "headrace/lake.h"

namespace headrace::lake {

// The options that a table's description gives to those who load it.
inline constexpr char kOnNewColumnOption[] = "on_new_column";
inline constexpr char kTimePrecisionOption[] = "time_precision";

struct FileOptions {
  // Ignores unknown options, because other programs store theirs in the same place.
  static absl::StatusOr<FileOptions> From(const TableOptions& options);

  // Null for no compression. One thread at a time may use it.
  absl::StatusOr<std::unique_ptr<arrow::util::Codec>> MakeCodec() const;

  int64_t target_file_bytes = int64_t{512} << 20;
  int64_t row_group_rows = 122880;
  // For each load of a commit. Beyond this many rows, inlining them takes longer than syncing a file.
  int64_t inlining_row_limit = 500;
  bool sort_on_insert = true;
  bool async_publish = true;
  bool truncate_times = false;
  bool auto_compact = true;       // Whether the table is flushed and compacted without being named.
  bool hive_file_pattern = true;  // Whether each tablet's files have a folder of their own.
  // The share of a file's rows that must be deleted before it is rewritten. Unset: see upkeep/policy.cc.
  std::optional<double> rewrite_delete_threshold;
  int parquet_version = 2;  // Version 1 lacks the delta encodings.
  absl::Duration deleted_key_retention = absl::Hours(7 * 24);
  arrow::Compression::type compression = arrow::Compression::SNAPPY;
  int compression_level = arrow::util::kUseDefaultCompressionLevel;
};

// Such as 0, 10m, 1h30m or 7d.
std::optional<absl::Duration> ReadAge(std::string_view text);

// A user's options as the catalog stores them. Refuses an unknown name or a bad value.
absl::StatusOr<TableOptions> NormalizeOptions(const TableOptions& options);

}  // namespace headrace::lake
