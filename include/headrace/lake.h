// The built-in store: a DuckLake 1.0 lake, which is a folder of Parquet files and a SQL catalog.
//
// A table's name is TABLE or SCHEMA.TABLE, and matches whatever the case of its ASCII letters. The schema is
// `main` unless one is given. A part that holds a dot goes in double quotes, as in SQL.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

#include "headrace/load.h"
#include "headrace/sink.h"

namespace headrace {
namespace lake {
struct Store;
}  // namespace lake

struct LakeOptions {
  // Off, so that a mistyped path is an error instead of an empty lake.
  bool create_if_missing = false;
  // How long a commit waits while another process holds the catalog.
  absl::Duration busy_timeout = absl::Seconds(60);
  // How long a label that commits through this object is remembered. A retry after that loads its rows again.
  absl::Duration label_retention = absl::Hours(7 * 24);
};

// DuckLake's options, by name: target_file_size, parquet_compression, parquet_compression_level and
// parquet_row_group_size.
using TableOptions = std::map<std::string, std::string>;

struct ColumnInfo {
  std::string name;
  std::string type;  // As SQL spells it, such as BIGINT or VARCHAR[].
  bool nullable = true;
};

// A table at the newest snapshot.
struct TableInfo {
  std::string name;  // In the form that finds the table again.
  std::vector<ColumnInfo> columns;
  TableOptions options;  // Those in force, whether set on the table, its schema or the lake.
  int64_t snapshot = 0;
  uint64_t files = 0;
  uint64_t file_bytes = 0;
};

struct ScanOptions {
  std::optional<int64_t> snapshot;  // Unset: the newest.
};

// Thread-safe, and any number of processes may use one lake at once. Calls block on the disk. One that names
// a table returns NotFound if there is none. Sinks and readers stay valid after the Lake is gone.
class Lake {
 public:
  // `location` is the lake's folder. NotFound if it holds no lake and none may be created.
  static absl::StatusOr<std::shared_ptr<Lake>> Open(const std::string& location, LakeOptions options = {});

  Lake(const Lake&) = delete;
  Lake& operator=(const Lake&) = delete;

  // Takes loads in kArrowFormat, for Server::Start. Also answers for labels, positions and prepared loads.
  std::shared_ptr<Sink> sink() const;

  // Creates the table, and its schema if need be. A field that is not nullable becomes NOT NULL.
  // AlreadyExists if the name is taken.
  absl::Status CreateTable(const std::string& table, const arrow::Schema& columns,
                           const TableOptions& options = {});

  // Forgets the table's labels and positions too. Earlier snapshots keep its rows. Refused while the table
  // has a prepared load.
  absl::Status DropTable(const std::string& table);

  // Sorted by name.
  absl::StatusOr<std::vector<std::string>> ListTables() const;

  absl::StatusOr<TableInfo> DescribeTable(const std::string& table) const;

  // For each label, a table of `schema` that has committed or prepared it, or an empty string. It fits
  // HttpOptions::find_labels.
  absl::StatusOr<std::vector<std::string>> TablesOfLabels(const std::string& schema,
                                                          const std::vector<std::string>& labels) const;

  // Streams the rows of one snapshot in the order in which they were loaded; later commits do not show. One
  // thread at a time may use the reader. Unimplemented, naming the feature, if another program has stored the
  // table in a way that this version cannot read.
  absl::StatusOr<std::shared_ptr<arrow::RecordBatchReader>> Scan(const std::string& table,
                                                                 const ScanOptions& options = {}) const;

  // The number of rows that Scan would return.
  absl::StatusOr<uint64_t> Count(const std::string& table, const ScanOptions& options = {}) const;

 private:
  explicit Lake(std::shared_ptr<lake::Store> store);
  std::shared_ptr<lake::Store> store_;
};

// Reads SQL column definitions, such as `id BIGINT NOT NULL, tags VARCHAR[]`, for Lake::CreateTable.
absl::StatusOr<std::shared_ptr<arrow::Schema>> ParseColumns(const std::string& definitions);

}  // namespace headrace
