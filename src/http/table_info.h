// A table as HTTP loads see it, and which fields of a body go to its columns.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "base/mutex.h"
#include "formats/decoder.h"
#include "headrace/load.h"
#include "http/load_options.h"

namespace headrace::http {

// The columns of a load are in the table's order, so that bodies which differ only in the order of their
// fields can share a transaction. kKeepColumn follows them, and an operation column comes last.
struct BodyColumns {
  formats::Mapping mapping;  // Without what the request's other options say.
  std::string encoded;       // As LoadSpec::schema, and so after WithOperation.
  size_t fields = 0;         // In a row of the body, including those that are skipped.
};
using BodyColumnsPtr = std::shared_ptr<const BodyColumns>;

// One answer to Describe. It keeps the last few results of MapText, since small loads repeat their headers.
// Thread-safe.
class TableInfo {
 public:
  static absl::StatusOr<std::shared_ptr<const TableInfo>> Make(std::string name, TableSchema described);

  // For a table that does not exist, and that the load may create.
  static std::shared_ptr<const TableInfo> Missing(std::string name);
  // The table as a load sees it that gives it these columns.
  std::shared_ptr<const TableInfo> WithColumns(arrow::FieldVector columns) const;
  // The table as a load with these options sees it.
  static std::shared_ptr<const TableInfo> SeenBy(const LoadOptions& options,
                                                 std::shared_ptr<const TableInfo> table);

  const arrow::Schema& schema() const { return *schema_; }
  bool exists() const { return !description_.empty(); }
  bool HasColumn(const std::string& name) const;
  // Whether a field of this name says what to do with its row.
  bool IsMarker(const std::string& name) const {
    return NamesOperation(name) || (has_key_ && IsKeepColumn(name));
  }
  // What the request says, or else the table's option.
  OnNewColumn OnNewColumnFor(const LoadOptions& options) const {
    return options.on_new_column.value_or(on_new_column_);
  }
  bool AddsColumns(const LoadOptions& options) const {
    return !exists() || OnNewColumnFor(options) == OnNewColumn::kAdd;
  }
  TextStyle StyleFor(const LoadOptions& options) const;

  const std::string& name() const { return name_; }
  const std::string& description() const { return description_; }
  size_t memory_bytes() const;
  bool has_key() const { return has_key_; }

  // Refuses the options for a primary key that do not fit this table.
  absl::Status CheckKeyOptions(const LoadOptions& options) const;

  // For a CSV or JSON body, whose fields are those that the options name, or else the table's columns.
  absl::StatusOr<BodyColumnsPtr> MapText(const LoadOptions& options) const;
  // For a Parquet or Arrow body with these columns. `body` is its name in messages.
  absl::StatusOr<BodyColumnsPtr> MapTyped(const LoadOptions& options, arrow::FieldVector columns,
                                          const std::string& body) const;

 private:
  struct Cached {
    std::vector<std::string> fields;
    std::vector<std::string> markers;  // Fields that follow them.
    BodyColumnsPtr columns;
  };

  // Skips the fields that the table lacks. `subject` is what named the fields, for messages.
  absl::StatusOr<BodyColumnsPtr> Map(const LoadOptions& options, arrow::FieldVector fields,
                                     const std::string& subject) const;

  void SetColumns(std::shared_ptr<arrow::Schema> schema);

  std::string name_;
  std::string description_;
  std::shared_ptr<arrow::Schema> schema_;
  bool has_key_ = false;
  OnNewColumn on_new_column_ = OnNewColumn::kFail;
  bool truncate_times_ = false;
  std::unordered_map<std::string, int> places_;  // Of the columns, by name in lower case.
  mutable Mutex mutex_;
  mutable std::vector<Cached> cached_ ABSL_GUARDED_BY(mutex_);  // Oldest first.
};

using TableInfoPtr = std::shared_ptr<const TableInfo>;

// `subject` is what has the column.
absl::Status UnknownColumn(std::string_view subject, const std::string& name);

// Every load into a table with a primary key has the column __op, so that upserts and deletes can share
// a transaction. Renames the column that is an operation to that, or else adds one at the end.
std::shared_ptr<arrow::Schema> SchemaWithOperation(const arrow::Schema& columns);
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> WithOperation(const arrow::RecordBatch& rows,
                                                                  bool deletes);

}  // namespace headrace::http
