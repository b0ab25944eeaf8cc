// The database that a server loads into, through one connection.
#pragma once

#include <duckdb/main/connection.hpp>
#include <duckdb/parser/column_definition.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <arrow/type_fwd.h>

namespace headrace::duck {

struct TableName {
  // As LoadSpec::table.
  static TableName Parse(const std::string& text);

  // The same for every spelling of the name.
  std::string Key() const;

  std::string schema;
  std::string table;
};

using TableColumns = std::vector<duckdb::ColumnDefinition>;

// In their travel types.
std::shared_ptr<arrow::Schema> SchemaOf(const TableColumns& columns);

// For one thread at a time. Errors are thrown. Destroying it rolls back.
class Database {
 public:
  // `catalog` is the name of an attached database.
  Database(duckdb::DatabaseInstance& instance, std::string catalog);

  duckdb::ClientContext& context() { return *connection_.context; }
  const std::string& catalog() const { return catalog_; }

  duckdb::unique_ptr<duckdb::MaterializedQueryResult> Run(const std::string& sql);

  std::string SchemaSql(const TableName& name) const;
  std::string TableSql(const TableName& name) const;

  // Those that take values, so without generated ones. Unset if there is no such table.
  std::optional<TableColumns> ColumnsOf(const TableName& name);

 private:
  duckdb::Connection connection_;
  const std::string catalog_;
};

}  // namespace headrace::duck
