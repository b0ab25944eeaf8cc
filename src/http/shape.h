// Which field of a body goes to which column of a table.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "base/mutex.h"
#include "headrace/load.h"
#include "http/load_options.h"

namespace headrace::http {

// The columns of a load. They are in the table's order, so that bodies which differ only in the order of
// their fields can share a transaction. An operation column comes last.
struct Shape {
  std::shared_ptr<arrow::Schema> schema;
  std::string encoded;          // As LoadSpec::schema, and so after WithOperation.
  std::vector<size_t> sources;  // For each column of `schema`, the body's field that it comes from.
  size_t fields = 0;            // In a row of the body, with those that are skipped.
  bool has_key = false;         // Of the table.
};

// One answer to Describe. Thread-safe.
class Table {
 public:
  static absl::StatusOr<std::shared_ptr<const Table>> Make(std::string name, TableSchema described);

  const std::string& name() const { return name_; }
  const std::string& description() const { return description_; }
  size_t memory_bytes() const;

  // Whether it has this column, in any letter case.
  bool Has(const std::string& column) const;

  bool has_key() const { return has_key_; }

  // Refuses the options for a primary key that do not fit this table.
  absl::Status CheckKeyOptions(const LoadOptions& options) const;

  // For a CSV or JSON body.
  absl::StatusOr<std::shared_ptr<const Shape>> ShapeFor(const LoadOptions& options) const;

  // As LoadSpec::schema, for batches of these columns.
  absl::StatusOr<std::string> Encode(const arrow::Schema& columns) const;

 private:
  struct KnownShape {
    std::vector<std::string> fields;
    std::string appended;
    std::shared_ptr<const Shape> shape;
  };

  // Without `fields`, the body has the table's columns. Either way `appended` follows, unless it is empty.
  absl::StatusOr<Shape> WorkOut(std::vector<std::string> fields, const std::string& appended) const;

  std::string name_;
  std::string description_;
  std::shared_ptr<arrow::Schema> schema_;
  bool has_key_ = false;
  std::unordered_map<std::string, int> places_;  // By name in lower case.
  mutable Mutex mutex_;
  mutable std::vector<KnownShape> shapes_ ABSL_GUARDED_BY(mutex_);  // The last few, oldest first.
};

using TablePtr = std::shared_ptr<const Table>;

// Every load into a table with a primary key ends with the column __op, so that upserts and deletes can share
// a transaction. Renames the last column to that if it is an operation, and else adds it.
absl::StatusOr<std::shared_ptr<arrow::RecordBatch>> WithOperation(const arrow::RecordBatch& rows,
                                                                  bool deletes);

}  // namespace headrace::http
