// Which field of a body goes to which column of a table.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include <absl/base/thread_annotations.h>
#include <absl/status/statusor.h>
#include <arrow/type_fwd.h>

#include "headrace/load.h"

namespace headrace::http {

// The columns of a load. They are in the table's order, so that bodies which differ only in the order of
// their fields can share a transaction.
struct Shape {
  std::shared_ptr<arrow::Schema> schema;
  std::string encoded;          // As LoadSpec::schema.
  std::vector<size_t> sources;  // For each column of `schema`, the body's field that it comes from.
  size_t fields = 0;            // In a row of the body, with those that are skipped.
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

  // For a CSV or JSON body whose fields have these names; if there are none, the table's.
  absl::StatusOr<std::shared_ptr<const Shape>> ShapeFor(const std::vector<std::string>& fields) const;

 private:
  struct KnownShape {
    std::vector<std::string> fields;
    std::shared_ptr<const Shape> shape;
  };

  absl::StatusOr<Shape> WorkOut(const std::vector<std::string>& fields) const;

  std::string name_;
  std::string description_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unordered_map<std::string, int> places_;  // By name in lower case.
  mutable std::mutex mutex_;
  mutable std::vector<KnownShape> shapes_ ABSL_GUARDED_BY(mutex_);  // The last few, oldest first.
};

using TablePtr = std::shared_ptr<const Table>;

}  // namespace headrace::http
