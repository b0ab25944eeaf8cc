#include "database.h"

#include <duckdb/main/table_description.hpp>

#include <absl/strings/ascii.h>
#include <arrow/type.h>

#include "errors.h"
#include "headrace/columnar.h"
#include "types.h"

namespace headrace::duck {

TableName TableName::Parse(const std::string& text) {
  const QualifiedName name = Unwrap(QualifiedName::Parse(text));
  return {name.schema.value_or("main"), name.table};
}

std::string TableName::Key() const { return absl::AsciiStrToLower(InQuotes(schema) + "." + InQuotes(table)); }

std::shared_ptr<arrow::Schema> SchemaOf(const TableColumns& columns) {
  arrow::FieldVector fields;
  for (const duckdb::ColumnDefinition& column : columns)
    fields.push_back(arrow::field(column.Name(), TravelTypeOf(column.Type()).arrow));
  return arrow::schema(std::move(fields));
}

Database::Database(duckdb::DatabaseInstance& instance, std::string catalog)
    : connection_(instance), catalog_(std::move(catalog)) {}

duckdb::unique_ptr<duckdb::MaterializedQueryResult> Database::Run(const std::string& sql) {
  auto result = connection_.Query(sql);
  if (result->HasError()) result->ThrowError();
  return result;
}

std::string Database::SchemaSql(const TableName& name) const {
  return InQuotes(catalog_) + "." + InQuotes(name.schema);
}

std::string Database::TableSql(const TableName& name) const {
  return SchemaSql(name) + "." + InQuotes(name.table);
}

std::optional<TableColumns> Database::ColumnsOf(const TableName& name) {
  // Ask the catalog. A SELECT would take the name of a missing table for that of a file.
  const auto table = connection_.TableInfo(catalog_, name.schema, name.table);
  if (table == nullptr) return std::nullopt;
  TableColumns columns;
  for (duckdb::ColumnDefinition& column : table->columns) {
    if (!column.Generated()) columns.push_back(std::move(column));
  }
  return columns;
}

}  // namespace headrace::duck
