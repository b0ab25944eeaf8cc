// What the headers of a load ask for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "columnar/keyed_table.h"
#include "formats/csv/dialect.h"
#include "formats/decoder.h"
#include "headrace/files.h"
#include "headrace/load.h"
#include "http/request.h"
#include "io/decompressor.h"

namespace headrace::http {

inline constexpr absl::Duration kDefaultPreparedTimeout = absl::Hours(24);

struct LoadOptions {
  // Unknown headers are ignored, since proxies and libraries add their own. An error names the
  // header.
  static absl::StatusOr<LoadOptions> Parse(const Request& request);

  std::string label;
  formats::Format format = formats::Format::kCsv;
  io::Codec codec = io::Codec::kNone;
  std::vector<std::string> columns;    // Empty: the table's.
  RowTransform transform;              // From the header "where", and the expressions among the columns.
  bool columns_are_the_bodys = false;  // They come from its first row, and so do not choose what to skip.
  std::optional<OnNewColumn> on_new_column;  // This and the next: unset for the table's option.
  std::optional<bool> truncate_times;
  bool create_if_missing = false;

  // For a table with a primary key.
  std::string hidden_column;        // One of kOperationColumns, which follows the table's columns.
  std::optional<bool> all_deletes;  // From `__op='delete'` or `__op='upsert'`.
  std::string sequence;             // Must be the table's, if it is set.
  // What the rows do to the columns that the load lacks, and to those that a row of JSON lacks.
  enum class Update { kWholeRows, kFixedColumns, kFlexibleColumns };
  Update update = Update::kWholeRows;
  bool upsert = false;  // As LoadSpec::upsert.

  formats::CsvSyntax csv{.delimiter = "\t", .row_end = "\n", .quote = std::nullopt};
  uint64_t skip_rows = 0;
  bool names_first = false;
  bool trims_quotes = false;
  bool empty_is_null = false;

  std::vector<std::string> jsonpaths;
  std::string json_root;
  bool debezium = false;

  double max_filter_ratio = 0;
  bool strict = true;
  absl::TimeZone zone;  // UTC.

  absl::Duration timeout = absl::Seconds(600);
  bool two_phase = false;    // The load is prepared, not committed.
  bool many_tables = false;  // For `begin`.
  std::optional<absl::Duration> prepared_timeout;
  absl::Duration idle_transaction_timeout = absl::InfiniteDuration();
  MergeOptions merge;
};

// The request's headers that affect how a body is parsed, by StarRocks's names. The views never dangle.
std::vector<std::string_view> ParsingHeadersOf(const Request& request);

absl::Status CheckLabel(std::string_view label);

// The names by which StarRocks and Doris mark a row as deleted. They need a primary key.
inline constexpr std::string_view kOperationColumns[] = {kOperationColumn, kDorisOperationColumn};
bool NamesOperation(std::string_view name);
inline constexpr char kNeedsKeyTable[] = "is for tables with a primary key, and this table has none";
absl::Status NeedsKeyTable(std::string_view what);

}  // namespace headrace::http
