// What the user said about the files of a load. What is unset is guessed from each file, which is refused if
// it could be read in two ways.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/time/time.h>
#include <arrow/type_fwd.h>

#include "columnar/keyed_table.h"
#include "formats/csv/dialect.h"
#include "formats/decoder.h"
#include "formats/json/decoder.h"
#include "headrace/load.h"

namespace headrace::formats {

struct CsvOptions {
  CsvSyntax syntax{.delimiter = ""};  // An empty delimiter is guessed, and so is padding.
  std::optional<bool> header;
  std::optional<uint64_t> skip;  // Lines.
  bool quote_is_given = false;
  uint64_t skip_after_header = 0;
  uint64_t skip_footer = 0;
  std::vector<std::string> nulls;
  std::optional<char> decimal;
};

struct ReadOptions {
  std::optional<Format> format;
  std::vector<std::string> columns;
  CsvOptions csv;
  std::optional<JsonPath> json_root;
  bool debezium = false;
  arrow::FieldVector types;  // Of columns that the table lacks.
  bool truncate_times = false;

  // For CSV and JSON.
  std::string encoding;  // A name that iconv knows. Empty for UTF-8.
  std::string date_format;
  std::optional<absl::TimeZone> zone;

  uint64_t max_bad_rows = 0;
  size_t block_bytes = size_t{1} << 20;  // Of text in a block, or of columns in a decoded batch.
  size_t wide_block_bytes = 0;           // As DecodeLimits::wide_batch_bytes.
  std::shared_ptr<arrow::Schema> table;  // Null if there is none yet.
  OnNewColumn on_new_column = OnNewColumn::kFail;

  // If set, it tells the columns that are not to be read. JSON does not heed it.
  std::function<bool(const std::string&)> skips;
  std::vector<std::string> wanted;  // Columns that are worth a look at all rows, if the first lack them.
  std::string filename_column;

  // For a table with a primary key. In a file with a list of columns, kAsk means kKeep.
  IfAbsent if_absent = IfAbsent::kDefault;
  bool creates_key = false;  // If there is no table, the load creates one with a key.
  // If set, it gives the rule for one column, from the general one.
  std::function<IfAbsent(const std::string& column, IfAbsent)> if_absent_of;

  bool has_key() const { return table ? HasPrimaryKey(table.get()) : creates_key; }
  bool adds_columns() const { return !table || on_new_column == OnNewColumn::kAdd; }
};

}  // namespace headrace::formats
